//! Keeping a running harness's memory, persona and skills in line with the agent's folder: at a
//! start, and around each turn.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use link_plugin::asp::Export;
use link_plugin::files;
use lnk_agent::journal::Journal;
use lnk_agent::memory::Mirror;
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Report, Settings, checkpoint, memory};
use lnk_harness::context::ContextReport;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::{self, Remarks, StateSync, chats, transcripts};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::harness::HarnessHandle;
use crate::outbound::Outbound;
use crate::run::Run;

const IDLE_WAIT: Duration = Duration::from_secs(3);
/// A plugin that takes longer than this to give its revision is left to the turn's own timeout.
const REVISION_WAIT: Duration = Duration::from_secs(10);
/// A harness may drop the oldest of its record of the chats, so Link adds to its own this often.
const TURNS_BETWEEN_ARCHIVES: i64 = 25;
/// How many problems one notice spells out.
const SHOWN_PROBLEMS: usize = 5;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the harness did not give its files' revision in time")]
#[diagnostic(code(timed_out))]
struct NoRevision;

pub struct MemorySync {
    pub agent: Agent,
    pub settings: Settings,
    pub sandboxer: Sandboxer,
    pub journal: Arc<Journal>,
    pub harness: Arc<HarnessHandle>,
    pub outbound: Arc<Outbound>,
    /// Locked while a record of what the owner has been told is read and rewritten.
    pub records: Shared<()>,
}

impl MemorySync {
    /// Gives a new run the whole agent. Returns what the user should know, and whether the chats
    /// went in as real turns.
    pub async fn move_in(&self, run: &Run) -> Result<(Remarks, bool), Report> {
        let harness = run.plan.harness.name();
        run.configure().await?;
        let mut sync = self.open().await?;
        sync.check_first_start().map_err(Report::io)?;
        sync.leave_others(&run.plan.config.harness).await?;
        sync.collect(&run.plugin, &format!("found in {harness}"))
            .await?;
        sync.deliver(&run.plugin).await?;
        checkpoint("delivered");
        let as_turns = chats::import(
            &self.journal,
            &run.plugin,
            &run.plan.target.model,
            &mut sync.remarks,
        )
        .await?;
        Ok((sync.remarks, as_turns))
    }

    /// Lets an edit that the user has just saved reach the turn that is about to run, and puts
    /// into the history whatever that turn could overwrite.
    pub async fn before_turn(&self, run: &Run) {
        let cause = format!("found in {}", run.plan.harness.name());
        warn_of(lnk_agent::local::copy_skills(&self.agent).map_err(Report::io));
        warn_of(self.refresh(run, &cause).await);
    }

    /// Notes what a turn changed, and restores whatever of Link's it removed.
    pub async fn after_turn(&self, run: &Run, chat: &ChatKey) {
        if !run.plugin.has_ended() && !self.agent.has_moved() {
            warn_of(self.refresh(run, &format!("a turn in {chat}")).await);
            warn_of(self.tell_of_withheld(run).await);
            warn_of(self.archive_if_due(run).await);
        }
    }

    /// Makes every harness agree with the agent's folder, between turns.
    pub async fn deliver_all(&self) -> Result<Remarks, Report> {
        self.harness.settled(drop).await;
        let alone = timeout(IDLE_WAIT, self.harness.leases.exclusive()).await;
        let run = self.harness.phase().run().ok();
        let mut sync = self.open().await?;
        if alone.is_ok() {
            sync.deliver_all(run.as_ref().map(|run| &run.plugin))
                .await?;
        } else {
            let busy = self.settings.current().harness.clone();
            sync.deliver_all_but(&busy).await?;
            sync.remarks.not_carried.push(format!(
                "{busy} takes this up when its running turns have ended"
            ));
        }
        Ok(sync.remarks)
    }

    async fn archive_if_due(&self, run: &Run) -> Result<(), Report> {
        let backlog = transcripts::backlog(&self.agent, &self.journal, run.plan.harness.name())?;
        // A harness may close a session to export it, which ends the session's tasks.
        let patience = if run.background.tasks(None).is_empty() {
            1
        } else {
            10
        };
        if backlog < TURNS_BETWEEN_ARCHIVES * patience {
            return Ok(());
        }
        let remarks = &mut Remarks::default();
        self.archive(run, remarks).await
    }

    /// Adds the harness's own record of the chats to Link's.
    pub async fn archive(&self, run: &Run, remarks: &mut Remarks) -> Result<(), Report> {
        transcripts::update(&self.agent, &self.journal, &run.plugin, remarks).await?;
        Ok(())
    }

    pub async fn open(&self) -> Result<StateSync<'_>, Report> {
        self.agent.check_present().map_err(Report::io)?;
        let mut sync =
            StateSync::open(&self.sandboxer.layout, &self.sandboxer, &self.agent).await?;
        sync.config = Some(self.settings.current());
        Ok(sync)
    }

    /// Makes the running harness and the agent's folder agree, if either has changed.
    async fn refresh(&self, run: &Run, cause: &str) -> Result<(), Report> {
        self.agent.check_present().map_err(Report::io)?;
        let revision = self.revision(run).await?;
        if revision.is_some() && revision == *run.synced.lock() {
            return Ok(());
        }
        let mut problems = match self.sync(run, cause, revision).await {
            Ok(unreadable) => unreadable,
            // A harness that has ended is no fault of memory's.
            Err(error) if self.revision(run).await.is_err() => return Err(error),
            Err(error) => vec![error.message],
        };
        problems.extend(memory::problems(&self.agent).map_err(Report::io)?);
        problems.extend(switch::unreadable_skills(&self.agent));
        let record = self.agent.private().join("memory-problems.json");
        if let Some(notice) = note_problems(&self.records, &record, problems).map_err(Report::io)? {
            self.outbound.notify_owner(&notice);
        }
        Ok(())
    }

    /// Differs once a file on either side has changed. `None` if that cannot be known.
    async fn revision(&self, run: &Run) -> Result<Option<String>, Report> {
        let nothing = Export { kinds: Vec::new() };
        let exported = timeout(REVISION_WAIT, run.plugin.request(&nothing)).await;
        let theirs = exported.map_err(|_| NoRevision)??.state.revision;
        let ours = switch::revision(&self.agent, &self.settings.current());
        Ok(ours.zip(theirs).map(|(ours, theirs)| ours + &theirs))
    }

    /// Returns what could not be read.
    async fn sync(
        &self,
        run: &Run,
        cause: &str,
        revision: Option<String>,
    ) -> Result<Vec<String>, Report> {
        let mut sync = self.open().await?;
        // Link must not write a file that a turn may be writing. The last turn to end delivers.
        let alone = self.harness.leases.try_exclusive();
        sync.collect(&run.plugin, cause).await?;
        if alone.is_some() {
            sync.deliver(&run.plugin).await?;
            *run.synced.lock() = revision;
        }
        Ok(sync.unreadable)
    }

    /// Tells the owner, once, when the harness has begun to keep its memory from the model.
    async fn tell_of_withheld(&self, run: &Run) -> Result<(), Report> {
        let mirror = Mirror::of(&self.agent, run.plan.harness.name());
        let labelled = mirror.withheld_from_prompt().map_err(Report::io)?;
        let record = mirror.records().join("told.json");
        let told = replace_record(&self.records, &record, &labelled).map_err(Report::io)?;
        if labelled == told {
            return Ok(());
        }
        // The label is the harness's word; the relay shows what the model would really get.
        let context = ContextReport::of(&self.agent, run.dry_turn().await?).map_err(Report::io)?;
        for file in context
            .withheld()
            .filter(|file| labelled.contains(&file.name) && !told.contains(&file.name))
        {
            self.outbound.notify_owner(&format!(
                "{} keeps {} from the model, because it changed after the agent had read untrusted text. \
                 To read it and release it, run `lnk agent memory review --agent {}`.",
                run.plan.harness.manifest.title,
                file.name,
                self.agent.name(),
            ));
        }
        Ok(())
    }
}

fn warn_of(outcome: Result<(), Report>) {
    if let Err(error) = outcome {
        tracing::warn!("memory: {}", error.message);
    }
}

/// Returns what the record held before.
fn replace_record<T>(lock: &Shared<()>, record: &Path, new: &T) -> io::Result<T>
where
    T: Serialize + DeserializeOwned + Default + PartialEq,
{
    let _only = lock.lock();
    let old = memory::read_record(record)?;
    if old != *new {
        files::write(record, serde_json::to_vec(new)?)?;
    }
    Ok(old)
}

/// Returns the notice that tells of each problem once, and again only if it has been away.
fn note_problems(
    lock: &Shared<()>,
    record: &Path,
    problems: Vec<String>,
) -> io::Result<Option<String>> {
    let problems = BTreeSet::from_iter(problems);
    let told = replace_record(lock, record, &problems)?;
    let new = Vec::from_iter(problems.difference(&told));
    new.iter().for_each(|it| tracing::warn!("memory: {it}"));
    let mut notice =
        String::from("Some of the agent's memory, persona or skills cannot be used:\n");
    notice.extend(
        new.iter()
            .take(SHOWN_PROBLEMS)
            .map(|it| format!("\n- {it}")),
    );
    if new.len() > SHOWN_PROBLEMS {
        notice += &format!("\n- and {} more", new.len() - SHOWN_PROBLEMS);
    }
    Ok((!new.is_empty()).then_some(notice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_is_told_once_and_again_only_after_it_has_been_away() {
        let folder = tempfile::tempdir().unwrap();
        let (lock, record) = (Shared::default(), folder.path().join("told.json"));
        let note = |problems: &str| {
            let notice =
                note_problems(&lock, &record, problems.chars().map(String::from).collect());
            notice
                .unwrap()
                .map(|it| it.split_once("\n\n").unwrap().1.to_owned())
        };
        assert_eq!(note(""), None);
        assert_eq!(note("a").unwrap(), "- a");
        assert_eq!(note("aba").unwrap(), "- b");
        assert_eq!(note("b"), None);
        assert_eq!(note("ab").unwrap(), "- a");
        assert!(note("abcdefghi").unwrap().ends_with("- g\n- and 2 more"));
    }
}
