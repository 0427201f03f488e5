//! The `[voice]` table.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::ModelName;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table, with keys such as voice.model"
)]
pub struct Voice {
    /// `None` is the speech model of the agent's own provider, or else a local one.
    pub model: Option<VoiceModel>,
    /// Whether a voice note is also answered with one.
    #[serde(default)]
    pub reply: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum VoiceModel {
    Local(Whisper),
    Hosted(ModelName),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Whisper {
    #[strum(to_string = "whisper-tiny")]
    Tiny,
    #[default]
    #[strum(to_string = "whisper-base", serialize = "whisper", serialize = "local")]
    Base,
    #[strum(to_string = "whisper-small")]
    Small,
}

impl Voice {
    /// The provider's model that the owner chose.
    pub fn hosted(&self) -> Option<&ModelName> {
        match self.model.as_ref()? {
            VoiceModel::Hosted(model) => Some(model),
            VoiceModel::Local(_) => None,
        }
    }
}

impl TryFrom<String> for VoiceModel {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let (provider, id) = name.split_once('/').unwrap_or(("local", &name));
        match (provider, id.parse(), name.parse()) {
            // `openai/whisper-base` is the name of the published weights; OpenAI does not serve it.
            ("local" | "openai", Ok(size), _) => Ok(Self::Local(size)),
            (_, _, Ok(model @ ModelName::Hosted { .. })) => Ok(Self::Hosted(model)),
            _ => Err(format!(
                "{name:?} is no speech model; name whisper-tiny, whisper-base or whisper-small, \
                 which run on this machine, or a provider's, such as openai/whisper-1"
            )),
        }
    }
}

impl fmt::Display for VoiceModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(size) => size.fmt(f),
            Self::Hosted(model) => model.fmt(f),
        }
    }
}

impl From<VoiceModel> for String {
    fn from(model: VoiceModel) -> Self {
        model.to_string()
    }
}
