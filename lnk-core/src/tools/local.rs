//! A tool that is a command: one process in a sandbox of its own, shared by every chat.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use link_plugin::acp::{Incoming, Peer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::Secrets;
use crate::agent::Name;
use crate::confine::Inmate;
use crate::report::Report;

const PROTOCOL: &str = "2025-11-25";
/// A command such as `npx` may first have to download the server.
const START_TIME: Duration = Duration::from_secs(180);

struct Running {
    peer: Peer,
    /// Its answer to `initialize`, which each of the harness's sessions is given.
    greeting: Value,
    _inmate: Inmate,
}

pub struct Local {
    name: Name,
    secrets: Arc<Secrets>,
    spawn: Box<dyn Fn() -> Result<Inmate, Report> + Send + Sync>,
    running: Mutex<Option<Arc<Running>>>,
}

impl Local {
    pub fn new(
        name: Name,
        secrets: Secrets,
        spawn: impl Fn() -> Result<Inmate, Report> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            secrets: Arc::new(secrets),
            spawn: Box::new(spawn),
            running: Mutex::default(),
        }
    }

    /// The JSON-RPC answer to one request.
    pub async fn answer(&self, id: &Value, method: &str, params: Value) -> String {
        let result = async {
            let running = self.running().await?;
            match method {
                "initialize" => Ok(running.greeting.clone()),
                _ => running
                    .peer
                    .forward(method.into(), params)
                    .await
                    .map_err(Report::plain),
            }
        };
        let answer = match result.await {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": error.message}})
            }
        };
        self.secrets.scrub(&answer.to_string())
    }

    /// Starts it at its first use, and again if it has ended.
    async fn running(&self) -> Result<Arc<Running>, Report> {
        let mut slot = self.running.lock().await;
        if let Some(running) = slot
            .as_ref()
            .filter(|running| running.peer.closed().now_or_never().is_none())
        {
            return Ok(Arc::clone(running));
        }
        let started = timeout(START_TIME, self.start())
            .await
            .unwrap_or_else(|_| Err(Report::new("it did not answer in three minutes")));
        let running = started.map_err(|error| {
            Report::new(format!(
                "the tool {} did not start: {}",
                self.name, error.message
            ))
        });
        Ok(Arc::clone(slot.insert(Arc::new(running.inspect_err(
            |error| tracing::warn!("{}", self.secrets.scrub(&error.message)),
        )?))))
    }

    async fn start(&self) -> Result<Running, Report> {
        let mut inmate = (self.spawn)()?;
        let (stdin, stdout, stderr) = inmate.process.take_pipes().map_err(Report::plain)?;
        let (name, secrets) = (self.name.clone(), Arc::clone(&self.secrets));
        tokio::spawn(async move {
            let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
            while let Ok(1..) = (&mut stderr)
                .take(1 << 20)
                .read_until(b'\n', &mut line)
                .await
            {
                tracing::info!(
                    "tool {name}: {}",
                    crate::text::excerpt(&secrets.scrub(&String::from_utf8_lossy(&line)), 2000)
                );
                line.clear();
            }
        });
        // Link offers a server nothing: no sampling, no roots and no questions for the user.
        let refuse = |message: Incoming| {
            message
                .responder
                .into_iter()
                .for_each(|responder| responder.method_not_found())
        };
        let peer = Peer::connect(stdout, stdin, refuse)
            .await
            .map_err(Report::plain)?;
        let hello = json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": {"name": "lnk", "version": env!("CARGO_PKG_VERSION")}});
        let greeting = peer
            .forward("initialize".into(), hello)
            .await
            .map_err(Report::plain)?;
        peer.notify("notifications/initialized", json!({}));
        Ok(Running {
            peer,
            greeting,
            _inmate: inmate,
        })
    }
}
