//! The names of chats.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A chat's name: where it is, a colon, and which one, as in `cli:main` or `telegram:42`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ChatKey(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a chat key: use up to 80 bytes and no spaces, as in cli:work")]
pub struct BadChatKey(String);

impl ChatKey {
    /// The terminal's chat, unless another is named.
    pub fn main() -> Self {
        Self("cli:main".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A file name that no other chat has.
    pub fn file_name(&self) -> String {
        let escaped: String = url::form_urlencoded::byte_serialize(self.0.as_bytes()).collect();
        format!("{}.md", escaped.replace("%3A", " "))
    }
}

impl TryFrom<String> for ChatKey {
    type Error = BadChatKey;

    /// A bare name is a chat in the terminal.
    fn try_from(key: String) -> Result<Self, BadChatKey> {
        let full = if key.contains(':') {
            key.clone()
        } else {
            format!("cli:{key}")
        };
        let is_valid = full.len() <= 80
            && full.split(':').all(|part| !part.is_empty())
            && !full.contains(|c: char| c.is_control() || c.is_whitespace());
        if is_valid {
            Ok(Self(full))
        } else {
            Err(BadChatKey(key))
        }
    }
}

impl FromStr for ChatKey {
    type Err = BadChatKey;

    fn from_str(key: &str) -> Result<Self, BadChatKey> {
        key.to_owned().try_into()
    }
}

impl fmt::Display for ChatKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
