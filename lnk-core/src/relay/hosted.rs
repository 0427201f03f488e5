//! Making a request to a hosted model one whose cost has a bound, and that has the provider do
//! nothing but answer.

use serde_json::{Value, json};

use super::api::Api;

/// Settings that have the provider search, run code, answer several times, or charge more.
const EXTRAS: [&str; 17] = [
    "audio",
    "background",
    "best_of",
    "container",
    "context_management",
    "fallbacks",
    "inference_geo",
    "mcp_servers",
    "modalities",
    "n",
    "plugins",
    "prediction",
    "preset",
    "prompt",
    "service_tier",
    "speed",
    "web_search_options",
];
/// How the types begin of the tools that the harness itself runs.
const HARNESS_TOOLS: [&str; 8] = [
    "function",
    "custom",
    "apply_patch",
    "local_shell",
    "bash_",
    "computer",
    "memory_",
    "text_editor_",
];
/// Settings that bring in text which the provider has stored.
const STORED: [&str; 2] = ["previous_response_id", "conversation"];
/// Parts whose bytes say nothing of their tokens.
const OPAQUE: [&str; 7] = [
    "document",
    "file",
    "input_audio",
    "input_file",
    "input_video",
    "item_reference",
    "video_url",
];
const IMAGES: [&str; 3] = ["image", "image_url", "input_image"];
/// Where a part may name something for the provider to fetch.
const LINKS: [&str; 7] = [
    "/source/url",
    "/image_url",
    "/image_url/url",
    "/video_url",
    "/video_url/url",
    "/file_url",
    "/file/file_data",
];
/// What a provider adds to a prompt, as to explain the tools.
const FRAME_TOKENS: u64 = 1000;
const CLAUDE_IMAGE_TOKENS: u64 = 5000;
const IMAGE_TOKENS: u64 = 50_000;

/// Takes out whatever would be a way around the budget or the network setting.
pub fn restrict(api: &dyn Api, request: &mut Value) {
    let Some(fields) = request.as_object_mut() else {
        return;
    };
    fields.retain(|key, _| !EXTRAS.contains(&key.as_str()));
    if let Some(Value::Array(tools)) = fields.get_mut("tools") {
        tools.retain(is_harness_tool);
        if tools.is_empty() {
            fields.retain(|key, _| key != "tools" && key != "tool_choice");
        }
    }
    each_part(request.get_mut(api.messages_key()), &mut |part| {
        let mut links = LINKS.iter().filter_map(|at| part.pointer(at)?.as_str());
        if links.any(|link| !link.starts_with("data:")) {
            let is_input = part["type"]
                .as_str()
                .is_some_and(|it| it.starts_with("input_"));
            let kind = if is_input { "input_text" } else { "text" };
            *part = json!({"type": kind, "text": "[A link was here. Download the file and attach it instead.]"});
        }
    });
}

fn is_harness_tool(tool: &Value) -> bool {
    match (tool["type"].as_str(), tool["tools"].as_array()) {
        (Some("namespace"), Some(tools)) => tools.iter().all(is_harness_tool),
        (Some(kind), _) => HARNESS_TOOLS.iter().any(|start| kind.starts_with(start)),
        (None, _) => true,
    }
}

/// The most tokens that the model can read in `request`: no token is shorter than a byte.
pub fn input_bound(api: &dyn Api, request: &mut Value) -> Option<u64> {
    let image_tokens = if is_claude(request) {
        CLAUDE_IMAGE_TOKENS
    } else {
        IMAGE_TOKENS
    };
    let mut is_opaque = STORED.iter().any(|key| !request[key].is_null());
    let mut tokens = request.to_string().len() as u64 + FRAME_TOKENS;
    each_part(request.get_mut(api.messages_key()), &mut |part| {
        let kind = part["type"].as_str().unwrap_or_default();
        is_opaque |= OPAQUE.contains(&kind);
        if IMAGES.contains(&kind) {
            let data = [
                &part["source"]["data"],
                &part["image_url"]["url"],
                &part["image_url"],
            ];
            let data = data.into_iter().find_map(Value::as_str).unwrap_or_default();
            tokens = tokens + image_tokens - data.len() as u64;
        }
    });
    (!is_opaque).then_some(tokens)
}

pub fn caches_for_an_hour(request: &Value) -> bool {
    has_field(request, &|key, value| key == "ttl" && value == "1h")
}

/// Claude caches only up to a marker, and a harness that does not know whom it speaks to through
/// Chat Completions sets none. Marks the system prompt and the end of the conversation.
pub fn mark_for_caching(request: &mut Value) {
    if !is_claude(request) || has_field(request, &|key, _| key == "cache_control") {
        return;
    }
    let Some(Value::Array(messages)) = request.get_mut("messages") else {
        return;
    };
    let mut contents = messages.iter_mut().filter_map(|it| it.get_mut("content"));
    for content in [contents.next(), contents.next_back()]
        .into_iter()
        .flatten()
    {
        if content.as_str().is_some_and(|text| !text.is_empty()) {
            *content = json!([{"type": "text", "text": content.take()}]);
        }
        let mut parts = content.as_array_mut().into_iter().flatten();
        if let Some(part) = parts.rfind(|part| part["type"] == "text") {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
    }
}

fn is_claude(request: &Value) -> bool {
    request["model"]
        .as_str()
        .is_some_and(|id| id.contains("claude"))
}

/// Visits the messages and their parts, but not the arguments of a tool call, which are free-form.
fn each_part(value: Option<&mut Value>, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Some(Value::Array(items)) => items.iter_mut().for_each(|it| each_part(Some(it), visit)),
        Some(part @ Value::Object(_)) => {
            visit(part);
            for key in ["content", "output", "source"] {
                each_part(part.get_mut(key), visit);
            }
        }
        _ => {}
    }
}

fn has_field(value: &Value, is_it: &impl Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_field(item, is_it)),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| is_it(key, value) || has_field(value, is_it)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use link_plugin::manifest::Dialect;

    use super::*;
    use crate::relay::api;

    #[test]
    fn an_image_counts_by_its_kind_and_what_cannot_be_sized_has_no_bound() {
        let bound = |part: Value| {
            let result = json!({"type": "tool_result", "content": [part]});
            let mut request = json!({"model": "claude", "messages": [{"content": [result]}]});
            input_bound(api::of(Dialect::AnthropicMessages), &mut request)
        };
        let image = |size| json!({"type": "image", "source": {"data": "A".repeat(size)}});
        assert_eq!(bound(image(4)), bound(image(1 << 20)));
        assert!(bound(image(4)) > Some(CLAUDE_IMAGE_TOKENS));
        assert!(bound(json!({"type": "text", "text": "猫".repeat(9000)})) > Some(27_000));
        assert_eq!(bound(json!({"type": "document"})), None);
    }

    #[test]
    fn a_harnesss_own_cache_markers_are_left_alone() {
        let part = json!({"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}});
        let own = json!({"model": "anthropic/claude", "messages": [{"content": [part]}, {"content": "b"}]});
        let mut request = own.clone();
        mark_for_caching(&mut request);
        assert_eq!(request, own);
    }
}
