//! One prompt, from sending it to knowing what came of it.

mod answer;
mod outcome;

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use link_plugin::acp::schema::{self, ContentBlock, PromptRequest, PromptResponse, SessionId};
use link_plugin::acp::{self, SESSION_CANCEL};
use link_plugin::setup::{Opened, Thread};
use lnk_agent::config::Span;
use lnk_agent::journal::{JournalError, Outcome, TurnState, TurnTag};
use lnk_agent::{Prompt, Report};
use lnk_harness::context::Captured;
use lnk_models::relay;
use lnk_models::relay::{Cause, TurnCalls};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::answer::Answer;
use self::outcome::{CancelledBecause, unfinished_because};
use super::Run;
use super::news::Origin;
use super::updates::{MAX_ANSWER_BYTES, Request, Update, Updates};
use crate::protocol::TurnEvent;

/// More requests at once are declined.
const MAX_QUESTIONS: usize = 8;
/// How long a harness has to act on a cancel.
const CANCEL_TIME: Duration = Duration::from_secs(5);
/// A first turn loads much of a harness.
const DRY_TURN_TIMEOUT: Span = Span(Duration::from_secs(300));
const COMPACT: &str = "/compact";
/// Not the message again: the turn may have run tools already.
const GO_ON: &str = "[Link: the chat was too long for the model. Go on with the last message.]";

/// What the harness has missed of the chat, given whether its session is blank.
pub type Recap<'a> = dyn Fn(bool) -> Result<Option<String>, JournalError> + Sync + 'a;

pub struct Ask<'a> {
    pub thread: Thread,
    /// `None` for a dry turn.
    pub origin: Option<Origin>,
    pub text: &'a str,
    pub pictures: Vec<ContentBlock>,
    pub recap: &'a Recap<'a>,
    /// How long the turn may show no sign of life.
    pub timeout: Span,
    /// The relay holds the model's answers until this is cancelled.
    pub may_act: Option<CancellationToken>,
}

pub struct Ended {
    pub outcome: Outcome,
    pub called_model: bool,
    /// What a dry turn's first model call was told.
    pub prompt: Option<Prompt>,
    /// The harness ignored a cancel, so its session cannot be used again.
    pub wedged: bool,
    /// What the session goes on to say after a turn that was answered, or has left tasks running.
    pub afterwards: Option<(Origin, Updates)>,
}

impl From<Outcome> for Ended {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            called_model: false,
            prompt: None,
            wedged: false,
            afterwards: None,
        }
    }
}

impl Run {
    /// Runs a turn, unless `interrupted` first gives it another outcome.
    pub async fn turn<Asking: Future<Output = ()>>(
        &self,
        ask: Ask<'_>,
        interrupted: impl Future<Output = Outcome>,
        show: impl FnMut(TurnEvent),
        consult: impl Fn(Request) -> Asking,
    ) -> Ended {
        tokio::pin!(interrupted);
        let Opened { session, terms } = tokio::select! {
            biased;
            outcome = &mut interrupted => return outcome.into(),
            session = self.session(&ask.thread) => match session {
                Ok(session) => session,
                Err(report) => return Outcome::failed(report).into(),
            },
        };
        let is_command = self.inbox.is_command(ask.text);
        let recap = match (ask.recap)(terms.blank) {
            // One of the harness's own commands cannot carry a recap, which then waits.
            Ok(recap) => recap.filter(|_| !is_command),
            Err(error) => return Outcome::failed(error.into()).into(),
        };
        let tag = ask
            .origin
            .as_ref()
            .map_or(TurnTag::DRY, |origin| origin.tag);
        let in_turn =
            (ask.origin).map(|it| self.background.begin_turn(session.to_string(), it, terms));
        let calls = self.turns.begin(tag, ask.text, is_command);
        calls.hold_answers_until(ask.may_act);
        let mut updates = self.inbox.listen(session.to_string());
        let mut answer = Answer::new(&calls, show);
        // A marker would be taken for the command's argument.
        let text = if is_command {
            ask.text.into()
        } else {
            relay::mark(ask.text, tag)
        };
        let parts = recap.into_iter().chain([text]).map(Into::into);
        let prompt = PromptRequest::new(session.clone(), parts.chain(ask.pictures).collect());
        let reply = self.plugin.peer.call(&prompt);
        let reply = async {
            let reply = reply.await?;
            let overflowed = calls
                .failure()
                .is_some_and(|it| it.cause == Cause::Overflow);
            if overflowed && !is_command && reply.stop_reason == schema::StopReason::EndTurn {
                return self.compact(&session, tag, reply).await;
            }
            Ok(reply)
        };
        tokio::pin!(reply);

        let mut questions = FuturesUnordered::new();
        let ending = loop {
            if answer.text.len() > MAX_ANSWER_BYTES {
                break Err(CancelledBecause::TooLong.into());
            }
            tokio::select! {
                // Updates that came before the reply belong to the answer.
                biased;
                outcome = &mut interrupted => break Err(outcome),
                Some(()) = questions.next() => {}
                Some(update) = updates.recv() => match update {
                    Update::Request(request) if questions.len() < MAX_QUESTIONS => questions.push(consult(*request)),
                    update => answer.take(update),
                },
                reply = &mut reply => break Ok(reply),
                () = calls.alive.notified() => if let Some(notice) = calls.take_notice() {
                    (answer.show)(TurnEvent::Step(notice));
                },
                () = sleep(ask.timeout.0.saturating_add(calls.allowed_silence())), if questions.is_empty() => {
                    break Err(CancelledBecause::Silent(ask.timeout.into()).into());
                }
            }
        };
        drop(questions);
        let has_tasks = in_turn.as_ref().is_some_and(|it| it.has_tasks());
        let (outcome, wedged) = match ending {
            Ok(reply) => {
                std::iter::from_fn(|| updates.try_recv()).for_each(|update| answer.take(update));
                let has_new_tasks = in_turn.as_ref().is_some_and(|it| it.has_new_tasks());
                let has_result = has_new_tasks || !answer.text.trim().is_empty();
                (self.judge(reply, &calls, has_result).await, false)
            }
            Err(outcome) => (outcome, !self.cancel(&session, &calls, reply).await),
        };
        if outcome.state == TurnState::CutOff {
            calls.cut.cancel();
        }
        let unfinished = outcome.stop_reason.filter(|_| outcome.error.is_none());
        let unfinished = unfinished.map(|reason| unfinished_because(reason).to_owned());
        for note in calls.take_notes().into_iter().chain(unfinished) {
            answer.add_note(&note);
        }
        let answer = answer.text.trim_end().to_owned();
        let origin = in_turn.and_then(|it| it.origin());
        let origin = origin.filter(|_| outcome.state == TurnState::Answered || has_tasks);
        Ended {
            afterwards: origin.map(|origin| (origin, updates)),
            outcome: Outcome { answer, ..outcome },
            called_model: calls.has_called(),
            prompt: calls.prompt(),
            wedged,
        }
    }

    /// Mends a turn that the harness gave up as too long. Codex would fail every later one too.
    async fn compact(
        &self,
        session: &SessionId,
        tag: TurnTag,
        given_up: PromptResponse,
    ) -> Result<PromptResponse, acp::Error> {
        if !self.inbox.is_command(COMPACT) {
            return Ok(given_up);
        }
        let prompt = |text: String| PromptRequest::new(session.clone(), vec![text.into()]);
        let compacted = self.plugin.peer.call(&prompt(COMPACT.into())).await?;
        if compacted.stop_reason != schema::StopReason::EndTurn {
            return Ok(compacted);
        }
        self.plugin
            .peer
            .call(&prompt(relay::mark(GO_ON, tag)))
            .await
    }

    /// A prompt that the relay answers itself. Returns what the model would have been told.
    pub async fn dry_turn(&self) -> Result<Captured, Report> {
        let _only = self.dry_turn.lock().await;
        let thread = Thread {
            name: "dry".into(),
            scratch: true,
        };
        let ask = Ask {
            thread,
            origin: None,
            text: "ping",
            pictures: Vec::new(),
            recap: &|_| Ok(None),
            timeout: DRY_TURN_TIMEOUT,
            may_act: None,
        };
        let ended = self
            .turn(ask, std::future::pending(), drop, async |_| {})
            .await;
        if let Some(error) = ended.outcome.error {
            return Err(error);
        }
        let prompt = ended.prompt.ok_or_else(|| {
            self.plugin
                .complaint("it answered without calling the model")
        })?;
        let captured = Captured {
            harness: self.plan.harness.name().into(),
            prompt,
        };
        captured.save(&self.agent).map_err(Report::io)?;
        Ok(captured)
    }

    /// Returns whether the harness ended the turn.
    async fn cancel(&self, session: &SessionId, calls: &TurnCalls, reply: impl Future) -> bool {
        self.plugin
            .peer
            .notify(SESSION_CANCEL, json!({"sessionId": session}));
        // The harness goes first, lest it take a refused call for an error of the model's.
        let ended = timeout(CANCEL_TIME, reply).await.is_ok();
        calls.cut.cancel();
        ended
    }
}
