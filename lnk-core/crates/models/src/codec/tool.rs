//! Tools. In the shared form each is a function with a plain name, which every API has.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::json::{fresh_id, text};

/// The strictest API's limits.
const LONGEST_NAME: usize = 64;
const LONGEST_CALL_ID: usize = 40;
/// The namespace of a tool that names none.
const DEFAULT_NAMESPACE: &str = "functions";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// Takes free text.
    Custom,
    /// Finds further tools.
    Search,
}

/// A tool as the harness knows it.
#[derive(Debug, Clone)]
pub struct ToolId {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: String,
}

impl ToolId {
    pub fn function(name: &str) -> Self {
        Self {
            kind: Kind::Function,
            namespace: None,
            name: name.into(),
        }
    }

    /// The name under which the model is offered it.
    pub fn plain_name(&self) -> String {
        let name = match self.namespace.as_deref() {
            None | Some(DEFAULT_NAMESPACE) => self.name.clone(),
            Some(namespace) => format!("{}__{}", namespace.trim_end_matches('_'), self.name),
        };
        if is_plain(&name, LONGEST_NAME) {
            return name;
        }
        let suffix = &digest(&name)[..8];
        let start = name.chars().filter(|it| is_plain_char(*it));
        let start = String::from_iter(start.take(LONGEST_NAME - suffix.len() - 1));
        format!("{start}_{suffix}")
    }
}

pub struct Tool {
    pub id: ToolId,
    pub name: String,
    pub description: String,
    /// A JSON Schema for an object.
    pub parameters: Value,
}

impl Tool {
    pub fn new(id: ToolId, description: &str, parameters: &Value) -> Self {
        let mut parameters = parameters.as_object().cloned().unwrap_or_default();
        // Some providers refuse a schema that has the first, or lacks the others.
        parameters.shift_remove("$schema");
        parameters.entry("type").or_insert("object".into());
        parameters.entry("properties").or_insert(json!({}));
        Self {
            name: id.plain_name(),
            id,
            description: description.into(),
            parameters: parameters.into(),
        }
    }

    /// A function that takes the free text as its one argument, and describes the text's grammar.
    pub fn custom(id: ToolId, description: &str, grammar: &Value) -> Self {
        let mut about = "The tool's whole input, as plain text.".to_owned();
        if let Some(definition) = grammar["definition"].as_str() {
            let syntax = text(&grammar["syntax"]);
            about += &format!(" It must match this {syntax} grammar:\n{definition}");
        }
        let input = json!({"type": "string", "description": about});
        let parameters = json!({"properties": {"input": input}, "required": ["input"]});
        Self::new(id, description, &parameters)
    }

    /// Keeps the first tool of each name.
    pub fn distinct(tools: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut names = HashSet::new();
        let tools = tools.into_iter();
        tools.filter(|it| names.insert(it.name.clone())).collect()
    }

    /// As Chat Completions and Ollama take it.
    pub fn as_function(&self) -> Value {
        json!({"type": "function", "function": {
            "name": self.name, "description": self.description, "parameters": self.parameters,
        }})
    }

    pub fn from_function(tool: &Value) -> Option<Self> {
        let function = &tool["function"];
        let id = ToolId::function(function["name"].as_str()?);
        let description = text(&function["description"]);
        Some(Self::new(id, description, &function["parameters"]))
    }
}

#[derive(Debug, Clone, Default)]
pub struct ToolCall {
    pub id: String,
    /// The tool's plain name.
    pub name: String,
    /// JSON, unless the model has erred.
    pub arguments: String,
}

impl ToolCall {
    /// `arguments` is an object, or its text.
    pub fn new(id: &Value, name: &str, arguments: &Value) -> Self {
        Self {
            id: text(id).into(),
            name: name.into(),
            arguments: match arguments {
                Value::Null => String::new(),
                Value::String(json) => json.clone(),
                object => object.to_string(),
            },
        }
    }

    /// For an API that takes only an object. Other text is wrapped, so that the tool can complain.
    pub fn object(&self) -> Value {
        match serde_json::from_str(self.json()) {
            Ok(object @ Value::Object(_)) => object,
            _ => json!({"INVALID_JSON": self.arguments}),
        }
    }

    pub fn json(&self) -> &str {
        match self.arguments.trim() {
            "" => "{}",
            json => json,
        }
    }

    /// The free text for a custom tool.
    pub fn custom_input(&self) -> String {
        let object = self.object();
        object["input"].as_str().unwrap_or(&self.arguments).into()
    }
}

/// Gives each call of a conversation an id that every API takes, and that no other call has.
#[derive(Clone, Default)]
pub struct CallIds(HashSet<String>);

impl CallIds {
    /// `id` if it will do, and otherwise what `other` gives.
    fn claim(&mut self, id: &str, other: impl FnOnce(usize) -> String) -> String {
        let id = if is_plain(id, LONGEST_CALL_ID) && !self.0.contains(id) {
            id.to_owned()
        } else {
            other(self.0.len())
        };
        self.0.insert(id.clone());
        id
    }

    /// For a call in the history. The same history gets the same ids, so it stays cached.
    pub fn for_earlier(&mut self, id: &str) -> String {
        self.claim(id, |number| {
            format!("call_{}", &digest(&format!("{number} {id}"))[..24])
        })
    }
}

/// Leads the calls of one answer back to the harness's tools.
#[derive(Clone, Default)]
pub struct ToolNames {
    tools: HashMap<String, ToolId>,
    ids: CallIds,
}

impl ToolNames {
    pub fn of(tools: &[Tool], earlier_ids: impl Iterator<Item = String>) -> Self {
        Self {
            tools: HashMap::from_iter(tools.iter().map(|it| (it.name.clone(), it.id.clone()))),
            ids: CallIds(earlier_ids.collect()),
        }
    }

    /// A tool that the model has made up keeps its name, so that the harness can say so.
    pub fn resolve(&mut self, call: &mut ToolCall) -> ToolId {
        call.id = self.ids.claim(&call.id, |_| fresh_id("call_"));
        let known = self.tools.get(&call.name).cloned();
        known.unwrap_or_else(|| ToolId::function(&call.name))
    }
}

fn is_plain(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(is_plain_char)
}

fn is_plain_char(it: char) -> bool {
    it.is_ascii_alphanumeric() || it == '_' || it == '-'
}

pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
