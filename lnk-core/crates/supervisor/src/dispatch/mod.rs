//! Taking each chat's messages to the harness, in order, once that can answer.

mod attachments;
mod background;
mod late;
mod preface;
mod recovery;
mod undo;

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use link_plugin::setup::Thread;
use lnk_agent::activity::Recorder;
use lnk_agent::config::Service;
use lnk_agent::journal::{Journal, Message, Outcome, Purpose, Turn, TurnState};
use lnk_agent::sync::{Shared, unblock};
use lnk_agent::{Agent, ChatKey, Report};
use lnk_tools::media::Transcript;
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use self::recovery::FailureStreaks;
use crate::approvals::Approvals;
use crate::folder_watch::FolderWatch;
use crate::harness::{HarnessHandle, Order, Phase};
use crate::media::MediaReader;
use crate::memory::MemorySync;
use crate::outbound::Outbound;
use crate::protocol::TurnEvent;
use crate::queue::{Ticket, TurnQueue};
use crate::run::{Ask, Ended, Origin, Recap, Run};
use crate::storage::with_consequence;
use crate::threads;
use crate::versions::HomeVersions;

/// A turn says that it waits for its closing scan once that has taken this long.
const QUIET_SCAN_TIME: Duration = Duration::from_secs(3);
/// How long to wait for a journal that cannot be written, as on a full disk.
const JOURNAL_RETRY: Duration = Duration::from_secs(2);
/// The answer of a turn that has only begun a task.
const IN_BACKGROUND: &str = "[Link: the agent is working on this in the background.]";

pub struct Dispatcher {
    pub agent: Agent,
    pub journal: Arc<Journal>,
    pub queue: Arc<TurnQueue>,
    pub folder: Arc<FolderWatch>,
    pub harness: Arc<HarnessHandle>,
    pub memory: Arc<MemorySync>,
    pub media: Arc<MediaReader>,
    pub approvals: Arc<Approvals>,
    pub outbound: Arc<Outbound>,
    pub activity: Recorder,
    pub versions: Arc<HomeVersions>,
    pub streaks: Shared<FailureStreaks>,
    /// Each gets to finish before the process exits.
    pub tasks: TaskTracker,
}

impl Dispatcher {
    /// Gives each of `chats` a worker.
    pub async fn run(self: Arc<Self>, mut chats: mpsc::UnboundedReceiver<ChatKey>) {
        let dispatcher = Arc::clone(&self);
        unblock(move || dispatcher.recover_tasks()).await;
        while let Some(chat) = chats.recv().await {
            threads::spawn(
                self.tasks
                    .track_future(Arc::clone(&self).work_through(chat)),
            );
        }
    }

    async fn work_through(self: Arc<Self>, chat: ChatKey) {
        while self.folder.may_go_on() {
            match self.take_next(&chat).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => self.wait_for_storage(&chat, error).await,
            }
        }
    }

    /// Deals with the chat's next message, and returns whether there was one.
    async fn take_next(self: &Arc<Self>, chat: &ChatKey) -> Result<bool, Report> {
        let Some((turn, ticket)) = self.queue.next(chat)? else {
            return Ok(false);
        };
        // A bug that one message meets must cost that message, and not the chat.
        let dealt = AssertUnwindSafe(self.deal_with(&turn, &ticket)).catch_unwind();
        dealt.await.unwrap_or_else(|_| {
            let outcome = Outcome::cut_off("Link met a bug of its own, which its log names");
            for state in [TurnState::Queued, TurnState::Running] {
                self.queue.conclude(&turn, state, &outcome)?;
            }
            Ok(())
        })?;
        Ok(true)
    }

    async fn deal_with(self: &Arc<Self>, turn: &Turn, ticket: &Ticket) -> Result<(), Report> {
        debug_assert!(
            std::env::var("LNK_TEST_PANIC")
                .ok()
                .is_none_or(|text| Some(text) != turn.message),
            "a test asked for a panic at this message"
        );
        if turn.outcome.state == TurnState::Running {
            let outcome = Outcome::cut_off("Link itself was stopped");
            self.queue.conclude(turn, TurnState::Running, &outcome)?;
        } else if turn.purpose == Purpose::NewThread {
            let answer = recovery::answer_to_new(&self.journal, &turn.chat)?;
            self.queue
                .conclude(turn, TurnState::Queued, &Outcome::answered(answer))?;
            self.streaks.lock().clear(&turn.chat);
        } else if turn.purpose == Purpose::Undo {
            self.undo(turn, ticket).await?;
        } else if self.run_when_ready(turn, ticket).await? {
            tracing::warn!("the harness no longer responds, so it is restarted");
            self.harness.order(Order::Restart).await.ok();
        }
        Ok(())
    }

    /// Returns whether the turn left the harness wedged. An error is a failure to store, which
    /// leaves the message waiting.
    async fn run_when_ready(
        self: &Arc<Self>,
        turn: &Turn,
        ticket: &Ticket,
    ) -> Result<bool, Report> {
        // A harness on a full disk loses its own records, and its answer could not be kept.
        self.outbound.storage.check()?;
        let source = turn.source.as_ref().filter(|_| !turn.is_unasked());
        let typing = source.and_then(|source| self.outbound.chats.show_work(&turn.chat, source));
        if self.harness.phase().failure_since(ticket.issued).is_none() {
            self.harness.wake();
        }
        if let Some(source) = source {
            let rest = self.outbound.chats.wait_for_rest(&turn.chat, source);
            self.harness
                .stopping
                .run_until_cancelled(rest)
                .await
                .transpose()?;
        }
        let show = |step| {
            if !ticket.cancel.is_cancelled() {
                self.queue.publish(turn, TurnEvent::Step(step));
            }
        };
        let phase = self.harness.settled(show).await;
        if let Some(error) = phase.failure_since(ticket.issued) {
            self.queue
                .conclude(turn, TurnState::Queued, &Outcome::failed(error))?;
            return Ok(false);
        }
        if let Phase::Ready(run) = phase {
            // An edit that is being saved, such as a lower budget, holds for this turn.
            run.settings.settled().await;
            self.memory.before_turn(&run).await;
        }
        // If the phase has changed meanwhile, the message is taken up again.
        let lease = self.harness.lease().await.ok();
        let Some(lease) = lease.filter(|_| self.folder.may_go_on()) else {
            return Ok(false);
        };
        let run = Arc::clone(&lease.run);
        let (harness, text) = (
            run.plan.harness.name(),
            turn.message.as_deref().unwrap_or_default(),
        );
        self.attend_background(&run);
        let is_command = run.inbox.is_command(text);
        let (last_notice, notices) = preface::notices(&self.journal, &turn.chat)?.unzip();
        let (last_undo, undos) = preface::undos(&self.journal, &self.versions, &turn.chat)?.unzip();
        let missed =
            |is_blank| preface::missed(&self.agent, &self.journal, &run, &turn.chat, is_blank);
        let recap = |is_blank| {
            let parts = [undos.clone(), notices.clone(), missed(is_blank)?]
                .into_iter()
                .flatten();
            Ok(parts.reduce(|first, second| first + "\n" + &second))
        };
        let thread = self.journal.thread(&turn.chat)?;
        if !self.queue.begin(turn, harness)? {
            return Ok(false);
        }
        // Until now, a further part or an edit could change the message.
        let turn = &self.journal.turn(turn.id)?;
        let recording = self.activity.begin(turn);
        let (ended, spoken) = self.prompt(&run, turn, thread, &recap, ticket).await;
        drop(recording);
        let Ended {
            mut outcome,
            wedged,
            afterwards,
            called_model,
            ..
        } = ended;
        drop(typing);
        let recap_waits = is_command && !matches!(missed(false), Ok(None));
        if outcome.state == TurnState::Answered && !recap_waits {
            // Failing this, the harness is only told of the turn once more.
            self.journal.mark_answered(harness, turn).ok();
        }
        if let (TurnState::Answered, Some(id), false) = (outcome.state, last_notice, is_command) {
            self.journal.mark_notices_shown(&turn.chat, id).ok();
        }
        if let (TurnState::Answered, Some(at), false) = (outcome.state, last_undo, is_command) {
            self.journal.mark_undos_shown(&turn.chat, at).ok();
        }
        if outcome.state == TurnState::Answered && outcome.answer.is_empty() && turn.quiet.is_none()
        {
            outcome.answer = IN_BACKGROUND.into();
        }
        let is_stuck = self
            .streaks
            .lock()
            .record(&turn.chat, &mut outcome, called_model);
        // An answer that has been paid for is held until it can be stored.
        while let Err(error) = self.queue.conclude(turn, TurnState::Running, &outcome) {
            if self.harness.stopping.is_cancelled() {
                return Err(error.into());
            }
            self.wait_for_storage(&turn.chat, error.into()).await;
        }
        drop(lease);
        if let Some((origin, updates)) = afterwards {
            let late = Arc::clone(self).forward_late(run.plugin.peer.clone(), origin, updates);
            self.tasks.spawn(late);
        }
        // Nobody reads a schedule's chat, so Link takes the way out itself.
        if is_stuck && turn.quiet.is_some() {
            self.queue
                .accept(&Message::new(turn.chat.clone(), "/new"), Purpose::NewThread)?;
        }
        run.mark_active();
        self.memory.after_turn(&run, &turn.chat).await;
        if let Some((spoken, chat)) = spoken.zip(turn.reply_to.as_ref())
            && run.settings.current().voice.reply
            && outcome.state == TurnState::Answered
        {
            let language = spoken.language.as_deref();
            let reply = self
                .media
                .reply_aloud(chat, turn.id, &outcome.answer, language);
            self.harness.stopping.run_until_cancelled(reply).await;
        }
        let is_suspect = outcome.state == TurnState::Failed && !called_model;
        Ok(wedged || (is_suspect && self.is_broken(&run).await))
    }

    /// Whether a harness lives on but can no longer answer, as a full disk can leave one.
    async fn is_broken(&self, run: &Arc<Run>) -> bool {
        let proof = self
            .harness
            .stopping
            .run_until_cancelled(run.dry_turn())
            .await;
        matches!(proof, Some(Err(_)))
            && !run.plugin.has_ended()
            && self.harness.phase().is_ready_with(run)
    }

    /// Also returns what the owner said, if the message was a voice note.
    async fn prompt(
        &self,
        run: &Run,
        turn: &Turn,
        thread: String,
        recap: &Recap<'_>,
        ticket: &Ticket,
    ) -> (Ended, Option<Transcript>) {
        let interrupted = async || {
            tokio::select! {
                () = ticket.cancel.cancelled() => Outcome::cancelled(),
                () = self.harness.stopping.cancelled() => Outcome::cut_off("the agent was stopped"),
                () = run.revocation.overdue.cancelled() => {
                    Outcome::cut_off("some of the agent's access was taken away")
                }
            }
        };
        let unpacked = tokio::select! {
            unpacked = self.unpack(turn) => unpacked,
            outcome = interrupted() => return (outcome.into(), None),
        };
        // After unpacking, so that the message's files count as the owner's.
        let scans = self.versions.begin_turn(turn.id);
        // A harness may carry out such a message itself, with no model call for the relay to hold.
        if unpacked.text.trim_start().starts_with(['/', '!']) {
            tokio::select! {
                () = scans.scanned.cancelled() => {}
                outcome = interrupted() => return (outcome.into(), None),
            }
        }
        let timeout = run.settings.current().turn_timeout;
        let ask = Ask {
            thread: Thread {
                name: thread,
                scratch: false,
            },
            origin: Some(Origin::of(turn)),
            text: &unpacked.text,
            pictures: unpacked.pictures,
            recap,
            timeout,
            may_act: Some(scans.scanned.clone()),
        };
        let progress = self.outbound.show_progress(turn);
        let show = |event| {
            progress.iter().for_each(|progress| progress.take(&event));
            self.show(turn, event);
        };
        let asked_in = turn.reply_to.as_ref().unwrap_or(&turn.chat);
        let consult = |request| self.approvals.consult(asked_in, request, timeout.0);
        let ended = run.turn(ask, interrupted(), show, consult).await;
        let mut ending = pin!(scans.end());
        if tokio::time::timeout(QUIET_SCAN_TIME, &mut ending)
            .await
            .is_err()
        {
            let step = "Link is copying the files that the turn changed";
            self.queue.publish(turn, TurnEvent::Step(step.into()));
            ending.await;
        }
        (ended, unpacked.spoken)
    }

    fn show(&self, turn: &Turn, event: TurnEvent) {
        // A phone is told why a turn has to wait, in a message that stays.
        if let (TurnEvent::Step(wait), Some(chat), None) = (&event, &turn.reply_to, &turn.quiet) {
            self.outbound.send(chat, &format!("{wait}."), &[]).ok();
        }
        self.queue.publish(turn, event);
    }

    /// Tells whoever waits in `chat` why it is held up, and pauses before the next try.
    async fn wait_for_storage(&self, chat: &ChatKey, error: Report) {
        let outbound = &self.outbound;
        let cause = outbound.storage.explain(error);
        let later = "the message is kept, and is answered in this chat once that has passed";
        let report = with_consequence(&cause, later);
        let is_first = outbound.storage.stall(chat, cause.clone());
        if is_first {
            tracing::error!("{}", cause.message);
        }
        self.queue.hold_up(Some(chat), &report);
        if Service::of(chat).is_some() {
            outbound.warn_of_storage(chat, &report);
        } else if is_first {
            let text = format!("The agent is held up: {}", outbound.worded(&cause));
            outbound.send_unstored(&outbound.owner_chat(), text);
        }
        let pause = tokio::time::sleep(JOURNAL_RETRY);
        self.harness.stopping.run_until_cancelled(pause).await;
    }
}
