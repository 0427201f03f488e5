//! A request in Chat Completions.

use serde_json::{Value, json};

use crate::codec::conversation::{Content, Conversation, Message, Output, ToolResult};
use crate::codec::json::{if_any, items, strings, text, without_nulls};
use crate::codec::request::{Effort, Format, Request, Sampling, ToolChoice, Untranslatable};
use crate::codec::signature::Signer;
use crate::codec::tool::{Tool, ToolCall, ToolId};

/// Where providers put the text of a model's reasoning.
pub const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
const ATTACHED_BELOW: &str = "[The result's attachments are in the next message.]";

pub fn read(body: &Value, signer: &Signer) -> Result<Request, Untranslatable> {
    let mut conversation = Conversation::default();
    for message in body["messages"]
        .as_array()
        .ok_or(Untranslatable::NoMessages)?
    {
        let content = Content::list(&message["content"], |part| Some(read_part(part)));
        match text(&message["role"]) {
            "system" | "developer" => conversation.system(content),
            "tool" => conversation.result(text(&message["tool_call_id"]), content, false),
            "assistant" => {
                let said = Output::Text(Content::joined(&content));
                let calls = items(&message["tool_calls"]).iter().map(read_call);
                let outputs = read_reasoning(message, signer).into_iter().chain([said]);
                outputs
                    .chain(calls)
                    .for_each(|it| conversation.assistant(it));
            }
            _ => conversation.user(content),
        }
    }
    let (system, messages) = conversation.finish();
    let (choice, format) = (&body["tool_choice"], &body["response_format"]);
    let mut limits = ["max_completion_tokens", "max_tokens"].into_iter();
    let effort = body.get("reasoning_effort");
    let effort = Effort::read(effort.unwrap_or(&body["reasoning"]["effort"]));
    Ok(Request {
        system,
        messages,
        tools: Tool::distinct(items(&body["tools"]).iter().filter_map(Tool::from_function)),
        tool_choice: match (text(choice), choice["function"]["name"].as_str()) {
            (_, Some(name)) => ToolChoice::Named(ToolId::function(name).plain_name()),
            ("none", _) => ToolChoice::None,
            ("required", _) => ToolChoice::Required,
            _ => ToolChoice::Auto,
        },
        is_serial: body["parallel_tool_calls"] == false,
        max_output: limits
            .find_map(|key| body[key].as_u64())
            .unwrap_or(u64::MAX),
        sampling: Sampling::read(body),
        stop: strings(&body["stop"]),
        effort: (body["think"] == false).then_some(Effort::None).or(effort),
        format: Format::read(&format["type"], &format["json_schema"]["schema"]),
        is_streamed: body["stream"] == true,
        ..Request::default()
    })
}

fn read_part(part: &Value) -> Content {
    match text(&part["type"]) {
        kind @ ("text" | "refusal") => Content::Text(text(&part[kind]).into()),
        "image_url" => {
            let image = &part["image_url"];
            Content::at_url(text(image.get("url").unwrap_or(image)))
        }
        "file" => Content::at_url(text(&part["file"]["file_data"])),
        _ => Content::omitted(),
    }
}

fn read_call(call: &Value) -> Output {
    let function = &call["function"];
    let name = ToolId::function(text(&function["name"])).plain_name();
    Output::Call(ToolCall::new(&call["id"], &name, &function["arguments"]))
}

fn read_reasoning(message: &Value, signer: &Signer) -> Vec<Output> {
    let said = REASONING_FIELDS
        .iter()
        .find_map(|key| message[key].as_str());
    let said = said.map(|text| Output::Reasoning {
        text: text.into(),
        state: None,
    });
    let details = items(&message["reasoning_details"]).iter();
    let states = details.map(|detail| Output::Reasoning {
        text: String::new(),
        state: signer.unpack(&detail["data"]),
    });
    said.into_iter().chain(states).collect()
}

pub fn write(request: &Request) -> Value {
    // Many local models' templates take only one system message.
    let system = (!request.system.is_empty())
        .then(|| json!({"role": "system", "content": request.system.join("\n\n")}));
    let mut messages = Vec::from_iter(system);
    for message in &request.messages {
        match message {
            Message::User { results, content } => write_user(results, content, &mut messages),
            Message::Assistant(outputs) => messages.push(write_assistant(outputs)),
        }
    }
    let mut body = json!({
        "model": request.model, "stream": request.is_streamed,
        "stop": if_any(request.stop.clone()),
        "reasoning_effort": request.effort.map(Effort::name),
        "parallel_tool_calls": (request.is_serial && !request.tools.is_empty()).then_some(false),
        "tool_choice": request.chosen().map(|choice| match choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
        }),
        "response_format": request.format.as_ref().map(|format| match format {
            Format::Json => json!({"type": "json_object"}),
            Format::Schema(schema) => {
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}})
            }
        }),
    });
    body[limit_key(&request.model)] = request.max_output.into();
    request.sampling.write(Sampling::ALL, &mut body);
    body["tools"] = if_any(request.tools.iter().map(Tool::as_function));
    body["messages"] = messages.into();
    without_nulls(body)
}

/// OpenAI's reasoning models take only the newer name, which many other providers do not know.
fn limit_key(model: &str) -> &'static str {
    let name = model.rsplit('/').next().unwrap_or(model).as_bytes();
    match name {
        [b'g', b'p', b't', b'-', b'5'..=b'9', ..] | [b'o', b'1'..=b'9', ..] => {
            "max_completion_tokens"
        }
        _ => "max_tokens",
    }
}

/// A tool's message holds only text, so its attachments follow in the user's.
fn write_user(results: &[ToolResult], content: &[Content], messages: &mut Vec<Value>) {
    let mut parts = Vec::new();
    for result in results {
        let mut said = Content::joined(&result.content);
        let attached = result.content.iter().filter(|it| it.as_text().is_none());
        let attached = Vec::from_iter(attached.map(write_part));
        if !attached.is_empty() {
            said = format!("{said}\n{ATTACHED_BELOW}").trim_start().into();
            let label = format!("[Attached to the result of {}:]", result.tool_name);
            parts.push(write_part(&Content::Text(label)));
            parts.extend(attached);
        }
        messages.push(json!({"role": "tool", "tool_call_id": result.call_id, "content": said}));
    }
    // Some providers take a list of parts only with a picture in it.
    let content = if !parts.is_empty() || content.iter().any(|it| it.as_text().is_none()) {
        Value::from_iter(parts.into_iter().chain(content.iter().map(write_part)))
    } else if content.is_empty() {
        return;
    } else {
        Content::joined(content).into()
    };
    messages.push(Value::from_iter([
        ("role", "user".into()),
        ("content", content),
    ]));
}

fn write_part(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image(media) => json!({"type": "image_url", "image_url": {"url": media.url()}}),
        Content::Pdf(media) => {
            json!({"type": "file", "file": {"filename": "document.pdf", "file_data": media.url()}})
        }
    }
}

/// Reasoning goes back only where this model had put it. Other providers refuse those fields.
fn write_assistant(outputs: &[Output]) -> Value {
    let mut message = json!({"role": "assistant", "content": Output::joined(outputs)});
    let (mut calls, mut for_next_call) = (Vec::new(), None);
    for output in outputs {
        match output {
            Output::Reasoning {
                state: Some(state), ..
            } => {
                if let Some(field) = REASONING_FIELDS.iter().find(|it| state["field"] == **it)
                    && message.get(field).is_none()
                {
                    message[field] = Output::reasoning(outputs).into();
                }
                if let Some(details) = state.get("reasoning_details") {
                    message["reasoning_details"] = details.clone();
                }
                for_next_call = state.get("extra_content");
            }
            Output::Call(call) => calls.push(without_nulls(json!({
                "id": call.id, "type": "function",
                "function": {"name": call.name, "arguments": call.object().to_string()},
                "extra_content": for_next_call.take(),
            }))),
            _ => {}
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        if message["content"] == "" {
            message["content"] = Value::Null;
        }
    }
    message
}
