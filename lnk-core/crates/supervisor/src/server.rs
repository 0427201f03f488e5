//! Answering the command line.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lnk_agent::journal::Message;
use lnk_agent::{ChatKey, Name, Published, Report};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::Instant;

use super::keeper::Order;
use super::protocol::{Live, Progress, Reply, Request, State, Status, Target, Wire};
use super::questions::Answer;
use super::queue::{Accepted, check};
use super::storage::with_consequence;
use super::{Phase, Supervisor};

type Connection = Wire<Reply, Request>;

impl Supervisor {
    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(self.callers.spawn(Arc::clone(&self).converse(stream))),
                Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let mut connection = Connection::new(stream);
        let reply = match connection.receive().await? {
            None | Some(Request::Cancel | Request::Answer(_)) => return Ok(()),
            Some(Request::Stop) => {
                self.stopping.cancel();
                // Closed only by this process's exit, which is what the caller waits for.
                std::mem::forget(connection);
                return Ok(());
            }
            Some(Request::Status) => Ok(Reply::Status(self.status())),
            Some(Request::Ready) => {
                self.refresh_connections();
                self.showing_steps(&mut connection, self.answer_ready())
                    .await
            }
            Some(Request::Switch(target)) => {
                self.showing_steps(&mut connection, self.answer_switch(target))
                    .await
            }
            Some(Request::RunSchedule { name }) => self.answer_run_schedule(&name).await,
            Some(Request::Link(args)) => self.link_command(args).map(Reply::Printed),
            Some(Request::Commands) => Ok(Reply::Commands(self.slash_commands())),
            Some(Request::Deliver) => self.deliver_all().await.map(Reply::Delivered),
            Some(Request::Prompt) => self.answer_prompt().await,
            Some(Request::Send { chat, text }) => {
                self.answer_send(&mut connection, &chat, &text).await
            }
        };
        connection.send(reply.unwrap_or_else(Reply::Failed)).await
    }

    /// Tells the caller of each step of a start while `work` lasts.
    async fn showing_steps<T>(
        &self,
        connection: &mut Connection,
        work: impl Future<Output = T>,
    ) -> T {
        let mut phases = self.phase.subscribe();
        phases.mark_changed();
        tokio::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                Ok(()) = phases.changed() => {
                    let step = phases.borrow_and_update().step();
                    if let Some(step) = step {
                        connection.send(Reply::Progress(Progress::Step(step))).await.ok();
                    }
                }
            }
        }
    }

    async fn answer_ready(&self) -> Result<Reply, Report> {
        // A start that is under way may have read the settings before they changed.
        if self.phase().step().is_some() {
            let (asked, is_retry) = (Instant::now(), self.restarts.load(Ordering::Relaxed) > 0);
            let phase = self.settled(|_| {}).await;
            // A try that Link had begun by itself may have missed what the caller has mended.
            if !is_retry || phase.failure_since(asked).is_some() {
                phase.run()?;
            }
        }
        self.order(Order::Refresh).await?;
        self.settled(|_| {}).await.run()?;
        Ok(Reply::Status(self.status()))
    }

    async fn answer_run_schedule(self: &Arc<Self>, name: &Name) -> Result<Reply, Report> {
        let mut replies = self.run_schedule(name)?.replies;
        loop {
            match replies.recv().await.ok_or_else(super::stopping)? {
                Reply::Progress(_) => {}
                last => return Ok(last),
            }
        }
    }

    async fn answer_switch(&self, target: Target) -> Result<Reply, Report> {
        Ok(Reply::Switched(Box::new(
            self.order(|answer| Order::Switch(target, answer)).await?,
        )))
    }

    async fn answer_prompt(&self) -> Result<Reply, Report> {
        self.wake();
        self.before_turn(&*self.settled(|_| {}).await.run()?).await;
        let _running = self.gate.read().await;
        let run = self.phase().run()?;
        let prompt = self.stopping.run_until_cancelled(run.dry_turn()).await;
        Ok(Reply::Prompt(prompt.ok_or_else(super::stopping)??))
    }

    /// A caller that only hangs up leaves its turn running, and the answer in the journal.
    async fn answer_send(
        self: &Arc<Self>,
        connection: &mut Connection,
        chat: &ChatKey,
        text: &str,
    ) -> Result<Reply, Report> {
        let message = Message::new(chat.clone(), text);
        check(&message)?;
        let heard = self.hear(message).map_err(|error| {
            with_consequence(&self.storage.explain(error), "send the message again later")
        })?;
        let Accepted { id, mut replies } =
            heard.ok_or_else(|| Report::new("the message was not stored"))?;
        let mut listening = true;
        loop {
            tokio::select! {
                reply = replies.recv() => match reply.ok_or_else(super::stopping)? {
                    progress @ Reply::Progress(_) => drop(connection.send(progress).await),
                    last => return Ok(last),
                },
                request = connection.receive(), if listening => match request {
                    Ok(Some(Request::Cancel)) => self.cancel(id)?,
                    Ok(Some(Request::Answer(text))) => {
                        let mut questions = self.questions.lock();
                        if !matches!(questions.answer(chat, &text), Some(Answer::Chosen(_))) {
                            questions.decline(chat);
                        }
                    }
                    _ => listening = false,
                },
            }
        }
    }

    pub fn status(&self) -> Status {
        let Published { config, fault } = self.settings.published();
        let mut status = Status::of(&self.agent, Some(&config), fault);
        let (mut state, run, error) = match self.phase() {
            Phase::Starting(_) => (State::Starting, None, None),
            Phase::Ready(run) => (State::Running, Some(run), None),
            Phase::Restarting(error) => (State::Restarting, None, Some(error)),
            Phase::Failed { error, .. } => (State::Failed, None, Some(error)),
            Phase::Asleep => (State::Asleep, None, None),
            Phase::Stopping => (State::Stopping, None, None),
        };
        let storage_fault = self.storage.fault();
        if storage_fault.is_some() && matches!(state, State::Running | State::Asleep) {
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
            restarts: self.restarts.load(Ordering::Relaxed),
            model_calls: self.model_calls.load(Ordering::Relaxed),
        };
        Status {
            state,
            error: storage_fault.or(error).or(status.error),
            live: Some(live),
            connections: self.bridge.status(),
            ..status
        }
    }
}
