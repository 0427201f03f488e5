//! What a harness is told of a hosted model's window, answers and sight.

use axum::Json;
use axum::routing::get;
use serde_json::{Value, json};

use super::keyed;
use crate::support::provider::KEY;
use crate::support::{Provider, World, assert_has, read};

fn told(world: &World) -> Value {
    let model: Value = serde_json::from_str(&read(world.harness_path(".lnk/model.json"))).unwrap();
    json!([model["window"], model["maxOutput"], model["vision"]])
}

#[test]
fn an_answer_may_be_long_unless_the_model_or_the_user_says_otherwise() {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    let limit_after = |line: &str| {
        world.lnk(line).ok();
        world.send("hi").ok();
        provider.last().output_limit().unwrap()
    };
    assert_eq!(
        limit_after("agent start --model anthropic/claude-sonnet-5"),
        64_000
    );
    assert_eq!(limit_after("agent start --model openai/gpt-4o"), 16_384);
    assert_eq!(told(&world)[0], 128_000);
    assert_eq!(limit_after("agent start --model openai/gpt-6-sol"), 64_000);
    assert_eq!(limit_after("agent config set max_output 100000"), 100_000);
    world
        .lnk("agent config set max_output 200000")
        .fails_with("leaves no room");
    assert_eq!(world.lnk("agent config get max_output").json(), 100_000);
}

#[test]
fn a_model_is_taken_as_its_provider_describes_it() {
    let anthropic = json!({"data": [{
        "id": "claude-small-20260101", "max_input_tokens": 150_000, "max_tokens": 8000,
        "capabilities": {"image_input": {"supported": true}},
    }]});
    let openrouter = json!({"data": [{
        "id": "vendor/text-only", "context_length": 65_536,
        "architecture": {"input_modalities": ["text"]},
        "top_provider": {"max_completion_tokens": 4096},
    }]});
    let provider = Provider::local(|router| {
        router
            .route("/v1/models", get(Json(anthropic)))
            .route("/api/v1/models", get(Json(openrouter)))
    });
    let world = World::fake();
    keyed(
        world.lnk("agent start --model anthropic/claude-small"),
        &provider,
    )
    .ok();
    assert_eq!(told(&world), json!([150_000, 8000, true]));

    let start = |model| {
        let start = world
            .lnk("agent start --model")
            .arg(model)
            .env("OPENROUTER_API_KEY", KEY);
        start.env("OPENROUTER_BASE_URL", &provider.url)
    };
    start("openrouter/vendor/text-only").ok();
    assert_eq!(told(&world), json!([65_536, 4096, false]));
    world.send("hi").ok();
    assert_eq!(provider.last().output_limit(), Some(4096));

    let said = start("openrouter/vendor/text-onyl").output().stderr;
    assert_has(
        &String::from_utf8_lossy(&said),
        "did you mean vendor/text-only?",
    );
}
