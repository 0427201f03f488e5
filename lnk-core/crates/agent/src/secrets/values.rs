//! The values of the secrets that the agent's commands use through placeholders.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

use super::{SecretError, SecretStore};
use crate::config::{Secret, VariableName};
use crate::{Agent, Layout};

/// A shorter value could not be masked in an answer without masking ordinary words too.
pub(super) const MIN_BYTES: usize = 8;
/// Servers take no longer header.
const MAX_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BadValue {
    #[error("the value of {0} is shorter than {MIN_BYTES} characters, so Link could not mask it")]
    #[diagnostic(code(invalid))]
    Short(VariableName),
    #[error("the value of {0} is longer than 16 KiB, which no server takes in a header")]
    #[diagnostic(code(limit_reached))]
    Long(VariableName),
    #[error("the value of {0} holds a line break or another character that no header may")]
    #[diagnostic(code(invalid))]
    Control(VariableName),
    #[error("the value of {0} is Link's placeholder, not the secret")]
    #[diagnostic(code(invalid))]
    Placeholder(VariableName),
}

/// A value, and the use that the owner gave it for. An edit of `agent.toml` can narrow that use,
/// but not widen it.
#[derive(Serialize, Deserialize)]
pub struct SecretValue {
    pub given_for: Secret,
    #[serde(serialize_with = "expose")]
    pub value: SecretString,
}

impl SecretValue {
    pub fn new(name: &VariableName, given_for: Secret, value: &str) -> Result<Self, BadValue> {
        let problem = match value.len() {
            ..MIN_BYTES => BadValue::Short,
            length if length > MAX_BYTES => BadValue::Long,
            _ if value.contains(char::is_control) => BadValue::Control,
            _ if value == name.placeholder() => BadValue::Placeholder,
            _ => {
                let value = value.into();
                return Ok(Self { given_for, value });
            }
        };
        Err(problem(name.clone()))
    }
}

fn expose<S: Serializer>(value: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(value.expose_secret())
}

/// One agent's values, by name.
pub struct SecretValues(SecretStore);

impl SecretValues {
    pub fn of(layout: &Layout, agent: &Agent) -> Result<Self, SecretError> {
        Ok(Self(SecretStore::of(layout, agent)?.section("variables")))
    }

    pub fn has(&self, name: &VariableName) -> bool {
        self.0.has(name.as_str())
    }

    pub fn read(&self, name: &VariableName) -> Result<Option<SecretValue>, SecretError> {
        self.0.read(name.as_str())
    }

    pub fn save(&self, name: &VariableName, value: &SecretValue) -> Result<(), SecretError> {
        self.0.write(name.as_str(), value)
    }

    pub fn forget(&self, name: &VariableName) -> Result<(), SecretError> {
        self.0.remove(name.as_str())
    }
}
