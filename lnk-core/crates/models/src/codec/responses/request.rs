//! A request in the Responses API.

use serde_json::{Value, json};

use crate::codec::conversation::{Content, Conversation, Message, Output, ToolResult};
use crate::codec::json::{if_any, items, text, without_nulls};
use crate::codec::request::{Effort, Format, Request, Sampling, ToolChoice, Untranslatable};
use crate::codec::signature::Signer;
use crate::codec::tool::{Kind, Tool, ToolCall, ToolId};

const LEAST_OUTPUT: u64 = 16;
const SEARCH: &str = "tool_search";
const UNREADABLE_SUMMARY: &str =
    "[Earlier messages were summarised here, in a form that only their provider can read.]";

pub fn read(body: &Value, signer: &Signer) -> Result<Request, Untranslatable> {
    let mut stored = ["previous_response_id", "conversation"].into_iter();
    if let Some(key) = stored.find(|key| !body[key].is_null()) {
        return Err(Untranslatable::Stored(key));
    }
    let mut conversation = Conversation::default();
    conversation.system(read_content(&body["instructions"]));
    match &body["input"] {
        only @ Value::String(_) => conversation.user(read_content(only)),
        Value::Array(input) => {
            for item in input {
                read_item(item, signer, &mut conversation)?;
            }
        }
        _ => return Err(Untranslatable::NoMessages),
    }
    let (system, messages) = conversation.finish();
    let (choice, format) = (&body["tool_choice"], &body["text"]["format"]);
    Ok(Request {
        system,
        messages,
        tools: offered_tools(body),
        tool_choice: match text(choice.get("mode").unwrap_or(choice)) {
            "none" => ToolChoice::None,
            "required" => ToolChoice::Required,
            _ if choice["name"].is_string() => ToolChoice::Named(called_name(choice)),
            _ => ToolChoice::Auto,
        },
        is_serial: body["parallel_tool_calls"] == false,
        max_output: body["max_output_tokens"].as_u64().unwrap_or(u64::MAX),
        sampling: Sampling::read(body),
        effort: Effort::read(&body["reasoning"]["effort"]),
        format: Format::read(&format["type"], &format["schema"]),
        is_streamed: body["stream"] == true,
        ..Request::default()
    })
}

fn read_item(
    item: &Value,
    signer: &Signer,
    conversation: &mut Conversation,
) -> Result<(), Untranslatable> {
    let call_id = text(&item["call_id"]);
    match (text(&item["type"]), text(&item["role"])) {
        ("item_reference", _) => return Err(Untranslatable::Stored("item_reference")),
        ("additional_tools", _) => {}
        ("compaction", _) => conversation.user(vec![Content::Text(UNREADABLE_SUMMARY.into())]),
        ("reasoning", _) => conversation.assistant(Output::Reasoning {
            text: reasoning_text(item),
            state: signer.unpack(&item["encrypted_content"]),
        }),
        ("tool_search_output", _) => {
            let found = read_tools(&item["tools"], None, true).into_iter();
            let names = Vec::from_iter(found.map(|tool| tool.name)).join(", ");
            let said = Content::Text(format!("Tools that can now be called: [{names}]"));
            conversation.result(call_id, vec![said], false);
        }
        (kind, _) if kind.ends_with("_call_output") => {
            conversation.result(call_id, read_content(&item["output"]), false);
        }
        (kind, _) if kind.ends_with("_call") && !call_id.is_empty() => {
            conversation.assistant(Output::Call(read_call(item)));
        }
        (_, "system" | "developer") => conversation.system(read_content(&item["content"])),
        (_, "assistant") => {
            let said = Content::joined(&read_content(&item["content"]));
            conversation.assistant(Output::Text(said));
        }
        _ => conversation.user(read_content(&item["content"])),
    }
    Ok(())
}

pub fn read_content(content: &Value) -> Vec<Content> {
    Content::list(content, |part| {
        let said = part["text"].as_str().or(part["refusal"].as_str());
        let url = part.get("image_url").unwrap_or(&part["file_data"]);
        Some(said.map_or_else(|| Content::at_url(text(url)), |it| Content::Text(it.into())))
    })
}

pub fn reasoning_text(item: &Value) -> String {
    let parts = items(&item["summary"])
        .iter()
        .chain(items(&item["content"]));
    Vec::from_iter(parts.map(|part| text(&part["text"]))).join("\n\n")
}

pub fn read_call(item: &Value) -> ToolCall {
    let (id, name) = (&item["call_id"], called_name(item));
    if item["type"] == "custom_tool_call" {
        return ToolCall::new(id, &name, &json!({"input": item["input"]}));
    }
    let mut places = ["arguments", "action", "operation"].into_iter();
    let arguments = places.find_map(|key| item.get(key));
    ToolCall::new(id, &name, arguments.unwrap_or(&Value::Null))
}

/// OpenAI's own tools have no name but their type.
fn called_name(item: &Value) -> String {
    let own = text(&item["type"]).trim_end_matches("_call");
    let id = ToolId {
        namespace: item["namespace"].as_str().map(str::to_owned),
        ..ToolId::function(item["name"].as_str().unwrap_or(own))
    };
    id.plain_name()
}

/// The request's own tools, and then those that its input adds or has found.
fn offered_tools(body: &Value) -> Vec<Tool> {
    let holders = || std::iter::once(body).chain(items(&body["input"]));
    let can_search = holders().flat_map(|it| items(&it["tools"])).any(is_search);
    Tool::distinct(holders().flat_map(|holder| {
        let with_deferred = !can_search || holder["type"] == "tool_search_output";
        read_tools(&holder["tools"], None, with_deferred)
    }))
}

fn is_search(tool: &Value) -> bool {
    tool["type"] == SEARCH && tool["execution"] == "client"
}

fn read_tools(list: &Value, namespace: Option<&str>, with_deferred: bool) -> Vec<Tool> {
    let mut tools = Vec::new();
    for tool in items(list) {
        let (name, about) = (text(&tool["name"]), text(&tool["description"]));
        let id = |kind, name: &str| ToolId {
            kind,
            namespace: namespace.map(str::to_owned),
            name: name.into(),
        };
        match text(&tool["type"]) {
            _ if tool["defer_loading"] == true && !with_deferred => {}
            "namespace" => tools.extend(read_tools(&tool["tools"], Some(name), with_deferred)),
            "function" => tools.push(Tool::new(
                id(Kind::Function, name),
                about,
                &tool["parameters"],
            )),
            "custom" => tools.push(Tool::custom(id(Kind::Custom, name), about, &tool["format"])),
            _ if is_search(tool) => {
                tools.push(Tool::new(
                    id(Kind::Search, SEARCH),
                    about,
                    &tool["parameters"],
                ));
            }
            _ => {}
        }
    }
    tools
}

pub fn write(request: &Request) -> Value {
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            Message::User { results, content } => {
                input.extend(results.iter().map(write_result));
                if !content.is_empty() {
                    input.push(write_message(
                        "user",
                        content.iter().map(write_part).collect(),
                    ));
                }
            }
            Message::Assistant(outputs) => input.extend(outputs.iter().filter_map(write_output)),
        }
    }
    // Left to itself, OpenAI would make every parameter a required one.
    let tools = request.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.parameters, "strict": false,
        })
    });
    let mut body = json!({
        "model": request.model, "stream": request.is_streamed,
        "max_output_tokens": request.max_output.max(LEAST_OUTPUT),
        "store": false, "include": ["reasoning.encrypted_content"],
        "instructions": (!request.system.is_empty()).then(|| request.system.join("\n\n")),
        "reasoning": request.effort.map(|effort| json!({"effort": effort.name()})),
        "parallel_tool_calls": request.is_serial.then_some(false),
        "tool_choice": request.chosen().map(|choice| match choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Named(name) => json!({"type": "function", "name": name}),
        }),
        "text": request.format.as_ref().map(|format| json!({"format": match format {
            Format::Json => json!({"type": "json_object"}),
            Format::Schema(schema) => json!({"type": "json_schema", "name": "answer", "schema": schema}),
        }})),
    });
    request.sampling.write(Sampling::COMMON, &mut body);
    body["tools"] = if_any(tools);
    body["input"] = input.into();
    without_nulls(body)
}

fn write_message(role: &str, parts: Value) -> Value {
    Value::from_iter([
        ("type", "message".into()),
        ("role", role.into()),
        ("content", parts),
    ])
}

fn write_result(result: &ToolResult) -> Value {
    let output: Value = if result.content.iter().all(|it| it.as_text().is_some()) {
        Content::joined(&result.content).into()
    } else {
        result.content.iter().map(write_part).collect()
    };
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}

fn write_part(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image(media) => {
            json!({"type": "input_image", "image_url": media.url(), "detail": "auto"})
        }
        Content::Pdf(media) => {
            json!({"type": "input_file", "filename": "document.pdf", "file_data": media.url()})
        }
    }
}

fn write_output(output: &Output) -> Option<Value> {
    Some(match output {
        Output::Text(text) => {
            write_message("assistant", json!([{"type": "output_text", "text": text}]))
        }
        Output::Reasoning { state, .. } => state.clone().filter(|it| it["type"] == "reasoning")?,
        Output::Call(call) => json!({
            "type": "function_call", "call_id": call.id, "name": call.name,
            "arguments": call.object().to_string(),
        }),
    })
}
