//! A conversation in the shared form, which keeps the rules of the strictest API.
//!
//! The user and the model take turns, no text is blank, and each tool call has one result, which
//! opens the user's next message.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde_json::Value;

use super::tool::{CallIds, ToolCall};

const NO_RESULT: &str = "[This call has no result.]";
const NOT_PASSED: &str = "[An attachment was here, which this model's API cannot take.]";

pub enum Message {
    User {
        results: Vec<ToolResult>,
        content: Vec<Content>,
    },
    Assistant(Vec<Output>),
}

pub enum Content {
    Text(String),
    Image(Media),
    Pdf(Media),
}

pub struct Media {
    pub media_type: String,
    /// In Base64.
    pub data: String,
}

impl Media {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

impl Content {
    /// Stands for an attachment that has no shared form.
    pub fn omitted() -> Self {
        Self::Text(NOT_PASSED.into())
    }

    pub fn media(media_type: &str, data: &str) -> Self {
        let media = Media {
            media_type: media_type.into(),
            data: data.into(),
        };
        match media_type {
            "application/pdf" => Self::Pdf(media),
            _ if media_type.starts_with("image/") => Self::Image(media),
            _ => Self::omitted(),
        }
    }

    /// Only a `data:` address passes. The provider would fetch any other, past the network setting.
    pub fn at_url(url: &str) -> Self {
        let inline = url.strip_prefix("data:");
        match inline.and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, data)) => Self::media(media_type, data),
            None => Self::omitted(),
        }
    }

    /// Reads a message's content, which is a string or a list of parts.
    pub fn list(content: &Value, read_part: impl FnMut(&Value) -> Option<Self>) -> Vec<Self> {
        match content {
            Value::String(text) => vec![Self::Text(text.clone())],
            Value::Array(parts) => parts.iter().filter_map(read_part).collect(),
            _ => Vec::new(),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Image(_) | Self::Pdf(_) => None,
        }
    }

    /// The texts among `content`, as one.
    pub fn joined(content: &[Self]) -> String {
        Vec::from_iter(content.iter().filter_map(Self::as_text)).join("\n\n")
    }

    fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim().is_empty())
    }
}

pub struct ToolResult {
    pub call_id: String,
    pub tool_name: String,
    pub content: Vec<Content>,
    pub is_error: bool,
}

impl ToolResult {
    /// Whether it only stands for a result that the harness did not give.
    pub fn is_missing(&self) -> bool {
        self.is_error && matches!(&self.content[..], [Content::Text(text)] if text == NO_RESULT)
    }
}

pub enum Output {
    Text(String),
    Reasoning {
        text: String,
        /// What this very model needs back of it, in its own API. `None` for another's reasoning.
        state: Option<Value>,
    },
    Call(ToolCall),
}

impl Output {
    pub fn as_call(&self) -> Option<&ToolCall> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The texts among `outputs`, as one.
    pub fn joined(outputs: &[Self]) -> String {
        let texts = outputs.iter().filter_map(|output| match output {
            Self::Text(text) => Some(text.as_str()),
            _ => None,
        });
        Vec::from_iter(texts).join("\n\n")
    }

    /// The reasoning among `outputs`, as one text.
    pub fn reasoning(outputs: &[Self]) -> String {
        let texts = outputs.iter().filter_map(|output| match output {
            Self::Reasoning { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

/// Builds one from a request's parts, in their order.
#[derive(Default)]
pub struct Conversation {
    system: Vec<String>,
    messages: Vec<Message>,
    /// The model's message that is being read, and the user's that follows it.
    outputs: Vec<Output>,
    results: Vec<ToolResult>,
    content: Vec<Content>,
    /// The calls that await a result, by their place in `outputs`.
    awaited: BTreeMap<usize, ToolResult>,
    /// The places of the calls that the harness knows by each id.
    places: HashMap<String, VecDeque<usize>>,
    ids: CallIds,
}

impl Conversation {
    /// Many models take a system prompt only at the start, so a later one is in the user's voice.
    pub fn system(&mut self, content: Vec<Content>) {
        if self.messages.is_empty() && self.outputs.is_empty() && !self.has_user() {
            let texts = content.iter().filter(|it| !it.is_blank());
            self.system
                .extend(texts.filter_map(Content::as_text).map(str::to_owned));
        } else {
            self.user(content);
        }
    }

    pub fn user(&mut self, content: Vec<Content>) {
        self.content
            .extend(content.into_iter().filter(|it| !it.is_blank()));
    }

    pub fn assistant(&mut self, mut output: Output) {
        if matches!(&output, Output::Text(text) if text.trim().is_empty()) {
            return;
        }
        if self.has_user() {
            self.end_exchange();
        }
        if let Output::Call(call) = &mut output {
            let id = self.ids.for_earlier(&call.id);
            let result = ToolResult {
                call_id: id.clone(),
                tool_name: call.name.clone(),
                content: vec![Content::Text(NO_RESULT.into())],
                is_error: true,
            };
            let (place, known_as) = (self.outputs.len(), std::mem::replace(&mut call.id, id));
            self.awaited.insert(place, result);
            self.places.entry(known_as).or_default().push_back(place);
        }
        self.outputs.push(output);
    }

    /// A result whose call is not in the model's last message counts as the user's words.
    pub fn result(&mut self, call_id: &str, mut content: Vec<Content>, is_error: bool) {
        // Ollama's results may have no id, and then come in the order of their calls.
        let place = match call_id {
            "" => self.awaited.keys().next().copied(),
            id => self.places.get_mut(id).and_then(VecDeque::pop_front),
        };
        match place.and_then(|place| self.awaited.remove(&place)) {
            Some(result) => {
                content.retain(|it| !it.is_blank());
                self.results.push(ToolResult {
                    content,
                    is_error,
                    ..result
                });
            }
            None => self.user(content),
        }
    }

    /// The system prompt and the messages.
    pub fn finish(mut self) -> (Vec<String>, Vec<Message>) {
        self.end_exchange();
        (self.system, self.messages)
    }

    fn has_user(&self) -> bool {
        !self.results.is_empty() || !self.content.is_empty()
    }

    fn end_exchange(&mut self) {
        let outputs = std::mem::take(&mut self.outputs);
        // No API takes reasoning that leads to nothing.
        if !outputs
            .iter()
            .all(|it| matches!(it, Output::Reasoning { .. }))
        {
            self.messages.push(Message::Assistant(outputs));
        }
        self.places = HashMap::new();
        self.results
            .extend(std::mem::take(&mut self.awaited).into_values());
        if let Some(Message::User { content, .. }) = self.messages.last_mut() {
            content.append(&mut self.content);
        } else if self.has_user() {
            self.messages.push(Message::User {
                results: std::mem::take(&mut self.results),
                content: std::mem::take(&mut self.content),
            });
        }
    }
}
