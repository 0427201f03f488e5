//! What the built-in providers' models can do, and what they cost.
//!
//! `scripts/catalog.py` makes `models.tsv` from packages whose licenses are in `LICENSE`. Its lines
//! are sorted, so a model is found without reading the rest, and nothing is kept in memory.

use std::cmp::Ordering;

use jiff::civil::Date;
use lnk_agent::model::Profile;
use serde::Deserialize;

const TABLE: &str = include_str!("models.tsv");

/// `None` is what the catalog does not say. A line has these fields as a list, in this order.
#[derive(Debug, Default, Deserialize)]
pub struct Entry {
    /// The most that the model can read in one call.
    pub window: Option<u32>,
    pub max_output: Option<u32>,
    pub vision: Option<bool>,
    pub tools: Option<bool>,
    pub reasoning: Option<bool>,
    /// From the cheapest up. Empty for a model without a price.
    pub tiers: Vec<Tier>,
}

/// Dollars for a million tokens, in a call that reads more than `above` of them. A line has
/// these fields as a list, in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub struct Tier {
    pub above: u64,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub cache_write_hour: f64,
}

/// When the catalog was made.
pub fn date() -> Date {
    let (heading, _) = TABLE.split_once('\t').unwrap_or_default();
    heading.trim_start_matches("# ").parse().unwrap_or_default()
}

impl Entry {
    /// A dated snapshot that is not listed has the facts of its model.
    pub fn of(profile: &Profile, id: &str) -> Option<Self> {
        if profile.catalogs.is_empty() {
            return None;
        }
        let name = format!("{}/{}", profile.name, id.to_lowercase());
        let fields = search(&name).or_else(|| search(without_snapshot(&name)?))?;
        serde_json::from_str(fields).ok()
    }
}

/// The rest of the line that begins with `name`, found by halves.
fn search(name: &str) -> Option<&'static str> {
    let mut lines = TABLE;
    while !lines.is_empty() {
        let first_half = &lines.as_bytes()[..lines.len() / 2];
        let start = first_half.iter().rposition(|byte| *byte == b'\n');
        let (before, from_line) = lines.split_at(start.map_or(0, |at| at + 1));
        let (line, after) = from_line.split_once('\n')?;
        let (listed, fields) = line.split_once('\t')?;
        lines = match name.cmp(listed) {
            Ordering::Less => before,
            Ordering::Equal => return Some(fields),
            Ordering::Greater => after,
        };
    }
    None
}

fn without_snapshot(name: &str) -> Option<&str> {
    let endings = ["-latest", "-########", "-####-##-##"];
    endings.into_iter().find_map(|ending| {
        let (model, rest) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        let fits = |(byte, wanted): (u8, u8)| match wanted {
            b'#' => byte.is_ascii_digit(),
            _ => byte == wanted,
        };
        rest.bytes().zip(ending.bytes()).all(fits).then_some(model)
    })
}

#[cfg(test)]
mod tests {
    use lnk_agent::model::Providers;

    use super::*;

    #[test]
    fn every_line_is_found_and_can_be_read() {
        assert!(date().year() > 2000);
        for line in TABLE.lines().skip(1) {
            let (name, fields) = line.split_once('\t').unwrap();
            assert_eq!(search(name), Some(fields));
            serde_json::from_str::<Entry>(fields).unwrap();
        }
    }

    #[test]
    fn each_providers_models_are_listed_and_strangers_are_not() {
        for profile in Providers::built_in() {
            let (name, is_listed) = (&profile.name, !profile.catalogs.is_empty());
            let why = "run scripts/catalog.py";
            assert_eq!(TABLE.contains(&format!("\n{name}/")), is_listed, "{why}");
            if let Some(id) = profile.default_model.as_ref().filter(|_| is_listed) {
                assert!(Entry::of(profile, &format!("{id}-20991231")).is_some());
                assert!(Entry::of(profile, &format!("{id}-ultra")).is_none());
            }
        }
    }
}
