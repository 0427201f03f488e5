//! A search by the provider of the agent's model: one short call with that provider's search tool.

use link_plugin::manifest::Dialect;
use lnk_agent::model::Provider;
use lnk_agent::text::excerpt;
use serde_json::{Value, json};

use super::error::SearchError;
use super::found::{Found, items};

/// The results are read as input, so this much is set aside for them.
pub const MAX_INPUT_TOKENS: u64 = 40_000;
/// Reasoning counts too.
pub const MAX_OUTPUT_TOKENS: u64 = 4000;

/// The endpoint and the body of a call that searches at most once. `None` if there is no such call,
/// as at a gateway that has only OpenAI's Chat API.
pub fn request(
    provider: &Provider,
    dialect: Dialect,
    model: &str,
    query: &str,
) -> Option<(&'static str, Value)> {
    let prompt = format!(
        "Search the web once for the query below. Then say in at most 150 words what the results \
         say about it, and cite them.\n\nQuery: {query}"
    );
    let messages = json!([{"role": "user", "content": prompt}]);
    Some(match dialect {
        Dialect::AnthropicMessages => {
            let tool = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 1});
            let body = json!({
                "model": model,
                "max_tokens": MAX_OUTPUT_TOKENS,
                "messages": messages,
                "tools": [tool],
            });
            ("/messages", body)
        }
        Dialect::OpenaiResponses => {
            let body = json!({
                "model": model,
                "max_output_tokens": MAX_OUTPUT_TOKENS,
                "input": messages,
                "tools": [{"type": "web_search", "search_context_size": "low"}],
                "tool_choice": "required",
                "max_tool_calls": 1,
                "include": ["web_search_call.action.sources"],
                "store": false,
            });
            ("/responses", body)
        }
        Dialect::OpenaiChat if provider.as_str() == "openrouter" => {
            // The engine is named, since a model's own search may run any number of times.
            let plugin = json!({"id": "web", "engine": "exa", "max_results": 5});
            // The plugin searches for the user's message as it is.
            let body = json!({
                "model": model,
                "max_tokens": MAX_OUTPUT_TOKENS,
                "messages": [
                    {"role": "system", "content": "Answer from the results, in at most 150 words."},
                    {"role": "user", "content": query},
                ],
                "plugins": [plugin],
            });
            ("/chat/completions", body)
        }
        Dialect::OpenaiChat | Dialect::Ollama => return None,
    })
}

/// The pages that the model cited come first.
pub fn results(dialect: Dialect, answer: &[u8]) -> Result<Found, SearchError> {
    let answer = serde_json::from_slice::<Value>(answer);
    let answer = answer.map_err(|_| SearchError::Malformed("the provider"))?;
    let failed = |cause| Err(SearchError::Failed(excerpt(cause, 300)));
    if let Some(cause) = answer["error"]["message"].as_str() {
        return failed(cause);
    }
    let mut found = Found::default();
    match dialect {
        Dialect::AnthropicMessages => {
            let blocks = items(&answer["content"]);
            let searches = || blocks.iter().map(|block| &block["content"]);
            let failure = searches().find_map(|it| it["error_code"].as_str());
            if let Some(code) = failure.filter(|_| !searches().any(Value::is_array)) {
                return failed(code);
            }
            let mut texts = blocks.rsplit(|block| block["type"] == "web_search_tool_result");
            cite(&mut found, texts.next().unwrap_or_default(), "citations");
            found.add(searches().flat_map(items), "page_age");
        }
        Dialect::OpenaiResponses => {
            let output = items(&answer["output"]);
            for message in output.iter().filter(|item| item["type"] == "message") {
                cite(&mut found, items(&message["content"]), "annotations");
            }
            let sources = output.iter().flat_map(|it| items(&it["action"]["sources"]));
            found.add(sources, "snippet");
        }
        Dialect::OpenaiChat | Dialect::Ollama => {
            let message = &answer["choices"][0]["message"];
            found.summary = message["content"].as_str().unwrap_or_default().into();
            let notes = items(&message["annotations"]).iter();
            found.add(notes.map(|note| &note["url_citation"]), "content");
        }
    }
    Ok(found)
}

/// Takes the text of `blocks`, and the pages that they list under `key`.
fn cite(found: &mut Found, blocks: &[Value], key: &str) {
    for block in blocks {
        found.summary += block["text"].as_str().unwrap_or_default();
        found.add(items(&block[key]), "cited_text");
    }
}
