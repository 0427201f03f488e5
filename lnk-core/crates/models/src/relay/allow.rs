//! What may be in a request to a hosted model: all that leaves the provider nothing to do but
//! answer. Anything else could pass the budget or the network setting.
//!
//! The lists follow the types of the providers' Python SDKs: `anthropic` 2.25, `openai` 3.77 and
//! `openrouter` 1.3.

use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use super::{api, parts};

const MESSAGES_FIELDS: &[&str] = &[
    "cache_control",
    "diagnostics",
    "max_tokens",
    "messages",
    "metadata",
    "model",
    "output_config",
    "output_format",
    "stop_sequences",
    "stream",
    "system",
    "temperature",
    "thinking",
    "thread",
    "tool_choice",
    "tools",
    "top_k",
    "top_p",
];
const RESPONSES_FIELDS: &[&str] = &[
    "client_metadata",
    "conversation",
    "include",
    "input",
    "instructions",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "model",
    "parallel_tool_calls",
    "previous_response_id",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning",
    "safety_identifier",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];
const CHAT_FIELDS: &[&str] = &[
    "cache_control",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "messages",
    "metadata",
    "min_p",
    "model",
    "parallel_tool_calls",
    "presence_penalty",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "provider",
    "reasoning",
    "reasoning_effort",
    "repetition_penalty",
    "response_format",
    "safety_identifier",
    "seed",
    "session_id",
    "stop",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "tool_choice",
    "tools",
    "top_a",
    "top_k",
    "top_logprobs",
    "top_p",
    "user",
    "verbosity",
    // How other servers with this API are told whether to think.
    "chat_template_kwargs",
    "enable_thinking",
    "include_reasoning",
    "thinking",
];
/// Anthropic's tools that the harness runs. Each type is one of these and a date.
const MESSAGES_TOOLS: [&str; 7] = [
    "bash",
    "browser_toolset",
    "computer",
    "computer_toolset",
    "memory",
    "text_editor",
    "wait",
];
/// All that a tool with no type may have. Gemini writes its own tools as a bare key.
const UNTYPED_TOOL_FIELDS: [&str; 9] = [
    "cache_control",
    "defer_loading",
    "description",
    "eager_input_streaming",
    "input_examples",
    "input_schema",
    "name",
    "strict",
    "type",
];
/// Where a part may name something for the provider to fetch.
const LINKS: [&[&str]; 8] = [
    &["source", "url"],
    &["image_url"],
    &["image_url", "url"],
    &["video_url"],
    &["video_url", "url"],
    &["audio_url"],
    &["file_url"],
    &["file", "file_data"],
];
const TOOL_LISTS: [&[&str]; 4] = [
    &["tools"],
    &["tools", "add"],
    &["tools", "replace"],
    &["tool_changes"],
];
const NO_LINK: &str = "[A link was here. Download the file and attach it instead.]";
const NO_TOOL: &str = "[A tool that the provider would run was left out here.]";

/// Takes out whatever is not listed.
pub fn restrict(dialect: Dialect, request: &mut Value) {
    let allowed = match dialect {
        Dialect::AnthropicMessages => MESSAGES_FIELDS,
        Dialect::OpenaiResponses => RESPONSES_FIELDS,
        Dialect::OpenaiChat | Dialect::Ollama => CHAT_FIELDS,
    };
    let Some(fields) = request.as_object_mut() else {
        return;
    };
    fields.retain(|key, _| {
        let is_allowed = allowed.contains(&key.as_str());
        if !is_allowed {
            tracing::debug!("model: left {key:?} out of a request");
        }
        is_allowed
    });
    // Link knows the price only of the default lifetime.
    if let Some(Value::Object(options)) = fields.get_mut("prompt_cache_options") {
        options.retain(|key, ttl| key != "ttl" || ttl == "30m");
    }
    if dialect == Dialect::OpenaiResponses {
        // With none, the project's own default applies, which may cost twice as much.
        fields.insert("service_tier".into(), "default".into());
    }
    let api = api::of(dialect);
    for key in [api.messages_key()].into_iter().chain(api.system_key()) {
        parts::each(request.get_mut(key), &mut |part| {
            restrict_part(dialect, part)
        });
    }
    restrict_offered(dialect, request);
}

/// The request's own list of tools, and its choice among all that are left.
fn restrict_offered(dialect: Dialect, request: &mut Value) {
    let searches = |request: &Value| {
        let mut tools = request["tools"].as_array().into_iter().flatten();
        tools.any(|tool| parts::kind(tool).starts_with("tool_search"))
    };
    let could_search = searches(request);
    retain_tools(dialect, request.get_mut("tools"));
    if could_search && !searches(request) {
        // The model could never find a deferred tool now.
        request.get_mut("tools").into_iter().for_each(load_at_once);
    }
    let offered = Vec::from_iter(api::tools_in(request));
    let is_offered = |choice: &Value| match parts::kind(choice) {
        "" | "auto" | "any" | "none" | "function" | "custom" | "allowed_tools" => true,
        "tool" => offered.iter().any(|tool| tool["name"] == choice["name"]),
        kind => offered.iter().any(|tool| tool["type"] == kind),
    };
    let choice = &request["tool_choice"];
    let among = choice["tools"].as_array().into_iter().flatten();
    let may_choose = !offered.is_empty() && [choice].into_iter().chain(among).all(is_offered);
    if let Some(fields) = request.as_object_mut() {
        fields.retain(|key, value| match key.as_str() {
            "tools" => !value[0].is_null(),
            "tool_choice" => may_choose,
            _ => true,
        });
    }
}

fn load_at_once(tools: &mut Value) {
    for tool in tools.as_array_mut().into_iter().flatten() {
        if let Some(fields) = tool.as_object_mut() {
            fields.shift_remove("defer_loading");
            fields.get_mut("tools").into_iter().for_each(load_at_once);
        }
    }
}

/// A conversation can bring in tools too, and links.
fn restrict_part(dialect: Dialect, part: &mut Value) {
    // Not `Value::pointer`, which allocates: a long chat has thousands of parts.
    for keys in TOOL_LISTS {
        retain_tools(dialect, keys.iter().try_fold(&mut *part, Value::get_mut));
    }
    let link_at = |keys: &[&str]| keys.iter().try_fold(&*part, Value::get)?.as_str();
    let mut links = LINKS.into_iter().filter_map(link_at);
    if links.any(|link| !link.starts_with("data:")) {
        parts::replace(part, NO_LINK);
    } else if part["type"] == "tool_addition" && !admit_tool(dialect, part) {
        *part = json!({"type": "text", "text": NO_TOOL});
    }
}

fn retain_tools(dialect: Dialect, list: Option<&mut Value>) {
    if let Some(Value::Array(tools)) = list {
        tools.retain_mut(|tool| admit_tool(dialect, tool));
    }
}

/// Whether the harness itself runs `tool`, once it has been stripped of anything else.
fn admit_tool(dialect: Dialect, tool: &mut Value) -> bool {
    use Dialect::{AnthropicMessages as Messages, OpenaiResponses as Responses};

    let admit_inner = |tool: &mut Value, key| {
        tool.get_mut(key)
            .is_some_and(|inner| admit_tool(dialect, inner))
    };
    let has_only = |key: &str| tool.as_object().is_some_and(|it| it.keys().eq([key]));
    match (dialect, parts::kind(tool)) {
        (_, "function" | "custom")
        | (Messages, "tool_reference" | "tool_removal")
        | (Responses, "apply_patch" | "computer" | "computer_use_preview" | "local_shell") => true,
        (Responses, "tool_search" | "video_read") => tool["execution"] == "client",
        (Responses, "shell") => {
            tool["environment"].is_null() || tool["environment"]["type"] == "local"
        }
        (Responses, "namespace") => {
            retain_tools(dialect, tool.get_mut("tools"));
            !tool["tools"][0].is_null()
        }
        (Responses, "") if has_only("reference") => true,
        (Responses, "") if has_only("definition") => admit_inner(tool, "definition"),
        (Messages, "tool_addition") => admit_inner(tool, "tool"),
        (Messages, "tool_definition") => admit_inner(tool, "definition"),
        (Messages, "") => {
            if let Some(fields) = tool.as_object_mut() {
                fields.retain(|key, _| UNTYPED_TOOL_FIELDS.contains(&key.as_str()));
            }
            tool["name"].is_string()
        }
        (Messages, kind) => kind.rsplit_once('_').is_some_and(|(name, date)| {
            MESSAGES_TOOLS.contains(&name) && date.parse::<u32>().is_ok()
        }),
        _ => false,
    }
}
