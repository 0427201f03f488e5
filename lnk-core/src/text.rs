//! Plain-text layout, for what an operation shows before it asks, and for front ends.

use std::fmt::Display;
use std::path::Path;

/// Rows with their columns lined up.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows = Vec::from_iter(rows);
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    });
    let pad = |(cell, width): (&String, usize)| {
        format!("{cell}{}  ", " ".repeat(width - cell.chars().count()))
    };
    let line = |row: &[String; COLUMNS]| {
        let padded = String::from_iter(row.iter().zip(widths).map(pad));
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}

/// An indented row of a [`section`].
pub fn row(label: impl Display, text: impl Display) -> [String; 2] {
    [format!("  {label}"), text.to_string()]
}

/// A table under a heading, or nothing if it has no rows.
pub fn section(heading: &str, rows: impl IntoIterator<Item = [String; 2]>) -> String {
    match table(rows) {
        table if table.is_empty() => table,
        table => format!("{heading}:\n{table}"),
    }
}

/// As in `/some/path (1.50 MiB)`.
pub fn sized(path: &Path, bytes: u64) -> String {
    let path = path.display();
    match (bytes.max(1).ilog(1024) as usize).checked_sub(1) {
        None => format!("{path} ({bytes} B)"),
        Some(index) => {
            let amount = bytes as f64 / (1024_u64 << (10 * index)) as f64;
            format!("{path} ({amount:.2} {}iB)", &"KMGTPE"[index..=index])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_takes_the_largest_unit_that_it_fills() {
        let shown = [0, 1023, 1024, 3 << 19, u64::MAX].map(|bytes| sized(Path::new("a"), bytes));
        let sizes = ["0 B", "1023 B", "1.00 KiB", "1.50 MiB", "16.00 EiB"];
        assert_eq!(shown, sizes.map(|size| format!("a ({size})")));
    }
}
