//! When a running agent's state is carried: at a start, around a turn, and in a switch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use link_plugin::asp::Export;
use link_plugin::files;
use lnk_agent::config::Config;
use lnk_agent::memory::Mirror;
use lnk_agent::{ChatKey, Report, checkpoint, memory};
use lnk_harness::context::ContextReport;
use lnk_harness::switch;
use lnk_harness::switch::{Remarks, StateSync, Switched, chats, transcripts};

use super::plan::Plan;
use super::protocol::Target;
use super::run::Run;
use super::{Phase, Supervisor};

const IDLE_WAIT: Duration = Duration::from_secs(3);
/// A plugin that takes longer than this to give its revision is left to the turn's own timeout.
const REVISION_WAIT: Duration = Duration::from_secs(10);
/// A harness may drop the oldest of its record of the chats, so Link adds to its own this often.
const TURNS_BETWEEN_ARCHIVES: i64 = 25;
/// How many problems one notice spells out.
const SHOWN_PROBLEMS: usize = 5;

impl Supervisor {
    /// Gives a new run the whole agent. Returns what the user should know, and whether the chats
    /// went in as real turns.
    pub async fn move_in(&self, run: &Run) -> Result<(Remarks, bool), Report> {
        let harness = run.plan.harness.name();
        run.configure().await?;
        let mut carrier = self.carrier().await?;
        carrier.check_first_start().map_err(Report::plain)?;
        carrier.leave_all_but(harness).await?;
        carrier
            .collect(&run.plugin, &format!("found in {harness}"))
            .await?;
        carrier.deliver(&run.plugin).await?;
        checkpoint("delivered");
        let as_turns = chats::import(
            &self.journal,
            &run.plugin,
            &run.plan.model,
            &mut carrier.remarks,
        )
        .await?;
        Ok((carrier.remarks, as_turns))
    }

    /// Lets an edit that the user has just saved reach the turn that is about to run, and puts
    /// into the history whatever that turn could overwrite.
    pub async fn before_turn(&self, run: &Run) {
        let cause = format!("found in {}", run.plan.harness.name());
        warn_of(self.refresh(run, &cause).await);
    }

    /// Notes what a turn changed, and restores whatever of Link's it removed.
    pub async fn after_turn(&self, run: &Run, chat: &ChatKey) {
        *run.last_active.lock() = std::time::Instant::now();
        if !run.plugin.has_ended() {
            warn_of(self.refresh(run, &format!("a turn in {chat}")).await);
            warn_of(self.tell_of_withheld(run).await);
            warn_of(self.archive_if_due(run).await);
        }
    }

    /// Makes every harness agree with the agent's folder, between turns.
    pub async fn deliver_all(&self) -> Result<Remarks, Report> {
        self.settled(|_| {}).await;
        // Waiting in line at the gate would hold up every chat behind one long turn.
        let idle = async {
            loop {
                match self.gate.try_write() {
                    Ok(alone) => break alone,
                    Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        let alone = tokio::time::timeout(IDLE_WAIT, idle).await;
        let run = self.phase().run().ok();
        let mut carrier = self.carrier().await?;
        if alone.is_ok() {
            carrier
                .deliver_all(run.as_ref().map(|run| &run.plugin))
                .await?;
        } else {
            let busy = self.settings.current().harness.clone();
            carrier.deliver_all_but(&busy).await?;
            carrier.remarks.not_carried.push(format!(
                "{busy} takes this up when its running turns have ended"
            ));
        }
        Ok(carrier.remarks)
    }

    /// Starts another harness beside `old`, and commits to it only once it has answered. The one
    /// write to `agent.toml` is the commit: before it a kill leaves the old agent, after it the new.
    pub async fn switch(
        self: &Arc<Self>,
        old: Option<&Run>,
        Target { harness: to, model }: &Target,
    ) -> Result<(Arc<Run>, Switched), Report> {
        let mut config = Config::clone(&*self.settings.settled().await);
        let from = std::mem::replace(&mut config.harness, to.clone());
        if from == *to {
            return Err(Report::new(format!("the agent is already on {to}")));
        }
        config.model = model.clone().or(config.model);
        // What can be refused is refused before any turn has to wait.
        Plan::make(self, config.clone()).await?;
        self.enter(Phase::Starting("waiting for running turns".into()));
        let _alone = self.gate.write().await;

        let mut kept = Remarks::default();
        if transcripts::backlog(&self.agent, &self.journal, from.as_str())? > 0 {
            self.enter(Phase::Starting(format!(
                "keeping {from}'s record of the chats"
            )));
            let archived = self
                .stopping
                .run_until_cancelled(self.archive(old, &mut kept))
                .await;
            if let Err(error) = archived.ok_or_else(super::stopping)? {
                kept.not_carried.push(format!(
                    "{from}'s own record of its tool calls: {}",
                    error.message
                ));
            }
        }
        checkpoint("archived");

        let plan = self.updated_plan(config).await?;
        self.enter(Phase::Starting(format!(
            "starting {}",
            plan.harness.label()
        )));
        let run = Arc::new(Run::spawn(self, plan).await?);
        let proven = async {
            let (mut remarks, chats_as_turns) = self.move_in(&run).await?;
            remarks.not_carried.extend(kept.not_carried);
            let context =
                ContextReport::of(&self.agent, run.dry_turn().await?).map_err(Report::plain)?;
            let chats = self.journal.chats()?.len();
            checkpoint("proven");
            self.agent.config_file().switch(to, model.as_ref())?;
            checkpoint("committed");
            Ok(Switched {
                from,
                to: to.clone(),
                context,
                chats,
                chats_as_turns,
                remarks,
            })
        };
        match self
            .stopping
            .run_until_cancelled(run.enforcing_revocation(proven))
            .await
            .unwrap_or_else(|| Err(super::stopping()))
        {
            Ok(switched) => Ok((run, switched)),
            Err(error) => {
                run.plugin.end().await;
                Err(error)
            }
        }
    }

    async fn archive(
        self: &Arc<Self>,
        running: Option<&Run>,
        remarks: &mut Remarks,
    ) -> Result<(), Report> {
        if let Some(run) = running {
            return transcripts::archive(&self.agent, &self.journal, &run.plugin, remarks).await;
        }
        let run = Run::spawn(self, self.plan().await?).await?;
        let archived = async {
            run.configure().await?;
            transcripts::archive(&self.agent, &self.journal, &run.plugin, remarks).await
        };
        let archived = archived.await;
        run.plugin.end().await;
        archived
    }

    async fn archive_if_due(&self, run: &Run) -> Result<(), Report> {
        let backlog = transcripts::backlog(&self.agent, &self.journal, run.plan.harness.name())?;
        if backlog < TURNS_BETWEEN_ARCHIVES {
            return Ok(());
        }
        let remarks = &mut Remarks::default();
        transcripts::archive(&self.agent, &self.journal, &run.plugin, remarks).await
    }

    pub async fn carrier(&self) -> Result<StateSync<'_>, Report> {
        let mut carrier = StateSync::open(&self.layout, &self.sandboxer, &self.agent).await?;
        carrier.config = Some(self.settings.current());
        Ok(carrier)
    }

    /// Makes the running harness and the agent's folder agree, if either has changed.
    async fn refresh(&self, run: &Run, cause: &str) -> Result<(), Report> {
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
        problems.extend(memory::problems(&self.agent).map_err(Report::plain)?);
        problems.extend(switch::unreadable_skills(&self.agent));
        self.tell_of_problems(problems).map_err(Report::plain)
    }

    /// Differs once a file on either side has changed. `None` if that cannot be known.
    async fn revision(&self, run: &Run) -> Result<Option<String>, Report> {
        let nothing = Export { kinds: Vec::new() };
        let exported = tokio::time::timeout(REVISION_WAIT, run.plugin.call(&nothing)).await;
        let theirs = exported.map_err(Report::plain)??.state.revision;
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
        let mut carrier = self.carrier().await?;
        // Link must not write a file that a turn may be writing. The last turn to end delivers.
        let alone = self.gate.try_write();
        carrier.collect(&run.plugin, cause).await?;
        if alone.is_ok() {
            carrier.deliver(&run.plugin).await?;
            *run.synced.lock() = revision;
        }
        Ok(carrier.unreadable)
    }

    /// Tells the owner of each problem once, and again only if it has been away.
    fn tell_of_problems(&self, problems: Vec<String>) -> std::io::Result<()> {
        let record = self.agent.private().join("memory-problems.json");
        let (told, problems): (BTreeSet<String>, _) =
            (memory::read_record(&record)?, BTreeSet::from_iter(problems));
        if problems == told {
            return Ok(());
        }
        let new = Vec::from_iter(problems.difference(&told));
        new.iter()
            .for_each(|problem| tracing::warn!("memory: {problem}"));
        files::write(&record, serde_json::to_vec(&problems)?)?;
        if !new.is_empty() {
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
            self.notify_owner(&notice);
        }
        Ok(())
    }

    /// Tells the owner, once, when the harness has begun to keep its memory from the model.
    async fn tell_of_withheld(&self, run: &Run) -> Result<(), Report> {
        let mirror = Mirror::of(&self.agent, run.plan.harness.name());
        let labelled = mirror.withheld_from_prompt().map_err(Report::plain)?;
        let record = mirror.records().join("told.json");
        let told: Vec<String> = memory::read_record(&record).map_err(Report::plain)?;
        if labelled == told {
            return Ok(());
        }
        files::write(&record, serde_json::json!(labelled).to_string()).map_err(Report::plain)?;
        // The label is the harness's word; the relay shows what the model would really get.
        let context =
            ContextReport::of(&self.agent, run.dry_turn().await?).map_err(Report::plain)?;
        for file in context
            .withheld()
            .filter(|file| labelled.contains(&file.name) && !told.contains(&file.name))
        {
            self.notify_owner(&format!(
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
