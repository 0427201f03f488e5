//! A request in the Messages API.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::codec::conversation::{Content, Conversation, Media, Message, Output, ToolResult};
use crate::codec::json::{if_any, items, strings, text, without_nulls};
use crate::codec::request::{Effort, Format, Request, Sampling, ToolChoice, Untranslatable};
use crate::codec::signature::Signer;
use crate::codec::tool::{Tool, ToolCall, ToolId};

const LEAST_THINKING: u64 = 1024;
/// Parts of the ids of the Claude models that take a budget for thinking, and not an effort.
const BUDGETED: [&str; 5] = ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5"];

pub fn read(body: &Value, signer: &Signer) -> Result<Request, Untranslatable> {
    if !body["thread"]["previous_message_id"].is_null() {
        return Err(Untranslatable::Stored("thread"));
    }
    let mut history = History::default();
    let system = history.content(&body["system"]);
    history.conversation.system(system);
    for message in body["messages"]
        .as_array()
        .ok_or(Untranslatable::NoMessages)?
    {
        history.read(message, signer);
    }
    // Only Anthropic can run its own search, so without it every tool must be offered.
    let offered = items(&body["tools"]);
    let loads_all = offered
        .iter()
        .any(|it| text(&it["type"]).starts_with("tool_search"));
    let is_loaded = |tool: &&Value| {
        loads_all || tool["defer_loading"] != true || history.found.contains(text(&tool["name"]))
    };
    let tools = offered.iter().filter(is_loaded).filter_map(read_tool);
    let tools = Tool::distinct(tools.chain(history.added));
    let (system, messages) = history.conversation.finish();
    let choice = &body["tool_choice"];
    let format = body.get("output_format");
    let format = format.unwrap_or(&body["output_config"]["format"]);
    Ok(Request {
        system,
        messages,
        tools,
        tool_choice: match text(&choice["type"]) {
            "none" => ToolChoice::None,
            "any" => ToolChoice::Required,
            "tool" => ToolChoice::Named(ToolId::function(text(&choice["name"])).plain_name()),
            _ => ToolChoice::Auto,
        },
        is_serial: choice["disable_parallel_tool_use"] == true,
        max_output: body["max_tokens"].as_u64().unwrap_or(u64::MAX),
        sampling: Sampling::read(body),
        stop: strings(&body["stop_sequences"]),
        effort: read_effort(body),
        format: Format::read(&format["type"], &format["schema"]),
        is_streamed: body["stream"] == true,
        ..Request::default()
    })
}

/// The messages, and the tools that they bring in.
#[derive(Default)]
struct History {
    conversation: Conversation,
    /// The deferred tools that have been looked up.
    found: HashSet<String>,
    added: Vec<Tool>,
}

impl History {
    fn read(&mut self, message: &Value, signer: &Signer) {
        let content = &message["content"];
        if message["role"] == "assistant" {
            let only = content.as_str().map(|it| Output::Text(it.into()));
            let blocks = items(content)
                .iter()
                .filter_map(|it| read_output(it, signer));
            for output in blocks.chain(only) {
                self.conversation.assistant(output);
            }
            return;
        }
        for block in items(content)
            .iter()
            .filter(|it| it["type"] == "tool_result")
        {
            let (id, result) = (text(&block["tool_use_id"]), self.content(&block["content"]));
            self.conversation
                .result(id, result, block["is_error"] == true);
        }
        let content = self.content(content);
        match text(&message["role"]) {
            "system" => self.conversation.system(content),
            _ => self.conversation.user(content),
        }
    }

    fn content(&mut self, content: &Value) -> Vec<Content> {
        Content::list(content, |block| self.block(block))
    }

    fn block(&mut self, block: &Value) -> Option<Content> {
        let source = &block["source"];
        Some(match (text(&block["type"]), text(&source["type"])) {
            ("text", _) => Content::Text(text(&block["text"]).into()),
            (_, "base64") => Content::media(text(&source["media_type"]), text(&source["data"])),
            (_, "text") => Content::Text(text(&source["data"]).into()),
            (_, "content") => Content::Text(Content::joined(&self.content(&source["content"]))),
            ("search_result", _) => {
                Content::Text(Content::joined(&self.content(&block["content"])))
            }
            ("tool_reference", _) => self.find(text(&block["tool_name"])),
            ("tool_addition", _) => {
                let tool = block["tool"].get("definition").unwrap_or(&block["tool"]);
                self.added.extend(read_tool(tool));
                self.find(text(&tool["name"]))
            }
            ("tool_result" | "tool_removal", _) => return None,
            _ => Content::omitted(),
        })
    }

    fn find(&mut self, tool: &str) -> Content {
        self.found.insert(tool.into());
        let name = ToolId::function(tool).plain_name();
        Content::Text(format!("The tool {name} can now be called."))
    }
}

fn read_output(block: &Value, signer: &Signer) -> Option<Output> {
    Some(match text(&block["type"]) {
        "text" => Output::Text(text(&block["text"]).into()),
        "compaction" => Output::Text(text(&block["content"]).into()),
        "thinking" => Output::Reasoning {
            text: text(&block["thinking"]).into(),
            state: signer.unpack(&block["signature"]),
        },
        "tool_use" => {
            let name = ToolId::function(text(&block["name"])).plain_name();
            Output::Call(ToolCall::new(&block["id"], &name, &block["input"]))
        }
        _ => return None,
    })
}

/// Anthropic's own tools have no schema, since only its models know them.
fn read_tool(tool: &Value) -> Option<Tool> {
    let id = ToolId::function(tool["name"].as_str()?);
    Some(Tool::new(
        id,
        text(&tool["description"]),
        tool.get("input_schema")?,
    ))
}

fn read_effort(body: &Value) -> Option<Effort> {
    let thinking = &body["thinking"];
    if thinking["type"] == "disabled" {
        return Some(Effort::None);
    }
    Effort::read(&body["output_config"]["effort"]).or_else(|| {
        let tokens = thinking["budget_tokens"].as_u64()?;
        let mut steps = [Effort::Low, Effort::Medium].into_iter();
        Some(
            steps
                .find(|it| tokens <= budget(*it))
                .unwrap_or(Effort::High),
        )
    })
}

fn budget(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 24_576,
    }
}

pub fn write(request: &Request) -> Value {
    let system = request.system.iter().map(|it| text_block(it));
    let tools = request.tools.iter().map(|tool| {
        json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
    });
    let mut body = json!({
        "model": request.model, "max_tokens": request.max_output, "stream": request.is_streamed,
        "stop_sequences": if_any(request.stop.clone()), "tool_choice": write_choice(request),
    });
    body["system"] = if_any(system);
    body["tools"] = if_any(tools);
    body["messages"] = request.messages.iter().map(write_message).collect();
    if let Some(Format::Schema(schema)) = &request.format {
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    // Claude takes no sampling settings while it thinks.
    if !write_thinking(request, &mut body) {
        request.sampling.write(Sampling::COMMON, &mut body);
    }
    without_nulls(body)
}

fn write_choice(request: &Request) -> Value {
    let mut choice = match request.chosen() {
        Some(ToolChoice::None) => return json!({"type": "none"}),
        Some(ToolChoice::Required) => json!({"type": "any"}),
        Some(ToolChoice::Named(name)) => json!({"type": "tool", "name": name}),
        _ if request.is_serial && !request.tools.is_empty() => json!({"type": "auto"}),
        _ => return Value::Null,
    };
    if request.is_serial {
        choice["disable_parallel_tool_use"] = true.into();
    }
    choice
}

/// Returns whether the model is told to think. One that is not Claude keeps its own default.
fn write_thinking(request: &Request, body: &mut Value) -> bool {
    let is_forced = matches!(
        request.chosen(),
        Some(ToolChoice::Required | ToolChoice::Named(_))
    );
    let may_think = request.model.contains("claude") && !is_forced;
    let Some(effort) = request.effort.filter(|it| may_think && *it != Effort::None) else {
        return false;
    };
    if BUDGETED.iter().any(|part| request.model.contains(part)) {
        let tokens = budget(effort).min(request.max_output / 2);
        if tokens < LEAST_THINKING {
            return false;
        }
        body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
    } else {
        body["thinking"] = json!({"type": "adaptive"});
        body["output_config"]["effort"] = effort.name().into();
    }
    true
}

fn write_message(message: &Message) -> Value {
    let (role, blocks): (_, Value) = match message {
        Message::User { results, content } => {
            let results = results.iter().map(write_result);
            (
                "user",
                results.chain(content.iter().map(write_content)).collect(),
            )
        }
        Message::Assistant(outputs) => (
            "assistant",
            outputs.iter().filter_map(write_output).collect(),
        ),
    };
    Value::from_iter([("role", role.into()), ("content", blocks)])
}

fn write_result(result: &ToolResult) -> Value {
    without_nulls(json!({
        "type": "tool_result", "tool_use_id": result.call_id,
        "content": if_any(result.content.iter().map(write_content)),
        "is_error": result.is_error.then_some(true),
    }))
}

fn write_content(content: &Content) -> Value {
    let attachment = |kind: &str, Media { media_type, data }: &Media| json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}});
    match content {
        Content::Text(text) => text_block(text),
        Content::Image(media) => attachment("image", media),
        Content::Pdf(media) => attachment("document", media),
    }
}

fn write_output(output: &Output) -> Option<Value> {
    match output {
        Output::Text(text) => Some(text_block(text)),
        Output::Reasoning { state, .. } => state.clone().filter(is_thinking),
        Output::Call(call) => Some(
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.object()}),
        ),
    }
}

pub fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
