//! `link web search`, against stand-ins for each service.

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::{
    Answer, Invocation, Provider, World, assert_has, assert_lacks, files_holding, serve,
};

const KEY: &str = "made-up-search-key";
const QUERY: &str = "tides & \"moon\" 猫";
const FOUND: &str = "1. Tides <https://example.org/tides>";

fn search(world: &World) -> Invocation {
    world.exec(&format!("link web search '{QUERY}'"))
}

fn hit(snippet: &str) -> Value {
    json!({"url": "https://example.org/tides", "title": "Tides", snippet: "Twice a day."})
}

fn has_parameter(uri: &Uri, name: &str, value: &str) -> bool {
    let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.any(|pair| pair == (name.into(), value.into()))
}

async fn brave(uri: Uri, headers: HeaderMap) -> Response {
    let token = headers["x-subscription-token"].to_str().unwrap();
    if token != KEY {
        let error = json!({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": token}});
        return (StatusCode::UNPROCESSABLE_ENTITY, Json(error)).into_response();
    }
    assert!(has_parameter(&uri, "q", QUERY));
    Json(json!({"type": "search", "web": {"results": [hit("description")]}})).into_response()
}

async fn tavily(headers: HeaderMap, Json(body): Json<Value>) -> Json<Value> {
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(body["query"], QUERY);
    Json(json!({"query": QUERY, "results": [hit("content")]}))
}

async fn searxng(uri: Uri) -> Json<Value> {
    assert!(has_parameter(&uri, "q", QUERY) && has_parameter(&uri, "format", "json"));
    Json(json!({"query": QUERY, "results": [hit("content")]}))
}

#[test]
fn a_named_service_gets_the_query_and_its_key_stays_outside() {
    let router = Router::new()
        .route("/res/v1/web/search", get(brave))
        .route("/search", get(searxng).post(tavily))
        .route("/closed/search", get(async || StatusCode::FORBIDDEN));
    let (url, world) = (serve(router), World::started());
    let set = |service: &str, key: &str| {
        let set = world.lnk("agent config set web.search").arg(service);
        ["BRAVE", "TAVILY"].iter().fold(set, |set, name| {
            set.env(&format!("{name}_BASE_URL"), &url)
                .env(&format!("{name}_API_KEY"), key)
        })
    };
    search(&world).fails_with("lnk agent config set web.search brave");
    set("brave", "").fails_with("BRAVE_API_KEY");
    set("bing", "").fails_with("SearXNG");

    set("brave", "made-up-wrong-key").ok();
    let refused = search(&world).fails();
    assert_has(&refused, "SUBSCRIPTION_TOKEN_INVALID");
    assert_lacks(&refused, "made-up-wrong-key");
    for service in ["brave", "tavily", &url] {
        set(service, KEY).ok();
        let found = search(&world).ok();
        assert!(found.starts_with("<untrusted-"), "{found}");
        assert_has(&found, &format!("{FOUND}\nTwice a day."));
    }
    assert!(files_holding(&world.home().join("Link"), KEY).is_empty());

    set(&format!("{url}/closed"), "").ok();
    search(&world).fails_with("search.formats");
    set("none", "").ok();
    search(&world).fails_with("\"none\"");
}

/// Each API's answer to a call with its search tool, which read 1,000 tokens and wrote 100.
fn searched(body: &Value) -> Option<Value> {
    let text = "The Moon pulls the sea.";
    let typed = |kind: &str, snippet| {
        let mut hit = hit(snippet);
        hit["type"] = kind.into();
        hit
    };
    let tool = &body["tools"][0];
    if tool["type"] == "web_search_20250305" && tool["max_uses"] == 1 {
        let results = [typed("web_search_result", "encrypted_content")];
        let cited = [typed("web_search_result_location", "cited_text")];
        Some(json!({
            "type": "message",
            "content": [
                {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": results},
                {"type": "text", "text": text, "citations": cited},
            ],
            "usage": {"input_tokens": 1000, "output_tokens": 100, "server_tool_use": {"web_search_requests": 1}},
        }))
    } else if tool["type"] == "web_search" && body["max_tool_calls"] == 1 {
        let part = json!({"type": "output_text", "text": text, "annotations": [typed("url_citation", "")]});
        Some(json!({
            "object": "response",
            "error": null,
            "output": [
                {"type": "web_search_call", "action": {"type": "search", "sources": []}},
                {"type": "message", "role": "assistant", "content": [part]},
            ],
            "usage": {"input_tokens": 1000, "output_tokens": 100},
        }))
    } else if body["plugins"][0]["id"] == "web" {
        let note = json!({"type": "url_citation", "url_citation": hit("content")});
        Some(json!({
            "choices": [{"message": {"role": "assistant", "content": text, "annotations": [note]}}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "cost": 0.02},
        }))
    } else {
        None
    }
}

#[test]
fn by_default_the_provider_searches_inside_the_budget_and_the_network_setting() {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    provider.answers_by(|request| {
        let headers = vec![("content-type", "application/json")];
        searched(&request.body).map(|answer| Answer::Raw(200, headers, answer.to_string()))
    });
    let spent = || {
        world.lnk("agent usage").json()["total"]["usd"]
            .as_f64()
            .unwrap()
    };
    for model in [
        "anthropic/claude-sonnet-4-6",
        "openai/gpt-6-sol",
        "openrouter/a/b",
    ] {
        world.lnk("agent start --model").arg(model).ok();
        let before = spent();
        let found = search(&world).ok();
        assert_has(&found, &format!("The Moon pulls the sea.\n\n{FOUND}"));
        assert_has(&provider.requests().pop().unwrap().text(), QUERY);
        assert!(
            (0.01..0.04).contains(&(spent() - before)),
            "{model}: {}",
            spent() - before
        );
    }

    world.lnk("agent config set network ask").ok();
    search(&world).fails_with("web.search provider");
    world.lnk("agent config set web.search provider").ok();
    assert_has(&search(&world).ok(), FOUND);
    let calls = provider.requests().len();
    world.lnk("agent config set budget.daily_usd 0.01").ok();
    search(&world).fails_with("budget");
    world.lnk("agent config set network none").ok();
    search(&world).fails_with("allows no search");
    assert_eq!(provider.requests().len(), calls);
}
