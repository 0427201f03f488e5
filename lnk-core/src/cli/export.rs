//! `lnk agent export`, and `create --from` an archive or another agent.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Invocation, Outcome};
use crate::agent::Agent;
use crate::confine::Confiner;
use crate::portable::{self, Scope, Settings, Unpacked};
use crate::report::Report;
use crate::supervisor::Lock;
use crate::switch::Carrier;
use crate::update::{self, Releases};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the archive, a .tar.gz
    file: PathBuf,
}

pub async fn run(call: &Invocation, Args { file }: Args) -> Outcome {
    let agent = call.agent()?;
    if file.symlink_metadata().is_ok() {
        call.console
            .confirm(&format!("Replace {}?", file.display()))?;
    }
    let left_out = save(call, &agent, &file).await?;
    call.console.result(
        &json!({"file": file, "left_out": left_out}),
        format!("Exported {} to {}", agent.name(), file.display()),
    )
}

/// Writes the whole agent to `path`, which exists only once it is whole. Returns what was left out.
pub async fn save(call: &Invocation, agent: &Agent, path: &Path) -> Result<Vec<String>, Report> {
    let folder = std::path::absolute(path)
        .map_err(Report::plain)?
        .with_file_name("");
    let staged = tempfile::NamedTempFile::new_in(folder).map_err(Report::plain)?;
    let left_out = pack(call, agent, Scope::Whole, staged.as_file()).await?;
    staged.persist(path).map_err(Report::plain)?;
    Ok(left_out)
}

pub async fn fork(call: &Invocation, source: &Agent, new: &Agent) -> Result<Unpacked, Report> {
    let mut archive = tempfile::tempfile_in(source.folder()).map_err(Report::plain)?;
    pack(call, source, Scope::Fork, &archive).await?;
    archive.rewind().map_err(Report::plain)?;
    let unpacked = Unpacked::from_archive(archive, new)?;
    unpacked
        .agent
        .config_file()
        .edit("connections", |document| {
            let mut settings = Settings(document);
            settings.drop_connections();
            settings.pause_schedules();
        })?;
    Ok(unpacked)
}

pub fn restore(call: &Invocation, path: &Path, new: &Agent) -> Result<Unpacked, Report> {
    let in_file = |error: Report| Report {
        message: format!("cannot restore {}: {}", path.display(), error.message),
        ..error
    };
    let archive = File::open(path).map_err(Report::plain).map_err(in_file)?;
    let unpacked = Unpacked::from_archive(archive, new)
        .map_err(Report::from)
        .map_err(in_file)?;
    unpacked
        .agent
        .config_file()
        .edit("the archive's settings", |document| {
            let mut settings = Settings(document);
            settings.drop_connections();
            let grants = settings.grants();
            if grants.is_empty() {
                return;
            }
            call.console.note(&format!(
                "The archive asks for more than a new agent has:\n\n{grants}"
            ));
            if call.console.confirm("Grant all of that?").is_err() {
                call.console
                    .note("That was left out, and schedules are paused; --yes grants it.");
                settings.drop_grants();
            }
        })?;
    // What has run is not in an archive, so a one-off whose time has passed would run again.
    for (name, mut schedule) in unpacked.agent.config()?.schedules {
        if schedule.timing.next_after(crate::schedule::now()).is_none() {
            schedule.written.paused = true;
            unpacked
                .agent
                .config_file()
                .set_entry("schedules", name.as_str(), Some(&schedule))?;
        }
    }
    Ok(unpacked)
}

async fn pack(
    call: &Invocation,
    agent: &Agent,
    scope: Scope,
    out: &File,
) -> Result<Vec<String>, Report> {
    let confiner = Confiner::probe(&call.layout)?;
    if Releases::of(agent, agent.config()?.harness.as_str()).is_moving() {
        let lock = Lock::take(agent).await.map_err(Report::plain)?;
        let _lock = lock.ok_or_else(|| {
            Report::new("the harness is being updated")
                .hint("try again when `lnk agent status` says running")
        })?;
        update::recover_all(agent)?;
    }
    let mut carrier = Carrier::open(&call.layout, &confiner, agent).await?;
    carrier.leave_all_but("").await?;
    let left_out = [
        portable::pack(&carrier.memory, scope, out)?,
        carrier.remarks.not_carried,
    ]
    .concat();
    left_out
        .iter()
        .for_each(|what| call.console.note(&format!("left out: {what}")));
    Ok(left_out)
}
