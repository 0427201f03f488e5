//! Chat Completions. The fields are those of OpenAI's Python SDK, 3.77, and OpenRouter's, 1.3.

use serde_json::{Value, json};

use super::Model;
use super::api::{Api, Checked, Complaint, ensure};
use super::prompt::{self, Block};
use super::reply::{Content, Ending, Forms, Reply};
use super::request::{Request, items, text};
use super::responses::OVERFLOW;

const FIELDS: &str = "audio frequency_penalty function_call functions logit_bias logprobs \
    max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls \
    prediction presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention \
    reasoning_effort response_format safety_identifier seed service_tier stop store stream \
    stream_options temperature tool_choice tools top_logprobs top_p user verbosity \
    web_search_options";
const OPENROUTER_FIELDS: &str = "cache_control debug deferred_tools image_config min_p models \
    plugins provider reasoning repetition_penalty session_id stop_server_tools_when top_a top_k \
    trace";

pub fn check(api: Api, request: &Request, is_local: bool) -> Checked {
    let body = &request.body;
    let own = if api == Api::OpenRouter {
        OPENROUTER_FIELDS
    } else {
        ""
    };
    if is_local {
        api.requires("", body, "model messages")?;
    } else {
        api.shape("", body, "model messages", &format!("{FIELDS} {own}"))?;
    }
    ensure(
        body["stream_options"].is_null() || body["stream"] == true,
        || "The 'stream_options' parameter is only allowed when 'stream' is enabled.".into(),
    )?;
    for (n, tool) in items(&body["tools"]).iter().enumerate() {
        let at = format!("tools[{n}]");
        api.requires(&at, tool, "type")?;
        if tool["type"] == "function" {
            api.requires(&format!("{at}.function"), &tool["function"], "name")?;
        }
    }
    let messages = items(&body["messages"]);
    ensure(!messages.is_empty(), || {
        "Invalid 'messages': empty array. Expected an array with minimum length 1, but got an empty array instead.".into()
    })?;
    for (n, message) in messages.iter().enumerate() {
        let at = format!("messages[{n}]");
        api.one_of(
            &at,
            message,
            "role",
            "system assistant user function tool developer",
        )?;
        if message["tool_calls"].is_null() {
            api.requires(&at, message, "content")?;
        }
        for (n, part) in items(&message["content"]).iter().enumerate() {
            let kinds = "text image_url input_audio refusal audio file";
            api.one_of(&format!("{at}.content[{n}]"), part, "type", kinds)?;
        }
    }
    check_pairs(messages)
}

pub fn check_limits(api: Api, model: Model, request: &Request, prompt: &[Block]) -> Checked {
    let (asked, most) = (request.output_limit().unwrap_or(0), model.max_output);
    ensure(asked <= most, || {
        format!(
            "max_tokens is too large: {asked}. This model supports at most {most} completion tokens, whereas you provided {asked}."
        )
    })?;
    // Here the answer's limit counts against the window.
    let (input, window) = (prompt::tokens(prompt), model.window);
    let all = input + asked;
    let fits = ensure(all <= window, || match api {
        Api::OpenRouter => format!(
            "This endpoint's maximum context length is {window} tokens. However, you requested about {all} tokens \
             ({input} of text input, {asked} in the output). Please reduce the length of either one, or use the \
             \"middle-out\" transform to compress your prompt automatically."
        ),
        _ => format!(
            "This model's maximum context length is {window} tokens. However, you requested {all} tokens \
             ({input} in the messages, {asked} in the completion). Please reduce the length of the messages or completion."
        ),
    });
    fits.map_err(|complaint: Complaint| complaint.code(OVERFLOW))
}

fn check_pairs(messages: &[Value]) -> Checked {
    let all_answered = |open: &[&str]| {
        ensure(open.is_empty(), || {
            format!(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
                 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
                open.join(", ")
            )
        })
    };
    let mut open = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            let id = text(&message["tool_call_id"]);
            ensure(open.contains(&id), || {
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.".into()
            })?;
            open.retain(|it| *it != id);
        } else {
            all_answered(&open)?;
            open.extend(
                items(&message["tool_calls"])
                    .iter()
                    .map(|call| text(&call["id"])),
            );
        }
    }
    all_answered(&open)
}

pub fn forms(reply: &Reply, request: &Request) -> Forms {
    let (message, usual_reason) = match &reply.content {
        Content::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Content::Call { name, input, .. } => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": format!("call_{}", reply.serial), "type": "function", "function": function});
            (
                json!({"role": "assistant", "content": null, "tool_calls": [call]}),
                "tool_calls",
            )
        }
    };
    let reason = match reply.ending {
        Ending::Whole => usual_reason,
        Ending::Cut => "length",
        Ending::Refused => "content_filter",
    };
    let (input, output) = (reply.input, reply.output_tokens);
    let usage = json!({
        "prompt_tokens": input.total(), "completion_tokens": output, "total_tokens": input.total() + output,
        "prompt_tokens_details": {"cached_tokens": input.read, "cache_write_tokens": input.written},
    });
    let object = |kind: &str, choices: Value| json!({"id": format!("chatcmpl-{}", reply.serial), "object": kind, "created": 0, "model": reply.model, "choices": choices});
    let chunk = |choices| object("chat.completion.chunk", choices);
    let mut last = chunk(json!([]));
    if request.body["stream_options"]["include_usage"] == true {
        last["usage"] = usage.clone();
    }
    let mut whole = object(
        "chat.completion",
        json!([{"index": 0, "message": message, "finish_reason": reason}]),
    );
    whole["usage"] = usage;
    Forms {
        whole,
        opening: vec![chunk(json!([{"index": 0, "delta": message}]))],
        closing: vec![
            chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}])),
            last,
        ],
    }
}
