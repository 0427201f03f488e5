//! The entries of `programs` and `program_folders`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::share::{Share, in_home};
use crate::Layout;

const MAX_LEN: usize = 150;
/// Nothing that a package manager could take for an option, a file or an address.
static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^ (?: (?<registry> npm | pypi ) : )?
        (?<name> (?: @\w[\w.-]*/ )? \w[\w.-]* )
        (?<extras> \[ [\w,-]+ \] )?
        (?: (?: @ | ==? ) (?<version> [[:alnum:]][\w.!+-]* ) )? $";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error(
    "{0:?} is not a program: write NAME, npm:NAME or pypi:NAME, and add @VERSION if you need one"
)]
#[diagnostic(code(invalid))]
pub struct BadProgram(String);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Registry {
    #[strum(to_string = "conda-forge")]
    Conda,
    #[strum(to_string = "npm")]
    Npm,
    #[strum(to_string = "PyPI")]
    Pypi,
}

/// An entry of `programs`: a package whose commands the agent has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Program {
    pub registry: Registry,
    pub name: String,
    /// A Python package's optional parts, with their brackets; or empty.
    pub extras: String,
    /// `None` stands for the newest at the time that it is locked.
    pub version: Option<String>,
}

impl Program {
    /// Whether both name one package, in whatever version.
    pub fn is_same_package(&self, other: &Self) -> bool {
        (self.registry, &self.name) == (other.registry, &other.name)
    }
}

impl FromStr for Program {
    type Err = BadProgram;

    fn from_str(text: &str) -> Result<Self, BadProgram> {
        let bad = || BadProgram(crate::text::excerpt(text, MAX_LEN));
        let parts = GRAMMAR.captures(text).filter(|_| text.len() <= MAX_LEN);
        let parts = parts.ok_or_else(bad)?;
        let part = |name| parts.name(name).map(|found| found.as_str().to_owned());
        let (registry, name) = match part("registry").as_deref() {
            Some("npm") => (Registry::Npm, parts["name"].to_owned()),
            Some(_) => (Registry::Pypi, parts["name"].to_lowercase()),
            None => (Registry::Conda, parts["name"].to_lowercase()),
        };
        let extras = part("extras").unwrap_or_default();
        if (name.starts_with('@') && registry != Registry::Npm)
            || (!extras.is_empty() && registry != Registry::Pypi)
        {
            return Err(bad());
        }
        Ok(Self {
            registry,
            name,
            extras,
            version: part("version").filter(|version| version != "latest"),
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.registry {
            Registry::Conda => "",
            Registry::Npm => "npm:",
            Registry::Pypi => "pypi:",
        };
        write!(f, "{prefix}{}{}", self.name, self.extras)?;
        self.version.iter().try_for_each(|it| write!(f, "@{it}"))
    }
}

impl TryFrom<String> for Program {
    type Error = BadProgram;

    fn try_from(text: String) -> Result<Self, BadProgram> {
        text.parse()
    }
}

impl From<Program> for String {
    fn from(program: Program) -> Self {
        program.to_string()
    }
}

/// A `[[program_folders]]` table: a folder of the owner's that is on the agent's `PATH`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramFolder {
    pub path: PathBuf,
    /// What its programs need to read, beside the folder itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<PathBuf>,
}

impl ProgramFolder {
    /// What a sandbox is given for it. A link, as a Nix profile is, must lead into one of `read`.
    pub fn shares(&self, layout: &Layout) -> Vec<Share> {
        let own = in_home(layout, &self.path);
        let is_real = own.canonicalize().is_ok_and(|real| real == own);
        let paths = is_real.then_some(own).into_iter().chain(self.read.clone());
        let read_only = true;
        paths.map(|path| Share { path, read_only }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_registrys_own_spelling_of_a_version_is_understood() {
        for (typed, kept) in [
            ("GH", "gh"),
            ("python=3.12", "python@3.12"),
            ("npm:@scope/Tool@latest", "npm:@scope/Tool"),
            ("pypi:Black[d]==25.1", "pypi:black[d]@25.1"),
        ] {
            assert_eq!(typed.parse::<Program>().unwrap().to_string(), kept);
        }
    }

    #[test]
    fn an_option_a_path_or_another_channel_is_no_program() {
        for text in [
            "",
            "-c",
            "../a",
            "other::a",
            "a b",
            "a\n",
            "@a/b",
            "a[b]",
            "npm:owner/repo",
            "npm:a@file:b",
            "pypi:a@https://b.test",
        ] {
            assert!(text.parse::<Program>().is_err(), "{text}");
        }
    }
}
