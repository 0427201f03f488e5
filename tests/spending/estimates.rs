//! What is set aside for a call, and what one that brings no count is charged.

use serde_json::{Value, json};

use super::{on_a_priced_model, spent};
use crate::relay::{MODELS, in_every_api, request, turn_of};
use crate::support::{Answer, Provider, World, assert_has, assert_lacks, eventually};

/// About 36,000 tokens.
fn long_text() -> String {
    "Some plain words, as a person might write them. ".repeat(3000)
}

/// Stops a turn before the provider's first byte, and returns its call as the ledger has it.
fn stop_early(world: &World, provider: &Provider, text: &str) -> Value {
    provider.will([Answer::Stalled("Late.".into())]);
    let before = provider.requests().len();
    let turn = world.lnk("agent chat send -").stdin(text).spawn();
    eventually("it is sent", || provider.requests().len() > before);
    world.send("/stop").ok();
    assert_has(&turn.fails(), "cancelled");
    let last = || {
        let calls = world.lnk("agent usage --calls").json();
        calls.as_array().unwrap().last().unwrap().clone()
    };
    eventually("it is settled", || last()["latency_ms"].is_u64());
    last()
}

fn read_tokens(call: &Value) -> u64 {
    let kinds = ["input_tokens", "cache_read_tokens", "cache_write_tokens"];
    kinds.map(|kind| call[kind].as_u64().unwrap()).iter().sum()
}

#[test]
fn an_error_before_any_output_is_free_and_a_gateways_timeout_is_not() {
    in_every_api(|world, provider, _| {
        let before = spent(world);
        provider.will([Answer::FailsAtOnce("insufficient_quota", "No credit")]);
        world.send("hi").fails_with("No credit");
        assert!((spent(world) - before).abs() < 1e-12);

        provider.will(vec![Answer::Status(504, "Gateway timeout"); 2]);
        world.send("hi").fails_with("504");
        assert!(spent(world) > before);
    });
}

#[test]
fn a_stopped_call_is_charged_near_its_real_size() {
    in_every_api(|world, provider, _| {
        let call = stop_early(world, provider, &long_text());
        let real = provider.last().count;
        let real = real[0] + real[2] + real[3];
        assert!(
            (real..real * 3 / 2).contains(&read_tokens(&call)),
            "{real} {call}"
        );
    });
}

#[test]
fn breaking_calls_off_again_and_again_is_no_way_past_the_cap() {
    let (world, provider) = on_a_priced_model();
    let calls = Vec::from_iter((0..11).map(|_| stop_early(&world, &provider, &long_text())));
    assert!(read_tokens(&calls[9]) < 50_000, "{}", calls[9]);
    assert!(
        read_tokens(&calls[10]) > long_text().len() as u64,
        "{}",
        calls[10]
    );
}

#[test]
fn a_stopped_call_is_charged_at_the_pace_that_its_model_has_shown() {
    let (world, provider) = on_a_priced_model();
    provider.will([Answer::Greedy]);
    provider.release();
    world.send("hi").ok();
    let took = world.lnk("agent usage --calls").json()[0]["latency_ms"].clone();
    let pace = provider.counted()[1] / (took.as_u64().unwrap() / 1000 + 1);
    let call = stop_early(&world, &provider, "hi");
    assert!(call["output_tokens"].as_u64() >= Some(pace), "{call}");
}

#[test]
fn a_pdf_needs_the_agents_window_once_and_then_only_its_count() {
    let (world, provider) = on_a_priced_model();
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjQK"});
    let mut body = request(MODELS[0], &[], "And now?");
    body["messages"] = json!([
        {"role": "user", "content": [{"type": "document", "source": source}]},
        {"role": "assistant", "content": "Read."},
        body["messages"][0],
    ]);
    world.lnk("agent config set context_window 200000").ok();
    world.lnk("agent start").ok();
    // A million tokens would need $3.75, and the window needs $0.75.
    for (budget, question) in [("1", "What is it?"), ("0.1", "Who wrote it?")] {
        world
            .lnk("agent config set budget.daily_usd")
            .arg(budget)
            .ok();
        body["messages"][2]["content"] = format!("{question} TAG").into();
        turn_of(&world, MODELS[0], &[body.clone()]).ok();
        assert_has(&provider.last().text(), question);
    }
}

#[test]
fn a_long_chat_needs_its_last_count_and_one_that_no_day_covers_is_not_told_to_wait() {
    let (world, _provider) = on_a_priced_model();
    let send_long = || world.lnk("agent chat send -").stdin(long_text());
    send_long().ok();
    // It has cost $0.11. A token for each byte would need $0.54 more.
    world.lnk("agent config set budget.daily_usd 0.4").ok();
    world.send("And now?").ok();
    let error = send_long().fails();
    assert_has(&error, "/new");
    assert_lacks(&error, "midnight");

    // More than this is spent, so a new chat would be refused too.
    world.lnk("agent config set budget.daily_usd 0.05").ok();
    let error = send_long().fails();
    assert_has(&error, "does not cover another call");
    assert_lacks(error.split_once("error: ").unwrap().1, "/new");
}
