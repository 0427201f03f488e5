//! A chat with Claude is read from the provider's cache, not paid for anew.

use std::time::Duration;

use serde_json::json;

use super::{MODELS, request, turn_of};
use crate::chat::with_provider;
use crate::support::{Provider, Tier, World, assert_has, assert_lacks};

const WORDS: usize = 8000;

/// Of a chat whose first message had [`WORDS`] words.
#[track_caller]
fn assert_last_call_was_cached(provider: &Provider) {
    let [fresh, _, read, written] = provider.last().count;
    let counts = Vec::from_iter(provider.requests().iter().map(|it| it.count));
    assert!(read > WORDS as u64 && fresh + written < 2000, "{counts:?}");
}

#[test]
fn through_openrouter_though_only_the_system_prompt_is_marked_and_the_last_message_changes() {
    let ((world, provider), model) = (with_provider(), MODELS[2]);
    world.lnk("agent start --model").arg(model).ok();
    let system =
        json!({"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}});
    let mut bodies = ["It is noon.", "It is night."].map(|time| {
        let mut body = request(model, &[], time);
        body["messages"] = json!([
            {"role": "system", "content": [system]},
            {"role": "user", "content": "word ".repeat(WORDS)},
            body["messages"][0],
        ]);
        body
    });
    turn_of(&world, model, &bodies).ok();
    assert_last_call_was_cached(&provider);

    let other = "openrouter/vendor/other";
    world.lnk("agent start --model").arg(other).ok();
    bodies[0] = request(other, &[], "Hi.");
    turn_of(&world, other, &bodies[..1]).ok();
    assert_lacks(&provider.last().text(), "ephemeral");
}

fn on_a_real_harness(harness: &str) {
    let mut world = World::real(harness, Tier::Native);
    let provider = Provider::for_world(&mut world);
    for (model, chat) in [(MODELS[0], "direct"), (MODELS[2], "routed")] {
        println!("on {model}");
        world.lnk("agent start --model").arg(model).ok();
        for text in [&"word ".repeat(WORDS), "And now?", "And then?"] {
            world.send_to(chat, text).ok();
        }
        assert_last_call_was_cached(&provider);
    }
}

mod openclaw {
    #[test]
    #[ignore = "takes a minute; .ci/run --all runs it"]
    fn its_chat_is_cached() {
        super::on_a_real_harness("openclaw");
    }
}

mod nanobot {
    #[test]
    #[ignore = "takes a minute; .ci/run runs it"]
    fn its_chat_is_cached() {
        super::on_a_real_harness("nanobot");
    }
}

mod opencode {
    #[test]
    #[ignore = "installs 650 MB; .ci/run runs it"]
    fn its_chat_is_cached() {
        super::on_a_real_harness("opencode");
    }
}

/// A new fact reaches the model and leaves the cache alone. A forgotten one is gone at once.
fn a_fact_keeps_the_cache(world: &World, provider: &Provider, chat: &str) {
    world.lnk("agent memory add").arg("The door is green.").ok();
    world.send_to(chat, &"word ".repeat(WORDS)).ok();
    world
        .lnk("agent memory add")
        .arg("The locker is blue.")
        .ok();
    for text in ["And now?", "And then?"] {
        world.send_to(chat, text).ok();
        assert_eq!(
            provider
                .last()
                .text()
                .matches("The locker is blue.")
                .count(),
            1
        );
        assert_last_call_was_cached(provider);
    }
    world.lnk("agent memory forget locker --yes").ok();
    world.send_to(chat, "And last?").ok();
    assert_lacks(&provider.last().text(), "locker is blue");
    assert_has(&provider.last().text(), "The door is green.");
}

#[test]
#[ignore = "takes a minute; .ci/run --all runs it"]
fn a_new_fact_keeps_the_cache_on_openclaw_and_hermes() {
    for harness in ["hermes", "openclaw"] {
        let mut world = World::real(harness, Tier::Native);
        let provider = Provider::for_world(&mut world);
        world.lnk("agent start --model").arg(MODELS[0]).ok();
        a_fact_keeps_the_cache(&world, &provider, "facts");
    }
}

#[test]
fn a_chat_with_long_pauses_is_cached_for_an_hour_and_usage_shows_the_saving() {
    let ((world, provider), model) = (with_provider(), "anthropic/claude-sonnet-5");
    world.lnk("agent start --model").arg(model).ok();
    let mut body = request(model, &[], "Hi.");
    let marker = json!({"type": "ephemeral"});
    body["system"] =
        json!([{"type": "text", "text": "word ".repeat(WORDS), "cache_control": marker}]);
    let journal = rusqlite::Connection::open(world.path(".lnk/journal.sqlite")).unwrap();
    let lifetimes = [(); 6].map(|()| {
        turn_of(&world, model, &[body.clone()]).ok();
        provider.advance(Duration::from_mins(20));
        let earlier = "UPDATE turns SET at_ms = at_ms - 20 * 60 * 1000";
        journal.execute(earlier, []).unwrap();
        provider.last().body["system"][0]["cache_control"]["ttl"] == "1h"
    });
    assert_eq!(lifetimes, [false, false, false, true, true, true]);
    assert_last_call_was_cached(&provider);

    // Two reads save 1.8 prompts; three short writes and a long one cost 1.75 more.
    let prompt = provider.last().count[2] as f64 * 2e-6;
    let saved = world.lnk("agent usage").json()["total"]["cache_saved_usd"].as_f64();
    assert!((saved.unwrap() - 0.05 * prompt).abs() < 1e-6, "{saved:?}");
    assert_has(&world.lnk("agent usage").ok(), "Caching saved $0.00");
}
