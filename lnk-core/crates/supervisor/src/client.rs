//! Reaching an agent's supervisor from a front end.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use lnk_agent::model::Providers;
use lnk_agent::{Agent, Layout, Report};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use crate::lock::Lock;
use crate::protocol::{Event, Progress, Reply, Request, State, Status, VERSION, Wire};
use crate::{DETACHED, Mode, socket};

const POLL: Duration = Duration::from_millis(20);
/// How long a supervisor that holds its lock has to take a connection.
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// How long it has to tell its status, which waits for nothing.
const STATUS_TIME: Duration = Duration::from_secs(10);
/// How long it has to cancel its turns, end its harness and send its last messages.
const STOP_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ClientError {
    #[error("the agent is not running")]
    #[diagnostic(code(conflict), help("start it with `lnk agent start`"))]
    NotRunning,
    #[error("the agent's supervisor went away before it answered")]
    #[diagnostic(
        code(unavailable),
        help(
            "`lnk agent start` brings it back, and runs the messages that were still waiting; `lnk agent logs` may say why"
        )
    )]
    Gone,
    #[error("the agent is locked, but no supervisor takes a connection")]
    #[diagnostic(
        code(unavailable),
        help("another lnk command may be at work on the agent; let it finish")
    )]
    Unreachable(#[source] io::Error),
    #[error("the agent's supervisor does not answer; it may be suspended")]
    #[diagnostic(
        code(timed_out),
        help("`lnk agent restart` ends it and starts the agent again")
    )]
    Unresponsive,
    #[error("the agent's supervisor does not stop, and cannot be killed from here")]
    #[diagnostic(
        code(failed),
        help("it may run in another container, or be waiting for a disk that has gone")
    )]
    Unstoppable,
    #[error("the agent's supervisor is another version of lnk")]
    #[diagnostic(code(unsupported), help("run `lnk agent restart`"))]
    Unexpected,
    #[error(
        "the agent's supervisor is another version of lnk, with protocol {0} and not {VERSION}"
    )]
    #[diagnostic(code(unsupported), help("run `lnk agent restart`"))]
    OtherVersion(u32),
    #[error("cannot reach the agent's supervisor")]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

pub struct Client {
    wire: Wire<Request, Reply>,
    /// The supervisor's, once it has sent anything.
    version: Option<u32>,
}

impl Client {
    /// Sends `request`, or returns `None` if the agent has no supervisor.
    pub async fn try_ask(agent: &Agent, request: Request) -> Result<Option<Self>, ClientError> {
        // No deadline suits every request, and one that is given up on might still be carried out.
        // So it is sent only to a supervisor that has just shown that it answers, in this version.
        match probe(agent).await? {
            None => return Ok(None),
            Some((Some(version), _)) if version != VERSION => {
                return Err(ClientError::OtherVersion(version));
            }
            Some(_) => {}
        }
        Ok(match connect(agent).await? {
            Some(stream) => Some(Self::begin(stream, request).await),
            None => None,
        })
    }

    async fn begin(stream: UnixStream, request: Request) -> Self {
        let mut client = Self {
            wire: Wire::new(stream),
            version: None,
        };
        client.send(request).await;
        client
    }

    /// Returns when the supervisor has closed the connection.
    async fn closed(&mut self) {
        while !matches!(self.wire.receive().await, Ok(None)) {}
    }

    pub async fn ask(agent: &Agent, request: Request) -> Result<Self, ClientError> {
        Self::try_ask(agent, request)
            .await?
            .ok_or(ClientError::NotRunning)
    }

    /// If the supervisor has gone, the next reply says so.
    pub async fn send(&mut self, request: Request) {
        self.wire.send(request).await.ok();
    }

    pub async fn next(&mut self) -> Result<Reply, Report> {
        Ok(self.receive().await?.ok_or(ClientError::Gone)?)
    }

    /// `None` once the supervisor has gone.
    async fn receive(&mut self) -> Result<Option<Reply>, Report> {
        while let Some(reply) = self.wire.receive().await.transpose() {
            let named = match reply {
                Ok(Reply::Version(version)) => version,
                _ => 0,
            };
            self.version.get_or_insert(named);
            match reply.map_err(|_| ClientError::Unexpected)? {
                Reply::Version(_) => {}
                Reply::Failed(report) => return Err(report),
                reply => return Ok(Some(reply)),
            }
        }
        Ok(None)
    }

    /// The last reply, after showing each step on the way to it.
    pub async fn finish(mut self, mut show: impl FnMut(&str)) -> Result<Reply, Report> {
        loop {
            match self.next().await? {
                Reply::Progress(Progress::Step(step)) => show(&step),
                Reply::Progress(_) => {}
                reply => return Ok(reply),
            }
        }
    }

    pub async fn status(self, show: impl FnMut(&str)) -> Result<Status, Report> {
        self.finish(show).await.and_then(as_status)
    }
}

fn as_status(reply: Reply) -> Result<Status, Report> {
    match reply {
        Reply::Status(status) => Ok(status),
        _ => Err(ClientError::Unexpected.into()),
    }
}

/// The events of a running agent, in every chat.
pub struct Subscription(Client);

/// No event after the first, which is the agent's state, can be missed unnoticed.
pub async fn subscribe(agent: &Agent) -> Result<Subscription, ClientError> {
    Client::ask(agent, Request::Subscribe)
        .await
        .map(Subscription)
}

impl Subscription {
    /// `None` once the supervisor has gone.
    pub async fn next(&mut self) -> Result<Option<Event>, Report> {
        match self.0.receive().await? {
            Some(Reply::Event(event)) => Ok(Some(event)),
            Some(_) => Err(ClientError::Unexpected.into()),
            None => Ok(None),
        }
    }
}

/// `None` if the agent has no supervisor.
async fn connect(agent: &Agent) -> Result<Option<UnixStream>, ClientError> {
    let deadline = Instant::now() + CONNECT_TIME;
    loop {
        match socket::connect(agent).await {
            Ok(stream) => return Ok(Some(stream)),
            Err(_) if !Lock::is_held(agent)? => return Ok(None),
            // It is just coming, or just going.
            Err(_) if Instant::now() < deadline => sleep(POLL).await,
            Err(error) => return Err(ClientError::Unreachable(error)),
        }
    }
}

/// A supervisor's version, if it showed one, and its status.
type Probed = (Option<u32>, Result<Status, Report>);

/// `None` if the agent has no supervisor.
async fn probe(agent: &Agent) -> Result<Option<Probed>, ClientError> {
    let Some(stream) = connect(agent).await? else {
        return Ok(None);
    };
    let mut client = Client::begin(stream, Request::Status).await;
    let reply = timeout(STATUS_TIME, client.next()).await;
    let reply = reply.map_err(|_| ClientError::Unresponsive)?;
    Ok(Some((client.version, reply.and_then(as_status))))
}

pub async fn status(agent: &Agent) -> Result<Status, Report> {
    match probe(agent).await {
        Ok(None) => Ok(Status::at_rest(agent)),
        Ok(Some((_, Err(_)))) if !Lock::is_held(agent).map_err(Report::io)? => {
            Ok(Status::at_rest(agent))
        }
        Ok(Some((_, status))) => status,
        Err(error) => Ok(Status {
            state: State::Unresponsive,
            error: Some(error.into()),
            ..Status::at_rest(agent)
        }),
    }
}

/// Returns, once no process of the agent is left, whether there was one. A supervisor that does
/// not stop in time is killed, which ends its sandboxes too.
pub async fn stop(agent: &Agent) -> Result<bool, ClientError> {
    let Some(stream) = connect(agent).await? else {
        return Ok(false);
    };
    // The kernel's word, which a file could not be: it is 0 for a process in another container.
    let pid = stream.peer_cred().ok().and_then(|peer| peer.pid());
    let pid = pid.filter(|pid| *pid > 0).map(Pid::from_raw);
    let mut client = Client::begin(stream, Request::Stop).await;
    // One that is only suspended goes on, and stops in good order.
    for signal in [Signal::SIGCONT, Signal::SIGKILL] {
        if let Some(pid) = pid {
            kill(pid, signal).ok();
        }
        // The connection stays open for as long as the supervisor lives.
        if timeout(STOP_TIME, client.closed()).await.is_ok() {
            Lock::wait_until_free(agent).await?;
            return Ok(true);
        }
    }
    Err(ClientError::Unstoppable)
}

/// Starts a supervisor that outlives this command, and returns once it can be asked things.
pub async fn detach(layout: &Layout, agent: &Agent, mode: Mode) -> Result<(), Report> {
    let mut command = Command::new(&layout.executable);
    command
        .args([DETACHED, agent.name().as_str(), &mode.to_string()])
        .current_dir("/");
    command
        .env("LNK_HOME", &layout.root)
        .env("LNK_STORE", &layout.store);
    let providers = Providers::load(layout).unwrap_or_default().all();
    for variable in providers.iter().flat_map(|it| it.secret_variables()) {
        command.env_remove(variable);
    }
    for variable in lnk_chats::token_variables() {
        command.env_remove(variable);
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().map_err(ClientError::Io)?;

    // It closes this pipe once it listens, having written nothing unless it failed.
    let mut complaint = Vec::new();
    if let Some(mut pipe) = child.stdout.take() {
        pipe.read_to_end(&mut complaint)
            .await
            .map_err(ClientError::Io)?;
    }
    match serde_json::from_slice(&complaint) {
        // Another `start` may have won the race, which is as good.
        Ok(report) if !Lock::is_held(agent).map_err(ClientError::Io)? => Err(report),
        _ => Ok(()),
    }
}
