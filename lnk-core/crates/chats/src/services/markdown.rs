//! Writing what the owner's app sent beside the text, such as a link's address, as Markdown.

/// Text to put before and after a range of UTF-16 units.
pub struct Mark {
    pub start: usize,
    pub length: usize,
    pub before: String,
    pub after: String,
}

impl Mark {
    /// `None` unless both numbers are there.
    pub fn new(
        [start, length]: [&serde_json::Value; 2],
        before: impl Into<String>,
        after: impl Into<String>,
    ) -> Option<Self> {
        Some(Self {
            start: start.as_u64()?.try_into().ok()?,
            length: length.as_u64()?.try_into().ok()?,
            before: before.into(),
            after: after.into(),
        })
    }
}

/// An outer mark must come before those within it.
pub fn with_marks(text: &str, marks: &[Mark]) -> String {
    let ends = marks.iter().rev();
    let ends = ends.map(|mark| (mark.start.saturating_add(mark.length), &mark.after));
    let mut insertions = Vec::from_iter(ends.chain(marks.iter().map(|it| (it.start, &it.before))));
    insertions.sort_by_key(|(at, _)| *at);
    let mut insertions = insertions.into_iter().peekable();
    let (mut marked, mut units) = (String::new(), 0);
    for c in text.chars() {
        while let Some((_, mark)) = insertions.next_if(|(at, _)| *at <= units) {
            marked += mark;
        }
        marked.push(c);
        units += c.len_utf16();
    }
    marked.extend(insertions.map(|(_, mark)| mark.as_str()));
    marked
}

pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = Vec::new();
    for cells in rows {
        let cells = cells.iter();
        let cells =
            Vec::from_iter(cells.map(|it| it.trim().replace('|', "\\|").replace('\n', " ")));
        lines.push(format!("| {} |", cells.join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", "---|".repeat(cells.len())));
        }
    }
    lines.join("\n")
}

/// The texts that are not empty, with `gap` between them.
pub fn joined(texts: impl IntoIterator<Item = String>, gap: &str) -> String {
    Vec::from_iter(texts.into_iter().filter(|text| !text.trim().is_empty())).join(gap)
}
