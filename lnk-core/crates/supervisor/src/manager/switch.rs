//! Moving the agent to another harness.

use std::sync::Arc;

use lnk_agent::config::Config;
use lnk_agent::{Name, Report, checkpoint};
use lnk_harness::context::ContextReport;
use lnk_harness::switch::{Remarks, Switched, transcripts};

use super::{HarnessManager, Launcher};
use crate::harness::{NotReady, Phase, Step};
use crate::protocol::Target;
use crate::run::Run;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the agent is already on {0}")]
#[diagnostic(code(conflict))]
struct AlreadyOn(Name);

/// The settings as they will be once the switch is committed.
fn switched(config: &Config, to: &Target) -> Result<Config, AlreadyOn> {
    if config.harness == to.harness {
        return Err(AlreadyOn(to.harness.clone()));
    }
    let mut config = config.clone();
    config.harness = to.harness.clone();
    config.model = to.model.clone().or(config.model);
    Ok(config)
}

impl HarnessManager {
    /// Starts another harness beside `old`, and commits to it only once it has answered. The one
    /// write to `agent.toml` is the commit: before it a kill leaves the old agent, after it the new.
    pub(super) async fn try_switch(
        &self,
        old: Option<&Run>,
        to: &Target,
    ) -> Result<(Arc<Run>, Switched), Report> {
        let Launcher {
            agent,
            journal,
            settings,
            ..
        } = &self.launcher;
        let before = settings.settled().await;
        let (from, config) = (before.harness.clone(), switched(&before, to)?);
        // What can be refused is refused before any turn has to wait.
        self.launcher.plan(&config).await?;
        self.harness.enter(Phase::Starting(Step::DrainingToSwitch));
        let _alone = self.harness.leases.exclusive().await;

        let mut kept = Remarks::default();
        if transcripts::backlog(agent, journal, from.as_str())? > 0 {
            let harness = from.clone();
            self.harness
                .enter(Phase::Starting(Step::Archiving { harness }));
            let archived = self.archive(old, &mut kept);
            let archived = self.harness.stopping.run_until_cancelled(archived).await;
            if let Err(error) = archived.ok_or(NotReady::Stopping)? {
                let lost = format!("{from}'s own record of its tool calls: {}", error.message);
                kept.not_carried.push(lost);
            }
        }
        checkpoint("archived");
        if let Some(old) = old {
            lnk_harness::shell::share_dotfiles(agent, &old.plan.harness).map_err(Report::io)?;
        }

        let plan = self.updated_plan(&config).await?;
        let label = plan.harness.label();
        self.harness
            .enter(Phase::Starting(Step::Launching { label }));
        let run = Arc::new(self.launcher.launch(plan).await?);
        let proven = async {
            let (mut remarks, chats_as_turns) = self.memory.move_in(&run).await?;
            remarks.not_carried.extend(kept.not_carried);
            let context = ContextReport::of(agent, run.dry_turn().await?).map_err(Report::io)?;
            let chats = journal.chats()?.len();
            checkpoint("proven");
            agent.config_file().switch(&to.harness, to.model.as_ref())?;
            checkpoint("committed");
            let to = to.harness.clone();
            Ok(Switched {
                from,
                to,
                context,
                chats,
                chats_as_turns,
                remarks,
            })
        };
        let switched = self
            .harness
            .unless_stopping(run.enforcing_revocation(proven))
            .await;
        if switched.is_err() {
            run.plugin.end().await;
        }
        Ok((run, switched?))
    }

    /// A harness that is not running is started for this.
    async fn archive(&self, running: Option<&Run>, remarks: &mut Remarks) -> Result<(), Report> {
        if let Some(run) = running {
            return self.memory.archive(run, remarks).await;
        }
        let run = self
            .launcher
            .launch(self.launcher.current_plan().await?)
            .await?;
        let archived = async {
            run.configure().await?;
            self.memory.archive(&run, remarks).await
        };
        let archived = archived.await;
        run.plugin.end().await;
        archived
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_changes_the_harness_and_only_a_model_that_was_named() {
        let config = |harness, model| {
            let text = format!("harness = '{harness}'\nmodel = '{model}'\nnetwork = 'none'");
            toml::from_str::<Config>(&text).unwrap()
        };
        let target = |harness: &str, model: Option<&str>| Target {
            harness: harness.parse().unwrap(),
            model: model.map(|model| model.parse().unwrap()),
        };
        let (old, other) = (config("old", "echo"), "openai/other");
        assert_eq!(
            switched(&old, &target("new", None)).unwrap(),
            config("new", "echo")
        );
        assert_eq!(
            switched(&old, &target("new", Some(other))).unwrap(),
            config("new", other)
        );
        assert!(switched(&old, &target("old", Some(other))).is_err());
    }
}
