//! `link web search`, against stand-ins for each service.

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::{Invocation, World, assert_has, assert_lacks, files_holding, serve};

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
