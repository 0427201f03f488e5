//! The names of chats.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Name;

/// A chat service.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Telegram,
    Slack,
    Discord,
    Signal,
}

impl Service {
    /// As they are typed and stored.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// The service that carries a chat, if it is a phone chat.
    pub fn of(chat: &ChatKey) -> Option<Self> {
        match chat.kind() {
            ChatKind::Service { service, .. } => Some(service),
            _ => None,
        }
    }
}

/// Where a chat is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChatKind<'a> {
    Terminal,
    Schedule,
    Editor,
    Service {
        service: Service,
        room: &'a str,
        thread: Option<&'a str>,
    },
    /// The user made its prefix up.
    Other,
}

/// A chat's name: where it is, a colon, and which one, as in `cli:main` or `telegram:42`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ChatKey(String);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
#[error("{0:?} is not a chat key: use up to 80 bytes and no spaces, as in cli:work")]
pub struct BadChatKey(String);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BadDestination {
    // The hint is in the message, which is all that a usage error shows.
    #[error(
        "{0:?} is only half of a chat's key: give the service and the id, as in telegram:42 (`lnk agent chat list` shows the keys)"
    )]
    #[diagnostic(code(invalid))]
    Incomplete(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Key(#[from] BadChatKey),
}

impl ChatKey {
    /// Reads a `--to`, where a bare service or number is not meant as a chat in the terminal.
    pub fn destination(key: &str) -> Result<Self, BadDestination> {
        let is_service = key.to_lowercase().parse::<Service>().is_ok();
        if is_service || key.parse::<i128>().is_ok() {
            return Err(BadDestination::Incomplete(key.into()));
        }
        Ok(key.parse::<Self>()?)
    }

    /// The terminal's chat, unless another is named.
    pub fn main() -> Self {
        Self("cli:main".into())
    }

    /// The chat in which a schedule runs.
    pub fn schedule(name: &Name) -> Self {
        Self(format!("schedule:{name}"))
    }

    /// A chat for an editor, which no earlier one has had.
    pub fn new_editor() -> Self {
        Self(format!("editor:{}", hex::encode(rand::random::<[u8; 6]>())))
    }

    pub fn in_service(
        service: Service,
        room: &str,
        thread: Option<&str>,
    ) -> Result<Self, BadChatKey> {
        let thread = thread.map(|thread| format!(":{thread}"));
        format!("{service}:{room}{}", thread.unwrap_or_default()).try_into()
    }

    pub fn kind(&self) -> ChatKind<'_> {
        let (prefix, rest) = self.0.split_once(':').unwrap_or_default();
        let (room, thread) = match rest.split_once(':') {
            Some((room, thread)) => (room, Some(thread)),
            None => (rest, None),
        };
        match (prefix, prefix.parse()) {
            (_, Ok(service)) => ChatKind::Service {
                service,
                room,
                thread,
            },
            ("cli", _) => ChatKind::Terminal,
            ("schedule", _) => ChatKind::Schedule,
            ("editor", _) => ChatKind::Editor,
            _ => ChatKind::Other,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_the_parts_that_it_was_made_of() {
        let service = Service::Slack;
        for (thread, text) in [(None, "slack:C1"), (Some("17.5"), "slack:C1:17.5")] {
            let key = ChatKey::in_service(service, "C1", thread).unwrap();
            assert_eq!(key.as_str(), text);
            assert_eq!(
                key.kind(),
                ChatKind::Service {
                    service,
                    room: "C1",
                    thread
                }
            );
        }
        let kind_is = |key: &str, kind| assert_eq!(key.parse::<ChatKey>().unwrap().kind(), kind);
        kind_is("work", ChatKind::Terminal);
        kind_is("mine:work", ChatKind::Other);
        kind_is(ChatKey::new_editor().as_str(), ChatKind::Editor);
        kind_is(
            ChatKey::schedule(&Name::default_agent()).as_str(),
            ChatKind::Schedule,
        );
    }
}
