//! Leaving out of a conversation what the provider will never take.
//!
//! A harness sends the whole conversation with each call, so one refused part would fail every
//! later message of its chat.

use std::collections::HashSet;

use lnk_agent::sync::Shared;
use serde_json::{Value, json};

use super::api::Api;
use super::parts::{self, FILES, Fingerprint, IMAGES, fingerprint};
use super::refusal::{REASONING_FIELDS, Refusal};

const PLACEHOLDER: &str = "[An attachment was here. The model's provider refused it.]";
const REASONING: [&str; 3] = ["thinking", "redacted_thinking", "reasoning"];
/// The settings of a translated request that some models lack, each with the word by which a
/// provider refuses it. The harness cannot take out what it never wrote.
const SETTINGS: [(&str, &str); 10] = [
    ("include", "encrypted content"),
    ("output_config", "effort"),
    ("parallel_tool_calls", "parallel"),
    ("reasoning", "reasoning"),
    ("reasoning_effort", "effort"),
    ("stop", "stop"),
    ("temperature", "temperature"),
    ("think", "think"),
    ("thinking", "thinking"),
    ("top_p", "top_p"),
];
/// Beyond this many it starts over, at the price of one more refused call for each chat.
const MAX_REMEMBERED: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    Attachments,
    /// The model's earlier reasoning, which is bound to the prompt that it came from.
    Reasoning,
    /// One of [`SETTINGS`], by its key.
    Setting(&'static str),
}

impl Omission {
    /// The setting of a translated `request` that the provider has refused.
    pub fn refused_setting(refusal: &Refusal, request: &Value) -> Option<Self> {
        let is_refused =
            |&(key, word): &(&str, &str)| request.get(key).is_some() && refusal.says(&[word]);
        SETTINGS
            .into_iter()
            .find(is_refused)
            .map(|it| Self::Setting(it.0))
    }

    /// The parts of this kind in `request`, oldest first.
    pub fn find(self, api: &dyn Api, request: &mut Value) -> Vec<Fingerprint> {
        let mut found = Vec::new();
        self.remove(api, request, |part| {
            found.push(part);
            false
        });
        found
    }

    /// Takes out each part of this kind that `is_unwanted`.
    pub fn remove(
        self,
        api: &dyn Api,
        request: &mut Value,
        mut is_unwanted: impl FnMut(Fingerprint) -> bool,
    ) {
        let mut is_unwanted = |part: &Value| is_unwanted(fingerprint(part));
        let messages = api.messages_key();
        match self {
            Self::Attachments => parts::each(request.get_mut(messages), &mut |part| {
                let kind = parts::kind(part);
                if (IMAGES.contains(&kind) || FILES.contains(&kind)) && is_unwanted(part) {
                    parts::replace(part, PLACEHOLDER);
                }
                // Ollama keeps a message's pictures beside its text.
                if remove_from(part.get_mut("images"), &mut is_unwanted) {
                    let text = part["content"].as_str().unwrap_or_default();
                    part["content"] = format!("{text}\n{PLACEHOLDER}").into();
                }
            }),
            Self::Reasoning => remove_from_messages(request.get_mut(messages), &mut is_unwanted),
            Self::Setting(key) => {
                if let Some(value) = request.get(key)
                    && is_unwanted(&json!([request["model"], key, value]))
                    && let Some(fields) = request.as_object_mut()
                {
                    fields.shift_remove(key);
                }
            }
        }
    }
}

/// Reasoning is an item of the conversation, a part of a message, or a field beside one.
fn remove_from_messages(
    messages: Option<&mut Value>,
    is_unwanted: &mut impl FnMut(&Value) -> bool,
) {
    let Some(Value::Array(messages)) = messages else {
        return;
    };
    messages.retain_mut(|message| {
        remove_fields(message, is_unwanted);
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            remove_fields(call, is_unwanted);
        }
        let mut is_stale = |it: &Value| REASONING.contains(&parts::kind(it)) && is_unwanted(it);
        let is_emptied = remove_from(message.get_mut("content"), &mut is_stale)
            && message["content"][0].is_null();
        !is_emptied && !is_stale(message)
    });
}

fn remove_fields(holder: &mut Value, is_unwanted: &mut impl FnMut(&Value) -> bool) {
    if let Some(fields) = holder.as_object_mut() {
        fields
            .retain(|key, value| !(REASONING_FIELDS.contains(&key.as_str()) && is_unwanted(value)));
    }
}

/// Returns whether the list lost an item.
fn remove_from(list: Option<&mut Value>, mut is_unwanted: impl FnMut(&Value) -> bool) -> bool {
    let Some(Value::Array(items)) = list else {
        return false;
    };
    let before = items.len();
    items.retain(|item| !is_unwanted(item));
    items.len() < before
}

/// The parts without which a refused call was answered.
#[derive(Default)]
pub struct Omitted(Shared<HashSet<Fingerprint>>);

impl Omitted {
    pub fn remember(&self, parts: &[Fingerprint]) {
        let mut known = self.0.lock();
        if known.len() > MAX_REMEMBERED {
            known.clear();
        }
        known.extend(parts);
    }

    pub fn remove_from(&self, api: &dyn Api, request: &mut Value) {
        let known = self.0.lock();
        if !known.is_empty() {
            let settings = SETTINGS.map(|it| Omission::Setting(it.0));
            for omission in [Omission::Attachments, Omission::Reasoning]
                .into_iter()
                .chain(settings)
            {
                omission.remove(api, request, |part| known.contains(&part));
            }
        }
    }
}
