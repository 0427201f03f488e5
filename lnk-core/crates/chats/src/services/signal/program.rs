//! Running `signal-cli`, with its keys in the agent's secrets folder.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use lnk_agent::text::excerpt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::spool::Spool;
use super::{Signal, envelope};
use crate::credential::Credential;
use crate::error::{ChatError, Fault, Result};
use crate::inbound::Inbound;

/// The spool can be emptied only between two runs of the program.
const MAX_SPOOL_BYTES: u64 = 64 << 20;
const EXIT_TIME: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOK_EVERY_WHEN_BUSY: Duration = Duration::from_millis(5);

pub(super) struct Call {
    pub method: &'static str,
    pub params: Value,
    pub response: oneshot::Sender<Value>,
}

/// Where `signal-cli` is on this `PATH`. A service manager's may be shorter.
pub fn find() -> Result<PathBuf, ChatError> {
    which::which("signal-cli").map_err(|_| ChatError::NoSignalCli)
}

/// Makes Link a device of a Signal account. `show` gets the address that the phone must scan.
pub async fn link(credential: &Credential, show: impl FnOnce(&str)) -> Result<()> {
    let mut command = command(credential);
    let mut child = command
        .args(["link", "-n", "Link"])
        .stdout(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    let stdout = child.stdout.take().ok_or_else(no_pipes)?;
    let (mut lines, mut show) = (BufReader::new(stdout).lines(), Some(show));
    while let Ok(Some(line)) = lines.next_line().await {
        if let Some(show) = show.take_if(|_| line.starts_with("sgnl://")) {
            show(&line);
        }
    }
    succeeded(child.wait_with_output().await).map(drop)
}

pub(super) async fn accounts(credential: &Credential) -> Result<Value> {
    let listed = succeeded(
        command(credential)
            .args(["-o", "json", "listAccounts"])
            .output()
            .await,
    )?;
    Ok(serde_json::from_slice(&listed).unwrap_or_default())
}

/// A running `signal-cli`. When dropped it is let end by itself, since only then does it remove the
/// large library that it unpacks into the temporary folder at each start.
struct Running<'a> {
    child: Option<Child>,
    exits: &'a TaskTracker,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let (Some(mut child), Ok(runtime)) = (self.child.take(), Handle::try_current()) {
            // Its input has been closed. It is killed when this gives up on it.
            let exit = async move { timeout(EXIT_TIME, child.wait()).await.ok() };
            self.exits.spawn_on(exit, &runtime);
        }
    }
}

impl Signal {
    /// Runs the program until it fails: makes the `calls`, and gives `inbound` each message.
    pub(super) async fn run(
        &self,
        calls: &mut mpsc::UnboundedReceiver<Call>,
        inbound: &Inbound,
    ) -> Result<Infallible> {
        let (credential, mut waiting) = (&self.credential, HashMap::new());
        let (mut spool, output) = Spool::open(&credential.folder.join("spool"))
            .await
            .map_err(cannot_run)?;
        self.drain(&mut spool, &mut waiting, inbound).await?;
        let mut spool = spool.emptied().map_err(cannot_run)?;
        let mut child = command(credential)
            .args(["-a", &credential.bot.id, "jsonRpc"])
            .args(["--receive-mode=manual", "--ignore-stories"])
            .stdin(Stdio::piped())
            .stdout(output)
            .spawn()
            .map_err(cannot_run)?;
        let pipes = child.stdin.take().zip(child.stderr.take());
        let _running = Running {
            child: Some(child),
            exits: &self.exits,
        };
        let (mut input, stderr) = pipes.ok_or_else(no_pipes)?;
        let (mut errors, mut last_error) = (BufReader::new(stderr).lines(), String::new());

        let (mut next, mut id) = (None::<Call>, 0);
        loop {
            if let Some(call) = next.take().filter(|call| !call.response.is_closed()) {
                id += 1;
                waiting.insert(id, call.response);
                let request = json!({"jsonrpc": "2.0", "id": id, "method": call.method, "params": call.params});
                // If the program has ended, its last error says why.
                input
                    .write_all(format!("{request}\n").as_bytes())
                    .await
                    .ok();
            }
            self.drain(&mut spool, &mut waiting, inbound).await?;
            waiting.retain(|_, response| !response.is_closed());
            if waiting.is_empty() && spool.bytes_wiped() > MAX_SPOOL_BYTES {
                return Err(Fault::passing(
                    "signal-cli is restarted, to empty its spool",
                ));
            }
            tokio::select! {
                call = calls.recv() => next = call,
                error = errors.next_line() => match error {
                    Ok(Some(words)) => last_error = words,
                    Ok(None) => return Err(ended(&last_error)),
                    Err(_) => {}
                },
                () = sleep(if waiting.is_empty() { LOOK_EVERY } else { LOOK_EVERY_WHEN_BUSY }) => {}
            }
        }
    }

    /// Deals with what the program has printed. A message is wiped only once it is stored.
    async fn drain(
        &self,
        spool: &mut Spool,
        waiting: &mut HashMap<u64, oneshot::Sender<Value>>,
        inbound: &Inbound,
    ) -> Result<()> {
        while let Some(printed) = spool.peek().map_err(cannot_run)? {
            let message: Value = serde_json::from_slice(printed).unwrap_or_default();
            if message["method"] == "receive" {
                let params = &message["params"];
                let received = params.get("result").unwrap_or(params);
                let known = self.owner_uuid.lock().clone();
                envelope::ingest(received, &self.credential.bot.id, known, inbound).await?;
            } else if let Some(response) = message["id"].as_u64().and_then(|id| waiting.remove(&id))
            {
                inbound.connected();
                response.send(message).ok();
            }
            spool.wipe().map_err(cannot_run)?;
        }
        Ok(())
    }
}

fn command(credential: &Credential) -> Command {
    let mut command = Command::new(&credential.address);
    command
        .arg("--config")
        .arg(&credential.folder)
        .stdin(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

fn succeeded(output: io::Result<Output>) -> Result<Vec<u8>> {
    let output = output.map_err(cannot_run)?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(ended(&String::from_utf8_lossy(&output.stderr)))
    }
}

fn ended(words: &str) -> Fault {
    let message = format!("signal-cli ended: {}", excerpt(words, 300));
    if words.contains("not registered") || words.contains("Authorization failed") {
        Fault::fatal(message).hint("run `lnk agent disconnect signal`, and connect it again")
    } else {
        Fault::passing(message)
            .hint("a signal-cli that is more than three months old may need updating")
    }
}

fn cannot_run(error: io::Error) -> Fault {
    Fault::passing(format!("cannot run signal-cli: {error}"))
        .hint("if it has moved, run `lnk agent connect signal`")
}

fn no_pipes() -> Fault {
    Fault::passing("signal-cli has no pipes")
}
