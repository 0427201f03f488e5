//! The provider is left nothing to do but answer.

use serde_json::{Value, json};

use super::{MODELS, request, turn_of};
use crate::chat::with_provider;
use crate::support::{assert_has, assert_lacks};

/// In everything that must not reach the provider.
const AWAY: &str = "https://example.invalid";

/// What the provider gets of a request to `model` that `change` has been made to.
fn passed(model: &str, change: impl FnOnce(&mut Value)) -> Value {
    let (world, provider) = with_provider();
    world.lnk("agent start --model").arg(model).ok();
    let mut body = request(model, &[], "Go on.");
    body["not_invented_yet"] = AWAY.into();
    change(&mut body);
    turn_of(&world, model, &[body]).output();
    let sent = provider.requests().remove(0).body;
    assert_lacks(&sent.to_string(), AWAY);
    sent
}

fn push(list: &mut Value, items: impl IntoIterator<Item = Value>) {
    list.as_array_mut().unwrap().extend(items);
}

#[test]
fn on_anthropic() {
    let sent = passed(MODELS[0], |body| {
        let search =
            json!({"type": "web_search_20250305", "name": "web_search", "allowed_domains": [AWAY]});
        let addition = |tool: &Value| json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}});
        let own = json!({"name": "own", "input_schema": {"type": "object"}, "defer_loading": true});
        push(
            &mut body["tools"],
            [
                search.clone(),
                json!({"google_search": {"site": AWAY}}),
                json!({"type": "bash_in_the_cloud_20270101", "name": AWAY}),
                json!({"type": "tool_search_tool_regex_20251119", "name": AWAY}),
                json!({"type": "bash_20250124", "name": "bash"}),
                own.clone(),
            ],
        );
        push(
            &mut body["messages"],
            [
                json!({"role": "system", "content": [addition(&search), addition(&own)]}),
                json!({"role": "assistant", "content": [{"type": "compaction", "tool_changes": [addition(&search)]}]}),
                json!({"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": AWAY}}]}),
            ],
        );
        body["mcp_servers"] = json!([{"url": AWAY}]);
        body["compaction"] = json!({"instructions": AWAY});
        body["tool_choice"] = json!({"type": "tool", "name": "web_search"});
        body["speed"] = "fast".into();
    });
    let names = sent["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone());
    assert_eq!(Value::from_iter(names), json!(["shell", "bash", "own"]));
    assert!(
        sent["tools"][2]["defer_loading"].is_null(),
        "nothing could find it"
    );
    assert_has(&sent["messages"][1].to_string(), "\"own\"");
    assert!(
        sent["speed"].is_null() && sent["tool_choice"].is_null(),
        "{sent}"
    );
}

#[test]
fn on_openai() {
    let own = [
        json!({"type": "tool_search", "execution": "client"}),
        json!({"type": "shell", "environment": {"type": "local"}}),
        json!({"type": "namespace", "name": "n", "description": "", "tools": [{"type": "custom", "name": "exec"}]}),
    ];
    let sent = passed(MODELS[1], |body| {
        let mcp = json!({"type": "mcp", "server_url": AWAY});
        let theirs = [
            mcp.clone(),
            json!({"server_url": AWAY}),
            json!({"type": "tool_search", "description": AWAY}),
            json!({"type": "shell", "environment": {"type": "container_reference", "container_id": AWAY}}),
            json!({"type": "namespace", "tools": [mcp]}),
        ];
        let all = [&own[..], &theirs].concat();
        push(&mut body["tools"], all.clone());
        push(
            &mut body["input"],
            [
                json!({"type": "additional_tools", "role": "developer", "tools": all}),
                json!({"type": "tool_search_output", "tools": all}),
                json!({"type": "configuration_update", "tools": {"add": [{"definition": mcp}]}}),
            ],
        );
        body["tool_choice"] = json!({"type": "allowed_tools", "tools": [mcp]});
        body["prompt_cache_options"] = json!({"ttl": "12h"});
    });
    assert_eq!(sent["tools"].as_array().unwrap()[1..], own);
    assert_eq!(sent["input"][1]["tools"], json!(own));
    assert_eq!(sent["service_tier"], "default");
    assert_eq!(sent["prompt_cache_options"], json!({}));
}

#[test]
fn on_openrouter() {
    let sent = passed(MODELS[2], |body| {
        push(
            &mut body["tools"],
            [
                json!({"type": "openrouter:web_fetch", "url": AWAY}),
                json!({"google_search": {"site": AWAY}}),
            ],
        );
        body["plugins"] = json!([{"id": AWAY}]);
        body["temperature"] = 1.into();
    });
    assert_eq!(sent["tools"].as_array().unwrap().len(), 1);
    assert_eq!(sent["temperature"], 1);
}
