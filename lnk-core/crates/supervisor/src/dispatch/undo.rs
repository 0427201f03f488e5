//! `/undo`. It waits behind the chat's other messages, and its own id is that of the undo.

use std::sync::Arc;

use lnk_agent::activity::record_undo;
use lnk_agent::journal::{Outcome, Turn, TurnState};
use lnk_agent::sync::unblock;
use lnk_agent::versions::{Plan, VersionsError};
use lnk_agent::{Code, Report};

use super::Dispatcher;
use crate::queue::Ticket;

const USAGE: &str =
    "Send /undo for the last turn that changed a file, or name a turn, as in /undo 12";
const NOT_THIS_GROUPS: &str = "Nothing was changed: that turn is not this group's. Send /undo in your own chat with the agent.";

impl Dispatcher {
    pub(super) async fn undo(&self, turn: &Turn, ticket: &Ticket) -> Result<(), Report> {
        let outcome = match self.ask_and_undo(turn, ticket).await.map_err(Report::from) {
            Ok(answer) => Outcome::answered(answer),
            Err(error) if error.code == Code::NotFound => {
                Outcome::answered(format!("Nothing was changed: {}.", error.message))
            }
            Err(error) => Outcome::failed(error),
        };
        self.queue.conclude(turn, TurnState::Queued, &outcome)?;
        Ok(())
    }

    async fn ask_and_undo(&self, turn: &Turn, ticket: &Ticket) -> Result<String, VersionsError> {
        let words = Vec::from_iter(turn.message.iter().flat_map(|it| it.split_whitespace()));
        let undone = match words[..] {
            [_] => None,
            [_, number] if let Ok(number) = number.parse() => Some(number),
            _ => return Ok(USAGE.into()),
        };
        let (versions, journal) = (self.versions.open()?, Arc::clone(&self.journal));
        let planner = (Arc::clone(&versions), Arc::clone(&journal));
        let plan = unblock(move || planner.0.plan_undo(&planner.1, undone)).await?;
        if self.outbound.is_group(&turn.chat) {
            let undone = plan.undoes.map(|id| journal.find(id)).transpose()?;
            if undone
                .flatten()
                .is_none_or(|undone| undone.chat != turn.chat)
            {
                return Ok(NOT_THIS_GROUPS.into());
            }
        }
        if !plan.steps.is_empty() {
            let asked_in = turn.reply_to.as_ref().unwrap_or(&turn.chat);
            let question = format!("{}\n\nUndo this?", plan.preview(Plan::LISTED));
            let is_confirmed = tokio::select! {
                biased;
                () = ticket.cancel.cancelled() => false,
                () = self.harness.stopping.cancelled() => false,
                is_confirmed = self.approvals.confirm(asked_in, question) => is_confirmed,
            };
            if !is_confirmed {
                return Ok("Nothing was changed.".into());
            }
        }
        let (own, agent) = (turn.id, self.agent.clone());
        let applied = unblock(move || {
            let applied = versions.apply(plan, &journal, Some(own));
            applied.inspect(|applied| record_undo(&agent, &journal, applied))
        })
        .await?;
        let way_back = applied
            .turn
            .map(|id| format!("\n`/undo {id}` takes this back."));
        let answer = format!("{applied}{}", way_back.unwrap_or_default());
        if ticket.cancel.is_cancelled() {
            // Its turn has ended as cancelled, but too late.
            self.outbound.send(&turn.chat, &answer, &[]).ok();
        }
        Ok(answer)
    }
}
