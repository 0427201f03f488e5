//! Why a program could not be added or removed.

use std::io;
use std::path::PathBuf;

use lnk_agent::config::{ConfigError, Program, ShareError};
use lnk_install::InstallError;

use super::catalog;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ProgramError {
    #[error("cannot install {program}")]
    #[diagnostic(forward(source))]
    Install {
        program: String,
        source: Box<InstallError>,
    },
    #[error("{name} is not the name of a package; {package} has that command")]
    #[diagnostic(code(not_found), help("run `lnk agent program add {package}`"))]
    Misnamed { name: String, package: Program },
    #[error("{0} has no command of its own")]
    #[diagnostic(
        code(invalid),
        help("if it is a library, the agent can install it with `pip install` or `npm install`")
    )]
    NoCommands(Program),
    #[error("the agent has no program {0}")]
    #[diagnostic(code(not_found), help("`lnk agent program list` shows its programs"))]
    NotListed(String),
    #[error("{} holds no programs", .0.display())]
    #[diagnostic(
        code(invalid),
        help("name a folder that is on your PATH, such as ~/.local/bin")
    )]
    NoPrograms(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Share(#[from] ShareError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl ProgramError {
    pub(super) fn of(program: &Program, cause: InstallError) -> Self {
        let name = program.to_string();
        match (&cause, catalog::for_command(&name)) {
            (InstallError::UnknownPackage(_), Some(package)) if package != *program => {
                Self::Misnamed { name, package }
            }
            _ => Self::Install {
                program: name,
                source: Box::new(cause),
            },
        }
    }
}
