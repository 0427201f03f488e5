//! When a running agent's state is carried: at a start, around a turn, and in a switch.

use std::sync::Arc;
use std::time::Duration;

use link_plugin::asp::Kind;
use link_plugin::files;

use super::plan::Plan;
use super::protocol::Target;
use super::run::Run;
use super::{Phase, Supervisor};
use crate::context::Context;
use crate::journal::ChatKey;
use crate::memory::{self, Mirror};
use crate::report::Report;
use crate::switch::{Carrier, Remarks, Switched, chats, checkpoint};

const IDLE_WAIT: Duration = Duration::from_secs(3);

impl Supervisor {
    /// Gives a new run the whole agent. Returns what the user should know, and whether the chats
    /// went in as real turns.
    pub async fn move_in(&self, run: &Run) -> Result<(Remarks, bool), Report> {
        let harness = run.plan.harness.name();
        run.configure().await?;
        let mut carrier = self.carrier().await?;
        carrier.leave_all_but(harness).await?;
        carrier
            .collect(&run.plugin, &format!("found in {harness}"))
            .await?;
        self.deliver(&mut carrier, run).await?;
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

    /// Lets an edit that the user has just saved reach the turn that is about to run.
    pub async fn before_turn(&self, run: &Run) {
        if self.agent.last_edit() != *run.delivered_edit.lock() {
            warn_of(
                self.refresh(run, &format!("found in {}", run.plan.harness.name()))
                    .await,
            );
        }
    }

    /// Notes what a turn changed, and restores whatever of Link's it removed.
    pub async fn after_turn(&self, run: &Run, chat: &ChatKey) {
        *run.last_active.lock() = std::time::Instant::now();
        if !run.plugin.has_ended() {
            warn_of(self.refresh(run, &format!("a turn in {chat}")).await);
            warn_of(self.tell_of_withheld(run).await);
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
            let busy = self.agent.config()?.harness;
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
        let mut config = self.agent.config()?;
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
        if chats::has_news(&self.agent, &self.journal, from.as_str())? {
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
            let context = Context::of(&self.agent, run.dry_turn().await?).map_err(Report::plain)?;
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
            .run_until_cancelled(proven)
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
            return chats::archive(&self.agent, &self.journal, &run.plugin, remarks).await;
        }
        let run = Run::spawn(self, self.plan().await?).await?;
        let archived = async {
            run.configure().await?;
            chats::archive(&self.agent, &self.journal, &run.plugin, remarks).await
        };
        let archived = archived.await;
        run.plugin.end().await;
        archived
    }

    pub async fn carrier(&self) -> Result<Carrier<'_>, Report> {
        Carrier::open(&self.layout, &self.confiner, &self.agent).await
    }

    async fn refresh(&self, run: &Run, cause: &str) -> Result<(), Report> {
        let mut carrier = self.carrier().await?;
        // Link must not write a file that a turn may be writing. The last turn to end delivers.
        let alone = self.gate.try_write();
        carrier.collect(&run.plugin, cause).await?;
        if alone.is_ok() {
            self.deliver(&mut carrier, run).await
        } else {
            Ok(())
        }
    }

    async fn deliver(&self, carrier: &mut Carrier<'_>, run: &Run) -> Result<(), Report> {
        *run.delivered_edit.lock() = self.agent.last_edit();
        carrier.deliver(&run.plugin).await
    }

    /// Tells the owner, once, when the harness has begun to keep its memory from the model.
    async fn tell_of_withheld(&self, run: &Run) -> Result<(), Report> {
        let mirror = Mirror::of(&self.agent, run.plan.harness.name());
        let mut labelled = mirror.copies(Kind::Memory).map_err(Report::plain)?;
        labelled.retain(|note| note.untrusted && memory::is_main(note));
        let labelled = Vec::from_iter(labelled.iter().map(memory::place));
        let record = mirror.records().join("told.json");
        let told: Vec<String> = files::read_json(&record).map_err(Report::plain)?;
        if labelled == told {
            return Ok(());
        }
        files::write(&record, serde_json::json!(labelled).to_string()).map_err(Report::plain)?;
        // The label is the harness's word; the relay shows what the model would really get.
        let context = Context::of(&self.agent, run.dry_turn().await?).map_err(Report::plain)?;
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
