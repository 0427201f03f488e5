//! Tying a model call to the turn that made it, and what the relay saw of that turn.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use lnk_agent::journal::{StopReason, TurnTag};
use lnk_agent::model::ModelName;
use lnk_agent::sync::Shared;
use lnk_agent::{Prompt, Report};
use regex::Regex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::refusal::{Kind, Refusal};
use super::upstream::Upstream;

/// The chat is told once an answer has been held for this long.
const LONG_HOLD: Duration = Duration::from_secs(3);

static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\n{0,2}\[lnk turn ([0-9a-f]{12})\]").expect("the pattern is valid")
});

/// A prompt's text, marked with its turn.
pub fn mark(text: &str, tag: TurnTag) -> String {
    format!("{text}\n\n[lnk turn {tag}]")
}

/// Takes the markers out of `text`, which the model has no use for, and returns their tags.
pub fn unmark(text: &mut String) -> Vec<TurnTag> {
    let tags = Vec::from_iter(
        MARKER
            .captures_iter(text)
            .filter_map(|found| found[1].parse().ok()),
    );
    if !tags.is_empty()
        && let unmarked = MARKER.replace_all(text, "")
        // An API may refuse an empty text part.
        && !unmarked.trim().is_empty()
    {
        *text = unmarked.into_owned();
    }
    tags
}

/// Why a model call failed.
#[derive(Debug, Clone)]
pub struct Failure {
    pub report: Report,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// What the request holds. The harness may put that right and call again.
    Content,
    /// The same, where a shorter chat would put it right.
    Overflow,
    /// The harness asked for another model, and may yet ask for the agent's.
    WrongModel,
    /// Anything else, after which the turn makes no more calls.
    Fatal,
}

impl Failure {
    pub(super) fn of(refusal: &Refusal, upstream: &Upstream) -> Self {
        Self {
            report: upstream.report(refusal),
            cause: match refusal.kind {
                Kind::Request if refusal.is_overflow() => Cause::Overflow,
                Kind::Request => Cause::Content,
                _ => Cause::Fatal,
            },
        }
    }
}

#[derive(Default)]
struct Observed {
    /// Whether its own calls offer tools, once it has made one.
    has_tools: Option<bool>,
    /// Only a dry turn keeps it.
    prompt: Option<Prompt>,
    failure: Option<Failure>,
    /// How many calls have failed.
    failures: u32,
    /// Why a call waits to be sent again.
    delay: Option<Report>,
    silent_until: Option<Instant>,
    /// For the chat, at once.
    notice: Option<String>,
    /// For the chat, after the answer.
    notes: Vec<String>,
    stop_reason: Option<StopReason>,
}

/// One running turn, as the relay sees it.
#[derive(Default)]
pub struct TurnCalls {
    /// What the user wrote, for `echo` to repeat.
    pub message: String,
    /// Whether it is one of the harness's own commands, such as `/compact`.
    pub(super) is_unmarked: bool,
    /// Cancelled when the turn is cut short, which ends its calls.
    pub cut: CancellationToken,
    /// Notified whenever the model sends something, or a wait for it begins.
    pub alive: Notify,
    /// As it was at the turn's first call.
    pub contract: OnceLock<Result<Option<String>, Report>>,
    /// The model that last answered it.
    pub(super) model: Shared<Option<ModelName>>,
    may_act: Shared<Option<CancellationToken>>,
    calls: AtomicU32,
    seen: Shared<Observed>,
}

impl TurnCalls {
    /// The harness gets no answer, and so runs no tool, until `scanned` is cancelled.
    pub fn hold_answers_until(&self, scanned: Option<CancellationToken>) {
        *self.may_act.lock() = scanned;
    }

    pub(super) async fn wait_until_it_may_act(&self) {
        let Some(scanned) = self.may_act.lock().clone() else {
            return;
        };
        let mut notice = Some("Link is copying Home's files, so that this turn can be undone");
        while timeout(LONG_HOLD, scanned.cancelled()).await.is_err() {
            self.allow_silence(LONG_HOLD, notice.take().map(Into::into));
        }
    }

    /// Notes a call, and returns whether it is the turn's own work. A side call, for a title or a
    /// summary, comes without the turn's tools, and its failure is not the turn's.
    pub(super) fn note_call(
        &self,
        has_tools: bool,
        prompt: impl FnOnce() -> Option<Prompt>,
    ) -> bool {
        let mut seen = self.seen.lock();
        match seen.has_tools {
            Some(first) if first == has_tools => true,
            Some(_) if !has_tools => false,
            _ => {
                (seen.has_tools, seen.prompt, seen.failure) = (Some(has_tools), prompt(), None);
                true
            }
        }
    }

    /// Returns how many calls the turn has asked for, side calls and this one included.
    pub(super) fn count_call(&self) -> u32 {
        self.calls.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Records a failure. Nothing takes the place of a fatal one.
    pub fn fail(&self, failure: Failure) {
        tracing::warn!("model: {}", failure.report.message);
        let mut seen = self.seen.lock();
        seen.failures += 1;
        if seen
            .failure
            .as_ref()
            .is_none_or(|it| it.cause != Cause::Fatal)
        {
            seen.failure = Some(failure);
        }
    }

    /// How many calls have failed so far.
    pub(super) fn failures(&self) -> u32 {
        self.seen.lock().failures
    }

    /// Notes that a call is being answered. It makes good only the `failures` that came before it
    /// was asked for, not those of calls that ran beside it.
    pub(super) fn recover(&self, failures: u32) {
        let mut seen = self.seen.lock();
        seen.delay = None;
        if seen.failures == failures {
            seen.failure.take_if(|it| it.cause != Cause::Fatal);
        }
    }

    /// The failure that no later call has made good.
    pub fn failure(&self) -> Option<Failure> {
        self.seen.lock().failure.clone()
    }

    pub(super) fn set_delay(&self, cause: Report) {
        self.seen.lock().delay = Some(cause);
    }

    /// Why the turn's last call has not been answered yet, if it had to wait.
    pub fn delay(&self) -> Option<Report> {
        self.seen.lock().delay.clone()
    }

    /// Keeps the turn alive while a call waits.
    pub(super) fn allow_silence(&self, wait: Duration, notice: Option<String>) {
        let mut seen = self.seen.lock();
        seen.silent_until = seen.silent_until.max(Some(Instant::now() + wait));
        seen.notice = notice.or(seen.notice.take());
        self.alive.notify_one();
    }

    /// For how much longer the turn is silent because a call waits.
    pub fn allowed_silence(&self) -> Duration {
        let until = self.seen.lock().silent_until;
        until.map_or(Duration::ZERO, |it| {
            it.saturating_duration_since(Instant::now())
        })
    }

    pub fn take_notice(&self) -> Option<String> {
        self.seen.lock().notice.take()
    }

    pub(super) fn add_note(&self, note: String) {
        self.seen.lock().notes.push(note);
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().notes)
    }

    pub(super) fn set_stop_reason(&self, reason: Option<StopReason>) {
        self.seen.lock().stop_reason = reason;
    }

    /// Why the model did not finish the turn's last answer, if it did not.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.seen.lock().stop_reason
    }

    pub fn has_called(&self) -> bool {
        self.seen.lock().has_tools.is_some()
    }

    /// What a dry turn's first call told the model.
    pub fn prompt(&self) -> Option<Prompt> {
        self.seen.lock().prompt.clone()
    }
}

/// The turns that are running.
#[derive(Default, Clone)]
pub struct RunningTurns(Arc<Shared<HashMap<TurnTag, Arc<TurnCalls>>>>);

impl RunningTurns {
    pub fn begin(&self, tag: TurnTag, message: &str, is_unmarked: bool) -> TurnGuard {
        let calls = Arc::new(TurnCalls {
            message: message.into(),
            is_unmarked,
            ..TurnCalls::default()
        });
        self.0.lock().insert(tag, Arc::clone(&calls));
        TurnGuard {
            all: self.clone(),
            tag,
            calls,
        }
    }

    /// The running turns whose prompt could carry no marker.
    pub(super) fn unmarked(&self) -> Vec<(TurnTag, Arc<TurnCalls>)> {
        let all = self.0.lock();
        all.iter()
            .filter(|(_, turn)| turn.is_unmarked)
            .map(|(tag, turn)| (*tag, Arc::clone(turn)))
            .collect()
    }

    pub(super) fn allow_silence(&self, wait: Duration) {
        let all = self.0.lock();
        all.values().for_each(|turn| turn.allow_silence(wait, None));
    }

    pub(super) fn has_any(&self) -> bool {
        !self.0.lock().is_empty()
    }

    pub(super) fn get(&self, tag: TurnTag) -> Option<Arc<TurnCalls>> {
        self.0.lock().get(&tag).cloned()
    }
}

/// Keeps a turn among the running ones until it is dropped.
pub struct TurnGuard {
    all: RunningTurns,
    tag: TurnTag,
    calls: Arc<TurnCalls>,
}

impl std::ops::Deref for TurnGuard {
    type Target = TurnCalls;

    fn deref(&self) -> &TurnCalls {
        &self.calls
    }
}

impl Drop for TurnGuard {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.tag);
    }
}
