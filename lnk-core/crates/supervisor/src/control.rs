//! Answering clients on the control socket.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::journal::{Attachment, Message};
use lnk_agent::{ChatKey, Name, Report};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::TaskTracker;

use crate::approvals::Approvals;
use crate::client::ClientError;
use crate::events::{Events, Filter};
use crate::harness::{HarnessHandle, NotReady, Order};
use crate::inbound::Inbound;
use crate::link::LinkCommand;
use crate::memory::MemorySync;
use crate::protocol::{Progress, Reply, Request, VERSION, Wire};
use crate::queue::{Accepted, TurnQueue};
use crate::scheduler::Scheduler;
use crate::status::StatusReporter;
use crate::{port, threads};

type Connection = Wire<Reply, Request>;

pub struct ControlServer {
    pub events: Events,
    pub harness: Arc<HarnessHandle>,
    pub queue: Arc<TurnQueue>,
    pub approvals: Arc<Approvals>,
    pub status: Arc<StatusReporter>,
    pub inbound: Arc<Inbound>,
    pub scheduler: Arc<Scheduler>,
    pub memory: Arc<MemorySync>,
    pub link: Arc<LinkCommand>,
}

impl ControlServer {
    pub async fn serve(self: Arc<Self>, listener: UnixListener, callers: TaskTracker) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    _ = callers.spawn(Arc::clone(&self).admit(stream, callers.clone()))
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Only a request that cannot block is answered on the event loop.
    async fn admit(self: Arc<Self>, stream: UnixStream, callers: TaskTracker) -> io::Result<()> {
        let mut connection = Connection::new(stream);
        let request = connection.receive().await;
        if let Ok(Some(Request::Stop)) = request {
            self.harness.stopping.cancel();
            // Closed only by this process's exit, which is what the caller waits for.
            std::mem::forget(connection);
            return Ok(());
        }
        // A caller that has hung up still has its request carried out.
        connection.send(Reply::Version(VERSION)).await.ok();
        match request {
            Ok(None) => {}
            Ok(Some(Request::Subscribe)) => self.stream_events(&mut connection).await?,
            Ok(Some(Request::OpenPort { port, outside })) => {
                self.open_port(&mut connection, port, outside).await?;
            }
            Ok(Some(request)) => threads::spawn(callers.track_future(async move {
                let reply = self.answer(&mut connection, request).await;
                connection
                    .send(reply.unwrap_or_else(Reply::Failed))
                    .await
                    .ok();
            })),
            Err(_) => {
                connection
                    .send(Reply::Failed(ClientError::Unexpected.into()))
                    .await?
            }
        }
        Ok(())
    }

    async fn stream_events(&self, connection: &mut Connection) -> io::Result<()> {
        let mut events = self.events.subscribe(Filter::All);
        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(event) => connection.send(Reply::Event(event)).await?,
                    None => return Ok(()),
                },
                // A subscriber sends nothing more, so it has gone.
                _ = connection.receive() => return Ok(()),
            }
        }
    }

    async fn open_port(
        &self,
        connection: &mut Connection,
        port: u16,
        outside: u16,
    ) -> io::Result<()> {
        let listener = match port::listen(outside).await {
            Ok(listener) => listener,
            Err(error) => return connection.send(Reply::Failed(error.into())).await,
        };
        connection.send(Reply::PortOpen).await?;
        tokio::select! {
            never = port::forward(listener, &self.harness, port) => match never {},
            () = self.harness.stopping.cancelled() => Ok(()),
            _ = connection.receive() => Ok(()),
        }
    }

    async fn answer(&self, connection: &mut Connection, request: Request) -> Result<Reply, Report> {
        match request {
            Request::Status => Ok(Reply::Status(self.status.status())),
            Request::Ready => {
                self.inbound.refresh_connections();
                self.showing_steps(connection, self.harness.refresh())
                    .await?;
                Ok(Reply::Status(self.status.status()))
            }
            Request::Switch(target) => {
                let switch = async { self.harness.order(|it| Order::Switch(target, it)).await };
                let switched = self.showing_steps(connection, switch).await?;
                Ok(Reply::Switched(Box::new(switched)))
            }
            Request::RunSchedule { name } => self.run_schedule(&name).await,
            Request::Link(request) => {
                let printed = Arc::clone(&self.link).run(request).await;
                printed.map(Reply::Printed)
            }
            Request::CloseBrowser => {
                self.link.web.browser.close().await;
                Ok(Reply::Status(self.status.status()))
            }
            Request::Commands => Ok(Reply::Commands(self.inbound.slash_commands())),
            Request::Deliver => self.memory.deliver_all().await.map(Reply::Delivered),
            Request::Prompt => self.prompt().await,
            Request::AnswerQuestion { id, text } => {
                self.approvals.answer_by_id(id, &text)?;
                Ok(Reply::Answered)
            }
            Request::Send {
                chat,
                text,
                files,
                to,
            } => {
                let mut message = Message::new(chat, &text);
                message.reply_to = to;
                message.attachments = files.iter().map(|it| Attachment::in_home(it)).collect();
                self.send(connection, message).await
            }
            Request::Stop
            | Request::Subscribe
            | Request::OpenPort { .. }
            | Request::Cancel
            | Request::Answer(_) => Err(ClientError::Unexpected.into()),
        }
    }

    /// Tells the caller of each step of a start while `work` lasts.
    async fn showing_steps<T>(
        &self,
        connection: &mut Connection,
        work: impl Future<Output = T>,
    ) -> T {
        let mut states = self.events.subscribe(Filter::State);
        tokio::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                Some(state) = states.next() => if let Some(step) = Reply::showing(state) {
                    connection.send(step).await.ok();
                },
            }
        }
    }

    async fn run_schedule(&self, name: &Name) -> Result<Reply, Report> {
        let mut events = self.scheduler.run_now(name)?.events;
        loop {
            match Reply::showing(events.next().await.ok_or(NotReady::Stopping)?) {
                None | Some(Reply::Progress(_)) => {}
                Some(last) => return Ok(last),
            }
        }
    }

    async fn prompt(&self) -> Result<Reply, Report> {
        self.harness.wake();
        let run = self.harness.settled(drop).await.run()?;
        self.memory.before_turn(&run).await;
        let lease = self.harness.lease().await?;
        let captured = self.harness.unless_stopping(lease.run.dry_turn()).await?;
        Ok(Reply::Prompt(captured))
    }

    /// A caller that only hangs up leaves its turn running, and the answer in the journal.
    async fn send(&self, connection: &mut Connection, message: Message) -> Result<Reply, Report> {
        let chat = &message.chat.clone();
        let Accepted { id, mut events } = self.inbound.on_client_message(message).await?;
        connection.send(Reply::Stored(id)).await.ok();
        let (mut is_listening, mut question) = (true, None);
        loop {
            tokio::select! {
                event = events.next() => match Reply::showing(event.ok_or(NotReady::Stopping)?) {
                    None => {}
                    Some(Reply::Progress(progress)) => {
                        if matches!(progress, Progress::Question { .. }) {
                            question = Some(progress.clone());
                        }
                        connection.send(Reply::Progress(progress)).await.ok();
                    }
                    Some(last) => return Ok(last),
                },
                request = connection.receive(), if is_listening => match request {
                    Ok(Some(Request::Cancel)) => self.queue.cancel(id)?,
                    Ok(Some(Request::Answer(text))) => {
                        if let Some(again) = self.on_answer(chat, &text, question.clone())? {
                            connection.send(Reply::Progress(again)).await.ok();
                        }
                    }
                    _ => is_listening = false,
                },
            }
        }
    }

    /// One of Link's commands is no answer. If it leaves `question` open, that is returned to be
    /// asked again, below what the command said.
    fn on_answer(
        &self,
        chat: &ChatKey,
        typed: &str,
        question: Option<Progress>,
    ) -> Result<Option<Progress>, Report> {
        let Some(said) = self.inbound.on_command_at_question(chat, typed.trim())? else {
            self.approvals.answer_or_decline(chat, typed);
            return Ok(None);
        };
        Ok(match question {
            Some(Progress::Question { text, choices }) if self.approvals.has_open(chat) => {
                let text = format!("{said}\n\n{text}").trim_start().to_owned();
                Some(Progress::Question { text, choices })
            }
            _ => None,
        })
    }
}
