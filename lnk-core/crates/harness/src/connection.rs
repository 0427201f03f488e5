//! A plugin that is serving in its agent's sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::FutureExt;
use link_plugin::acp::schema::InitializeRequest;
use link_plugin::acp::{self, Incoming, Method, Peer, ProtocolVersion};
use link_plugin::asp::Capabilities;
use lnk_agent::Report;
use lnk_agent::text::{excerpt, redact};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;

use crate::HarnessSandbox;
use crate::plugin::Harness;
use crate::sandbox::{SandboxedProcess, Sandboxer, Services, Streams};

/// How long a harness has to end by itself.
const GRACE: Duration = Duration::from_secs(8);
/// How long a plugin has for anything but a prompt. It allows its harness five minutes to start.
const PATIENCE: Duration = Duration::from_secs(360);
const MAX_LOG_LINE_BYTES: u64 = 8 << 10;

pub struct Connection {
    pub harness: Harness,
    pub sandboxed: SandboxedProcess,
    pub peer: Peer,
    capabilities: OnceCell<Capabilities>,
    last_words: watch::Receiver<String>,
}

impl Connection {
    /// Starts the plugin, which starts its harness only once a session needs it.
    pub async fn spawn(
        cell: &HarnessSandbox<'_>,
        services: Services,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, Report> {
        let harness = cell.harness.clone();
        let args = vec!["serve".into(), harness.name().into()];
        let sandboxed = cell.spawn(
            harness.plugin.clone().into(),
            args,
            Streams::Piped,
            services,
        )?;
        Self::connect(harness, sandboxed, receive).await
    }

    /// Starts the plugin where it can read `folder`, and do nothing else.
    pub async fn to_read(
        sandboxer: &Sandboxer,
        harness: &Harness,
        release: Option<PathBuf>,
        folder: &Path,
    ) -> Result<Self, Report> {
        Self::connect(
            harness.clone(),
            sandboxer.reader(harness, release, folder)?,
            drop,
        )
        .await
    }

    async fn connect(
        harness: Harness,
        mut sandboxed: SandboxedProcess,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, Report> {
        let (stdin, stdout, stderr) = sandboxed.process.take_pipes().map_err(Report::plain)?;
        let (words, last_words) = watch::channel(String::new());
        tokio::spawn(log_lines(stderr, harness.name().to_owned(), words));
        let peer = Peer::connect(stdout, stdin, receive)
            .await
            .map_err(Report::plain)?;
        Ok(Self {
            harness,
            sandboxed,
            peer,
            capabilities: OnceCell::new(),
            last_words,
        })
    }

    /// The kinds of state that the plugin gives and takes. The first call greets it.
    pub async fn capabilities(&self) -> Result<&Capabilities, Report> {
        let greet = async || {
            let greeting = self
                .request(&InitializeRequest::new(ProtocolVersion::V1))
                .await?;
            let meta =
                serde_json::Value::from(greeting.agent_capabilities.meta.unwrap_or_default());
            Ok(Capabilities::deserialize(&meta["asp"]["agentState"]).unwrap_or_default())
        };
        self.capabilities.get_or_try_init(greet).await
    }

    /// Asks the plugin for something that is not a prompt.
    pub async fn call<M: Method>(&self, request: &M) -> Result<M::Reply, Report> {
        self.capabilities().await?;
        self.request(request).await
    }

    pub fn complaint(&self, reason: &str) -> Report {
        let reason = excerpt(&redact(reason), 1000);
        Report::new(format!("{}: {reason}", self.harness.manifest.title))
            .hint("`lnk agent logs` may say more")
    }

    /// Completes when the harness has ended unasked, or can no longer be spoken to, with why.
    pub async fn death(&self) -> Report {
        let process = &self.sandboxed.process;
        tokio::select! {
            _ = process.exited() => {}
            () = self.peer.closed() => drop(timeout(Duration::from_secs(2), process.exited()).await),
        }
        self.end().await;
        if let Some(error) = self.peer.overflowed().now_or_never() {
            return self.complaint(&error.to_string());
        }
        let mut words = self.last_words.clone();
        // The sender goes when the last line has been read.
        timeout(Duration::from_secs(1), words.wait_for(|_| false))
            .await
            .ok();
        let status = process
            .exited()
            .await
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        let words = words.borrow().clone();
        self.complaint(&if words.is_empty() {
            format!("it ended ({status})")
        } else {
            words
        })
    }

    pub fn has_ended(&self) -> bool {
        self.peer.closed().now_or_never().is_some()
    }

    /// Returns when none of its processes is left.
    pub async fn end(&self) {
        self.sandboxed.process.end(GRACE).await;
    }

    async fn request<M: Method>(&self, request: &M) -> Result<M::Reply, Report> {
        match timeout(PATIENCE, self.peer.call(request)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(acp::Error::Closed)) => Err(self.death().await),
            Ok(Err(error)) => Err(self.complaint(&link_plugin::describe(&error))),
            Err(_) => Err(self.complaint(&format!("no answer to {} in six minutes", M::NAME))),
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
