//! The fake harness's ACP server.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use link_plugin::acp::Method;
use link_plugin::acp::{
    ELICITATION, Incoming, MAX_LINE_BYTES, Peer, SESSION_CANCEL, SESSION_UPDATE,
};
use link_plugin::background::{REPORT, StopTask, WAKE};
use link_plugin::files;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

static IS_BROKEN: AtomicBool = AtomicBool::new(false);

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let receive = move |message| drop(sender.send(message));
    let peer = Peer::connect(tokio::io::stdin(), tokio::io::stdout(), receive);
    let mut cancels = HashMap::<String, oneshot::Sender<()>>::new();
    while let Some(Incoming {
        method,
        params,
        responder,
    }) = messages.recv().await
    {
        let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
        match (method.as_str(), responder) {
            ("initialize", Some(responder)) => {
                responder.respond(Ok::<_, Infallible>(json!({"protocolVersion": 1})))
            }
            ("session/prompt", Some(responder)) => {
                let (cancel, cancelled) = oneshot::channel();
                // As real harnesses do, a second prompt on a busy session ends the first.
                cancels.insert(session.clone(), cancel);
                let turn = Turn {
                    peer: peer.clone(),
                    session,
                };
                tokio::spawn(async move {
                    let shown = |part: &Value| match part["text"].as_str() {
                        Some(text) => text.to_owned(),
                        None => format!("picture {} {}", part["mimeType"], part["data"]),
                    };
                    let parts = params["prompt"].as_array().unwrap().iter().map(shown);
                    let text = Vec::from_iter(parts).join("\n");
                    let stop = tokio::select! {
                        () = turn.run(&text) => "end_turn",
                        _ = cancelled, if !message(&text).starts_with("!deaf") => "cancelled",
                    };
                    responder.respond(Ok::<_, Infallible>(json!({"stopReason": stop})));
                });
            }
            (StopTask::NAME, Some(responder)) => {
                crate::background::stop(params["asyncTaskId"].as_str().unwrap());
                responder.respond(Ok::<_, Infallible>(json!({})));
            }
            (SESSION_CANCEL, _) => drop(cancels.remove(&session)),
            (_, responder) => responder
                .into_iter()
                .for_each(|responder| responder.method_not_found()),
        }
    }
    ExitCode::SUCCESS
}

/// A prompt without the notices that Link puts first.
fn message(prompt: &str) -> &str {
    let ends = [
        "[Link: end of those files.]",
        "[Link: end of those messages.]",
    ];
    ends.into_iter().fold(prompt, |rest, end| {
        rest.split_once(end).map_or(rest, |(_, it)| it.trim_start())
    })
}

#[derive(Clone)]
struct Turn {
    peer: Peer,
    session: String,
}

impl Turn {
    async fn run(&self, text: &str) {
        let line = message(text).lines().next().unwrap_or_default();
        match line.split_once(' ').unwrap_or((line, "")) {
            // Runs a script, and answers with its output. `$PROMPT` is the prompt as it came.
            ("!sh", script) => {
                self.update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "shell", "rawInput": script}),
                );
                let mut shell = tokio::process::Command::new("bash");
                let output = shell
                    .args(["-c", script])
                    .env("PROMPT", text)
                    .kill_on_drop(true)
                    .output()
                    .await
                    .unwrap();
                self.say(&String::from_utf8_lossy(
                    &[output.stdout, output.stderr].concat(),
                ));
            }
            // Asks for permission, and answers with what it was told.
            ("!ask", title) => {
                let options = ["allow_always", "allow_once", "reject_once"].map(
                    |kind| json!({"optionId": format!("chose {kind}"), "name": kind, "kind": kind}),
                );
                let request = json!({"sessionId": self.session, "toolCall": {"toolCallId": "1", "title": title}, "options": options});
                let reply = self
                    .peer
                    .forward("session/request_permission".into(), request)
                    .await
                    .unwrap();
                self.say(
                    &reply["outcome"]["optionId"]
                        .as_str()
                        .unwrap()
                        .replace('_', " "),
                );
            }
            // Sends this form, and answers with what came back.
            ("!form", form) => {
                let mut form: Value = serde_json::from_str(form).unwrap();
                (form["sessionId"], form["mode"]) = (json!(self.session), json!("form"));
                let reply = self.peer.forward(ELICITATION.into(), form).await;
                self.say(&reply.unwrap().to_string());
            }
            // Begins a task, whose result is a message for the chat or the subject of a new turn.
            ("!report", task) => crate::background::begin(&self.peer, &self.session, REPORT, task),
            ("!wake", task) => crate::background::begin(&self.peer, &self.session, WAKE, task),
            // Ends the turn, and later says so once there is a file of that name.
            ("!later", name) => {
                self.say("working on it");
                let (turn, name) = (self.clone(), name.to_owned());
                tokio::spawn(async move {
                    while !PathBuf::from(&name).exists() {
                        sleep(Duration::from_millis(20)).await;
                    }
                    turn.say(&name);
                    turn.say(" is there");
                });
            }
            // Says each piece between `|`. At one that is `?NAME`, it waits for a file of that name.
            ("!stream", pieces) => {
                for piece in pieces.split('|') {
                    match piece.strip_prefix('?').map(PathBuf::from) {
                        Some(file) => {
                            while !file.exists() {
                                sleep(Duration::from_millis(20)).await;
                            }
                        }
                        None => self.say(&piece.replace("\\n", "\n")),
                    }
                }
            }
            // Begins a line that is too long, and lives on whatever becomes of that.
            ("!flood", _) => {
                std::io::stdout()
                    .write_all(&vec![b'x'; MAX_LINE_BYTES + (1 << 20)])
                    .ok();
                std::thread::sleep(Duration::MAX);
            }
            // Ends the turn, and then sends that many messages of its own.
            ("!chatter", count) => {
                self.say("done");
                let (turn, count) = (self.clone(), count.parse().unwrap());
                tokio::spawn(async move {
                    for _ in 0..count {
                        sleep(Duration::from_millis(1500)).await;
                        turn.say("blah");
                    }
                    std::fs::write("chattered", "").unwrap();
                });
            }
            // Keeps the turn alive for ever.
            ("!busy", _) => {
                std::fs::write("busy", "").unwrap();
                loop {
                    self.update(json!({"sessionUpdate": "plan", "entries": []}));
                    sleep(Duration::from_millis(100)).await;
                }
            }
            ("!silent", _) => {}
            // Ends this turn, and every later one, without a word.
            ("!break", _) => IS_BROKEN.store(true, Ordering::Relaxed),
            _ if IS_BROKEN.load(Ordering::Relaxed) => {}
            ("!hang" | "!deaf", _) => std::future::pending().await,
            ("!die", _) => std::process::exit(9),
            _ => self.ask_model(text).await,
        }
    }

    async fn ask_model(&self, text: &str) {
        let home = PathBuf::from(std::env::var_os("HOME").unwrap());
        let path = home.join("sessions").join(&self.session);
        let mut history: Vec<Value> = files::read(&path)
            .unwrap()
            .map(|bytes| serde_json::from_slice(&bytes).unwrap())
            .unwrap_or_default();
        history.push(json!({"role": "user", "content": text}));
        let answer = crate::model::ask(&home, &history, |chunk| self.say(chunk)).await;
        history.push(json!({"role": "assistant", "content": answer}));
        // A full disk costs it the turn's history, not its life.
        files::write(&path, json!(history).to_string()).ok();
    }

    fn say(&self, text: &str) {
        self.update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    fn update(&self, update: Value) {
        self.peer.notify(
            SESSION_UPDATE,
            json!({"sessionId": self.session, "update": update}),
        );
    }
}
