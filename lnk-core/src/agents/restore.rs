//! Making a new agent of an archive or of another agent.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use fs_err as fs;
use lnk_agent::Agent;
use lnk_agent::archive::grants::Grants;
use lnk_agent::archive::pack::Scope;
use lnk_agent::archive::staged::Staged;
use lnk_agent::archive::{ArchiveError, CHATS, SETTINGS, grants, unpack};
use lnk_agent::config::{Config, ConfigError};
use lnk_agent::journal::Journal;
use lnk_agent::ui::Ui;
use lnk_harness::sandbox::Sandboxer;

use super::export::{ExportError, Exporter, note_left_out};
use crate::error::causes;
use crate::{Cause, Context};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RestoreError {
    #[error("cannot restore {}: {cause}", file.display())]
    #[diagnostic(forward(cause))]
    Archive { file: PathBuf, cause: Cause },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Export(#[from] ExportError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}

causes!(RestoreError);

/// Unpacks an archive. What it asks for beyond what a new agent has needs the user's yes.
pub(super) async fn restore(
    Context { layout, ui, .. }: Context<'_>,
    file: &Path,
    new: &Agent,
) -> Result<Staged, RestoreError> {
    let staged = Staged::new(layout, new)?;
    let read = || {
        unpack_into(File::open(file)?, &staged.agent, ui)?;
        read_settings(&staged.agent)
    };
    let (config, asked) = read().map_err(|cause| RestoreError::Archive {
        file: file.into(),
        cause: Cause::of(cause),
    })?;
    let mut is_granted = false;
    if let Some(asked) = asked.describe() {
        let note = format!("The archive asks for more than a new agent has:\n\n{asked}");
        ui.note(&note);
        is_granted = ui.confirm("Grant all of that?").await.is_ok();
        if !is_granted {
            ui.note("That was left out, and schedules are paused. To grant it, delete the new agent and restore it again with --yes.");
        }
    }

    let now = lnk_agent::clock::now();
    // What has run is not in an archive, so a one-off whose time has passed would run again.
    let is_past = |name: &str| {
        let mut schedules = config.schedules.iter();
        schedules.any(|(its, job)| its.as_str() == name && job.timing.next_after(now).is_none())
    };
    let file = staged.agent.config_file();
    file.edit("the archive's settings", |settings| {
        // Settings of nothing but grants must not end up empty.
        let harness = toml_edit::value(config.harness.as_str());
        settings.entry("harness").or_insert(harness);
        grants::drop_connections(settings);
        grants::pause_schedules(settings, is_past);
        if !is_granted {
            asked.withhold(settings);
        }
    })?;
    Ok(staged)
}

/// The same persona, memory, skills and settings, with no chats, files or connections, and with
/// the schedules paused. `source` is only read.
pub(super) async fn fork(
    Context { layout, ui, .. }: Context<'_>,
    sandboxer: &Sandboxer,
    source: &Agent,
    new: &Agent,
) -> Result<Staged, RestoreError> {
    let staged = Staged::new(layout, new)?;
    let mut archive = tempfile::tempfile_in(layout.agents())?;
    let exporter = Exporter::open(layout, sandboxer, source).await?;
    let exported = exporter.collect(Scope::Fork).await?.write(&archive)?;
    archive.rewind()?;
    unpack_into(archive, &staged.agent, ui)?;
    staged.agent.config_file().edit("connections", |settings| {
        grants::drop_connections(settings);
        grants::pause_schedules(settings, |_| true);
    })?;
    note_left_out(ui, &exported);
    Ok(staged)
}

fn unpack_into(archive: impl Read, agent: &Agent, ui: &dyn Ui) -> Result<(), ArchiveError> {
    for [old, new] in unpack::extract(archive, agent.folder())? {
        ui.note(&format!(
            "{old} is a name that Link uses, so the new agent has it as {new}"
        ));
    }
    if !agent.folder().join(SETTINGS).is_file() {
        return Err(ArchiveError::NotAnAgent);
    }
    let chats = agent.folder().join(CHATS);
    if chats.exists() {
        Journal::open(agent)?.read_history(BufReader::new(fs::File::open(&chats)?))?;
        fs::remove_file(chats)?;
    }
    Ok(agent.make_folders()?)
}

/// A setting that this lnk does not know refuses the archive: it may be a limit.
fn read_settings(agent: &Agent) -> Result<(Config, Grants), ArchiveError> {
    let (text, config) = agent.config_with_text().map_err(|error| match error {
        ConfigError::Mistake { line, reason, .. } => {
            ArchiveError::Settings(format!("line {line}: {reason}"))
        }
        ConfigError::UnknownFormat { format, .. } => {
            ArchiveError::Settings(format!("it has format {format}"))
        }
        ConfigError::Missing(_) => ArchiveError::Settings("it is empty".into()),
        other => ArchiveError::Io(io::Error::other(other)),
    })?;
    let grants = Grants::of(text.parse().map_err(io::Error::other)?, &config);
    Ok((config, grants))
}
