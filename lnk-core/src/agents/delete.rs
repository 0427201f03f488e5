//! Deleting an agent. What its archive does not hold is moved to `Saved/`.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use lnk_agent::archive::pack::Scope;
use lnk_agent::memory::Memory;
use lnk_agent::scratch::Scratch;
use lnk_agent::secrets::SecretStore;
use lnk_agent::untrusted::Node;
use lnk_agent::{Agent, Layout, Name, checkpoint, saved, untrusted};
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::update;
use lnk_supervisor::Lock;
use serde::Serialize;

use super::export::{ExportError, Exporter};
use crate::error::causes;
use crate::{Cause, Context, service};

#[derive(Debug, Default)]
pub struct DeleteOptions {
    /// Keep nothing of the agent.
    pub no_archive: bool,
}

#[derive(Debug, Serialize)]
pub struct Deleted {
    pub agent: Name,
    pub archive: Option<PathBuf>,
    /// Where the rest of the agent's folder now is: its harnesses' and tools' homes, Link's
    /// records, and whatever else has no place in an archive.
    pub saved: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum DeleteError {
    #[error("the agent was started again, so it was not deleted")]
    #[diagnostic(code(conflict))]
    Restarted,
    #[error("nothing was deleted, since no archive could be made")]
    #[diagnostic(code(failed))]
    NotArchived {
        source: ExportError,
        #[help]
        hint: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(DeleteError);

/// Asks, stops the agent, removes its service, and deletes it.
pub async fn delete(context: Context<'_>, options: DeleteOptions) -> Result<Deleted, DeleteError> {
    let agent = context.agent()?;
    let ending = match options.no_archive {
        true => "and keep nothing of it",
        false => "keeping an archive",
    };
    let folder = agent.folder().display();
    let question = format!("Delete {folder}, with the agent's files, chats and memory, {ending}?");
    context.ui.confirm(&question).await?;
    service::remove(context, &agent).await?;
    if !options.no_archive {
        let deleted = archive_and_delete(context, &agent).await;
        lnk_tools::programs::sweep(context.layout);
        return deleted;
    }
    destroy(context.layout, &agent).await?;
    lnk_tools::programs::sweep(context.layout);
    Ok(Deleted {
        agent: agent.name().clone(),
        archive: None,
        saved: None,
    })
}

/// Deletes a stopped agent, destroying only its secrets and caches.
async fn archive_and_delete(context: Context<'_>, agent: &Agent) -> Result<Deleted, DeleteError> {
    let (layout, sandboxer) = (context.layout, &Sandboxer::probe(context.layout)?);
    let _lock = Lock::take(agent).await?.ok_or(DeleteError::Restarted)?;
    // By the file system's own clock.
    let began = change_time(&tempfile::tempfile_in(agent.folder())?.metadata()?);
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let archive = unused(&layout.archives(), &format!("{}-{time}", agent.name()));
    let export = async {
        let progress = context.ui.progress();
        progress.step("making the archive");
        update::recover_all(agent)?;
        fs::create_dir_all(layout.archives())?;
        let exporter = Exporter::open(layout, sandboxer, agent).await?;
        let contents = exporter.collect(Scope::Whole).await?;
        Ok((contents.save(layout, &archive)?, exporter))
    };
    // Held to the end, so that no note is added that the archive lacks.
    let (exported, _exporter) = export.await.map_err(not_archived)?;

    let mut disposable = Vec::from_iter(exported.whole().map(PathBuf::from));
    // `exec` or an editor may have written there after the archive was made.
    disposable.retain(|name| !has_changed(&agent.folder().join(name), began));
    disposable.extend(caches(agent)?);
    SecretStore::of(layout, agent)?.clear()?;
    let saved = saved::set_aside(layout, agent.folder(), agent.name().as_str(), &disposable)?;
    for what in exported.omissions() {
        let moved = saved.as_ref().map(|saved| saved.join(what));
        let note = match moved.filter(|moved| moved.symlink_metadata().is_ok()) {
            Some(moved) => format!("{what} is not in the archive; it is in {}", moved.display()),
            None => format!("not in the archive: {what}"),
        };
        context.ui.note(&note);
    }
    Ok(Deleted {
        agent: agent.name().clone(),
        archive: Some(archive),
        saved,
    })
}

/// Deletes a stopped agent, and keeps nothing of it.
async fn destroy(layout: &Layout, agent: &Agent) -> Result<(), DeleteError> {
    let _lock = Lock::take(agent).await?.ok_or(DeleteError::Restarted)?;
    // Waits for a command that is writing. An agent too broken for that is still deleted.
    let _memory = Memory::open(agent).await.ok();
    SecretStore::of(layout, agent)?.clear()?;
    // Renamed first, so that a kill leaves no half of an agent.
    let trash = Scratch::new_in(&layout.agents())?;
    fs::rename(agent.folder(), trash.path().join("agent"))?;
    checkpoint("deleting");
    Ok(())
}

fn not_archived(source: ExportError) -> DeleteError {
    let otherwise = "--no-archive deletes the agent and keeps nothing of it";
    let hint = miette::Diagnostic::help(&source)
        .map_or_else(|| otherwise.into(), |own| format!("{own}; {otherwise}"));
    DeleteError::NotArchived { source, hint }
}

fn change_time(file: &std::fs::Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Whether a file at or beneath `path` has changed, or may have, since that time.
fn has_changed(path: &Path, since: (i64, i64)) -> bool {
    let is_newer = |file: io::Result<_>| file.map_or(true, |file| change_time(&file) > since);
    if !path.is_dir() {
        return is_newer(path.metadata());
    }
    let mut changed = false;
    let walked = untrusted::walk(path, &mut |_, node| {
        changed |= match node {
            Node::File(file) => is_newer(file.metadata()),
            other => matches!(other, Node::Unreadable),
        };
        Ok(!changed)
    });
    changed || walked.is_err()
}

/// An agent may be deleted, restored and deleted again within a second.
fn unused(folder: &Path, stem: &str) -> PathBuf {
    let mut path = folder.join(format!("{stem}.tar.gz"));
    for number in 2.. {
        if !path.exists() {
            break;
        }
        path = folder.join(format!("{stem}-{number}.tar.gz"));
    }
    path
}

/// What can be made again in the harnesses' and tools' folders, by path in the agent's.
fn caches(agent: &Agent) -> io::Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for harness in agent.names_in(&agent.harnesses())? {
        let folder = Path::new("Harnesses").join(harness.as_str());
        parts.extend(update::disposable().iter().map(|part| folder.join(part)));
    }
    for tool in agent.names_in(&agent.folder().join("Tools"))? {
        let home = Path::new("Tools").join(tool.as_str());
        parts.extend(saved::CACHES.map(|cache| home.join(cache)));
    }
    Ok(parts)
}
