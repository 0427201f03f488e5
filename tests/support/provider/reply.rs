//! What the model says, before an API gives it its form.

use serde_json::Value;

use super::cache::Input;

pub struct Reply {
    /// Counts the provider's requests from 1, so that no two ids are alike.
    pub serial: usize,
    pub model: String,
    /// Of the thinking that comes first, if there is any.
    pub signature: Option<String>,
    pub content: Content,
    pub ending: Ending,
    pub input: Input,
    pub output_tokens: u64,
}

pub enum Content {
    Text(String),
    Call {
        name: &'static str,
        /// The tool's `type`.
        kind: String,
        input: Value,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Whole,
    Cut,
    Refused,
}

/// A reply in one API, both ways.
pub struct Forms {
    pub whole: Value,
    /// The stream's events up to and with the content, and the rest.
    pub opening: Vec<Value>,
    pub closing: Vec<Value>,
}
