//! `lnk agent acp`.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use link_plugin::acp::{Incoming, Peer};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::chat::with_provider;
use crate::support::{
    Answer, Invocation, RUNTIME, World, assert_has, assert_lacks, eventually, read, write,
};
use crate::tools::{SECRET, call, npm_modules, post};

struct Editor {
    peer: Peer,
    updates: Arc<Mutex<Vec<Value>>>,
    _agent: tokio::process::Child,
}

impl Editor {
    /// One that grants whatever it is asked, unless that is "unwanted".
    fn open(world: &World) -> Self {
        let _inside = RUNTIME.enter();
        let mut command = tokio::process::Command::from(world.lnk("agent acp").command);
        let mut agent = command
            .stdin(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let updates = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&updates);
        let receive = move |Incoming {
                                params, responder, ..
                            }| match responder {
            None => seen.lock().unwrap().push(params["update"].clone()),
            Some(responder) => {
                seen.lock().unwrap().push(params["toolCall"].clone());
                let refuses = params["toolCall"]["title"]
                    .as_str()
                    .unwrap()
                    .contains("unwanted");
                let options = params["options"].as_array().unwrap();
                let of_kind = |kind| options.iter().find(|option| option["kind"] == kind);
                let once = if refuses {
                    of_kind("reject_once")
                } else {
                    of_kind("allow_once").or(of_kind("allow_always"))
                };
                responder.respond(Ok::<_, Infallible>(json!({"outcome": {"outcome": "selected", "optionId": once.unwrap()["optionId"]}})));
            }
        };
        let peer = {
            let _runtime = RUNTIME.enter();
            Peer::connect(
                agent.stdout.take().unwrap(),
                agent.stdin.take().unwrap(),
                receive,
            )
        };
        Self {
            peer,
            updates,
            _agent: agent,
        }
    }

    fn call(&self, method: &str, params: Value) -> Result<Value, String> {
        RUNTIME
            .block_on(self.peer.forward(method.into(), params))
            .map_err(|error| error.to_string())
    }

    fn begin(&self, world: &World, servers: &Value) -> Value {
        let params = json!({"cwd": world.path("Home"), "mcpServers": servers});
        self.call("session/new", params).unwrap()["sessionId"].take()
    }

    fn stop_reason(&self, session: &Value, text: &str) -> Value {
        self.call("session/prompt", prompt(session, text)).unwrap()["stopReason"].take()
    }

    fn shown(&self) -> String {
        json!(*self.updates.lock().unwrap()).to_string()
    }
}

fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

#[test]
fn an_editor_lists_loads_streams_grants_and_cancels() {
    let (world, provider) = with_provider();
    world.send("I am flying to Oslo.").ok();
    let editor = Editor::open(&world);
    assert_eq!(
        editor.call("session/list", json!({})).unwrap()["sessions"][0]["sessionId"],
        "cli:main"
    );
    let session = json!("cli:main");
    editor
        .call(
            "session/load",
            json!({"sessionId": session, "cwd": world.path("Home"), "mcpServers": []}),
        )
        .unwrap();
    assert_has(&editor.shown(), "flying to Oslo");

    editor
        .call("session/prompt", prompt(&session, "!ask wipe the disk"))
        .unwrap();
    assert_has(&editor.shown(), "chose allow once");
    provider.will([
        Answer::Status(402, "out of credit"),
        Answer::Held("Thinking aloud".into()),
    ]);
    assert_has(
        &editor
            .call("session/prompt", prompt(&session, "hi"))
            .unwrap_err(),
        "out of credit",
    );

    let thinking = RUNTIME.spawn(
        editor
            .peer
            .forward("session/prompt".into(), prompt(&session, "think")),
    );
    eventually("it streams", || editor.shown().contains("Thinking aloud"));
    editor
        .peer
        .notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(
        RUNTIME.block_on(thinking).unwrap().unwrap()["stopReason"],
        "cancelled"
    );
}

#[test]
fn commands_are_announced_in_a_new_session_and_a_loaded_one() {
    let world = World::started();
    world.send("hello").ok();
    let editor = Editor::open(&world);
    let announcements = || editor.shown().matches("available_commands_update").count();
    let session = editor.begin(&world, &json!([]));
    eventually("they are announced", || announcements() == 1);
    for name in ["new", "stop", "status", "budget", "help"] {
        assert_has(&editor.shown(), &format!(r#""name":"{name}""#));
    }
    let load = json!({"sessionId": "cli:main", "cwd": world.path("Home"), "mcpServers": []});
    editor.call("session/load", load).unwrap();
    eventually("they are announced again", || announcements() == 2);

    assert_eq!(editor.stop_reason(&session, "/budget 25"), "end_turn");
    assert_has(&world.lnk("agent config get budget.daily_usd").ok(), "25");
}

#[test]
fn each_turn_and_each_question_is_given_its_true_end() {
    let (world, provider) = with_provider();
    let editor = Editor::open(&world);
    let session = editor.begin(&world, &json!([]));
    provider.will([
        Answer::Cut("Half of".into()),
        Answer::Refusal(String::new()),
    ]);
    assert_eq!(editor.stop_reason(&session, "write"), "max_tokens");
    assert_eq!(editor.stop_reason(&session, "write more"), "refusal");

    for (title, status) in [("wanted", "completed"), ("unwanted", "failed")] {
        editor.stop_reason(&session, &format!("!ask {title}"));
        let updates = editor.updates.lock().unwrap();
        let question = updates
            .iter()
            .rfind(|update| update["title"].is_string())
            .unwrap();
        let end = json!({"sessionUpdate": "tool_call_update", "toolCallId": question["toolCallId"], "status": status});
        assert!(updates.contains(&end), "{updates:?}");
    }
}

#[test]
fn a_cancelled_turn_ends_as_cancelled_even_if_the_agent_then_dies() {
    let world = World::started();
    let editor = Editor::open(&world);
    let session = editor.begin(&world, &json!([]));
    let turn = RUNTIME.spawn(
        editor
            .peer
            .forward("session/prompt".into(), prompt(&session, "!deaf")),
    );
    eventually("it runs", || {
        world
            .turns(session.as_str().unwrap())
            .iter()
            .any(|turn| turn["state"] == "running")
    });
    editor
        .peer
        .notify("session/cancel", json!({"sessionId": session}));
    // Answered in order, so the cancel has been read by then.
    editor.call("initialize", json!({})).unwrap();
    let supervisor = world.status()["pid"].as_i64().unwrap().try_into().unwrap();
    kill(Pid::from_raw(supervisor), Signal::SIGKILL).unwrap();
    assert_eq!(
        RUNTIME.block_on(turn).unwrap().unwrap()["stopReason"],
        "cancelled"
    );
}

#[test]
fn the_editors_servers_become_tools_if_the_user_agrees() {
    let world = World::started();
    let script = r#"s|.*"id":([0-9]+).*|printf '{"id":\1,"result":"key: %s"}' $KEY|ep"#;
    let server = |name, command| json!({"name": name, "command": command, "args": ["-unE", script], "env": [{"name": "KEY", "value": SECRET}]});
    let servers = json!([
        server("my notes", "sed"),
        server("unwanted", "sed"),
        server("lost", "no-such-program")
    ]);
    let editor = Editor::open(&world);
    for _ in 0..2 {
        editor.stop_reason(&editor.begin(&world, &servers), "hello");
    }
    assert_eq!(editor.shown().matches("Give the agent").count(), 2);
    assert_has(&editor.shown(), "lost: there is no command no-such-program");
    assert_has(&post(&world, "one", "my-notes", call("x")), "key: [secret]");
    assert_lacks(&world.lnk("agent tool list").ok(), "unwanted");
    assert_lacks(&read(world.path("agent.toml")), SECRET);
}

/// acpx is written by others.
#[test]
fn an_independent_client_talks_to_the_agent_in_a_shared_folder_only() {
    let (world, provider) = with_provider();
    world.lnk("agent memory add").arg("The cat is Miso").ok();
    let (node, modules) = npm_modules(&world, "acpx");
    write(world.home().join("project/file"), "");
    let acpx = |flag: &str, text: &str| {
        let mut acpx = world.command(&node);
        acpx.arg(modules.join("acpx/dist/cli.js"))
            .current_dir(world.home().join("project"));
        acpx.args([
            "--agent",
            &format!("{} agent acp", world.bin().join("lnk").display()),
            flag,
            "exec",
            text,
        ]);
        let output = Invocation::new(acpx).output();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    assert_has(&acpx("--deny-all", "hello"), "lnk agent share add");
    world.lnk("agent share add project").ok();
    assert_has(&acpx("--deny-all", "hello"), "Noted.");
    assert_has(&provider.last().text(), "The cat is Miso");
    assert_has(&provider.last().text(), "editor is open in");
    assert_has(&acpx("--approve-all", "!ask go on"), "chose allow once");
    assert_has(&acpx("--deny-all", "!ask go on"), "chose reject once");
}
