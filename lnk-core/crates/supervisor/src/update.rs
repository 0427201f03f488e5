//! Trying a newly pinned release, before the start that would use it.

use std::path::Path;
use std::sync::Arc;

use lnk_agent::config::Config;
use lnk_agent::{Report, checkpoint};
use lnk_harness::update;
use lnk_harness::update::Releases;

use super::plan::Plan;
use super::run::Run;
use super::{Phase, Supervisor};

impl Supervisor {
    /// The plan for a harness that is not running, having moved it to its pinned release if that
    /// works. If it does not, the plan is for the release that it had.
    pub async fn updated_plan(self: &Arc<Self>, config: Config) -> Result<Plan, Report> {
        let name = config.harness.clone();
        let releases = Releases::of(&self.agent, name.as_str());
        releases.recover()?;
        let plan = Plan::make(self, config.clone()).await?;
        let Some(new) = plan.update.clone() else {
            return Ok(plan);
        };

        let (old, release) = (
            plan.harness.label(),
            update::release_name(name.as_str(), &new),
        );
        self.enter(Phase::Starting(format!("updating {old} to {release}")));
        match self.try_release(plan, &new).await {
            Ok(()) => {
                releases.commit().map_err(Report::plain)?;
                tracing::info!("updated {old} to {release}");
            }
            // Not the release's fault, so it is tried again.
            Err(error) if self.stopping.is_cancelled() => {
                releases.recover()?;
                releases.release_hold().map_err(Report::plain)?;
                return Err(error);
            }
            Err(error) => {
                releases.abandon(&new, &error.message)?;
                self.notify_owner(&format!(
                    "The update to {release} failed, so the agent stays on {old}. {}",
                    error.message
                ));
            }
        }
        if let Err(error) = update::remove_unused(name.as_str(), &new) {
            tracing::warn!("cannot remove an unused release: {error}");
        }
        Plan::make(self, config).await
    }

    async fn try_release(self: &Arc<Self>, mut plan: Plan, new: &Path) -> Result<(), Report> {
        // The snapshot must hold whatever the user has had forgotten or restored.
        self.carrier()
            .await?
            .deliver_to(&plan.config.harness)
            .await?;
        let (agent, manifest) = (self.agent.clone(), plan.harness.manifest.clone());
        let (from, to) = (plan.release.clone(), new.to_owned());
        // It may copy gigabytes, and meanwhile the supervisor must answer.
        let snapshot = tokio::task::spawn_blocking(move || {
            Releases::of(&agent, &manifest.name).begin(&from, &to, &manifest.disposable)
        });
        snapshot.await.map_err(Report::plain)??;
        plan.harness.name_release(new);
        plan.release = new.into();
        let run = Run::spawn(self, plan).await?;
        let proven = async {
            self.move_in(&run).await?;
            checkpoint("migrated");
            run.dry_turn().await.map(drop)
        };
        let proven = run.enforcing_revocation(proven);
        let outcome = self.stopping.run_until_cancelled(proven).await;
        run.plugin.end().await;
        outcome.unwrap_or_else(|| Err(super::stopping()))
    }
}
