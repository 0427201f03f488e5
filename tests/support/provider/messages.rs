//! Anthropic's Messages API. The fields are those of its Python SDK, 2.25.

use serde_json::{Value, json};

use super::Model;
use super::api::{Api, Checked, Endpoint, ensure};
use super::prompt::{self, Block};
use super::reply::{Content, Ending, Forms, Reply};
use super::request::{Request, items, text};

const API: Api = Api::Messages;
const PROMPT_FIELDS: &str = "cache_control output_config speed system thinking tool_choice tools";
/// The last three are for older models.
const ANSWER_FIELDS: &str = "container diagnostics inference_geo metadata service_tier \
    stop_sequences stream temperature top_k top_p";
const BETA_FIELDS: &str = "billing_policy compaction context_management fallback_credit_token \
    fallbacks mcp_servers resumption server_timeout_minutes thread";
const TOOL_FIELDS: &str = "allowed_callers cache_control defer_loading description \
    eager_input_streaming input_examples strict type";
const MAX_MARKERS: usize = 4;
const MIN_THINKING_TOKENS: u64 = 1024;

pub fn check(request: &Request, endpoint: Endpoint) -> Checked {
    let body = &request.body;
    ensure(!request.header("anthropic-version").is_empty(), || {
        "anthropic-version: header is required".into()
    })?;
    let (required, own) = match endpoint {
        Endpoint::Answer => ("model max_tokens messages", ANSWER_FIELDS),
        Endpoint::CountTokens => ("model messages", ""),
    };
    let beta = if request.header("anthropic-beta").is_empty() {
        ""
    } else {
        BETA_FIELDS
    };
    API.shape("", body, required, &format!("{PROMPT_FIELDS} {own} {beta}"))?;
    check_tools(items(&body["tools"]))?;
    for (n, block) in items(&body["system"]).iter().enumerate() {
        check_block(&format!("system.{n}"), block, "text")?;
    }
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        ensure(budget >= MIN_THINKING_TOKENS, || {
            format!(
                "thinking.enabled.budget_tokens: Input should be greater than or equal to {MIN_THINKING_TOKENS}"
            )
        })?;
        ensure(
            request.output_limit().is_none_or(|limit| limit > budget),
            || "`max_tokens` must be greater than `thinking.budget_tokens`.".into(),
        )?;
    }
    let messages = items(&body["messages"]);
    ensure(!messages.is_empty(), || {
        "messages: at least one message is required".into()
    })?;
    for (n, message) in messages.iter().enumerate() {
        check_message(n, message, n + 1 == messages.len())?;
    }
    check_pairs(messages)
}

pub fn check_limits(model: Model, request: &Request, prompt: &[Block]) -> Checked {
    let markers = prompt.iter().filter(|block| block.marker.is_some()).count();
    ensure(markers <= MAX_MARKERS, || {
        format!(
            "A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {markers}."
        )
    })?;
    let (asked, most) = (request.output_limit().unwrap_or(0), model.max_output);
    ensure(asked <= most, || {
        let name = request.model();
        format!(
            "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens for {name}"
        )
    })?;
    let (tokens, window) = (prompt::tokens(prompt), model.window);
    ensure(tokens <= window, || {
        format!("prompt is too long: {tokens} tokens > {window} maximum")
    })
}

fn check_tools(tools: &[Value]) -> Checked {
    for (n, tool) in tools.iter().enumerate() {
        if matches!(text(&tool["type"]), "" | "custom") {
            API.shape(
                &format!("tools.{n}.custom"),
                tool,
                "name input_schema",
                TOOL_FIELDS,
            )?;
        }
        let is_namesake =
            |other: &Value| other["name"].is_string() && other["name"] == tool["name"];
        ensure(!tools[..n].iter().any(is_namesake), || {
            "tools: Tool names must be unique.".into()
        })?;
    }
    Ok(())
}

fn check_message(n: usize, message: &Value, is_last: bool) -> Checked {
    let (at, role) = (format!("messages.{n}"), text(&message["role"]));
    API.one_of(&at, message, "role", "user assistant system")?;
    let kinds = if role == "system" {
        API.shape(&at, message, "role", "clear_at content output_config")?;
        "text tool_addition tool_removal"
    } else {
        API.shape(&at, message, "role content", "")?;
        let is_empty = message["content"] == "" || message["content"] == json!([]);
        ensure(!is_empty || (is_last && role == "assistant"), || {
            format!(
                "{at}: all messages must have non-empty content except for the optional final assistant message"
            )
        })?;
        match role {
            "user" => "text image document search_result tool_result container_upload",
            _ => "text thinking redacted_thinking tool_use compaction",
        }
    };
    let mut blocks = items(&message["content"]).iter().enumerate();
    blocks.try_for_each(|(n, block)| check_block(&format!("{at}.content.{n}"), block, kinds))
}

fn check_block(at: &str, block: &Value, kinds: &str) -> Checked {
    API.one_of(at, block, "type", kinds)?;
    let kind = text(&block["type"]);
    let (required, optional) = match kind {
        "text" => ("type text", "cache_control citations"),
        "image" => ("type source", "cache_control transformations"),
        "thinking" => ("type thinking signature", ""),
        "tool_use" => ("type id name input", "cache_control caller toolset_name"),
        "tool_result" => (
            "type tool_use_id",
            "cache_control content is_error status toolset_name",
        ),
        _ => return Ok(()),
    };
    let at = format!("{at}.{kind}");
    API.shape(&at, block, required, optional)?;
    ensure(block["text"] != "", || {
        "messages: text content blocks must be non-empty".into()
    })?;
    let kinds = "text image document search_result tool_reference browser_state";
    let mut inner = items(&block["content"]).iter().enumerate();
    inner.try_for_each(|(n, block)| check_block(&format!("{at}.content.{n}"), block, kinds))
}

/// Each call's result opens the user's next message. Messages of one role in a row count as one.
fn check_pairs(messages: &[Value]) -> Checked {
    let mut open: Vec<(usize, String)> = Vec::new();
    let all_answered = |open: &[(usize, String)]| {
        ensure(open.is_empty(), || {
            let (n, id) = &open[0];
            format!(
                "messages.{n}: `tool_use` ids were found without `tool_result` blocks immediately after: {id}. \
                 Each `tool_use` block must have a corresponding `tool_result` block in the next message."
            )
        })
    };
    for (n, message) in messages.iter().enumerate() {
        let is_models = message["role"] == "assistant";
        if is_models && n > 0 && messages[n - 1]["role"] != "assistant" {
            all_answered(&open)?;
        }
        for (m, block) in prompt::parts(&message["content"]).iter().enumerate() {
            match text(&block["type"]) {
                "tool_use" => open.push((n, text(&block["id"]).into())),
                "tool_result" => {
                    let id = text(&block["tool_use_id"]);
                    ensure(open.iter().any(|(_, it)| it == id), || {
                        format!(
                            "messages.{n}.content.{m}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. \
                             Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
                        )
                    })?;
                    open.retain(|(_, it)| it != id);
                }
                _ if is_models => {}
                _ => all_answered(&open)?,
            }
        }
    }
    all_answered(&open)
}

pub fn forms(reply: &Reply) -> Forms {
    // Each block: whole, as it begins, and the deltas that fill it.
    let thinking = reply.signature.as_ref().map(|signature| {
        let block =
            |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": "Hm."}),
            json!({"type": "signature_delta", "signature": signature}),
        ];
        (block("Hm.", signature.as_str()), block("", ""), deltas)
    });
    let said = match &reply.content {
        Content::Text(text) => (
            json!({"type": "text", "text": text}),
            json!({"type": "text", "text": ""}),
            vec![json!({"type": "text_delta", "text": text})],
        ),
        Content::Call { name, input, .. } => {
            let id = format!("toolu_{}", reply.serial);
            let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
            let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
            (block(input.clone()), block(json!({})), vec![delta])
        }
    };
    let stop = match (reply.ending, &reply.content) {
        (Ending::Cut, _) => "max_tokens",
        (Ending::Refused, _) => "refusal",
        (Ending::Whole, Content::Call { .. }) => "tool_use",
        (Ending::Whole, Content::Text(_)) => "end_turn",
    };
    let input = reply.input;
    let message = |content: Vec<Value>, stop: Option<&str>, output: u64| {
        let usage = json!({
            "input_tokens": input.fresh, "output_tokens": output,
            "cache_read_input_tokens": input.read, "cache_creation_input_tokens": input.written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": input.written - input.written_for_long,
                "ephemeral_1h_input_tokens": input.written_for_long,
            },
        });
        json!({
            "id": format!("msg_{}", reply.serial), "type": "message", "role": "assistant", "model": reply.model,
            "content": content, "stop_reason": stop, "stop_sequence": null, "usage": usage,
        })
    };

    let mut opening =
        vec![json!({"type": "message_start", "message": message(Vec::new(), None, 1)})];
    let mut content = Vec::new();
    for (index, (whole, begun, deltas)) in thinking.into_iter().chain([said]).enumerate() {
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        opening
            .push(json!({"type": "content_block_start", "index": index, "content_block": begun}));
        opening.extend(deltas.into_iter().map(delta));
        opening.push(json!({"type": "content_block_stop", "index": index}));
        content.push(whole);
    }
    let mut closing = opening.split_off(opening.len() - 1);
    closing.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": null}, "usage": {"output_tokens": reply.output_tokens}}),
        json!({"type": "message_stop"}),
    ]);
    Forms {
        whole: message(content, Some(stop), reply.output_tokens),
        opening,
        closing,
    }
}
