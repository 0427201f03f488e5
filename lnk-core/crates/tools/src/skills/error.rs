//! Why a skill could not be added, updated or removed.

use std::io;
use std::path::PathBuf;

use lnk_agent::config::ConfigError;
use lnk_agent::ui::AskError;
use lnk_agent::unpack::UnpackError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SkillError {
    #[error("{0:?} is not a skill's source")]
    #[diagnostic(
        code(invalid),
        help("name a folder, a git URL, clawhub:NAME or clawhub:@OWNER/NAME")
    )]
    BadSource(String),
    #[error("the URL holds a credential, which would be saved with the skill")]
    #[diagnostic(
        code(invalid),
        help("use an SSH URL, or give the credential to git's credential helper")
    )]
    CredentialInUrl,
    #[error("there is no folder {}", .0.display())]
    #[diagnostic(
        code(not_found),
        help("name a folder, a git URL, clawhub:NAME or clawhub:@OWNER/NAME")
    )]
    NoFolder(PathBuf),
    #[error("it holds no SKILL.md")]
    #[diagnostic(code(invalid))]
    NoIndex,
    #[error("there is no SKILL.md in {0}")]
    #[diagnostic(
        code(invalid),
        help(
            "the file needs exactly that name, capitals included; for a git repository on this machine, write file:// before its absolute path"
        )
    )]
    NoIndexIn(String),
    #[error("it holds several skills: {0}")]
    #[diagnostic(
        code(invalid),
        help("name the folder of one; after a git URL, write `#` and that folder")
    )]
    Several(String),
    #[error("{0:?} cannot be a skill's name")]
    #[diagnostic(
        code(invalid),
        help("give it a `name` of letters, digits and `-` in its SKILL.md")
    )]
    BadName(String),
    #[error("the skill holds {0:?}, which is not a plain file inside its folder")]
    #[diagnostic(code(denied))]
    Refused(PathBuf),
    #[error("the skill is larger than the limit of 50 MiB and 5,000 files")]
    #[diagnostic(code(limit_reached))]
    TooLarge,
    #[error("the skill's archive is damaged")]
    #[diagnostic(code(damaged))]
    Damaged(#[from] zip::result::ZipError),
    #[error("{0:?} does not match the hash that ClawHub lists for it")]
    #[diagnostic(
        code(damaged),
        help("it was damaged or changed on its way; check any mirror or proxy")
    )]
    WrongHash(PathBuf),
    #[error("git could not fetch the skill: {0}")]
    #[diagnostic(code(failed))]
    Git(String),
    #[error("git is not installed")]
    #[diagnostic(
        code(not_found),
        help("install it, or download the skill and add its folder")
    )]
    NoGit,
    #[error("cannot reach ClawHub")]
    #[diagnostic(
        code(unavailable),
        help("check your network, any proxy and CLAWHUB_REGISTRY, then try again")
    )]
    Unreachable(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("ClawHub has no skill {0}")]
    #[diagnostic(code(not_found))]
    NotOnClawHub(String),
    #[error("several owners on ClawHub have a skill of that name")]
    #[diagnostic(code(invalid), help("choose one: {0}"))]
    Ambiguous(String),
    #[error("ClawHub has blocked {0} as malware")]
    #[diagnostic(code(denied))]
    Blocked(String),
    #[error("ClawHub does not give out the skill: {0}")]
    #[diagnostic(code(failed))]
    Withheld(String),
    #[error("the agent already has a skill {0}")]
    #[diagnostic(
        code(already_exists),
        help("`lnk agent skill update {0}` updates it; `lnk agent skill remove {0}` removes it")
    )]
    Taken(String),
    #[error("the agent has no skill {0} of its own")]
    #[diagnostic(code(not_found), help("`lnk agent skill list` shows its skills"))]
    Absent(String),
    #[error("{0} was not added with `lnk agent skill add`, so it has no source to update from")]
    #[diagnostic(code(invalid))]
    Unpinned(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Ask(#[from] AskError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

impl From<UnpackError> for SkillError {
    fn from(error: UnpackError) -> Self {
        match error {
            UnpackError::Refused(name) => Self::Refused(name),
            UnpackError::TooLarge => Self::TooLarge,
            UnpackError::Io(error) => Self::Io(error),
        }
    }
}
