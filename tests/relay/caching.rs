//! A chat with Claude is read from the provider's cache, not paid for anew.

use serde_json::json;

use super::{MODELS, request, turn_of};
use crate::chat::with_provider;
use crate::support::{Provider, Tier, World, assert_lacks};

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
    #[ignore = "takes a minute; .ci/run runs it"]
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
