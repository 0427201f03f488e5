//! Kinds of keys, and kinds of addresses.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::json;

use super::keyed;
use crate::support::provider::KEY;
use crate::support::{Provider, World, assert_has, assert_lacks, files_holding};

const START: &str = "agent start --model anthropic/claude-x";

#[test]
fn a_key_that_spans_workspaces_is_asked_for_its_workspace_and_keeps_it() {
    let guard = from_fn(async |request: Request, next: Next| {
        if request.headers().contains_key("anthropic-workspace-id") {
            return next.run(request).await;
        }
        let error = json!({"error": {"message": "anthropic-workspace-id is required"}});
        (StatusCode::BAD_REQUEST, Json(error)).into_response()
    });
    let (world, provider) = (World::fake(), Provider::local(|router| router.layer(guard)));
    let start = || keyed(world.lnk(START), &provider);
    start().fails_with("set ANTHROPIC_WORKSPACE_ID");
    start().env("ANTHROPIC_WORKSPACE_ID", "wrkspc_1").ok();
    keyed(world.lnk("agent restart"), &provider).ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert_eq!(
        provider.last().headers["anthropic-workspace-id"],
        "wrkspc_1"
    );
}

#[test]
fn openai_is_told_the_organisation_and_the_project() {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    let start = world.lnk("agent start --model openai/gpt-x");
    start
        .env("OPENAI_ORG_ID", "org-1")
        .env("OPENAI_PROJECT_ID", "proj_1")
        .ok();
    world.send("hi").ok();
    let headers = provider.last().headers;
    assert_eq!(headers["openai-organization"], "org-1");
    assert_eq!(headers["openai-project"], "proj_1");
}

#[test]
fn a_bearer_token_goes_as_one_and_stays_outside() {
    let (world, provider) = (World::fake(), Provider::start());
    let start = world.lnk(START).env("ANTHROPIC_AUTH_TOKEN", KEY);
    start.env("ANTHROPIC_BASE_URL", &provider.url).ok();
    let pid = &world.status()["pid"];
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&environment), KEY);
    world.lnk("agent restart").ok();
    world.send("hi").ok();
    let headers = provider.last().headers;
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    assert!(!headers.contains_key("x-api-key"));
}

#[test]
fn a_subscriptions_token_is_named_as_one_and_displaces_no_key() {
    let (world, provider, token) = (World::fake(), Provider::start(), "sk-ant-oat01-made-up");
    for variable in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        let start = world.lnk(START).env("ANTHROPIC_BASE_URL", &provider.url);
        start
            .env(variable, token)
            .fails_with("cannot use a subscription");
    }
    keyed(world.lnk(START), &provider).ok();
    world
        .lnk("agent restart")
        .env("ANTHROPIC_AUTH_TOKEN", token)
        .ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert!(files_holding(&world.home(), token).is_empty());
}

#[test]
fn a_wrong_key_is_refused_at_the_start_and_the_working_one_stays() {
    let (world, provider, wrong) = (World::fake(), Provider::start(), "made-up-but-wrong");
    keyed(world.lnk(START), &provider).ok();
    let error = keyed(world.lnk(START), &provider)
        .env("ANTHROPIC_API_KEY", wrong)
        .fails();
    assert_has(&error, "Anthropic answered 401: the key [key] is unknown");
    assert!(files_holding(&world.home(), wrong).is_empty());
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}

#[test]
fn a_key_that_may_not_list_models_is_still_taken() {
    let unlisted = axum::routing::get(StatusCode::UNAUTHORIZED);
    let provider = Provider::local(|router| router.route("/v1/models", unlisted));
    let world = World::fake();
    keyed(world.lnk(START), &provider).ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}

#[test]
fn an_address_with_only_the_chat_api_gets_that() {
    let absent = post(StatusCode::NOT_FOUND);
    let provider = Provider::local(|router| router.route("/v1/responses", absent));
    let world = World::fake();
    let start = world
        .lnk("agent start --model openai/llama")
        .env("OPENAI_API_KEY", KEY);
    start.env("OPENAI_BASE_URL", &provider.url).ok();
    world.lnk("agent restart").ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert_eq!(provider.last().path, "/v1/chat/completions");
}

#[test]
fn a_provider_is_reached_through_a_socks_proxy() {
    use std::io::{Read, Write, copy};
    use std::net::{TcpListener, TcpStream};

    let (world, provider) = (World::fake(), Provider::start());
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("socks5h://{}", proxy.local_addr().unwrap());
    let behind = provider.url.replace("http://", "");
    // It takes every name for the provider's.
    std::thread::spawn(move || {
        for mut client in proxy.incoming().map(Result::unwrap) {
            let mut take = |count: usize| {
                let mut bytes = vec![0; count];
                client.read_exact(&mut bytes).unwrap();
                bytes
            };
            let methods = take(2)[1];
            take(methods.into());
            client.write_all(&[5, 0]).unwrap();
            let mut head = [0; 5];
            client.read_exact(&mut head).unwrap();
            let mut name_and_port = vec![0; usize::from(head[4]) + 2];
            client.read_exact(&mut name_and_port).unwrap();
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            let server = TcpStream::connect(&behind).unwrap();
            let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
            for (mut from, mut to) in [(client, server), back] {
                std::thread::spawn(move || copy(&mut from, &mut to));
            }
        }
    });
    let start = keyed(world.lnk(START), &provider).env("ALL_PROXY", address);
    start
        .env("ANTHROPIC_BASE_URL", "http://provider.invalid")
        .ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert_eq!(provider.last().headers["host"], "provider.invalid");
}

#[test]
fn a_new_key_with_no_address_does_not_take_an_agent_off_its_gateway() {
    let (world, gateway, proxy) = (World::fake(), Provider::start(), Provider::start());
    keyed(world.lnk(START), &gateway).ok();
    for variable in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        // Should the key be taken, the proxy keeps it on this machine.
        let start = world.lnk(START).env("ALL_PROXY", &proxy.url);
        let error = start.env(variable, "made-up-other").fails();
        assert_has(&error, "set ANTHROPIC_BASE_URL");
        assert_has(&error, &gateway.url);
        assert_has(&error, &format!("unset {variable}"));
    }
    assert!(files_holding(&world.home(), "made-up-other").is_empty());
    world.lnk(START).env("ANTHROPIC_API_KEY", KEY).ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}
