//! Taking a chat's next message to the harness, once that can answer.

use std::sync::Arc;
use std::time::Duration;

use link_plugin::setup::Thread;
use lnk_agent::Report;
use lnk_agent::journal::{Message, Outcome, Purpose, Turn, TurnState};
use lnk_harness::switch::chats;

use super::protocol::{Progress, Reply};
use super::run::Run;
use super::tickets::Ticket;
use super::turn::{Ask, Ended, Recap};
use super::{Phase, Supervisor, recovery};

impl Supervisor {
    /// Returns whether the turn left the harness wedged. An error is a failure to store, which
    /// leaves the message waiting.
    pub async fn run_when_ready(
        self: &Arc<Self>,
        turn: &Turn,
        ticket: &Ticket,
    ) -> Result<bool, Report> {
        // A harness on a full disk loses its own records, and its answer could not be kept.
        self.storage.check()?;
        let typing = turn
            .source
            .as_ref()
            .and_then(|source| self.bridge.show_work(&turn.chat, source));
        if self.phase().failure_since(ticket.issued).is_none() {
            self.wake();
        }
        let phase = self
            .settled(|step| {
                ticket.tell(Reply::Progress(Progress::Step(step.into())));
            })
            .await;
        if let Some(error) = phase.failure_since(ticket.issued) {
            self.conclude(turn, TurnState::Queued, &Outcome::failed(error))?;
            return Ok(false);
        }
        if let Phase::Ready(run) = phase {
            self.before_turn(&run).await;
        }
        let running = self.gate.read().await;
        let run = match self.phase() {
            Phase::Ready(run) if !run.plugin.has_ended() && !self.stopping.is_cancelled() => run,
            // It changed while this turn waited at the gate, or is about to.
            _ => {
                tokio::time::sleep(Duration::from_millis(20)).await;
                return Ok(false);
            }
        };
        let (harness, text) = (
            run.plan.harness.name(),
            turn.message.as_deref().unwrap_or_default(),
        );
        let recap = |is_blank| {
            if is_blank {
                self.journal.mark_seen(harness, &turn.chat, 0)?;
            }
            let model = &run.plan.model;
            match chats::recap(&self.agent, &self.journal, harness, model, &turn.chat)? {
                None => recovery::recap(&self.journal, &turn.chat),
                missed => Ok(missed),
            }
        };
        let thread = self.journal.thread(&turn.chat)?;
        if !self.journal.begin(turn.id, harness)? {
            return Ok(false);
        }
        self.storage.resume(&turn.chat);
        let Ended {
            mut outcome,
            wedged,
            afterwards,
            prompt,
            ..
        } = self.prompt(&run, turn, thread, &recap, ticket).await;
        drop(typing);
        let recap_waits = run.inbox.is_command(text) && !matches!(recap(false), Ok(None));
        if outcome.state == TurnState::Answered && !recap_waits {
            // Failing this, the harness is only told of the turn once more.
            self.journal.mark_seen(harness, &turn.chat, turn.id).ok();
        }
        let is_stuck = self
            .streaks
            .lock()
            .record(&turn.chat, &mut outcome, prompt.is_some());
        // An answer that has been paid for is held until it can be stored.
        while let Err(error) = self.conclude(turn, TurnState::Running, &outcome) {
            if self.stopping.is_cancelled() {
                return Err(error.into());
            }
            self.wait_for_storage(&turn.chat, error.into()).await;
        }
        drop(running);
        if let Some(updates) = afterwards {
            self.follow(turn, updates);
        }
        // Nobody reads a schedule's chat, so Link takes the way out itself.
        if is_stuck && turn.quiet.is_some() {
            self.enqueue(&Message::new(turn.chat.clone(), "/new"), Purpose::NewThread)?;
        }
        self.after_turn(&run, &turn.chat).await;
        let is_suspect = outcome.state == TurnState::Failed && prompt.is_none();
        Ok(wedged || (is_suspect && self.is_broken(&run).await))
    }

    /// Whether a harness lives on but can no longer answer, as a full disk can leave one.
    async fn is_broken(&self, run: &Arc<Run>) -> bool {
        let proof = self.stopping.run_until_cancelled(run.dry_turn()).await;
        matches!(proof, Some(Err(_)))
            && !run.plugin.has_ended()
            && matches!(self.phase(), Phase::Ready(current) if Arc::ptr_eq(&current, run))
    }

    async fn prompt(
        &self,
        run: &Run,
        turn: &Turn,
        thread: String,
        recap: &Recap<'_>,
        ticket: &Ticket,
    ) -> Ended {
        let interrupted = async || {
            tokio::select! {
                () = ticket.cancel.cancelled() => Outcome::cancelled(),
                () = self.stopping.cancelled() => Outcome::cut_off("the agent was stopped"),
                () = run.revocation.overdue.cancelled() => {
                    Outcome::cut_off("some of the agent's access was taken away")
                }
            }
        };
        let (text, pictures) = tokio::select! {
            unpacked = self.unpack(turn) => unpacked,
            outcome = interrupted() => return outcome.into(),
        };
        let timeout = self.settings.current().turn_timeout;
        let ask = Ask {
            thread: Thread {
                name: thread,
                scratch: false,
            },
            tag: turn.tag,
            text: &text,
            pictures,
            recap,
            timeout,
        };
        let show = |progress| {
            // A phone shows no progress, but is told why a turn has to wait.
            if let (Progress::Step(wait), Some(chat), None) =
                (&progress, &turn.reply_to, &turn.quiet)
            {
                self.say(chat, &format!("{wait}."), &[]).ok();
            }
            ticket.tell(Reply::Progress(progress));
        };
        let asked_in = turn.reply_to.as_ref().unwrap_or(&turn.chat);
        let consult = |permission| self.ask_permission(asked_in, permission, timeout.0);
        run.turn(ask, interrupted(), show, consult).await
    }
}
