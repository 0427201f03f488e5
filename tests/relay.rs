//! What the relay lets a harness do.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::chat::with_provider;
use crate::support::{World, assert_has, eventually, read, write};

/// Has the harness make one raw request to the relay, and returns the reply.
pub fn call(world: &World, request: &str, token: &str, body: &Value) -> String {
    write(world.path("Home/body"), body.to_string());
    let script = format!(
        r#"!sh port=${{LNK_MODEL_URL##*:}}; exec 3<>/dev/tcp/127.0.0.1/${{port%%/*}}; printf '%s HTTP/1.1\r\nx-api-key: %s\r\nconnection: close\r\ncontent-length: %s\r\n\r\n' '{request}' {token} $(wc -c <body) | cat - body >&3; cat <&3"#
    );
    world.send_to("raw", &script).ok()
}

fn asking(text: &str) -> Value {
    json!({"model": "claude-test", "stream": true, "max_tokens": 100, "tools": [{"name": "shell"}], "messages": [{"role": "user", "content": text}]})
}

#[test]
fn only_inference_with_the_agents_model_and_this_starts_token_passes() {
    let (world, provider) = with_provider();
    let old_token = world.send("!sh echo $LNK_TOKEN").ok();
    world.lnk("agent restart").ok();
    let with = |key: &str, value: Value| {
        let mut body = asking("hi");
        body[key] = value;
        body
    };
    for (request, token, body, status) in [
        (
            "POST /anthropic/v1/messages",
            old_token.trim(),
            asking("hi"),
            "401",
        ),
        (
            "GET /anthropic/v1/models",
            "$LNK_TOKEN",
            asking("hi"),
            "404",
        ),
        (
            "POST /anthropic/v1/messages/batches",
            "$LNK_TOKEN",
            asking("hi"),
            "404",
        ),
        (
            "POST /anthropic/v1/messages/../files",
            "$LNK_TOKEN",
            asking("hi"),
            "404",
        ),
        (
            "POST /anthropic/v1/messages",
            "$LNK_TOKEN",
            with("model", "claude-dear".into()),
            "400",
        ),
        (
            "POST /anthropic/v1/messages",
            "$LNK_TOKEN",
            with("models", json!(["claude-dear"])),
            "400",
        ),
        (
            "POST /anthropic/v1/messages",
            "$LNK_TOKEN",
            json!([1]),
            "400",
        ),
    ] {
        assert_has(
            &call(&world, request, token, &body),
            &format!("HTTP/1.1 {status}"),
        );
    }
    assert_eq!(provider.requests().len(), 0);
    assert_has(
        &call(
            &world,
            "POST /anthropic/v1/messages?beta=true",
            "$LNK_TOKEN",
            &asking("hi"),
        ),
        "Noted.",
    );
}

#[test]
fn a_call_for_a_turn_that_was_cut_off_is_refused_and_one_for_an_answered_turn_is_not() {
    let (world, provider) = with_provider();
    let answered = world.send("!sh echo \"$PROMPT\"").ok();
    let doomed = world
        .send("!sh echo \"$PROMPT\" > prompt; touch saved; sleep 999")
        .spawn();
    eventually("the turn runs", || world.path("Home/saved").exists());
    world.kill_supervisor();
    doomed.fails();
    world.lnk("agent start").ok();

    let resume = |prompt: &str| {
        call(
            &world,
            "POST /anthropic/v1/messages",
            "$LNK_TOKEN",
            &asking(prompt),
        )
    };
    assert_has(&resume(&read(world.path("Home/prompt"))), "HTTP/1.1 400");
    assert_eq!(provider.requests().len(), 0);
    assert_has(&resume(&answered), "Noted.");
}

/// aimock is written by others, so it does not share this project's reading of the APIs.
#[test]
fn the_relay_works_with_an_independent_model_server() {
    let mut tools = World::empty();
    tools.share_store();
    let runtime = tools.install("openclaw").join("runtime/bin");
    let aimock = tools.npm_project(
        &runtime,
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/aimock"),
    );
    let fixtures = json!({"fixtures": [
        {"match": {"userMessage": "greet"}, "response": {"content": "Grüße, 世界! A reply of several chunks."}},
        {"match": {"userMessage": "fail"}, "response": {"error": {"message": "No such luck", "type": "authentication_error"}, "status": 401}},
    ]});
    fs::write(aimock.join("fixtures.json"), fixtures.to_string()).unwrap();
    let mut server = tools.command(runtime.join("node"));
    server
        .current_dir(&aimock)
        .arg("node_modules/@copilotkit/aimock/dist/cli.js");
    let server = server
        .args([
            "--host",
            "127.0.0.1",
            "--port",
            "0",
            "--fixtures",
            "fixtures.json",
        ])
        .stdout(Stdio::piped());
    let mut server = Stopped(server.spawn().unwrap());
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let url = lines
        .find_map(|line| {
            Some(format!(
                "http://{}",
                line.unwrap().split_once("http://")?.1.trim()
            ))
        })
        .unwrap();

    let world = World::fake();
    for (name, model) in [
        ("ANTHROPIC", "anthropic/x"),
        ("OPENAI", "openai/x"),
        ("OPENROUTER", "openrouter/a/x"),
    ] {
        let start = world.lnk("agent start --model").arg(model);
        start
            .env(&format!("{name}_API_KEY"), "made-up")
            .env(&format!("{name}_BASE_URL"), &url)
            .ok();
        assert_eq!(
            world.send_to(name, "greet").ok(),
            "Grüße, 世界! A reply of several chunks.\n"
        );
        assert_has(&world.send_to(name, "fail").fails(), "401: No such luck");
    }
}

struct Stopped(std::process::Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}
