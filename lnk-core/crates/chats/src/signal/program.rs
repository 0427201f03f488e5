//! Running `signal-cli`, with its keys in the agent's secrets folder.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use lnk_agent::Report;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::spool::Spool;
use crate::Credential;
use crate::line::Line;
use crate::service::{Fault, Result};

/// The spool can be emptied only between two runs of the program.
const MAX_SPOOL_BYTES: u64 = 64 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOK_EVERY_WHEN_BUSY: Duration = Duration::from_millis(5);

pub struct Call {
    pub method: &'static str,
    pub params: Value,
    pub response: oneshot::Sender<Value>,
}

/// Where `signal-cli` is on this `PATH`. A service manager's may be shorter.
pub fn find() -> std::result::Result<PathBuf, Report> {
    which::which("signal-cli").map_err(|_| {
        Report::new("signal-cli is not installed, and Link needs it for Signal")
            .hint("get it from https://github.com/AsamK/signal-cli/releases, or with `brew install signal-cli`, and put it on your PATH")
    })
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

pub async fn accounts(credential: &Credential) -> Result<Value> {
    let listed = succeeded(
        command(credential)
            .args(["-o", "json", "listAccounts"])
            .output()
            .await,
    )?;
    Ok(serde_json::from_slice(&listed).unwrap_or_default())
}

/// Runs the program until it fails: makes the `calls`, and gives `receive` each envelope.
pub async fn run(
    credential: &Credential,
    calls: &mut mpsc::UnboundedReceiver<Call>,
    line: &Line,
    receive: impl Fn(&Value) -> Result<()>,
) -> Result<Infallible> {
    let mut waiting = HashMap::<u64, oneshot::Sender<Value>>::new();
    let drain = |spool: &mut Spool, waiting: &mut HashMap<u64, oneshot::Sender<Value>>| {
        while let Some(printed) = spool.peek().map_err(cannot_run)? {
            let message: Value = serde_json::from_slice(printed).unwrap_or_default();
            if message["method"] == "receive" {
                let params = &message["params"];
                receive(&params.get("result").unwrap_or(params)["envelope"])?;
            } else if let Some(response) = message["id"].as_u64().and_then(|id| waiting.remove(&id))
            {
                line.connected();
                response.send(message).ok();
            }
            spool.wipe().map_err(cannot_run)?;
        }
        Ok::<_, Fault>(())
    };

    let (mut spool, output) = Spool::open(&credential.folder.join("spool"))
        .await
        .map_err(cannot_run)?;
    drain(&mut spool, &mut waiting)?;
    let mut spool = spool.emptied().map_err(cannot_run)?;
    let mut child = command(credential)
        .args([
            "-a",
            &credential.bot.id,
            "jsonRpc",
            "--receive-mode=manual",
            "--ignore-stories",
        ])
        .stdin(Stdio::piped())
        .stdout(output)
        .spawn()
        .map_err(cannot_run)?;
    let (mut input, stderr) = child
        .stdin
        .take()
        .zip(child.stderr.take())
        .ok_or_else(no_pipes)?;
    let (mut complaints, mut last_words) = (BufReader::new(stderr).lines(), String::new());

    let (response, _subscribed) = oneshot::channel();
    let mut next = Some(Call {
        method: "subscribeReceive",
        params: json!({}),
        response,
    });
    let mut id = 0;
    loop {
        if let Some(Call {
            method,
            params,
            response,
        }) = next.take().filter(|call| !call.response.is_closed())
        {
            id += 1;
            waiting.insert(id, response);
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            // If the program has ended, its last words say why.
            input
                .write_all(format!("{request}\n").as_bytes())
                .await
                .ok();
        }
        drain(&mut spool, &mut waiting)?;
        waiting.retain(|_, response| !response.is_closed());
        if waiting.is_empty() && spool.bytes_wiped() > MAX_SPOOL_BYTES {
            return Err(Fault::passing(
                "signal-cli is restarted, to empty its spool",
            ));
        }
        tokio::select! {
            call = calls.recv() => next = call,
            complaint = complaints.next_line() => match complaint {
                Ok(Some(words)) => last_words = words,
                Ok(None) => return Err(ended(&last_words)),
                Err(_) => {}
            },
            () = sleep(if waiting.is_empty() { LOOK_EVERY } else { LOOK_EVERY_WHEN_BUSY }) => {}
        }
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
    let report = Report::new(format!("signal-cli ended: {}", excerpt(words, 300)));
    if words.contains("not registered") || words.contains("Authorization failed") {
        Fault::Fatal(report.hint("run `lnk agent disconnect signal`, and connect it again"))
    } else {
        Fault::Passing(
            report.hint("a signal-cli that is more than three months old may need updating"),
        )
    }
}

fn cannot_run(error: io::Error) -> Fault {
    Fault::Passing(
        Report::new(format!("cannot run signal-cli: {error}"))
            .hint("if it has moved, run `lnk agent connect signal`"),
    )
}

fn no_pipes() -> Fault {
    Fault::passing("signal-cli has no pipes")
}
