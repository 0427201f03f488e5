//! Reaching an agent's supervisor from the command line.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::Mode;
use super::lock::Lock;
use super::protocol::{Progress, Reply, Request, Status, Wire, with_socket_path};
use crate::agent::Agent;
use crate::chats::Service;
use crate::layout::Layout;
use crate::model::Provider;
use crate::report::Report;

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ClientError {
    #[error("the agent is not running")]
    #[diagnostic(help("start it with `lnk agent start`"))]
    NotRunning,
    #[error("the agent's supervisor went away before it answered")]
    #[diagnostic(help("`lnk agent start` brings it back, and `lnk agent logs` may say why"))]
    Gone,
    #[error("the agent's supervisor holds its lock but does not answer")]
    Unreachable,
    #[error("the agent's supervisor is another version of lnk")]
    #[diagnostic(help("run `lnk agent restart`"))]
    Unexpected,
    #[error("cannot reach the agent's supervisor")]
    Io(#[from] io::Error),
}

pub struct Client(Wire<Request, Reply>);

impl Client {
    /// Sends `request`, or returns `None` if the agent has no supervisor.
    pub async fn try_ask(agent: &Agent, request: Request) -> Result<Option<Self>, ClientError> {
        let deadline = Instant::now() + Duration::from_secs(20);
        let stream = loop {
            match with_socket_path(agent, std::os::unix::net::UnixStream::connect) {
                Ok(stream) => break stream,
                Err(_) if !Lock::is_held(agent)? => return Ok(None),
                // It is just coming, or just going.
                Err(_) if Instant::now() < deadline => sleep(POLL).await,
                Err(_) => return Err(ClientError::Unreachable),
            }
        };
        stream.set_nonblocking(true)?;
        let mut client = Self(Wire::new(UnixStream::from_std(stream)?));
        client.send(request).await;
        Ok(Some(client))
    }

    pub async fn ask(agent: &Agent, request: Request) -> Result<Self, ClientError> {
        Self::try_ask(agent, request)
            .await?
            .ok_or(ClientError::NotRunning)
    }

    /// If the supervisor has gone, the next reply says so.
    pub async fn send(&mut self, request: Request) {
        self.0.send(request).await.ok();
    }

    pub async fn next(&mut self) -> Result<Reply, Report> {
        match self.0.receive().await {
            Ok(Some(Reply::Failed(report))) => Err(report),
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => Err(ClientError::Gone.into()),
            Err(_) => Err(ClientError::Unexpected.into()),
        }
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
        match self.finish(show).await? {
            Reply::Status(status) => Ok(status),
            _ => Err(ClientError::Unexpected.into()),
        }
    }
}

pub async fn status(agent: &Agent) -> Result<Status, Report> {
    let Some(client) = Client::try_ask(agent, Request::Status).await? else {
        return Ok(Status::at_rest(agent));
    };
    match client.status(|_| {}).await {
        Err(_) if !Lock::is_held(agent).map_err(Report::plain)? => Ok(Status::at_rest(agent)),
        status => status,
    }
}

/// Returns, once no process of the agent is left, whether there was one.
pub async fn stop(agent: &Agent) -> Result<bool, ClientError> {
    let Some(mut client) = Client::try_ask(agent, Request::Stop).await? else {
        return Ok(false);
    };
    // The connection stays open for as long as the supervisor lives.
    while let Ok(Some(_)) = client.0.receive().await {}
    Lock::wait_until_free(agent).await?;
    Ok(true)
}

/// Starts a supervisor that outlives this command, and returns once it can be asked things.
pub async fn detach(layout: &Layout, agent: &Agent, mode: Mode) -> Result<(), Report> {
    let mut command = Command::new(&layout.executable);
    command
        .args([super::DETACHED, agent.name().as_str(), &mode.to_string()])
        .current_dir("/");
    command
        .env("LNK_HOME", &layout.root)
        .env("LNK_STORE", &layout.store);
    for variable in Provider::key_variables().chain(Service::token_variables()) {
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
