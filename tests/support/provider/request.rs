//! A request, as the provider got it.

use axum::http::HeaderMap;
use serde_json::Value;

use super::Count;
use super::api::{Api, Endpoint};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// Why it was refused as invalid. A failure that a test asked for is none.
    pub complaint: Option<String>,
    /// What it was billed.
    pub count: Count,
    /// Those of its cache writes that last an hour.
    pub written_for_long: u64,
}

impl Request {
    /// Every string in the request, one to a line.
    pub fn text(&self) -> String {
        strings(&self.body).join("\n")
    }

    /// Every string that follows the model's last message.
    pub fn newest_text(&self) -> String {
        let mut runs = self.messages().rsplit(|it| it["role"] == "assistant");
        let newest = runs.next().unwrap_or_default();
        Vec::from_iter(newest.iter().flat_map(strings)).join("\n")
    }

    pub fn output_limit(&self) -> Option<u64> {
        let keys = ["max_tokens", "max_output_tokens", "max_completion_tokens"];
        keys.iter().find_map(|key| self.body[key].as_u64())
    }

    pub fn pictures(&self) -> usize {
        let prompt = super::prompt::blocks(&self.body);
        prompt.iter().map(|block| block.pictures.len()).sum()
    }

    /// Whether a turn made it. Most of a harness's side calls come without tools.
    pub fn is_turns(&self) -> bool {
        let has_tools = self.body["tools"].is_array() || self.body["input"][0]["tools"].is_array();
        has_tools && matches!(Api::at(&self.path), Some((_, Endpoint::Answer)))
    }

    /// The tools that the model may call, by name. A deferred one counts once it has been found.
    pub fn tools(&self) -> Vec<(String, &Value)> {
        let parts = Vec::from_iter(self.messages().iter().flat_map(|it| items(&it["content"])));
        let results = parts.iter().flat_map(|part| items(&part["content"]));
        let found = results.map(|part| &part["tool_name"]);
        let found = Vec::from_iter(found.chain(parts.iter().map(|part| &part["tool"]["name"])));
        let is_loaded =
            |tool: &Value| tool["defer_loading"] != true || found.contains(&&tool["name"]);

        let mut tools = named(items(&self.body["tools"]));
        tools.retain(|(_, tool)| is_loaded(tool));
        for item in self.messages() {
            let added = named(items(&item["tools"])).into_iter();
            tools.extend(
                added.filter(|(_, tool)| item["type"] == "tool_search_output" || is_loaded(tool)),
            );
        }
        let defined = parts
            .iter()
            .filter_map(|part| part["tool"].get("definition"));
        tools.extend(named(defined));
        tools
    }

    pub(super) fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name).and_then(|it| it.to_str().ok());
        value.unwrap_or_default()
    }

    pub(super) fn model(&self) -> &str {
        text(&self.body["model"])
    }

    fn messages(&self) -> &[Value] {
        items(self.body.get("messages").unwrap_or(&self.body["input"]))
    }
}

fn named<'a>(tools: impl IntoIterator<Item = &'a Value>) -> Vec<(String, &'a Value)> {
    let name = |tool: &'a Value| {
        let names = [&tool["name"], &tool["function"]["name"], &tool["type"]];
        names
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or_default()
    };
    let mut named = Vec::new();
    for tool in tools {
        if tool["type"] != "namespace" {
            named.push((name(tool).to_owned(), tool));
        }
        for inner in items(&tool["tools"]) {
            named.push((format!("{}/{}", name(tool), name(inner)), inner));
        }
    }
    named
}

/// The items of an array. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(object) => object.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
