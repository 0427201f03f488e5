//! A plugin that is serving in its agent's sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::FutureExt;
use link_plugin::acp::schema::InitializeRequest;
use link_plugin::acp::{self, Incoming, Method, Peer, ProtocolVersion};
use link_plugin::asp::Capabilities;
use lnk_agent::Report;
use lnk_agent::sync::Shared;
use lnk_agent::text::{excerpt, redact};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;

use crate::HarnessSandbox;
use crate::plugin::Harness;
use crate::sandbox::{SandboxError, SandboxedProcess, Sandboxer, Servers};

/// How long a harness has to end by itself.
const GRACE: Duration = Duration::from_secs(8);
/// How long a plugin has for anything but a prompt. It allows its harness five minutes to start.
const CALL_TIME: Duration = Duration::from_secs(360);
const MAX_LOG_LINE_BYTES: u64 = 8 << 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ConnectionError {
    #[error("{harness}: {reason}")]
    #[diagnostic(code(failed), help("`lnk agent logs` may say more"))]
    Failed { harness: String, reason: String },
    #[error("{harness}: no answer to {method} in six minutes")]
    #[diagnostic(code(timed_out), help("`lnk agent logs` may say more"))]
    TimedOut {
        harness: String,
        method: &'static str,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    #[diagnostic(code(failed))]
    Acp(#[from] acp::Error),
}

pub struct Connection {
    pub harness: Harness,
    pub sandboxed: SandboxedProcess,
    pub peer: Peer,
    /// The revision of the import that the plugin can repeat by itself, if there is one.
    pub(crate) repeatable: Shared<Option<String>>,
    capabilities: OnceCell<Capabilities>,
    last_line: watch::Receiver<String>,
}

impl Connection {
    /// Starts the plugin, which starts its harness only once a session needs it.
    pub async fn start(
        sandbox: &HarnessSandbox<'_>,
        servers: Servers,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, ConnectionError> {
        let harness = sandbox.harness;
        let args = vec!["serve".into(), harness.name().into()];
        let program = harness.plugin.clone().into();
        let sandboxed = sandbox.start(program, args, servers)?;
        Self::connect(harness, sandboxed, receive).await
    }

    /// Starts the plugin where it can read `folder`, and do nothing else.
    pub async fn to_read(
        sandboxer: &Sandboxer,
        harness: &Harness,
        release: Option<PathBuf>,
        folder: &Path,
    ) -> Result<Self, ConnectionError> {
        Self::connect(harness, sandboxer.reader(harness, release, folder)?, drop).await
    }

    async fn connect(
        harness: &Harness,
        mut sandboxed: SandboxedProcess,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, ConnectionError> {
        let (stdin, stdout, stderr) = sandboxed.process.take_pipes().map_err(SandboxError::Io)?;
        let (lines, last_line) = watch::channel(String::new());
        tokio::spawn(log_lines(stderr, harness.name().to_owned(), lines));
        let peer = Peer::connect(stdout, stdin, receive);
        Ok(Self {
            harness: harness.clone(),
            repeatable: Shared::default(),
            sandboxed,
            peer,
            capabilities: OnceCell::new(),
            last_line,
        })
    }

    /// The kinds of state that the plugin gives and takes. The first call greets it.
    pub(crate) async fn capabilities(&self) -> Result<&Capabilities, ConnectionError> {
        let greet = async || {
            let greeting = self
                .exchange(&InitializeRequest::new(ProtocolVersion::V1))
                .await?;
            let meta =
                serde_json::Value::from(greeting.agent_capabilities.meta.unwrap_or_default());
            Ok(Capabilities::deserialize(&meta["asp"]["agentState"]).unwrap_or_default())
        };
        self.capabilities.get_or_try_init(greet).await
    }

    /// Asks the plugin for something that is not a prompt.
    pub async fn request<M: Method>(&self, request: &M) -> Result<M::Reply, ConnectionError> {
        self.capabilities().await?;
        self.exchange(request).await
    }

    /// A failure that the plugin or its harness is to blame for.
    pub fn complaint(&self, reason: &str) -> Report {
        self.failure(reason).into()
    }

    /// Completes when the harness has ended unasked, or can no longer be spoken to, with why.
    pub async fn death(&self) -> Report {
        self.ended().await.into()
    }

    fn failure(&self, reason: &str) -> ConnectionError {
        ConnectionError::Failed {
            harness: self.harness.manifest.title.clone(),
            reason: excerpt(&redact(reason), 1000),
        }
    }

    async fn ended(&self) -> ConnectionError {
        let process = &self.sandboxed.process;
        tokio::select! {
            _ = process.exited() => {}
            () = self.peer.closed() => drop(timeout(Duration::from_secs(2), process.exited()).await),
        }
        self.end().await;
        if let Some(error) = self.peer.overflowed().now_or_never() {
            return self.failure(&error.to_string());
        }
        if let Some(breach) = process.recent_breach() {
            return self.failure(&format!("it ended. {breach}"));
        }
        let mut line = self.last_line.clone();
        // The sender goes when the last line has been read.
        timeout(Duration::from_secs(1), line.wait_for(|_| false))
            .await
            .ok();
        let status = process
            .exited()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        let line = line.borrow().clone();
        self.failure(&if line.is_empty() {
            format!("it ended ({status})")
        } else {
            line
        })
    }

    pub fn has_ended(&self) -> bool {
        self.peer.closed().now_or_never().is_some()
    }

    /// Returns when none of its processes is left.
    pub async fn end(&self) {
        self.sandboxed.process.end(GRACE).await;
    }

    async fn exchange<M: Method>(&self, request: &M) -> Result<M::Reply, ConnectionError> {
        match timeout(CALL_TIME, self.peer.call(request)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(acp::Error::Closed)) => Err(self.ended().await),
            Ok(Err(error)) => Err(self.failure(&link_plugin::describe(&error))),
            Err(_) => Err(ConnectionError::TimedOut {
                harness: self.harness.manifest.title.clone(),
                method: M::NAME,
            }),
        }
    }
}

/// Logs what the plugin and its harness print, keeping the last line.
async fn log_lines(stderr: ChildStderr, harness: String, last: watch::Sender<String>) {
    let (mut stderr, mut bytes, mut overlong) = (BufReader::new(stderr), Vec::new(), false);
    while let Ok(1..) = (&mut stderr)
        .take(MAX_LOG_LINE_BYTES)
        .read_until(b'\n', &mut bytes)
        .await
    {
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        // The rest of an overlong line is dropped: it could begin in the middle of a secret.
        if !line.is_empty() && !overlong {
            tracing::info!("{harness}: {line}");
            last.send_replace(line.strip_prefix("error: ").unwrap_or(&line).to_owned());
        }
        overlong = !bytes.ends_with(b"\n");
        bytes.clear();
    }
}
