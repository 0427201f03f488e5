//! `lnk agent acp`.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use link_plugin::acp::{Incoming, Peer};
use serde_json::{Value, json};

use crate::chat::with_provider;
use crate::support::{Answer, Invocation, RUNTIME, World, assert_has, eventually, write};
use crate::tools::npm_modules;

struct Editor {
    peer: Peer,
    updates: Arc<Mutex<Vec<Value>>>,
    _agent: tokio::process::Child,
}

impl Editor {
    /// One that grants whatever it is asked, once.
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
                let once = params["options"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|option| option["kind"] == "allow_once");
                responder.respond(Ok::<_, Infallible>(json!({"outcome": {"outcome": "selected", "optionId": once.unwrap()["optionId"]}})));
            }
        };
        let peer = RUNTIME
            .block_on(Peer::connect(
                agent.stdout.take().unwrap(),
                agent.stdin.take().unwrap(),
                receive,
            ))
            .unwrap();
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
