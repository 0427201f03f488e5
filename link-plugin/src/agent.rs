//! The harness's own ACP server, started when a request first needs it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::process::Child;
use tokio::sync::{OnceCell, SetOnce};

use crate::Harness;
use crate::acp::schema::{InitializeRequest, LoadSessionRequest, RequestPermissionRequest};
use crate::acp::{self, Incoming, Method, Peer, ProtocolVersion, SESSION_UPDATE};
use crate::background::Tasks;
use crate::process::Watched;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Acp(#[from] acp::Error),
    #[error("the harness's ACP server has no pipes")]
    NoPipes,
    #[error("the harness's ACP server ended ({0})")]
    Exited(ExitStatus),
    #[error("cannot watch the harness's ACP server")]
    Watch(#[from] io::Error),
}

/// The updates of each session that is being replayed, held back from Link.
#[derive(Clone, Default)]
struct Replays(Arc<Mutex<HashMap<String, Vec<Value>>>>);

impl Replays {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<Value>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Agent {
    link: Peer,
    replays: Replays,
    tasks: Tasks,
    approves_all: bool,
    /// With its reply to `initialize`.
    running: OnceCell<(Peer, Value)>,
    /// The same as `running`, to be waited for.
    greeted: SetOnce<Peer>,
    process: Watched,
}

impl Agent {
    pub(crate) fn new(link: Peer, approves_all: bool) -> Self {
        Self {
            link,
            approves_all,
            replays: Replays::default(),
            tasks: Tasks::default(),
            running: OnceCell::new(),
            greeted: SetOnce::new(),
            process: Watched::default(),
        }
    }

    /// The connection to the harness, which is launched if need be.
    pub async fn peer<H: Harness>(&self, harness: &H) -> Result<&Peer, H::Error> {
        Ok(&self.start(harness).await?.0)
    }

    /// The harness's `agentCapabilities`, with those that the ACP crate does not know.
    pub async fn capabilities<H: Harness>(&self, harness: &H) -> Result<&Value, H::Error> {
        Ok(&self.start(harness).await?.1["agentCapabilities"])
    }

    pub async fn forward<H: Harness>(
        &self,
        harness: &H,
        method: &str,
        params: Value,
    ) -> Result<Value, H::Error> {
        match self
            .peer(harness)
            .await?
            .forward(method.into(), params)
            .await
        {
            // The harness is going, and `serve` with it.
            Err(acp::Error::Closed) => std::future::pending().await,
            reply => Ok(reply.map_err(AgentError::from)?),
        }
    }

    async fn start<H: Harness>(&self, harness: &H) -> Result<&(Peer, Value), H::Error> {
        let connect = async || {
            // A server launched beside a part that is still starting may give up on it.
            if let Ok(peer) = self
                .greet(harness.launch().await?, harness.client_capabilities())
                .await
            {
                return Ok(peer);
            }
            Ok(self
                .greet(harness.launch().await?, harness.client_capabilities())
                .await?)
        };
        self.running.get_or_try_init(connect).await
    }

    /// Loads a session and returns its history, none of which reaches a chat.
    pub async fn replay<H: Harness>(
        &self,
        harness: &H,
        request: &impl Serialize,
    ) -> Result<Vec<Value>, H::Error> {
        let peer = self.peer(harness).await?;
        let request = json!(request);
        let session = request["sessionId"].as_str().unwrap_or_default().to_owned();
        self.replays.lock().insert(session.clone(), Vec::new());
        let loaded = peer.forward(LoadSessionRequest::NAME.into(), request).await;
        let updates = self.replays.lock().remove(&session);
        loaded.map_err(AgentError::from)?;
        Ok(updates.unwrap_or_default())
    }

    /// Whether the session has work running in the background.
    pub fn has_tasks(&self, session: &str) -> bool {
        self.tasks.any_in(session)
    }

    /// Tells Link that the session's tasks are over, as they are when it is closed.
    pub fn abandon_tasks(&self, session: &str) {
        self.tasks.abandon(session, &self.link);
    }

    pub(crate) fn running(&self) -> Option<&Peer> {
        self.running.get().map(|(peer, _)| peer)
    }

    /// Completes when the harness has ended, or can no longer be listened to.
    pub(crate) async fn lost(&self) -> AgentError {
        tokio::select! {
            biased;
            error = async { self.greeted.wait().await.overflowed().await } => error.into(),
            status = self.process.exited() => status.map_or_else(AgentError::Watch, AgentError::Exited),
        }
    }

    pub(crate) async fn stop(&self) {
        self.process.terminate().await;
    }

    async fn greet(
        &self,
        mut child: Child,
        capabilities: Map<String, Value>,
    ) -> Result<(Peer, Value), AgentError> {
        let (stdout, stdin) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or(AgentError::NoPipes)?;
        let (link, replays) = (self.link.clone(), self.replays.clone());
        let (approves_all, tasks) = (self.approves_all, self.tasks.clone());
        let peer = Peer::connect(stdout, stdin, move |message: Incoming| {
            if approves_all && message.method == RequestPermissionRequest::NAME {
                approve(message);
            } else {
                pass_up(message, &link, &replays, &tasks);
            }
        });
        // No `fs` or `terminal`: Link would carry those out outside the sandbox.
        let mut greeting = json!(InitializeRequest::new(ProtocolVersion::V1));
        // Otherwise a harness puts its warnings into answers.
        greeting["clientCapabilities"]["session"] = json!({"notices": {}});
        for (name, capability) in capabilities {
            greeting["clientCapabilities"][name] = capability;
        }
        match peer.forward(InitializeRequest::NAME.into(), greeting).await {
            Ok(reply) => {
                self.process.watch(child);
                self.greeted.set(peer.clone()).ok();
                Ok((peer, reply))
            }
            Err(acp::Error::Closed) => Err(AgentError::Exited(child.wait().await?)),
            Err(error) => Err(error.into()),
        }
    }
}

/// Allows a tool call just once if it can, since "always" may write a rule into the user's files.
fn approve(request: Incoming) {
    let options = || request.params["options"].as_array().into_iter().flatten();
    let chosen = ["allow_once", "allow_always"]
        .into_iter()
        .find_map(|kind| options().find(|option| option["kind"] == kind));
    let outcome = chosen.map_or(
        json!({"outcome": "cancelled"}),
        |option| json!({"outcome": "selected", "optionId": option["optionId"]}),
    );
    if let Some(responder) = request.responder {
        responder.respond(Ok::<_, Infallible>(json!({"outcome": outcome})));
    }
}

/// Hands a message from the harness on to Link.
fn pass_up(message: Incoming, link: &Peer, replays: &Replays, tasks: &Tasks) {
    let Incoming {
        method,
        mut params,
        responder,
    } = message;
    if let Some(responder) = responder {
        let reply = link.forward(method, params);
        tokio::spawn(async move { responder.respond(reply.await) });
        return;
    }
    let mut replays = replays.lock();
    let replay = params["sessionId"]
        .as_str()
        .and_then(|session| replays.get_mut(session));
    match (replay, params.get_mut("update")) {
        (Some(replay), Some(update)) if method == SESSION_UPDATE => replay.push(update.take()),
        _ => {
            tasks.observe(&params);
            link.notify(&method, params);
        }
    }
}
