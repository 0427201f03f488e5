//! Providers and their keys.

mod added;
mod adopted;
mod clouds;
mod credentials;
mod fallback;
mod identity;
mod limits;
mod providers;
mod refusals;

use std::os::unix::fs::PermissionsExt;

use crate::chat::with_provider;
use crate::support::provider::KEY;
use crate::support::terminal::Terminal;
use crate::support::{
    Answer, Invocation, Provider, World, assert_has, assert_lacks, files_holding, read, write,
};

/// With an Anthropic key for `provider`'s address in its environment.
fn keyed(lnk: Invocation, provider: &Provider) -> Invocation {
    lnk.env("ANTHROPIC_API_KEY", KEY)
        .env("ANTHROPIC_BASE_URL", &provider.url)
}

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

    assert_eq!(provider.probes().last().unwrap().path, "/v1/models");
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
    assert_eq!(elsewhere.requests().len() + elsewhere.probes().len(), 0);
}

#[test]
fn a_key_that_is_given_again_keeps_its_address() {
    let (world, provider) = (World::fake(), Provider::start());
    keyed(
        world.lnk("agent start --model anthropic/claude-x"),
        &provider,
    )
    .ok();
    // `create` makes no request, so a wrong address would only be on the disk.
    let create = world.lnk("agent create b --harness fake --model anthropic/claude-x");
    create.env("ANTHROPIC_API_KEY", KEY).ok();
    let secrets = world.home().join(".config/lnk");
    assert_eq!(
        files_holding(&secrets, KEY),
        files_holding(&secrets, &provider.url)
    );
}

#[test]
fn a_key_that_is_revoked_later_is_reported_without_quoting_it_and_a_new_one_is_taken_up() {
    let (world, _provider) = with_provider();
    world.lnk("agent stop").ok();
    for file in files_holding(&world.home().join(".config/lnk"), KEY) {
        write(&file, read(&file).replace(KEY, "made-up-but-wrong"));
    }
    let start = world
        .lnk("agent start")
        .env("ANTHROPIC_API_KEY", "")
        .output();
    assert!(start.status.success());
    assert_has(
        &String::from_utf8_lossy(&start.stderr),
        "the saved key no longer works",
    );
    let error = world.send("hi").fails();
    assert_has(&error, "Anthropic answered 401: the key [key] is unknown");
    assert_has(&error, "hint: set ANTHROPIC_API_KEY");
    assert_lacks(&world.logs(), "made-up-but-wrong");

    world.lnk("agent start").ok();
    world.send("hi").ok();
}
