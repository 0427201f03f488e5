//! What the relay lets a harness do.

mod allowed;
mod caching;
mod failures;
mod omissions;
mod retries;

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::chat::with_provider;
use crate::support::{Machine, Provider, Tier, World, assert_has, eventually, read, write};

/// A model in each hosted API.
pub const MODELS: [&str; 3] = [
    "anthropic/claude-sonnet-4-6",
    "openai/gpt-6-sol",
    "openrouter/anthropic/claude-sonnet-5",
];

/// Runs `test` on an agent with each of the [`MODELS`] in turn.
pub fn in_every_api(test: impl Fn(&World, &Provider, &str)) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    for model in MODELS {
        println!("on {model}");
        world.lnk("agent start --model").arg(model).ok();
        test(&world, &provider, model);
    }
}

/// Has the harness post `bodies` to the relay one after the other, in one turn of the chat `raw`.
/// `TAG` in a body stands for the turn's marker. The replies are kept in `Home/replies`.
pub fn turn_of(world: &World, model: &str, bodies: &[Value]) -> crate::support::Invocation {
    let path = match model.split_once('/').unwrap().0 {
        "anthropic" => "/anthropic/v1/messages",
        "openai" => "/v1/responses",
        _ => "/v1/chat/completions",
    };
    let lines = bodies.iter().map(|body| format!("{body}\n"));
    write(world.path("Home/bodies"), String::from_iter(lines));
    let script = r#"
        port=${LNK_MODEL_URL##*:}
        sed "s/TAG/$(tail -1 <<<"$PROMPT")/" bodies | while read -r body; do
            exec 3<>"/dev/tcp/127.0.0.1/${port%%/*}"
            printf 'POST %s HTTP/1.1\r\nx-api-key: %s\r\nanthropic-version: 2023-06-01\r\nconnection: close\r\ncontent-length: %s\r\n\r\n%s' "$1" "$LNK_TOKEN" "${#body}" "$body" >&3
            cat <&3
        done >replies; echo ended"#;
    write(world.path("Home/calls"), script);
    world.send_to("raw", &format!("!sh bash calls {path}"))
}

/// A turn's request to `model`, in which the user says `parts` and then `text`.
pub fn request(model: &str, parts: &[Value], text: &str) -> Value {
    let (provider, id) = model.split_once('/').unwrap();
    let kind = if provider == "openai" {
        "input_text"
    } else {
        "text"
    };
    let content = [
        parts,
        &[json!({"type": kind, "text": format!("{text} TAG")})],
    ]
    .concat();
    let (said, schema) = (
        json!([{"role": "user", "content": content}]),
        json!({"type": "object"}),
    );
    let mut body = match provider {
        "anthropic" => {
            json!({"messages": said, "max_tokens": 100, "tools": [{"name": "shell", "input_schema": schema}]})
        }
        "openai" => {
            json!({"input": said, "max_output_tokens": 100, "tools": [{"type": "function", "name": "shell", "parameters": schema}]})
        }
        _ => {
            json!({"messages": said, "max_tokens": 100, "tools": [{"type": "function", "function": {"name": "shell"}}]})
        }
    };
    (body["model"], body["stream"]) = (id.into(), true.into());
    body
}

/// How many of Link's notices to the owner hold `text`, once one does.
#[track_caller]
pub fn times_told(world: &World, text: &str) -> usize {
    let notices = || {
        let turns = world.turns("cli:main").into_iter();
        turns
            .filter(|turn| turn["answer"].as_str().unwrap().contains(text))
            .count()
    };
    eventually("the owner is told", || notices() > 0);
    notices()
}

/// Has the harness make one raw request to the relay, and returns the reply.
pub fn call(world: &World, request: &str, token: &str, body: &Value) -> String {
    write(world.path("Home/body"), body.to_string());
    let script = format!(
        r#"!sh port=${{LNK_MODEL_URL##*:}}; exec 3<>/dev/tcp/127.0.0.1/${{port%%/*}}; printf '%s HTTP/1.1\r\nx-api-key: %s\r\nanthropic-version: 2023-06-01\r\nconnection: close\r\ncontent-length: %s\r\n\r\n' '{request}' {token} $(wc -c <body) | cat - body >&3; cat <&3"#
    );
    world.send_to("raw", &script).ok()
}

fn asking(text: &str) -> Value {
    json!({"model": "claude-test", "stream": true, "max_tokens": 100, "tools": [{"name": "shell", "input_schema": {"type": "object"}}], "messages": [{"role": "user", "content": text}]})
}

#[test]
fn the_relay_keeps_its_port_across_starts_unless_it_is_taken() {
    for tier in [Tier::Native, Tier::Docker] {
        let as_nobody = false;
        let world = World::fake_on(Machine { tier, as_nobody });
        let port_after = |command| {
            world.lnk(command).ok();
            u16::try_from(world.status()["ports"]["relay"].as_u64().unwrap()).unwrap()
        };
        let mut port = port_after("agent start");
        // Another test may happen to take it in between.
        eventually("a restart keeps the port", || {
            std::mem::replace(&mut port, port_after("agent restart")) == port
        });

        world.lnk("agent stop").ok();
        let _taken = TcpListener::bind(("127.0.0.1", port));
        assert_ne!(port_after("agent start"), port);
        assert_has(&world.send("hello").ok(), "hello");
    }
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
fn the_owner_is_told_of_a_refused_call_and_not_of_a_probe() {
    let (world, _provider) = with_provider();
    let body = asking("Summarise.");
    call(&world, "GET /anthropic/v1/models", "$LNK_TOKEN", &body);
    for _ in 0..2 {
        call(&world, "POST /v1/chat/completions", "$LNK_TOKEN", &body);
    }
    let mut other = body.clone();
    other["model"] = "claude-small".into();
    call(&world, "POST /anthropic/v1/messages", "$LNK_TOKEN", &other);
    assert_eq!(times_told(&world, "claude-small"), 1);
    assert_eq!(times_told(&world, "POST /v1/chat/completions"), 1);
    assert_eq!(world.logs().matches("refused an unknown call").count(), 2);
}

#[test]
fn a_request_that_would_swell_in_memory_is_refused_before_it_is_parsed() {
    let (world, provider) = with_provider();
    let mut body = asking(&"[\",{".repeat(10));
    body["metadata"] = json!(vec![0; 1_000_000]);
    let reply = call(&world, "POST /anthropic/v1/messages", "$LNK_TOKEN", &body);
    assert_has(&reply, "HTTP/1.1 413");
    assert_eq!(times_told(&world, "more than a million JSON values"), 1);
    assert_eq!(provider.requests().len(), 0);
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
    assert_has(&doomed.fails(), "the agent");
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
