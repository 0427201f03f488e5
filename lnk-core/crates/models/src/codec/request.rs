//! A request, in the form that all codecs share.

use serde_json::{Map, Value};

use super::conversation::{Message, Output};
use super::tool::{Tool, ToolCall};

#[derive(Debug, thiserror::Error)]
pub enum Untranslatable {
    #[error("the request has no list of messages")]
    NoMessages,
    #[error(
        "`{0}` refers to what a provider has stored, and this model's provider has stored nothing; send the whole conversation"
    )]
    Stored(&'static str),
}

#[derive(Default)]
pub struct Request {
    pub model: String,
    pub system: Vec<String>,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    /// Whether an answer may call only one tool.
    pub is_serial: bool,
    /// `u64::MAX` if the harness names no limit.
    pub max_output: u64,
    pub sampling: Sampling,
    pub stop: Vec<String>,
    pub effort: Option<Effort>,
    pub format: Option<Format>,
    pub is_streamed: bool,
}

impl Request {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        let outputs = self.messages.iter().flat_map(|message| match message {
            Message::Assistant(outputs) => outputs.as_slice(),
            Message::User { .. } => &[],
        });
        outputs.filter_map(Output::as_call)
    }

    /// The choice, unless it is the default. No API takes one without tools.
    pub fn chosen(&self) -> Option<&ToolChoice> {
        Some(&self.tool_choice).filter(|it| **it != ToolChoice::Auto && !self.tools.is_empty())
    }
}

#[derive(Default, PartialEq, Eq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

/// The settings that have one name in every API that has them.
#[derive(Default)]
pub struct Sampling(Map<String, Value>);

impl Sampling {
    /// Every API has these two.
    pub const COMMON: &[&str] = &["temperature", "top_p"];
    pub const ALL: &[&str] = &[
        "temperature",
        "top_p",
        "seed",
        "frequency_penalty",
        "presence_penalty",
    ];

    pub fn read(object: &Value) -> Self {
        let set = Self::ALL.iter().filter(|name| object[name].is_number());
        Self(
            set.map(|name| ((*name).into(), object[name].clone()))
                .collect(),
        )
    }

    pub fn write(&self, names: &[&str], object: &mut Value) {
        for (name, value) in self.0.iter().filter(|it| names.contains(&it.0.as_str())) {
            object[name] = value.clone();
        }
    }
}

/// How much the model is to reason, in the steps that most models have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    None,
    Low,
    Medium,
    High,
}

impl Effort {
    pub fn read(name: &Value) -> Option<Self> {
        match name.as_str()? {
            "none" => Some(Self::None),
            "minimal" | "low" => Some(Self::Low),
            "medium" => Some(Self::Medium),
            "high" | "xhigh" | "max" => Some(Self::High),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// What the answer's text must be.
pub enum Format {
    Json,
    Schema(Value),
}

impl Format {
    /// `kind` is its `type` in OpenAI's and Anthropic's APIs.
    pub fn read(kind: &Value, schema: &Value) -> Option<Self> {
        match kind.as_str()? {
            "json_object" => Some(Self::Json),
            "json_schema" => Some(Self::Schema(schema.clone())),
            _ => None,
        }
    }
}
