//! The Agent State Protocol: how an agent's state enters and leaves a harness.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

crate::acp::methods! {
    "_asp/state/describe": Describe => Described,
    "_asp/state/export": Export => Exported,
    "_asp/state/import": Import => Imported,
    "_lnk/reimport": Reimport => Imported,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Sessions,
    Persona,
    Instructions,
    Skills,
    Memory,
    Tools,
}

/// `agentCapabilities._meta.asp.agentState` in the reply to `initialize`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Capabilities {
    pub export: Vec<Kind>,
    pub import: Vec<Kind>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Describe {}

#[derive(Debug, Serialize, Deserialize)]
pub struct Described {
    pub kinds: BTreeMap<Kind, usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Export {
    pub kinds: Vec<Kind>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exported {
    pub state: State,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Import {
    pub state: State,
}

/// Repeats the last import that was [`Imported::repeatable`], without the harness's own documents.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reimport {}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Imported {
    pub taken: Vec<Kind>,
    pub not_taken: Vec<Omission>,
    /// Each imported session's id, and the harness's id for it.
    pub sessions: BTreeMap<String, String>,
    /// The plugin has kept this import, and answers [`Reimport`]. [`run`](crate::run) sees to both.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeatable: bool,
}

/// A kind that is absent is left as it is. One that is present replaces what Link put in before.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sessions: Option<Vec<Session>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persona: Option<Vec<Document>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Vec<Document>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skills: Option<Skills>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Tool>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<Omission>,
    /// In an export, even one of no kinds: a value that differs once anything has changed that
    /// the harness gives or was given. While it stays the same, Link asks for no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
}

impl State {
    /// The same, without the documents that replace `harness`'s own.
    pub(crate) fn without_own(mut self, harness: &str) -> Self {
        let notes = self.memory.iter_mut().map(|memory| &mut memory.notes);
        for documents in notes.chain(&mut self.persona).chain(&mut self.instructions) {
            documents.retain(|document| document.source != harness);
        }
        self
    }

    /// How many items there are of each kind that is present.
    pub fn counts(&self) -> BTreeMap<Kind, usize> {
        [
            (Kind::Sessions, self.sessions.as_ref().map(Vec::len)),
            (Kind::Persona, self.persona.as_ref().map(Vec::len)),
            (Kind::Instructions, self.instructions.as_ref().map(Vec::len)),
            (
                Kind::Skills,
                self.skills.as_ref().map(|skills| skills.own.len()),
            ),
            (
                Kind::Memory,
                self.memory.as_ref().map(|memory| memory.notes.len()),
            ),
            (Kind::Tools, self.tools.as_ref().map(Vec::len)),
        ]
        .into_iter()
        .filter_map(|(kind, count)| Some((kind, count?)))
        .collect()
    }
}

/// One conversation, as the `update` objects of ACP's `session/update`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    /// The thread that it belongs to.
    pub id: String,
    pub updates: Vec<Value>,
}

impl Session {
    /// Adds one message and its answer. `turn` grows from each exchange to the next, so that a
    /// plugin can skip those that it has already taken.
    pub fn push(&mut self, exchange: &Exchange) {
        for (kind, text) in [
            ("user_message_chunk", &exchange.message),
            ("agent_message_chunk", &exchange.answer),
        ] {
            self.updates.push(serde_json::json!({
                "sessionUpdate": kind,
                "content": {"type": "text", "text": text},
                "_meta": {"lnk": {"turn": exchange.turn, "at": exchange.at}},
            }));
        }
    }

    /// The reverse of [`push`](Self::push).
    pub fn exchanges(&self) -> Vec<Exchange> {
        let text = |update: &Value| Some(update["content"]["text"].as_str()?.to_owned());
        let exchange = |[message, answer]: &[Value; 2]| {
            let mark = &message["_meta"]["lnk"];
            Some(Exchange {
                turn: mark["turn"].as_i64()?,
                at: mark["at"].as_i64()?,
                message: text(message)?,
                answer: text(answer)?,
            })
        };
        self.updates
            .as_chunks()
            .0
            .iter()
            .filter_map(exchange)
            .collect()
    }
}

/// A message and its answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    pub turn: i64,
    /// In seconds since 1970.
    pub at: i64,
    pub message: String,
    pub answer: String,
}

/// A Markdown file. In an import, one whose source is the harness itself replaces the harness's
/// own text of that name: that is how an entry is forgotten, restored or released.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// The harness that wrote it, or [`Document::LINK`].
    pub source: String,
    pub name: RelativeName,
    pub text: String,
    /// The harness suspects that it holds injected text, and keeps it from the model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
}

impl Document {
    /// The source of what the user keeps in the agent's folder.
    pub const LINK: &str = "link";

    /// Whether this note belongs in the prompt, rather than among those that are left to be
    /// searched: it is the owner's, or lies in no folder of its harness's.
    pub fn is_main(&self) -> bool {
        self.source == Self::LINK || !self.name.as_str().contains('/')
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// In an import, those that matter most come first.
    pub notes: Vec<Document>,
    /// In an export: what the agent changed in the notes that Link gave it. Link removes, at their
    /// source, the entries that are gone.
    pub forget: Vec<Correction>,
    /// In an import: a read-only folder that holds every note, for what does not fit the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
}

/// One imported note as the harness was given it, and as it now stands there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    pub given: String,
    pub now: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Skills {
    /// In an export: the skills that were made inside the harness.
    pub own: Vec<Skill>,
    /// In an import: a read-only folder of skills to offer to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    pub name: RelativeName,
    pub files: BTreeMap<RelativeName, SkillFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkillFile {
    #[serde(
        rename = "base64",
        serialize_with = "to_base64",
        deserialize_with = "from_base64"
    )]
    pub contents: Vec<u8>,
    #[serde(default)]
    pub executable: bool,
}

/// An MCP server that the user added to the harness. Its settings may hold secrets, so they stay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
}

/// Something that was not given or not taken.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Omission {
    pub kind: Kind,
    pub reason: String,
}

/// A `/`-separated name that cannot leave the folder that it is joined to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RelativeName(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a plain relative name")]
pub struct BadName(String);

impl RelativeName {
    const MAX_DEPTH: usize = 16;
    const MAX_PART_BYTES: usize = 200;

    pub fn new(name: impl Into<String>) -> Result<Self, BadName> {
        let name = name.into();
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.len() <= Self::MAX_PART_BYTES
                && !part.contains(char::is_control)
        };
        if name.split('/').all(is_plain) && name.split('/').count() <= Self::MAX_DEPTH {
            Ok(Self(name))
        } else {
            Err(BadName(name))
        }
    }

    /// For a name that is written in the program.
    ///
    /// # Panics
    /// If it is not a plain relative name.
    pub fn literal(name: &'static str) -> Self {
        Self::new(name).expect("a name written in the program is plain")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RelativeName {
    type Error = BadName;

    fn try_from(name: String) -> Result<Self, BadName> {
        Self::new(name)
    }
}

impl AsRef<Path> for RelativeName {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl fmt::Display for RelativeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64
        .decode(String::deserialize(deserializer)?)
        .map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for name in [
            "",
            "/etc/passwd",
            "../x",
            "a/../../x",
            "a//b",
            "a/",
            ".",
            "a\nb",
            "a\0",
        ] {
            let parsed = serde_json::from_value::<RelativeName>(name.into());
            assert!(parsed.is_err(), "{name:?}");
        }
        for name in ["MEMORY.md", "memory/2026-01-01.md", "日記/..md", ".hidden"] {
            assert_eq!(RelativeName::new(name).unwrap().as_str(), name);
        }
    }
}
