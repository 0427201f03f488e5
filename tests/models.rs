//! Providers, their keys, and their failures.

use std::os::unix::fs::PermissionsExt;

use crate::chat::with_provider;
use crate::support::provider::KEY;
use crate::support::terminal::Terminal;
use crate::support::{Answer, Provider, World, assert_has, assert_lacks, files_holding, read};

#[test]
fn each_provider_gets_its_own_path_and_the_real_key() {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    for (model, id, path, header) in [
        (
            "anthropic/claude-x",
            "claude-x",
            "/v1/messages",
            "x-api-key",
        ),
        ("openai/gpt-x", "gpt-x", "/v1/responses", "authorization"),
        (
            "openrouter/vendor/x",
            "vendor/x",
            "/api/v1/chat/completions",
            "authorization",
        ),
    ] {
        world.lnk("agent start --model").arg(model).ok();
        assert_eq!(world.send("hello").ok(), "Noted.\n");
        let request = provider.last();
        assert_eq!(
            (request.path.as_str(), request.body["model"].as_str()),
            (path, Some(id))
        );
        assert_has(request.headers[header].to_str().unwrap(), KEY);
        assert_lacks(&format!("{request:?}"), "lnk-");
        assert_lacks(&request.text(), "lnk turn");
    }
    assert_eq!(
        provider.requests().len(),
        3,
        "a start costs nothing, and a turn one call"
    );
}

#[test]
fn the_harness_gets_only_listed_variables_and_never_a_key() {
    let mut world = World::fake();
    let _provider = Provider::for_world(&mut world);
    world
        .lnk("agent start --model anthropic/claude-x")
        .env("MY_TOKEN", "made-up-secret")
        .ok();
    let printed = world
        .send("!sh env; cat /proc/*/environ /proc/*/cmdline")
        .ok();
    assert_has(&printed, "LNK_TOKEN=lnk-");
    assert_lacks(&printed, "made-up-secret");
    assert_lacks(&printed, KEY);

    assert_eq!(
        files_holding(&world.home().join("Link"), KEY),
        [] as [&std::path::Path; 0]
    );
    let saved = files_holding(&world.home().join(".config/lnk"), KEY);
    assert!(!saved.is_empty());
    assert!(
        saved
            .iter()
            .all(|file| file.metadata().unwrap().permissions().mode() & 0o777 == 0o600)
    );
}

#[test]
fn a_new_agent_takes_the_first_provider_with_a_key_and_keeps_the_key() {
    let (world, provider) = (World::empty(), Provider::start());
    world.lnk("agent create main --harness fake").ok();
    assert_has(&world.lnk("agent start").fails(), "set ANTHROPIC_API_KEY");

    let start = world
        .lnk("agent start")
        .env("OPENAI_API_KEY", format!(" {KEY}\r\n"))
        .env("OPENAI_BASE_URL", &provider.url);
    assert_has(
        start.env("ANTHROPIC_API_KEY", "").json()["model"]
            .as_str()
            .unwrap(),
        "openai/gpt-",
    );
    world.lnk("agent restart").ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}

#[test]
fn start_asks_for_a_key_hidden_checks_it_and_keeps_it() {
    let (world, provider) = (World::empty(), Provider::start());
    world.lnk("agent create main --harness fake").ok();
    let terminal = Terminal::run(
        world
            .lnk("agent start")
            .env("ANTHROPIC_BASE_URL", &provider.url),
    );
    terminal.enter("mistyped\n");
    terminal.wait_for("Anthropic answered 401");
    terminal.enter(&format!("{KEY}\n"));
    terminal.wait_for("main is ready");
    assert_lacks(&terminal.screen(), KEY);
    terminal.running.ok();

    assert_eq!(provider.requests()[1].path, "/v1/models");
    assert_eq!(files_holding(&world.home(), "mistyped").len(), 0);
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}

#[test]
fn a_key_goes_only_to_the_address_that_it_was_saved_with() {
    let (mut world, provider) = with_provider();
    let elsewhere = Provider::start();
    provider.will([Answer::Redirect(format!("{}/v1/messages", elsewhere.url))]);
    assert_has(&world.send("hi").fails(), "307");

    world.env.clear();
    assert_has(
        &world
            .lnk("agent restart")
            .env("ANTHROPIC_BASE_URL", &elsewhere.url)
            .fails(),
        "is sent nowhere else",
    );
    world.send("hi").ok();
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn a_refused_key_is_reported_without_quoting_it_and_a_new_one_is_taken_up() {
    let (world, _provider) = with_provider();
    world
        .lnk("agent start")
        .env("ANTHROPIC_API_KEY", "made-up-but-wrong")
        .ok();
    let error = world.send("hi").fails();
    assert_has(&error, "Anthropic answered 401: the key [key] is unknown");
    assert_has(&error, "hint: set ANTHROPIC_API_KEY");
    assert_lacks(&world.logs(), "made-up-but-wrong");

    world.lnk("agent start").ok();
    world.send("hi").ok();
}

#[test]
fn the_user_gets_the_providers_reason_and_the_harness_does_not() {
    let (world, provider) = with_provider();
    for (answers, reason) in [
        (
            vec![Answer::Status(400, "Your credit balance is too low")],
            "credit balance",
        ),
        (
            vec![Answer::Status(404, "model: claude-test")],
            "404: model",
        ),
        (vec![Answer::Status(429, "Slow down"); 3], "429: Slow down"),
        (
            vec![Answer::Status(529, "Overloaded"); 3],
            "529: Overloaded",
        ),
        (vec![Answer::FailsMidway("Fell over")], "Fell over"),
        (vec![Answer::BreaksOff], "broke off"),
    ] {
        provider.will(answers);
        assert_has(&world.send("hi").fails(), reason);
        let told = read(world.harness_path("last-reply"));
        assert_has(&told, "Link did not complete this request.");
        assert_lacks(&told, reason);
        assert_eq!(world.send("and now?").ok(), "Noted.\n");
    }
}

#[test]
fn a_brief_outage_is_ridden_out_and_an_overflow_is_passed_on() {
    let (world, provider) = with_provider();
    provider.will([Answer::Status(503, "Back soon"), "Here.".into()]);
    assert_eq!(world.send("hi").ok(), "Here.\n");

    provider.will([Answer::Status(
        400,
        "prompt is too long: 250000 tokens > 200000 maximum",
    )]);
    assert_has(&world.send("hi").fails(), "prompt is too long");
    assert_has(
        &read(world.harness_path("last-reply")),
        "prompt is too long",
    );
}

#[test]
fn a_provider_that_is_down_is_named() {
    let world = World::fake();
    // Bound but not listening, so that it refuses and nobody else can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    world
        .lnk("agent start --model openai/x")
        .env("OPENAI_API_KEY", KEY)
        .env("OPENAI_BASE_URL", url)
        .ok();
    let error = world.send("hi").fails();
    assert_has(&error, "no answer from OpenAI");
    assert_has(&error, "refused");
}
