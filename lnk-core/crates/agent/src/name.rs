//! Names that become folders.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The name of an agent or a harness.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "{0:?} is not a name: use up to 40 letters, digits, `-` and `_`, starting with a letter or digit"
)]
#[diagnostic(code(invalid))]
pub struct BadName(String);

impl Name {
    pub fn default_agent() -> Self {
        Self("main".into())
    }

    pub fn default_harness() -> Self {
        Self("openclaw".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;

    fn try_from(name: String) -> Result<Self, BadName> {
        let is_valid = name.len() <= 40
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        if is_valid {
            Ok(Self(name))
        } else {
            Err(BadName(name))
        }
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
