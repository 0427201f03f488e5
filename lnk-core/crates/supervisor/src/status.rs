//! Gathering the agent's status from the parts that know it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lnk_agent::{Agent, Published, Settings};
use lnk_harness::sandbox::Sandboxer;

use crate::harness::HarnessHandle;
use crate::outbound::Outbound;
use crate::protocol::{Live, State, Status};

pub struct StatusReporter {
    pub agent: Agent,
    pub settings: Settings,
    pub sandboxer: Sandboxer,
    pub harness: Arc<HarnessHandle>,
    pub outbound: Arc<Outbound>,
    pub model_calls: Arc<AtomicU64>,
}

impl StatusReporter {
    pub fn status(&self) -> Status {
        let Published { config, fault } = self.settings.published();
        let mut status = Status::of(&self.agent, Some(&config), fault);
        let phase = self.harness.phase();
        let ((mut state, error), run) = (phase.state(), phase.run().ok());
        let storage_fault = self.outbound.storage.fault();
        if storage_fault.is_some() && state.can_answer() {
            state = State::Stalled;
        }
        if let Some(run) = &run {
            let config = run.plan.config.clone();
            (status.harness, status.model) = (Some(config.harness), config.model);
        }
        let sandbox = &self.sandboxer.sandbox;
        let live = Live {
            pid: std::process::id(),
            sandbox: sandbox.tier(),
            sandbox_gaps: sandbox.gaps().into_iter().map(String::from).collect(),
            release: run
                .as_ref()
                .map(|run| run.plan.harness.manifest.release.clone()),
            ports: run.as_ref().map(|run| run.plugin.sandboxed.ports),
            restarts: self.harness.restarts(),
            model_calls: self.model_calls.load(Ordering::Relaxed),
            daily_usd: Some(config.budget.daily_usd),
        };
        Status {
            state,
            error: storage_fault.or(error).or(status.error),
            live: Some(live),
            connections: self.outbound.chats.status(),
            ..status
        }
    }
}
