//! What a tool call's words say about its use of the `link` command.

use serde_json::Value;

/// From the least specific to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkCall {
    /// The word `link`.
    Any,
    /// The adjacent words `link send`.
    Send,
}

impl LinkCall {
    /// The most specific one that a text in `value` mentions.
    pub(super) fn mentioned_in(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => {
                let words = text.split(|c: char| c.is_whitespace() || ";&|(`'\"".contains(c));
                let (mut found, mut last) = (None, "");
                for word in words.filter(|word| !word.is_empty()) {
                    match (last, word) {
                        ("link", "send") => return Some(Self::Send),
                        (_, "link") => found = Some(Self::Any),
                        _ => {}
                    }
                    last = word;
                }
                found
            }
            Value::Array(items) => items.iter().filter_map(Self::mentioned_in).max(),
            Value::Object(fields) => fields.values().filter_map(Self::mentioned_in).max(),
            _ => None,
        }
    }
}
