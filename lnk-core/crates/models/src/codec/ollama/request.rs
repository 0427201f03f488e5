//! A request in Ollama's API.

use serde_json::{Value, json};

use crate::codec::conversation::{Content, Conversation, Message, Output};
use crate::codec::json::{if_any, items, strings, text, without_nulls};
use crate::codec::request::{Effort, Format, Request, Sampling, ToolChoice, Untranslatable};
use crate::codec::signature::Signer;
use crate::codec::tool::{Tool, ToolCall, ToolId};

/// Ollama does not state a picture's type. This is how each begins, in Base64.
const PICTURES: [(&str, &str); 4] = [
    ("iVBOR", "image/png"),
    ("/9j/", "image/jpeg"),
    ("R0lGOD", "image/gif"),
    ("UklGR", "image/webp"),
];

/// This API has no field for a signature.
pub fn read(body: &Value, _: &Signer) -> Result<Request, Untranslatable> {
    let mut conversation = Conversation::default();
    for message in body["messages"]
        .as_array()
        .ok_or(Untranslatable::NoMessages)?
    {
        let said = text(&message["content"]);
        let pictures = items(&message["images"]).iter().map(read_picture);
        let content = Vec::from_iter([Content::Text(said.into())].into_iter().chain(pictures));
        match text(&message["role"]) {
            "system" => conversation.system(content),
            "tool" => conversation.result(text(&message["tool_call_id"]), content, false),
            "assistant" => {
                conversation.assistant(Output::Text(said.into()));
                for mut call in read_calls(message) {
                    call.name = ToolId::function(&call.name).plain_name();
                    conversation.assistant(Output::Call(call));
                }
            }
            _ => conversation.user(content),
        }
    }
    let (system, messages) = conversation.finish();
    let options = &body["options"];
    Ok(Request {
        system,
        messages,
        tools: Tool::distinct(items(&body["tools"]).iter().filter_map(Tool::from_function)),
        max_output: options["num_predict"].as_u64().unwrap_or(u64::MAX),
        sampling: Sampling::read(options),
        stop: strings(&options["stop"]),
        effort: match &body["think"] {
            Value::Bool(true) => Some(Effort::Medium),
            Value::Bool(false) => Some(Effort::None),
            level => Effort::read(level),
        },
        format: match &body["format"] {
            schema @ Value::Object(_) => Some(Format::Schema(schema.clone())),
            name => (name == "json").then_some(Format::Json),
        },
        is_streamed: body["stream"] != false,
        ..Request::default()
    })
}

fn read_picture(data: &Value) -> Content {
    let data = text(data);
    let known = PICTURES.iter().find(|(start, _)| data.starts_with(start));
    known.map_or_else(Content::omitted, |(_, kind)| Content::media(kind, data))
}

pub fn read_calls(message: &Value) -> impl Iterator<Item = ToolCall> {
    items(&message["tool_calls"]).iter().map(|call| {
        let function = &call["function"];
        ToolCall::new(&call["id"], text(&function["name"]), &function["arguments"])
    })
}

pub fn write(request: &Request) -> Value {
    let system = (!request.system.is_empty())
        .then(|| json!({"role": "system", "content": request.system.join("\n\n")}));
    let mut messages = Vec::from_iter(system);
    for message in &request.messages {
        match message {
            Message::User { results, content } => {
                messages.extend(results.iter().map(|result| {
                    let mut message = write_message("tool", &result.content);
                    message["tool_call_id"] = result.call_id.as_str().into();
                    message["tool_name"] = result.tool_name.as_str().into();
                    message
                }));
                messages.extend((!content.is_empty()).then(|| write_message("user", content)));
            }
            Message::Assistant(outputs) => messages.push(write_assistant(outputs)),
        }
    }
    let stop = if_any(request.stop.clone());
    let mut options = without_nulls(json!({"num_predict": request.max_output, "stop": stop}));
    request.sampling.write(Sampling::ALL, &mut options);
    let mut body = json!({
        "model": request.model, "stream": request.is_streamed, "options": options,
        // A model that can think does so unasked, and one that cannot refuses to be asked.
        "think": (request.effort == Some(Effort::None)).then_some(false),
        "format": request.format.as_ref().map(|format| match format {
            Format::Json => json!("json"),
            Format::Schema(schema) => schema.clone(),
        }),
    });
    if request.tool_choice != ToolChoice::None {
        body["tools"] = if_any(request.tools.iter().map(Tool::as_function));
    }
    body["messages"] = messages.into();
    without_nulls(body)
}

fn write_message(role: &str, content: &[Content]) -> Value {
    let (omitted, mut texts, mut images) = (Content::omitted(), Vec::new(), Vec::new());
    for part in content {
        match part {
            Content::Text(text) => texts.push(text.as_str()),
            Content::Image(media) => images.push(media.data.as_str()),
            Content::Pdf(_) => texts.extend(omitted.as_text()),
        }
    }
    without_nulls(json!({"role": role, "content": texts.join("\n\n"), "images": if_any(images)}))
}

fn write_assistant(outputs: &[Output]) -> Value {
    let calls = outputs.iter().filter_map(Output::as_call);
    without_nulls(json!({
        "role": "assistant", "content": Output::joined(outputs),
        "thinking": Some(Output::reasoning(outputs)).filter(|it| !it.is_empty()),
        "tool_calls": if_any(calls.map(|call| write_call(&call.name, call))),
    }))
}

pub fn write_call(name: &str, call: &ToolCall) -> Value {
    json!({"id": call.id, "function": {"name": name, "arguments": call.object()}})
}
