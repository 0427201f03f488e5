//! Trying a newly pinned release, before the start that would use it.

use std::path::Path;

use lnk_agent::config::Config;
use lnk_agent::sync::unblock;
use lnk_agent::{Report, checkpoint};
use lnk_harness::update;
use lnk_harness::update::Releases;

use super::HarnessManager;
use crate::harness::{Phase, Step};
use crate::run::Plan;

impl HarnessManager {
    /// The plan for a harness that is not running, having moved it to its pinned release if that
    /// works. If it does not, the plan is for the release that it had.
    pub(super) async fn updated_plan(&self, config: &Config) -> Result<Plan, Report> {
        let name = config.harness.clone();
        let releases = Releases::of(&self.launcher.agent, name.as_str());
        releases.recover()?;
        let plan = self.launcher.plan(config).await?;
        let Some(new) = plan.update.clone() else {
            return Ok(plan);
        };

        let (old, release) = (
            plan.harness.label(),
            update::release_name(name.as_str(), &new),
        );
        self.harness.enter(Phase::Starting(Step::Updating {
            label: old.clone(),
            release: release.clone(),
        }));
        match self.try_release(plan, &new).await {
            Ok(()) => {
                releases.commit().map_err(Report::io)?;
                tracing::info!("updated {old} to {release}");
            }
            // Not the release's fault, so it is tried again.
            Err(error) if self.harness.stopping.is_cancelled() => {
                releases.recover()?;
                releases.release_hold().map_err(Report::io)?;
                return Err(error);
            }
            Err(error) => {
                releases.abandon(&new, &error.message)?;
                self.outbound.notify_owner(&format!(
                    "The update to {release} failed, so the agent stays on {old}. {}",
                    error.message
                ));
            }
        }
        if let Err(error) = update::remove_unused(name.as_str(), &new) {
            tracing::warn!("cannot remove an unused release: {error}");
        }
        self.launcher.plan(config).await
    }

    async fn try_release(&self, mut plan: Plan, new: &Path) -> Result<(), Report> {
        // The snapshot must hold whatever the user has had forgotten or restored.
        self.memory
            .open()
            .await?
            .deliver_to(&plan.config.harness)
            .await?;
        let (agent, manifest) = (self.launcher.agent.clone(), plan.harness.manifest.clone());
        let (from, to) = (plan.release.clone(), new.to_owned());
        // It may copy gigabytes, and meanwhile a harness that is being left must lose what is revoked.
        let snapshot = unblock(move || {
            Releases::of(&agent, &manifest.name).begin(&from, &to, &manifest.disposable)
        });
        snapshot.await?;
        plan.harness.name_release(new);
        plan.release = new.into();
        let run = self.launcher.launch(plan).await?;
        let proven = async {
            self.memory.move_in(&run).await?;
            checkpoint("migrated");
            run.dry_turn().await.map(drop)
        };
        let proven = run.enforcing_revocation(proven);
        let outcome = self.harness.unless_stopping(proven).await;
        run.plugin.end().await;
        outcome
    }
}
