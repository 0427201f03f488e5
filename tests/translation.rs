//! Any model on any harness: the relay translates between the four APIs.

pub mod answers;
mod real;

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use link_plugin::manifest::Dialect::{
    self, AnthropicMessages as Messages, Ollama, OpenaiChat as Chat, OpenaiResponses as Responses,
};
use serde_json::{Value, json};

use crate::support::provider::{Model, Request, png};
use crate::support::{
    Answer, Machine, Provider, RUNTIME, Tier, World, assert_has, assert_lacks, ollama, write,
};

pub const APIS: [Dialect; 4] = [Messages, Responses, Chat, Ollama];
const RULE: &str = "Never buy anything.";

/// A stand-in for a provider of each API.
pub struct Providers {
    hosted: Provider,
    ollama: Provider,
}

impl Providers {
    pub fn for_world(world: &mut World) -> Self {
        Self {
            hosted: Provider::for_world(world),
            ollama: ollama::for_world(world),
        }
    }

    /// Starts the agent on a model of `api`, and returns its provider.
    pub fn start(&self, world: &World, api: Dialect) -> &Provider {
        println!("{} on a model of {api}", world.harness);
        world.lnk("agent start --model").arg(model(api)).ok();
        if api == Ollama {
            &self.ollama
        } else {
            &self.hosted
        }
    }
}

/// An agent on a fake harness that speaks only `api`. It is in the basic tier, where the relay is
/// on this machine's loopback, so that a test can call it in the harness's place.
pub fn speaking(api: Dialect) -> World {
    let mut world = World::empty_on(Machine {
        tier: Tier::Docker,
        as_nobody: false,
    });
    let plugin = world.bin().join(format!("lnk-{api}"));
    fs::hard_link(world.bin().join("lnk-fake"), plugin).unwrap();
    world.harness = api.to_string();
    let create = world.lnk("agent create main --model echo --harness");
    create.arg(&world.harness).ok();
    world
}

/// The relay, as a harness reaches it.
pub struct Relay {
    api: Dialect,
    pub url: String,
    pub token: String,
    model: String,
}

impl Relay {
    pub fn of(world: &World, api: Dialect) -> Self {
        let inside = world
            .send_to("raw", "!sh echo $LNK_MODEL_URL $LNK_TOKEN")
            .ok();
        let (url, token) = inside.trim().split_once(' ').unwrap();
        let model = fs::read(world.harness_path(".lnk/model.json")).unwrap();
        let model: Value = serde_json::from_slice(&model).unwrap();
        Self {
            api,
            url: url.into(),
            token: token.into(),
            model: model["id"].as_str().unwrap().into(),
        }
    }

    pub fn answer_url(&self) -> String {
        self.url.clone() + path(self.api)
    }

    /// A request with one tool, in which the user says `text`.
    pub fn request(&self, text: &str) -> Value {
        let (said, schema) = (
            json!([{"role": "user", "content": text}]),
            json!({"type": "object"}),
        );
        let function = json!({"name": "look", "parameters": schema});
        let mut body = match self.api {
            Messages => {
                json!({"messages": said, "max_tokens": 100, "tools": [{"name": "look", "input_schema": schema}]})
            }
            Responses => {
                json!({"input": said, "tools": [{"type": "function", "name": "look", "parameters": schema}]})
            }
            Chat | Ollama => {
                json!({"messages": said, "tools": [{"type": "function", "function": function}]})
            }
        };
        (body["model"], body["stream"]) = (self.model.as_str().into(), false.into());
        body
    }

    pub fn post(&self, suffix: &str, body: &Value) -> (u16, String) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let request = client.build().unwrap().post(self.answer_url() + suffix);
        let request = request.header("anthropic-version", "2023-06-01");
        RUNTIME.block_on(async {
            let reply = request
                .bearer_auth(&self.token)
                .json(body)
                .send()
                .await
                .unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        })
    }

    #[track_caller]
    pub fn ask(&self, body: &Value) -> Value {
        let (status, reply) = self.post("", body);
        assert_eq!(status, 200, "{reply}");
        serde_json::from_str(&reply).unwrap()
    }

    /// Adds the model's `reply` to `request`, with a text and a picture for each of its calls.
    pub fn go_on(&self, request: &mut Value, reply: &Value) {
        let (data, url) = (picture(), format!("data:image/png;base64,{}", picture()));
        let list = |value: &Value| value.as_array().unwrap().clone();
        let more: Vec<Value> = match self.api {
            Messages => {
                let source = json!({"type": "base64", "media_type": "image/png", "data": data});
                let content =
                    json!([{"type": "text", "text": "Seen."}, {"type": "image", "source": source}]);
                let calls = list(&reply["content"])
                    .into_iter()
                    .filter(|it| it["type"] == "tool_use");
                let results = calls.map(|it| json!({"type": "tool_result", "tool_use_id": it["id"], "content": content}));
                vec![
                    json!({"role": "assistant", "content": reply["content"]}),
                    json!({"role": "user", "content": Value::from_iter(results)}),
                ]
            }
            Responses => {
                let output = json!([{"type": "input_text", "text": "Seen."}, {"type": "input_image", "image_url": url}]);
                let calls = list(&reply["output"])
                    .into_iter()
                    .filter(|it| it["call_id"].is_string());
                let results = calls.map(|it| json!({"type": "function_call_output", "call_id": it["call_id"], "output": output}));
                list(&reply["output"]).into_iter().chain(results).collect()
            }
            Chat => {
                let said = reply["choices"][0]["message"].clone();
                let content = json!([{"type": "text", "text": "Seen."}, {"type": "image_url", "image_url": {"url": url}}]);
                let results = list(&said["tool_calls"]).into_iter();
                let results = results.map(
                    |it| json!({"role": "tool", "tool_call_id": it["id"], "content": content}),
                );
                [said].into_iter().chain(results).collect()
            }
            Ollama => {
                let results = list(&reply["message"]["tool_calls"]).into_iter();
                let results =
                    results.map(|_| json!({"role": "tool", "content": "Seen.", "images": [data]}));
                [reply["message"].clone()]
                    .into_iter()
                    .chain(results)
                    .collect()
            }
        };
        let key = if self.api == Responses {
            "input"
        } else {
            "messages"
        };
        request[key].as_array_mut().unwrap().extend(more);
    }
}

/// A model whose provider speaks `api`.
pub fn model(api: Dialect) -> &'static str {
    match api {
        Messages => "anthropic/claude-sonnet-5",
        Responses => "openai/gpt-6-sol",
        Chat => "openrouter/vendor/model",
        Ollama => "qwen3",
    }
}

/// From the address that a harness is given.
pub fn path(api: Dialect) -> &'static str {
    match api {
        Messages => "/v1/messages",
        Responses => "/responses",
        Chat => "/chat/completions",
        Ollama => "/api/chat",
    }
}

fn picture() -> String {
    BASE64_STANDARD.encode(png(32, 32))
}

fn pictures_in(request: &Request) -> usize {
    let messages = request.body["messages"].as_array().into_iter().flatten();
    let beside = messages.filter_map(|message| message["images"].as_array());
    request.pictures() + beside.map(Vec::len).sum::<usize>()
}

/// Runs `test` for each API of a harness and each other API of a provider.
fn for_each_pair(test: impl Fn(&World, &Relay, &Provider, Dialect)) {
    for ours in APIS {
        let mut world = speaking(ours);
        let providers = Providers::for_world(&mut world);
        write(world.path("Contract.md"), RULE);
        for theirs in APIS.into_iter().filter(|it| *it != ours) {
            let provider = providers.start(&world, theirs);
            test(&world, &Relay::of(&world, ours), provider, theirs);
        }
    }
}

/// Of the request that follows [`answers`]' calls.
#[track_caller]
fn assert_went_back(sent: &Request, ours: Dialect, theirs: Dialect) {
    assert!(sent.path.ends_with(path(theirs)), "{}", sent.path);
    assert_eq!(sent.complaint, None);
    let text = sent.text();
    for part in [RULE, answers::TEXT, "east", "west"] {
        assert_has(&text, part);
    }
    assert_eq!(text.matches("Seen.").count(), 2, "{text}");
    assert_lacks(&text, "lnk.");
    // Ollama's API has no field for a signature.
    if ours != Ollama {
        assert_has(&text, answers::THOUGHT);
        assert!(
            theirs == Ollama || text.contains(answers::SIGNATURE),
            "{text}"
        );
    }
}

#[test]
fn every_pair_of_apis_carries_reasoning_parallel_calls_pictures_usage_and_errors() {
    for_each_pair(|world, relay, provider, theirs| {
        assert_eq!(world.send("Hello.").ok(), "Noted.\n");
        assert_has(&provider.last().text(), RULE);

        let mut request = relay.request("Look around.");
        provider.will([answers::whole(theirs)]);
        let reply = relay.ask(&request);
        let counted = match relay.api {
            Messages => json!([
                reply["usage"]["cache_read_input_tokens"],
                reply["usage"]["output_tokens"]
            ]),
            Responses => json!([
                reply["usage"]["input_tokens_details"]["cached_tokens"],
                reply["usage"]["output_tokens"]
            ]),
            Chat => json!([
                reply["usage"]["prompt_tokens_details"]["cached_tokens"],
                reply["usage"]["completion_tokens"]
            ]),
            Ollama => json!([
                reply["prompt_eval_count"].as_u64().unwrap() - 30,
                reply["eval_count"]
            ]),
        };
        assert_eq!(counted, json!([if theirs == Ollama { 0 } else { 70 }, 9]));
        relay.go_on(&mut request, &reply);
        assert_has(&relay.ask(&request).to_string(), "Noted.");
        assert_went_back(&provider.last(), relay.api, theirs);
        assert_eq!(pictures_in(&provider.last()), 2);

        request["stream"] = true.into();
        provider.will([Answer::Status(400, "context size exceeded")]);
        let (status, error) = relay.post("", &request);
        let (wanted, words) = match relay.api {
            Messages => (400, "prompt is too long"),
            Responses => (200, r#""error":{"code":"context_length_exceeded""#),
            Chat => (400, r#""code":"context_length_exceeded""#),
            Ollama => (400, "exceeds the context length"),
        };
        assert_eq!(status, wanted);
        assert_has(&error, words);

        provider.will([Answer::FailsMidway("out of memory")]);
        assert_has(&world.send("Go on.").fails(), "out of memory");
    });
}

#[test]
fn the_budget_and_the_allowlist_hold_on_a_translated_route() {
    let mut world = speaking(Responses);
    let providers = Providers::for_world(&mut world);
    let provider = providers.start(&world, Messages);
    let relay = Relay::of(&world, Responses);
    let link = "http://127.0.0.1:9/picture.png";
    let mut request = relay.request("");
    request["input"][0]["content"] = json!([{"type": "input_image", "image_url": link}]);
    request["tools"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "web_search"}));
    request["service_tier"] = "priority".into();
    relay.ask(&request);
    for unwanted in [link, "web_search", "priority"] {
        assert_lacks(&provider.last().text(), unwanted);
    }
    assert_eq!(provider.last().tools().len(), 1);

    request["previous_response_id"] = "resp_1".into();
    let (status, error) = relay.post("", &request);
    assert_eq!((status, provider.requests().len()), (400, 1));
    assert_has(&error, "previous_response_id");

    world.lnk("agent config set budget.daily_usd 0.2").ok();
    world.send("Hello.").ok();
    assert!(provider.last().output_limit().unwrap() < 20_000);
    assert_eq!(crate::spending::recorded(&world), provider.counted());
    world.lnk("agent config set budget.daily_usd 0").ok();
    assert_has(&world.send("Again.").fails(), "budget");
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn claude_keeps_its_cache_and_its_thinking_and_the_chat_goes_on_elsewhere() {
    let mut world = speaking(Responses);
    let providers = Providers::for_world(&mut world);
    let provider = providers.start(&world, Messages);
    provider.serves(Model {
        thinks: true,
        ..Model::default()
    });
    let relay = Relay::of(&world, Responses);
    let mut request = relay.request(&"word ".repeat(8000));
    request["reasoning"] = json!({"effort": "high"});
    for _ in 0..3 {
        provider.will([Answer::Tool("look", json!({}))]);
        let reply = relay.ask(&request);
        relay.go_on(&mut request, &reply);
    }
    let (sent, [fresh, _, read, written]) = (provider.last(), provider.last().count);
    assert_eq!(provider.requests().len(), 3, "no signature was refused");
    assert_eq!(sent.text().matches("Hm.").count(), 2);
    assert_eq!(sent.body["output_config"]["effort"], "high");
    assert!(read > 8000 && fresh + written < 2000, "{:?}", sent.count);

    for api in [Chat, Responses] {
        providers.start(&world, api);
        let relay = Relay::of(&world, Responses);
        request["model"] = relay.model.as_str().into();
        relay.ask(&request);
        assert_eq!(provider.last().text().matches("Seen.").count(), 3);
        for unwanted in ["Hm.", "lnk."] {
            assert_lacks(&provider.last().text(), unwanted);
        }
    }
}

#[test]
fn tokens_are_counted_and_a_refused_setting_is_left_out_from_then_on() {
    let mut world = speaking(Messages);
    let providers = Providers::for_world(&mut world);
    let provider = providers.start(&world, Chat);
    let relay = Relay::of(&world, Messages);
    let mut request = relay.request(&"word ".repeat(8000));
    let count: Value = serde_json::from_str(&relay.post("/count_tokens", &request).1).unwrap();
    assert!((8000..12_000).contains(&count["input_tokens"].as_u64().unwrap()));

    provider.answers_by(|request| {
        let refusal = Answer::Status(
            400,
            "Unrecognized request argument supplied: reasoning_effort",
        );
        request.body.get("reasoning_effort").map(|_| refusal)
    });
    request["output_config"] = json!({"effort": "high"});
    relay.ask(&request);
    relay.ask(&request);
    let efforts = provider
        .requests()
        .into_iter()
        .map(|it| it.body["reasoning_effort"].clone());
    assert_eq!(Value::from_iter(efforts), json!(["high", null, null]));
}
