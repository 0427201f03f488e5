//! What came of a turn that the harness has ended.

use link_plugin::acp;
use link_plugin::acp::schema::{self, PromptResponse};
use lnk_agent::journal::{Outcome, StopReason};
use lnk_models::relay::{Cause, TurnCalls};

use crate::run::Run;

impl Run {
    /// Harnesses report a failed model call as a normal end, so the relay's word comes first.
    /// A result is an answer, or a task that will bring one.
    pub(super) async fn judge(
        &self,
        reply: Result<PromptResponse, acp::Error>,
        calls: &TurnCalls,
        has_result: bool,
    ) -> Outcome {
        if matches!(reply, Err(acp::Error::Closed)) {
            let death = self.plugin.death().await.message;
            return Outcome::cut_off(&format!("the harness stopped ({death})"));
        }
        if let Some(failure) = calls.failure() {
            return Outcome {
                stop_reason: matches!(failure.cause, Cause::Content | Cause::Overflow)
                    .then_some(StopReason::InvalidRequest),
                ..Outcome::failed(failure.report)
            };
        }
        // The harness has given up on a call that was waiting.
        if let Some(cause) = calls.delay() {
            return Outcome::failed(cause);
        }
        let stop_reason = match (reply.map(|it| it.stop_reason), calls.stop_reason()) {
            (Ok(schema::StopReason::Cancelled), _) => return Outcome::cancelled(),
            // Some harnesses take an unfinished answer for an error.
            (_, Some(reason)) => Some(reason),
            (Ok(schema::StopReason::MaxTokens), None) => Some(StopReason::MaxTokens),
            (Ok(schema::StopReason::Refusal), None) => Some(StopReason::Refusal),
            (Ok(_), None) => None,
            (Err(error), None) => {
                let reason = self.plugin.complaint(&link_plugin::describe(&error));
                return Outcome::cut_off(&format!("the harness failed ({})", reason.message));
            }
        };
        let outcome = match stop_reason {
            _ if has_result => Outcome::answered(String::new()),
            Some(reason) => Outcome::failed(NoAnswer::from(reason).into()),
            None => Outcome::failed(self.plugin.complaint("the turn ended, but no answer came")),
        };
        Outcome {
            stop_reason,
            ..outcome
        }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(help("`lnk agent logs` may say more"))]
pub enum CancelledBecause {
    #[error("no answer came: the turn was cancelled because its answer passed the limit of 4 MiB")]
    #[diagnostic(code(limit_reached))]
    TooLong,
    #[error("no answer came: the turn was cancelled because nothing happened for {0}")]
    #[diagnostic(code(timed_out))]
    Silent(String),
}

impl From<CancelledBecause> for Outcome {
    fn from(cause: CancelledBecause) -> Self {
        let error = Some(cause.into());
        Self {
            error,
            ..Self::cancelled()
        }
    }
}

/// Why the model wrote nothing.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum NoAnswer {
    #[error("the model reached its output limit before it wrote an answer")]
    #[diagnostic(code(limit_reached), help("ask for the work in smaller steps"))]
    MaxTokens,
    #[error("the model declined to answer")]
    #[diagnostic(code(denied), help("put the request another way"))]
    Refusal,
}

impl From<StopReason> for NoAnswer {
    fn from(reason: StopReason) -> Self {
        match reason {
            StopReason::MaxTokens => Self::MaxTokens,
            StopReason::Refusal | StopReason::InvalidRequest => Self::Refusal,
        }
    }
}

/// The note under an answer that would otherwise look whole.
pub fn unfinished_because(reason: StopReason) -> &'static str {
    match NoAnswer::from(reason) {
        NoAnswer::MaxTokens => "This answer was cut off at the model's output limit.",
        NoAnswer::Refusal => "The model declined to go on with this answer.",
    }
}
