//! A model's summary, which holds only what its call was sent.

/// The words before the code of the gate.
pub const FACT: &str = "The code of the gate is ";
/// The words before the number of summaries that have gone into this one.
const COUNT: &str = "Summaries of this chat so far: ";
/// OpenClaw asks for these headings too, and throws away a summary that lacks one.
const HEADINGS: [&str; 4] = [
    "## Open TODOs",
    "## Constraints/Rules",
    "## Pending user asks",
    "## Exact identifiers",
];

pub fn of(sent: &str) -> String {
    let mut summary = format!("## Decisions\n- [durable] {COUNT}{}.\n", count_in(sent) + 1);
    if let Some(code) = code_in(sent) {
        summary += &format!("- [permanent] {FACT}{code}.\n");
    }
    for heading in HEADINGS.iter().filter(|heading| sent.contains(*heading)) {
        summary += &format!("\n{heading}\nNone.\n");
    }
    summary
}

pub fn count_in(text: &str) -> u32 {
    let counts = after(text, COUNT).filter_map(|count| count.parse().ok());
    counts.max().unwrap_or(0)
}

pub fn code_in(text: &str) -> Option<&str> {
    after(text, FACT).next()
}

/// The rest of each sentence that has `words`.
fn after<'a>(text: &'a str, words: &'static str) -> impl Iterator<Item = &'a str> {
    let rests = text.split(words).skip(1);
    rests.filter_map(|rest| Some(rest.split_once('.')?.0))
}
