//! Servers that want a key, come late, or send prompts on to a cloud.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::get;
use nix::sys::signal::Signal;
use serde_json::json;

use super::serving;
use crate::support::provider::KEY;
use crate::support::{
    Provider, World, assert_has, assert_lacks, eventually, files_holding, ollama, read, write,
};

/// A vLLM with one model, which answers with the status that `gate` gives, if it gives one.
fn vllm(
    id: &str,
    gate: impl Fn(&Request) -> Option<StatusCode> + Clone + Send + Sync + 'static,
) -> Provider {
    let list = json!({"data": [{"id": id, "owned_by": "vllm", "max_model_len": 60_000}]});
    let guard = from_fn(move |request: Request, next: Next| {
        let refusal = gate(&request);
        async move {
            match refusal {
                Some(status) => status.into_response(),
                None => next.run(request).await,
            }
        }
    });
    Provider::local(|router| router.route("/v1/models", get(Json(list))).layer(guard))
}

fn wants_key(request: &Request) -> Option<StatusCode> {
    let offered = request.headers().get("authorization");
    let is_known = offered.is_some_and(|it| *it == format!("Bearer {KEY}"));
    (!is_known).then_some(StatusCode::UNAUTHORIZED)
}

#[test]
fn a_server_that_wants_a_key_says_so_and_is_free_once_it_has_one() {
    let (world, server) = (World::fake(), vllm("big", wants_key));
    let up = || world.lnk("up models --url").arg(&server.url);
    let error = up().fails();
    assert_has(&error, "answered 401");
    assert_has(&error, "set LOCAL_API_KEY");
    let start = world.lnk("agent start --model big");
    start
        .env("OLLAMA_HOST", &server.url)
        .fails_with("it needs a key");
    up().env("LOCAL_API_KEY", "made-up-but-wrong")
        .fails_with("answered 401");
    assert!(files_holding(&world.home(), "made-up-but-wrong").is_empty());

    assert_has(&up().env("LOCAL_API_KEY", KEY).ok(), "big");
    world.lnk("agent config set budget.daily_usd 0").ok();
    world.lnk("agent start --model big").ok();
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert!(files_holding(&world.home().join("Link"), KEY).is_empty());

    let other = serving([]);
    world
        .lnk("up models --forget --url")
        .arg(&other.url)
        .fails_with("no model server answers");
    assert_has(
        &world.lnk("up models").env("OLLAMA_HOST", &other.url).ok(),
        "big",
    );
    world
        .lnk("up models --forget")
        .env("OLLAMA_HOST", &other.url)
        .ok();
    assert!(files_holding(&world.home(), KEY).is_empty());
}

#[test]
fn an_own_server_that_is_reached_as_openrouter_is_not_charged_its_prices() {
    let id = "anthropic/claude-sonnet-5";
    let (world, server, paid) = (World::fake(), vllm(id, wants_key), Provider::start());
    world.lnk("agent config set budget.daily_usd 0").ok();
    let start_at = |url: String| {
        let start = world.lnk(&format!("agent start --model openrouter/{id}"));
        start
            .env("OPENROUTER_API_KEY", KEY)
            .env("OPENROUTER_BASE_URL", url)
            .ok()
    };
    start_at(format!("{}/v1", server.url));
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    assert_eq!(world.lnk("agent usage").json()["total"]["usd"], 0.0);

    start_at(paid.url.clone());
    world.send("hi").fails_with("budget");
    assert!(paid.requests().is_empty());
}

#[test]
fn a_cloud_model_is_named_as_one_and_is_not_free() {
    let mut world = World::fake();
    let ollama = ollama::for_world(&mut world);
    assert_has(
        &world.lnk("up models").ok(),
        "https://cloud.invalid (cloud)",
    );
    let start = world
        .lnk("agent start --model")
        .arg(ollama::CLOUD_MODEL)
        .output();
    assert_has(
        &String::from_utf8_lossy(&start.stderr),
        "sends every prompt on to https://cloud.invalid",
    );
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    world.lnk("agent config set budget.daily_usd 0").ok();
    world.send("hi").fails_with("budget");
    assert_eq!(ollama.requests().len(), 1);
}

#[test]
fn ollama_loads_the_model_once() {
    let mut world = World::fake();
    let ollama = ollama::for_world(&mut world);
    world.lnk("agent start --model qwen3").ok();
    world.send("hi").ok();
    assert_eq!(ollama::loads(&ollama), 1);
}

#[test]
fn a_name_with_a_slash_is_saved_as_local_and_an_old_one_is_read_as_local() {
    let (world, server) = (World::fake(), vllm("deepseek/x", |_| None));
    world.lnk("up models --url").arg(&server.url).ok();
    world.lnk("agent start --model deepseek/x").ok();
    let settings = read(world.path("agent.toml"));
    assert_has(&settings, r#"model = "local/deepseek/x""#);

    write(world.path("agent.toml"), settings.replace("local/", ""));
    world.lnk("agent restart").ok();
    world.send("hi").ok();
    assert_eq!(server.last().body["model"], "deepseek/x");
}

#[test]
fn the_foreground_outlasts_a_server_that_is_late() {
    let is_up = Arc::new(AtomicBool::new(false));
    let gate = Arc::clone(&is_up);
    let server = vllm("big", move |_| {
        (!gate.load(Ordering::Relaxed)).then_some(StatusCode::SERVICE_UNAVAILABLE)
    });
    let world = World::fake();
    let start = world.lnk("agent start --foreground --model big");
    let foreground = start.env("OLLAMA_HOST", &server.url).spawn();
    eventually("the supervisor has missed the server", || {
        world.status().to_string().contains("answered 503")
    });
    is_up.store(true, Ordering::Relaxed);
    eventually("it runs", || world.status()["state"] == "running");
    assert_eq!(world.send("hi").ok(), "Noted.\n");
    foreground.signal(Signal::SIGTERM);
    assert_lacks(&foreground.ok(), "error");
}
