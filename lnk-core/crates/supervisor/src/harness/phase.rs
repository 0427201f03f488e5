//! Where the harness is in its life.

use std::sync::Arc;

use lnk_agent::{Name, Report};
use tokio::time::Instant;

use crate::protocol::{Event, State};
use crate::run::Run;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum NotReady {
    #[error("the agent is {0}")]
    #[diagnostic(code(unavailable), help("try again in a moment"))]
    Starting(Step),
    #[error("the agent is asleep")]
    #[diagnostic(code(unavailable), help("try again"))]
    Asleep,
    #[error("the agent is stopping")]
    #[diagnostic(code(conflict), help("start it again with `lnk agent start`"))]
    Stopping,
}

/// What a start is doing. A harness is named by its label.
#[derive(Debug, Clone, strum::Display)]
pub enum Step {
    #[strum(to_string = "starting")]
    Planning,
    #[strum(to_string = "waking up")]
    Waking,
    #[strum(to_string = "trying again to start")]
    Retrying,
    #[strum(to_string = "restarting, once running turns have ended")]
    DrainingToRestart,
    #[strum(to_string = "waiting for running turns")]
    DrainingToSwitch,
    #[strum(to_string = "keeping {harness}'s record of the chats")]
    Archiving { harness: Name },
    #[strum(to_string = "updating {label} to {release}")]
    Updating { label: String, release: String },
    #[strum(to_string = "starting {label}")]
    Launching { label: String },
}

#[derive(Clone)]
pub enum Phase {
    Starting(Step),
    Ready(Arc<Run>),
    Restarting(Report),
    /// It is tried again at a slow pace, and with each message or edit.
    Failed {
        error: Report,
        /// When the last try began.
        tried: Instant,
    },
    /// The harness is stopped for being idle.
    Asleep,
    Stopping,
}

impl Phase {
    /// What is being waited for, if anything is.
    pub fn step(&self) -> Option<String> {
        match self {
            Self::Starting(step) => Some(step.to_string()),
            Self::Restarting(error) => Some(format!("restarting after: {}", error.message)),
            Self::Ready(_) | Self::Failed { .. } | Self::Asleep | Self::Stopping => None,
        }
    }

    /// Why the agent is down, if a try that began at `moment` or later has failed.
    pub fn failure_since(&self, moment: Instant) -> Option<Report> {
        match self {
            Self::Failed { error, tried } if *tried >= moment => Some(error.clone()),
            _ => None,
        }
    }

    pub fn is_ready_with(&self, run: &Arc<Run>) -> bool {
        matches!(self, Self::Ready(current) if Arc::ptr_eq(current, run))
    }

    pub fn run(self) -> Result<Arc<Run>, Report> {
        match self {
            Self::Ready(run) => Ok(run),
            Self::Restarting(error) | Self::Failed { error, .. } => Err(error),
            Self::Starting(step) => Err(NotReady::Starting(step).into()),
            Self::Asleep => Err(NotReady::Asleep.into()),
            Self::Stopping => Err(NotReady::Stopping.into()),
        }
    }

    pub fn state(&self) -> (State, Option<Report>) {
        match self {
            Self::Starting(_) => (State::Starting, None),
            Self::Ready(_) => (State::Running, None),
            Self::Restarting(error) => (State::Restarting, Some(error.clone())),
            Self::Failed { error, .. } => (State::Failed, Some(error.clone())),
            Self::Asleep => (State::Asleep, None),
            Self::Stopping => (State::Stopping, None),
        }
    }

    pub fn event(&self) -> Event {
        let ((state, error), step) = (self.state(), self.step());
        Event::State { state, step, error }
    }
}
