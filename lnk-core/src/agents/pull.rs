//! Making a new agent of an artifact in an OCI registry, which may be anyone's.
//!
//! It can give only a persona, instructions, skills and memory, under Link's names or a
//! workspace's. Its other files become plain files in Home, so none of them is a setting.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::asp::Kind;
use lnk_agent::Agent;
use lnk_agent::scratch::Scratch;
use lnk_agent::text::excerpt;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_registry::{Artifact, Reference};
use serde::Serialize;

use super::artifact::{self, MEMORY, SKILLS};
use crate::error::causes;
use crate::strays::{Contents, StrayError};
use crate::{Cause, Context};

/// Where the artifact's other files go, in Home. A harness reads its own settings from Home itself.
const KEPT: &str = "persona";
/// Folders that are a part of an agent, and not a wrapper around one.
const PARTS: [&str; 2] = [SKILLS, MEMORY];
/// Markdown files that are known not to be a persona.
const NOT_A_PERSONA: [&str; 6] = [
    "README",
    "LICENSE",
    "CHANGELOG",
    "HEARTBEAT",
    "MEMORY",
    "USER",
];

#[derive(Debug, Serialize)]
pub struct Pulled {
    /// The artifact's reference by digest.
    pub pinned: String,
    /// The files and folders that were taken as they are, or as the persona.
    pub taken: Vec<String>,
    /// The folder in the agent's that has the artifact's other files.
    pub kept: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum PullError {
    #[error("the artifact has the type {0}, which this lnk does not know")]
    #[diagnostic(code(unsupported), help("update lnk"))]
    UnknownType(String),
    #[error("found no persona, instructions, memory or skills in {0}")]
    #[diagnostic(
        code(not_found),
        help(
            "an agent's artifact holds Markdown files, such as Persona.md, or a folder of skills"
        )
    )]
    Empty(String),
    #[error("the artifact's {0:?} is not text of at most 8 MiB")]
    #[diagnostic(code(invalid))]
    NotText(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] StrayError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(PullError);

/// Fills the empty folder of `new`. Also returns the artifact's workspace, if it has one to adopt.
pub(super) async fn pull(
    context: Context<'_>,
    sandboxer: &Sandboxer,
    harness: &Harness,
    reference: &Reference,
    new: &Agent,
) -> Result<(Pulled, Option<Contents>), PullError> {
    let layout = context.layout;
    let scratch = Scratch::new_in(&layout.agents())?;
    let (pinned, folder) = download(context, reference, &scratch).await?;

    let mut taken = take_parts(&folder, new)?;
    let has_more = !names_in(&folder)?.is_empty();
    let mut workspace = None;
    if has_more {
        workspace = match Contents::to_adopt(layout, sandboxer, harness, &folder).await {
            Ok(contents) => Some(contents.known_as(&format!("{}{reference}", Reference::SCHEME))),
            Err(StrayError::Empty { .. }) => None,
            Err(error) => return Err(error.into()),
        };
    }
    let tally = workspace.as_ref().map(Contents::tally);
    let has_documents = taken.iter().any(|name| !PARTS.contains(&name.as_str()))
        || tally.is_some_and(|it| !it.persona.is_empty() || !it.instructions.is_empty());
    if !has_documents {
        taken.extend(take_as_persona(&folder, new)?);
    }
    if taken.is_empty() && workspace.is_none() {
        return Err(PullError::Empty(reference.to_string()));
    }

    let mut kept = None;
    if has_more && workspace.as_ref().is_none_or(|it| !it.left.is_empty()) {
        let place = new.files().join(KEPT);
        fs::create_dir(new.files())?;
        fs::rename(&folder, &place)?;
        kept = place.strip_prefix(new.folder()).ok().map(PathBuf::from);
    }
    let pulled = Pulled {
        pinned: pinned.to_string(),
        taken,
        kept,
    };
    Ok((pulled, workspace))
}

/// Returns the reference by digest, and the folder with the artifact's files.
async fn download(
    Context { layout, ui, .. }: Context<'_>,
    reference: &Reference,
    scratch: &Scratch,
) -> Result<(Reference, PathBuf), PullError> {
    let progress = ui.progress();
    progress.step(&format!("pulling {reference}"));
    let mut found = Artifact::find(&layout.user_home, reference).await?;
    if let Some(kind) = found.artifact_type()
        && kind.starts_with(artifact::TYPE_PREFIX)
        && kind != artifact::TYPE
    {
        return Err(PullError::UnknownType(excerpt(kind, 100)));
    }
    // No repository's name begins with a dot.
    let layers = scratch.path().join(".layers");
    fs::create_dir(&layers)?;
    found.pull(&layers, &*progress).await?;
    // Adopted memory is named after its folder.
    let folder = scratch.path().join(reference.short_name());
    fs::rename(unwrapped(layers)?, &folder)?;
    Ok((found.pinned, folder))
}

/// `oras push NAME some/folder` puts everything beneath `some/folder`.
fn unwrapped(mut folder: PathBuf) -> io::Result<PathBuf> {
    while let [only] = &names_in(&folder)?[..]
        && folder.join(only).is_dir()
        && !PARTS.iter().any(|part| only.eq_ignore_ascii_case(part))
    {
        folder.push(only);
    }
    Ok(folder)
}

/// Moves what has one of Link's own names to the agent, and returns those names.
fn take_parts(folder: &Path, new: &Agent) -> Result<Vec<String>, PullError> {
    let source = new.working_copy(folder);
    let documents = artifact::document_names(&source)?;
    let mut taken = Vec::new();
    // By the listing, since some file systems would take a workspace's `skills` for `Skills`.
    for name in names_in(folder)? {
        let path = folder.join(&name);
        if documents.contains(&name) {
            text_of(&source, &name)?;
        } else if !(PARTS.contains(&name.as_str()) && path.is_dir()) {
            continue;
        }
        fs::rename(path, new.folder().join(&name))?;
        taken.push(name);
    }
    Ok(taken)
}

/// For a folder with no layout that Link knows: its Markdown files are the persona.
fn take_as_persona(folder: &Path, new: &Agent) -> Result<Vec<String>, PullError> {
    let source = new.working_copy(folder);
    let (mut taken, mut texts) = (Vec::new(), Vec::new());
    for name in names_in(folder)? {
        let is_persona = name.strip_suffix(".md").is_some_and(|stem| {
            !stem.starts_with('.') && !NOT_A_PERSONA.iter().any(|it| stem.eq_ignore_ascii_case(it))
        });
        if is_persona && let Some(text) = text_of(&source, &name)? {
            texts.push(format!("{}\n", text.trim()));
            taken.push(name);
        }
    }
    if !taken.is_empty() {
        let persona = Agent::document_name(Kind::Persona, None);
        new.write(&new.folder().join(&persona), texts.join("\n"))?;
        text_of(new, &persona)?;
    }
    Ok(taken)
}

fn text_of(agent: &Agent, name: &str) -> Result<Option<String>, PullError> {
    let document = agent.document(name);
    let document = document.map_err(|_| PullError::NotText(name.into()))?;
    Ok(document.map(|document| document.text))
}

/// Sorted.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
