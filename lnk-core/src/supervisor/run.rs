//! One life of a harness: from starting its plugin in the sandbox to the end of its last process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use link_plugin::acp::schema::{InitializeRequest, SessionId};
use link_plugin::acp::{self, Method, Peer, ProtocolVersion};
use link_plugin::setup::{Configure, Thread};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;
use tokio::time::timeout;

use super::inbox::Inbox;
use super::plan::Plan;
use super::{Supervisor, log};
use crate::agent::Agent;
use crate::confine::{Cell, Inmate, Streams};
use crate::http::Token;
use crate::relay::{Relay, Upstream, Witnesses};
use crate::report::Report;
use crate::sync::Shared;
use crate::text::excerpt;

/// How long a harness has to end by itself.
const GRACE: Duration = Duration::from_secs(8);
/// How long a plugin has for anything but a prompt. It allows its harness five minutes to start.
const PATIENCE: Duration = Duration::from_secs(360);
const MAX_LOG_LINE_BYTES: u64 = 8 << 10;

pub struct Run {
    pub plan: Plan,
    pub agent: Agent,
    pub inmate: Inmate,
    pub peer: Peer,
    pub inbox: Inbox,
    pub witnesses: Witnesses,
    /// Dry turns share one thread, so they take turns.
    pub dry_turn: tokio::sync::Mutex<()>,
    sessions: Shared<HashMap<String, SessionId>>,
    last_words: watch::Receiver<String>,
}

impl Run {
    /// Starts the plugin, which starts the harness only once a session needs it.
    pub async fn spawn(supervisor: &Supervisor, plan: Plan) -> Result<Self, Report> {
        let Supervisor {
            agent, confiner, ..
        } = supervisor;
        let witnesses = Witnesses::default();
        let upstream = plan
            .provider
            .clone()
            .map(|(provider, credential)| Upstream::new(provider, credential));
        let relay = Relay {
            token: Token::random(),
            model: plan.model.clone(),
            upstream: upstream.transpose()?.map(Arc::new),
            witnesses: witnesses.clone(),
            journal: Arc::clone(&supervisor.journal),
            calls: Arc::clone(&supervisor.model_calls),
        };
        let harness = &plan.harness;
        let cell = Cell {
            confiner,
            agent,
            harness,
            release: Some(plan.release.clone()),
            network: plan.config.network,
        };
        agent
            .link_release(harness.name(), &plan.release)
            .and_then(|()| cell.clear_tmp())
            .map_err(Report::plain)?;
        let args = vec!["serve".into(), harness.name().into()];
        let mut inmate = cell.spawn(
            harness.plugin.clone().into(),
            args,
            Streams::Piped,
            Some(relay),
        )?;

        let process = &mut inmate.process;
        let pipes = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .zip(process.stderr.take());
        let ((stdin, stdout), stderr) =
            pipes.ok_or_else(|| Report::new("the plugin has no pipes"))?;
        let (words, last_words) = watch::channel(String::new());
        tokio::spawn(log_lines(stderr, harness.name().to_owned(), words));
        let inbox = Inbox::default();
        let receiver = inbox.clone();
        let peer = Peer::connect(stdout, stdin, move |message| receiver.receive(message)).await;
        Ok(Self {
            peer: peer.map_err(Report::plain)?,
            agent: agent.clone(),
            dry_turn: tokio::sync::Mutex::default(),
            sessions: Shared::default(),
            plan,
            inmate,
            inbox,
            witnesses,
            last_words,
        })
    }

    pub fn title(&self) -> &str {
        &self.plan.harness.manifest.title
    }

    pub async fn configure(&self) -> Result<(), Report> {
        self.call(&InitializeRequest::new(ProtocolVersion::V1))
            .await?;
        self.call(&Configure {
            agent: self.agent.name().to_string(),
            model: self.plan.model.clone(),
        })
        .await?;
        Ok(())
    }

    /// Asks the plugin for something that is not a prompt.
    pub async fn call<M: Method>(&self, request: &M) -> Result<M::Reply, Report> {
        match timeout(PATIENCE, self.peer.call(request)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(acp::Error::Closed)) => Err(self.death().await),
            Ok(Err(error)) => Err(self.complaint(&link_plugin::describe(&error))),
            Err(_) => Err(self.complaint(&format!("no answer to {} in six minutes", M::NAME))),
        }
    }

    pub fn complaint(&self, reason: &str) -> Report {
        let reason = excerpt(&log::redact(reason), 1000);
        Report::new(format!("{}: {reason}", self.title())).hint("`lnk agent logs` may say more")
    }

    /// The session that continues `thread` in this run.
    pub async fn session(&self, thread: &Thread) -> Result<SessionId, Report> {
        if let Some(session) = self
            .sessions
            .lock()
            .get(&thread.name)
            .filter(|_| !thread.scratch)
        {
            return Ok(session.clone());
        }
        let session = self
            .call(&thread.request(self.agent.files()))
            .await?
            .session_id;
        self.sessions
            .lock()
            .insert(thread.name.clone(), session.clone());
        Ok(session)
    }

    /// Completes when the harness has ended unasked, or can no longer be spoken to, with why.
    pub async fn death(&self) -> Report {
        let process = &self.inmate.process;
        tokio::select! {
            _ = process.exited() => {}
            () = self.peer.closed() => drop(timeout(Duration::from_secs(2), process.exited()).await),
        }
        self.end().await;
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

    /// Returns when no process of this run is left.
    pub async fn end(&self) {
        self.inmate.process.end(GRACE).await;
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
