//! The harness's own ACP server, started when a request first needs it.

use std::collections::HashMap;
use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::process::Child;
use tokio::sync::OnceCell;

use crate::Harness;
use crate::acp::schema::{InitializeRequest, LoadSessionRequest};
use crate::acp::{self, Incoming, Peer, ProtocolVersion, SESSION_UPDATE};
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
    running: OnceCell<Peer>,
    process: Watched,
}

impl Agent {
    pub(crate) fn new(link: Peer) -> Self {
        Self {
            link,
            replays: Replays::default(),
            running: OnceCell::new(),
            process: Watched::default(),
        }
    }

    /// The connection to the harness, which is launched if need be.
    pub async fn peer<H: Harness>(&self, harness: &H) -> Result<&Peer, H::Error> {
        let connect = async || {
            // A server launched beside a part that is still starting may give up on it.
            if let Ok(peer) = self.greet(harness.launch().await?).await {
                return Ok(peer);
            }
            Ok(self.greet(harness.launch().await?).await?)
        };
        self.running.get_or_try_init(connect).await
    }

    /// Loads a session and returns its history, none of which reaches a chat.
    pub async fn replay<H: Harness>(
        &self,
        harness: &H,
        request: &LoadSessionRequest,
    ) -> Result<Vec<Value>, H::Error> {
        let peer = self.peer(harness).await?;
        let session = request.session_id.to_string();
        self.replays.lock().insert(session.clone(), Vec::new());
        let loaded = peer.call(request).await;
        let updates = self.replays.lock().remove(&session);
        loaded.map_err(AgentError::from)?;
        Ok(updates.unwrap_or_default())
    }

    pub(crate) fn running(&self) -> Option<&Peer> {
        self.running.get()
    }

    pub(crate) async fn exited(&self) -> AgentError {
        self.process
            .exited()
            .await
            .map_or_else(AgentError::Watch, AgentError::Exited)
    }

    pub(crate) async fn stop(&self) {
        self.process.terminate().await;
    }

    async fn greet(&self, mut child: Child) -> Result<Peer, AgentError> {
        let (stdout, stdin) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or(AgentError::NoPipes)?;
        let (link, replays) = (self.link.clone(), self.replays.clone());
        let peer = Peer::connect(stdout, stdin, move |message| {
            pass_up(message, &link, &replays)
        })
        .await?;
        // No `fs` or `terminal`: Link would carry those out outside the sandbox.
        match peer
            .call(&InitializeRequest::new(ProtocolVersion::V1))
            .await
        {
            Ok(_) => {
                self.process.watch(child);
                Ok(peer)
            }
            Err(acp::Error::Closed) => Err(AgentError::Exited(child.wait().await?)),
            Err(error) => Err(error.into()),
        }
    }
}

/// Hands a message from the harness on to Link.
fn pass_up(message: Incoming, link: &Peer, replays: &Replays) {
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
        _ => link.notify(&method, params),
    }
}
