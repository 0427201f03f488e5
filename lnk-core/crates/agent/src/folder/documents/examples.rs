//! The example with which each of the user's files begins. It never reaches a model.

const OPENING: &str = "<!-- An example, which the model is never given.";
const CLOSING: &str = "-->";

/// Each file of a new agent, and its example.
pub const STARTERS: [(&str, &str); 3] = [
    (
        "Persona.md",
        "You are a calm, direct assistant. Keep it short, and say so when you are unsure.",
    ),
    (
        "Owner.md",
        "I teach physics, and write mostly from my phone. Use metric units.",
    ),
    (
        "Instructions.md",
        "Keep my lists in Lists/. Ask before you delete a file or spend money.",
    ),
];

pub fn commented(example: &str) -> String {
    format!("{OPENING} Write your own text below this comment.\n{example}\n{CLOSING}\n")
}

pub fn without(text: String) -> String {
    let parts = text.split_once(OPENING).and_then(|(before, rest)| {
        let (_, after) = rest.split_once(CLOSING)?;
        Some([before, after.trim_start_matches(['\r', '\n'])])
    });
    parts.map(|parts| parts.concat()).unwrap_or(text)
}
