//! OpenAI's Responses API. The fields are those of its Python SDK, 3.77.

use serde_json::{Value, json};

use super::Model;
use super::api::{Api, Checked, Complaint, ensure};
use super::prompt::{self, Block};
use super::reply::{Content, Ending, Forms, Reply};
use super::request::{Request, items, text};

const API: Api = Api::Responses;
/// OpenAI's own Codex sends `client_metadata`, which the SDK lacks.
const FIELDS: &str = "access_programs background background_options client_metadata \
    context_management conversation image include instructions max_output_tokens max_tool_calls \
    metadata moderation parallel_tool_calls previous_response_id prompt prompt_cache_key \
    prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier \
    storage_routing store stream stream_options temperature text tool_choice tools top_logprobs \
    top_p truncation user";
const FUNCTION_FIELDS: &str =
    "allowed_callers defer_loading description output_schema parameters strict";
/// Those that need nothing stored or run at the provider.
const ITEMS: &str = "message function_call function_call_output custom_tool_call \
    custom_tool_call_output tool_search_call tool_search_output additional_tools reasoning \
    compaction configuration_update local_shell_call local_shell_call_output shell_call \
    shell_call_output apply_patch_call apply_patch_call_output computer_call computer_call_output";
const MIN_OUTPUT_TOKENS: u64 = 16;
pub const OVERFLOW: &str = "context_length_exceeded";

pub fn check(request: &Request) -> Checked {
    let body = &request.body;
    API.shape("", body, "model input", FIELDS)?;
    let (input, tools) = (items(&body["input"]), items(&body["tools"]));
    check_tools("tools", tools)?;
    let inner = tools.iter().flat_map(|tool| items(&tool["tools"]));
    let defers = tools
        .iter()
        .chain(inner)
        .any(|tool| tool["defer_loading"] == true);
    ensure(
        !defers || tools.iter().any(|tool| tool["type"] == "tool_search"),
        || "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search.".into(),
    )?;
    for (n, item) in input.iter().enumerate() {
        check_item(&format!("input[{n}]"), item)?;
    }
    check_pairs(input)
}

pub fn check_limits(model: Model, request: &Request, prompt: &[Block]) -> Checked {
    if let Some(asked) = request.output_limit() {
        let wrong = |how: &str, expected: String| {
            format!(
                "Invalid 'max_output_tokens': integer {how} value. Expected a value {expected}, but got {asked} instead."
            )
        };
        ensure(asked >= MIN_OUTPUT_TOKENS, || {
            wrong("below minimum", format!(">= {MIN_OUTPUT_TOKENS}"))
        })?;
        ensure(asked <= model.max_output, || {
            wrong("above maximum", format!("<= {}", model.max_output))
        })?;
    }
    if prompt::tokens(prompt) > model.window {
        let message = "Your input exceeds the context window of this model. Please adjust your input and try again.";
        return Err(Complaint::new(message).code(OVERFLOW));
    }
    Ok(())
}

fn check_tools(at: &str, tools: &[Value]) -> Checked {
    tools.iter().enumerate().try_for_each(|(n, tool)| {
        let at = format!("{at}[{n}]");
        match text(&tool["type"]) {
            "function" => API.shape(&at, tool, "type name", FUNCTION_FIELDS),
            "custom" => API.requires(&at, tool, "name"),
            "namespace" => {
                API.shape(&at, tool, "type name description tools", "")?;
                check_tools(&format!("{at}.tools"), items(&tool["tools"]))
            }
            _ => API.requires(&at, tool, "type"),
        }
    })
}

fn check_item(at: &str, item: &Value) -> Checked {
    match text(&item["type"]) {
        "" | "message" => {
            API.shape(at, item, "role content", "id phase status type")?;
            API.one_of(at, item, "role", "assistant system developer user")?;
            let kinds = match text(&item["role"]) {
                "assistant" => "output_text refusal",
                _ => "input_text input_image input_file",
            };
            let mut parts = items(&item["content"]).iter().enumerate();
            parts.try_for_each(|(n, part)| {
                API.one_of(&format!("{at}.content[{n}]"), part, "type", kinds)
            })
        }
        "function_call" => API.shape(
            at,
            item,
            "type call_id name arguments",
            "async caller id namespace status",
        ),
        "function_call_output" => API.shape(
            at,
            item,
            "type output",
            "call_id caller id name namespace status",
        ),
        "additional_tools" | "tool_search_output" => {
            API.requires(at, item, "tools")?;
            check_tools(&format!("{at}.tools"), items(&item["tools"]))
        }
        _ => API.one_of(at, item, "type", ITEMS),
    }
}

fn check_pairs(input: &[Value]) -> Checked {
    let mut open = Vec::new();
    for item in input.iter().filter(|item| item["call_id"].is_string()) {
        let id = text(&item["call_id"]);
        if text(&item["type"]).ends_with("_output") {
            ensure(open.contains(&id), || {
                format!("No tool call found for function call output with call_id {id}.")
            })?;
            open.retain(|it| *it != id);
        } else {
            open.push(id);
        }
    }
    ensure(open.is_empty(), || {
        format!("No tool output found for function call {}.", open[0])
    })
}

pub fn forms(reply: &Reply) -> Forms {
    let (begun, deltas, item) = output(reply);
    let (status, reason) = match reply.ending {
        Ending::Whole => ("completed", None),
        Ending::Cut => ("incomplete", Some("max_output_tokens")),
        Ending::Refused => ("incomplete", Some("content_filter")),
    };
    let (input, output) = (reply.input, reply.output_tokens);
    let lifetimes = json!({"ttl_30m_tokens": input.written - input.written_for_long, "ttl_12h_tokens": input.written_for_long});
    let usage = json!({
        "input_tokens": input.total(), "output_tokens": output, "total_tokens": input.total() + output,
        "input_tokens_details": {"cached_tokens": input.read, "cache_write_tokens": input.written, "cache_write_tokens_details": lifetimes},
        "output_tokens_details": {"reasoning_tokens": 0},
    });
    let id = format!("resp_{}", reply.serial);
    let whole = json!({
        "id": id, "object": "response", "model": reply.model, "status": status, "output": [item], "usage": usage,
        "incomplete_details": reason.map(|reason| json!({"reason": reason})),
    });
    let mut opening = vec![
        json!({"type": "response.created", "response": {"id": id, "status": "in_progress", "output": []}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": begun}),
    ];
    opening.extend(deltas);
    let closing = vec![
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": format!("response.{status}"), "response": whole}),
    ];
    Forms {
        whole,
        opening,
        closing,
    }
}

/// The reply's one item: as it begins, the events that fill it, and whole.
fn output(reply: &Reply) -> (Value, Vec<Value>, Value) {
    let serial = reply.serial;
    match &reply.content {
        Content::Text(text) => {
            let id = format!("msg_{serial}");
            let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
            let item = |content| json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content});
            let deltas = vec![
                json!({"type": "response.content_part.added", "item_id": id, "output_index": 0, "content_index": 0, "part": part("")}),
                json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0, "delta": text}),
            ];
            (item(json!([])), deltas, item(json!([part(text)])))
        }
        Content::Call { name, kind, input } => {
            let (namespace, name) = name.split_once('/').unwrap_or(("", name));
            let mut item = match kind.as_str() {
                "tool_search" => {
                    json!({"type": "tool_search_call", "execution": "client", "arguments": input})
                }
                "custom" => {
                    json!({"type": "custom_tool_call", "id": format!("ctc_{serial}"), "name": name, "input": input})
                }
                _ => {
                    json!({"type": "function_call", "id": format!("fc_{serial}"), "name": name, "arguments": input.to_string()})
                }
            };
            item["call_id"] = format!("call_{serial}").into();
            if !namespace.is_empty() {
                item["namespace"] = namespace.into();
            }
            let mut begun = item.clone();
            if item["arguments"].is_string() {
                begun["arguments"] = "".into();
            }
            (begun, Vec::new(), item)
        }
    }
}
