//! Translation, as the official SDKs, the real harnesses and a real server take it.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use super::{APIS, Providers, answers, assert_went_back, for_each_pair, path, pictures_in};
use crate::support::provider::{KEY, Model, png};
use crate::support::{Answer, RUNTIME, Tier, World, assert_has, eventually, write};

const SDKS: [&str; 3] = ["anthropic==2.25.0", "ollama==0.6.5", "openai==3.77.0"];

/// Ends the process with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn python_with_sdks() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(SDKS.join("-"));
    let (python, complete) = (folder.join("bin/python"), folder.join(".complete"));
    if !complete.exists() {
        let run = |command: &mut Command| assert!(command.status().unwrap().success());
        run(Command::new("python3")
            .args(["-m", "venv", "--clear"])
            .arg(&folder));
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-compile"])
            .args(SDKS));
        write(complete, "");
    }
    python
}

#[test]
#[ignore = "installs Python packages; .ci/run runs it"]
fn the_official_sdks_parse_every_translated_stream() {
    let mut python = Command::new(python_with_sdks());
    python
        .arg(in_repository("tests/translation/sdk.py"))
        .env_clear();
    let mut sdk = Running(
        python
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let jobs = sdk.0.stdin.take().unwrap();
    let lines = RefCell::new(BufReader::new(sdk.0.stdout.take().unwrap()).lines());
    for_each_pair(|_, relay, provider, theirs| {
        provider.will([answers::streamed(theirs)]);
        let request = relay.request("Look around.");
        let job =
            json!({"api": relay.api, "url": relay.url, "key": relay.token, "request": request});
        writeln!(&jobs, "{job}").unwrap();
        let line = lines.borrow_mut().next().expect("the SDK has failed");
        let [first, second]: [Value; 2] = serde_json::from_str(&line.unwrap()).unwrap();
        let calls = json!([["look", {"side": "east"}], ["look", {"side": "west"}]]);
        assert_eq!(
            first,
            json!({"text": answers::TEXT, "calls": calls, "tokens": [100, 9]})
        );
        assert_eq!(second["text"], "Noted.");
        assert_went_back(&provider.last(), relay.api, theirs);
    });
}

/// One chat goes through the four APIs, so each provider also gets what the others have said.
/// `shell` is how the model of an API runs a command.
fn on_every_api(harness: &str, shell: fn(Dialect, &str) -> Answer) -> (World, Providers) {
    let mut world = World::real(harness, Tier::Native);
    let providers = Providers::for_world(&mut world);
    providers.hosted.serves(Model {
        thinks: true,
        ..Model::default()
    });
    write(world.home().join("dot.png"), png(64, 64));
    for (api, number) in APIS.into_iter().zip(1..) {
        let provider = providers.start(&world, api);
        provider.will([
            shell(api, &format!("echo sum=$((4200 + {number}))")),
            "Done.".into(),
        ]);
        let send = world.lnk("agent chat send --file dot.png Look.");
        assert_eq!(send.ok(), "Done.\n");
        let sent = provider.last();
        assert!(sent.path.ends_with(path(api)), "{}", sent.path);
        assert!(pictures_in(&sent) > 0);
        let call = &crate::activity::last_turn(&world, "main")["tools"][0];
        assert_has(&call["arguments"].to_string(), &format!("4200 + {number}"));
        assert_has(&call["result"].to_string(), &format!("sum=420{number}"));
        for earlier in 1..=number {
            assert_has(&sent.text(), &format!("sum=420{earlier}"));
        }
    }
    (world, providers)
}

/// The harness knows an overflow in another API's words, and `asks` the model for a summary.
fn shortens_its_chat((world, providers): (World, Providers), asks: &str) {
    let refusal = Answer::Status(400, "the input length exceeds the context length");
    providers.ollama.will([refusal]);
    assert_eq!(world.send("Go on.").ok(), "Noted.\n");
    let requests = providers.ollama.requests();
    assert!(requests.iter().any(|it| it.text().contains(asks)));
}

#[test]
#[ignore = "starts a real harness four times; .ci/run runs it"]
fn claude_code_on_every_api() {
    let agent = on_every_api("claude-code", |_, command| {
        Answer::Tool("Bash", json!({"command": command}))
    });
    shortens_its_chat(agent, "Your task is to create a detailed summary");
}

#[test]
#[ignore = "starts a real harness four times; .ci/run runs it"]
fn codex_on_every_api() {
    let agent = on_every_api("codex", |api, command| match api {
        Dialect::OpenaiResponses => (crate::acp::shipped::CODEX.shell)(command),
        _ => Answer::Tool("exec_command", json!({"cmd": command})),
    });
    shortens_its_chat(agent, "CONTEXT CHECKPOINT COMPACTION");
}

#[test]
#[ignore = "starts a real harness four times; .ci/run runs it"]
fn hermes_on_every_api() {
    on_every_api("hermes", |_, command| {
        Answer::Tool("terminal", json!({"command": command}))
    });
}

#[test]
#[ignore = "starts a real harness four times; .ci/run runs it"]
fn nanobot_on_every_api() {
    on_every_api("nanobot", |_, command| {
        Answer::Tool("exec", json!({"command": command}))
    });
}

#[test]
#[ignore = "starts a real harness four times; .ci/run runs it"]
fn opencode_on_every_api() {
    let agent = on_every_api("opencode", |_, command| {
        (crate::acp::shipped::OPENCODE.shell)(command)
    });
    shortens_its_chat(agent, "Create a new anchored summary");
}

#[test]
#[ignore = "starts a real harness four times; .ci/run --all runs it"]
fn openclaw_on_every_api() {
    on_every_api("openclaw", |_, command| {
        Answer::Tool("exec", json!({"command": command}))
    });
}

/// Claude Code speaks only Messages, so two of the server's three APIs are translated.
#[test]
#[ignore = "downloads llama.cpp and a model; .ci/run runs it"]
fn a_real_llama_cpp_server_answers_on_each_of_its_apis() {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut command = Command::new(in_repository("scripts/llama-server"));
    command.args(["--port", &port.to_string(), "--temp", "0", "--log-disable"]);
    // Otherwise the model may never stop.
    command.args(["--grammar", r#"root ::= [A-Z] [a-z ]{2,20} ".""#]);
    let (mut server, url) = (
        Running(command.spawn().unwrap()),
        format!("http://127.0.0.1:{port}"),
    );
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    eventually("the server has loaded its model", || {
        assert_eq!(server.0.try_wait().unwrap(), None);
        let health = RUNTIME.block_on(async { client.get(format!("{url}/health")).send().await });
        health.is_ok_and(|it| it.status().is_success())
    });

    let mut world = World::real("claude-code", Tier::Native);
    for provider in ["ANTHROPIC", "OPENAI", "OPENROUTER"] {
        world.env.push((format!("{provider}_API_KEY"), KEY.into()));
        world
            .env
            .push((format!("{provider}_BASE_URL"), format!("{url}/v1").into()));
    }
    world.lnk("agent config set max_output 100").ok();
    let mut written = 0;
    for provider in ["anthropic", "openai", "openrouter"] {
        world
            .lnk("agent start --model")
            .arg(format!("{provider}/tiny"))
            .ok();
        let answer = world.send_to(provider, "Say hello.").slow().ok();
        println!("{provider}: {answer}");
        assert!(!answer.trim().is_empty());
        let [_, output, ..] = crate::spending::recorded(&world);
        assert!(output > std::mem::replace(&mut written, output));
    }
}
