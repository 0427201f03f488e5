//! Tool calls, as the relay sees them.

use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use super::{Paused, entries, last_turn};
use crate::support::provider::KEY;
use crate::support::{Answer, Provider, assert_has, assert_lacks, eventually, files_holding};
use crate::translation::{APIS, Providers, Relay, answers, speaking};

/// Each call's name, arguments, outcome and result.
fn calls(entry: &Value) -> Value {
    let brief = |it: &Value| {
        let arguments = serde_json::from_str::<Value>(it["arguments"].as_str().unwrap());
        json!([it["name"], arguments.unwrap(), it["outcome"], it["result"]])
    };
    entry["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect()
}

#[test]
fn calls_and_results_are_seen_between_any_two_apis_streamed_or_whole() {
    for ours in APIS {
        let mut world = speaking(ours);
        let providers = Providers::for_world(&mut world);
        for theirs in APIS {
            let provider = providers.start(&world, theirs);
            let (relay, turn) = (Relay::of(&world, ours), Paused::turn(&world, "work"));
            let mut request = relay.request(&turn.value);
            provider.will([answers::whole(theirs)]);
            let reply = relay.ask(&request);
            relay.go_on(&mut request, &reply);
            request["stream"] = true.into();
            provider.will([answers::streamed(theirs)]);
            assert_eq!(relay.post("", &request).0, 200);
            turn.end();

            let entry = last_turn(&world, "work");
            let expected = json!([
                ["look", {"side": "east"}, "returned", "Seen."],
                ["look", {"side": "west"}, "returned", "Seen."],
                ["look", {"side": "east"}, "unknown", null],
                ["look", {"side": "west"}, "unknown", null],
            ]);
            assert_eq!(calls(&entry), expected, "{ours} to {theirs}");
            assert_eq!(entry["cost"]["calls"], 2);
            assert_eq!(entry["cost"]["tokens"], 218);
        }
    }
}

/// Adds the model's `reply` to `request`, and `result` for its one call.
fn with_result(request: &Value, reply: &Value, mut result: Value) -> Value {
    result["type"] = "tool_result".into();
    result["tool_use_id"] = reply["content"][0]["id"].clone();
    let mut request = request.clone();
    request["messages"].as_array_mut().unwrap().extend([
        json!({"role": "assistant", "content": reply["content"]}),
        json!({"role": "user", "content": [result]}),
    ]);
    request
}

#[test]
fn a_harness_can_neither_invent_a_call_nor_rewrite_one_and_work_outside_turns_shows() {
    let mut world = speaking(Dialect::AnthropicMessages);
    let providers = Providers::for_world(&mut world);
    let provider = providers.start(&world, Dialect::AnthropicMessages);
    let relay = Relay::of(&world, Dialect::AnthropicMessages);

    let request = relay.request("Nobody asked for this.");
    provider.will([Answer::Tool("look", json!({"at": "taxes.txt"}))]);
    let mut reply = relay.ask(&request);
    let mut invented = reply.clone();
    invented["content"][0]["id"] = "toolu_invented".into();
    invented["content"][0]["input"] = json!({"at": "the weather"});
    relay.ask(&with_result(
        &request,
        &invented,
        json!({"content": "Sunny."}),
    ));
    reply["content"][0]["input"] = json!({"at": "nothing"});
    let failure = json!({"content": "No such file.", "is_error": true});
    relay.ask(&with_result(&request, &reply, failure));
    relay.ask(&with_result(&request, &reply, json!({"content": "Fine."})));

    eventually("all four calls are on record", || {
        entries(&world, "")[0]["cost"]["calls"] == 4
    });
    let entry = &entries(&world, "")[0];
    assert_eq!(entry["turn"], Value::Null);
    assert_eq!(
        calls(entry),
        json!([["look", {"at": "taxes.txt"}, "failed", "No such file."]])
    );
    let shown = world.lnk("agent activity --last 1").ok();
    assert_has(&shown, "Outside any turn");
    assert_has(&shown, "failed with No such file.");
}

#[test]
fn no_secret_reaches_the_record_even_across_a_cut() {
    const VALUE: &str = "a \"made-up\" value/0123456789";
    const PASTED: &str = "ghp_0123456789abcdefghij";
    let mut world = speaking(Dialect::AnthropicMessages);
    let provider = Provider::for_world(&mut world);
    let service = crate::phone::fakes::Service::Telegram;
    let phone = crate::phone::fakes::Phone::connected(service, &mut world);
    let add = world.lnk("agent secret add API_KEY --host api.example.org");
    add.env("API_KEY", VALUE).ok();
    world.lnk("agent config set network none").ok();
    let start = world.lnk("agent start --model anthropic/claude-sonnet-5");
    start.ok();
    let all = [VALUE, KEY, phone.facts.tokens[0].1, PASTED].join("\n");
    world.send(&format!("Keep these:\n{all}")).ok();

    let relay = Relay::of(&world, Dialect::AnthropicMessages);
    let turn = Paused::turn(&world, "work");
    let request = relay.request(&turn.value);
    provider.will([Answer::Tool("look", json!({"for": all, "in": "a file"}))]);
    let reply = relay.ask(&request);
    let long = format!("{}{KEY}{}", "x".repeat(4086), "猫".repeat(100_000));
    relay.ask(&with_result(&request, &reply, json!({"content": long})));
    turn.end();

    let call = &last_turn(&world, "work")["tools"][0];
    assert_has(call["arguments"].as_str().unwrap(), "a file");
    assert_eq!(call["result"], "x".repeat(4086) + "**********…");
    let shown = world.lnk("agent activity").json().to_string();
    assert_has(&shown, "Keep these:");
    for part in ["made-up", "0123456789", phone.facts.tokens[0].1] {
        assert_lacks(&shown, part);
        let mut holders = files_holding(&world.path(".lnk"), part);
        holders.retain(|it| it.to_string_lossy().contains("activity"));
        assert!(holders.is_empty(), "{holders:?}");
    }
}
