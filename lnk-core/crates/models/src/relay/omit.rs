//! Leaving out of a conversation what the provider will never take.
//!
//! A harness sends the whole conversation with each call, so one refused part would fail every
//! later message of its chat.

use std::collections::HashSet;

use lnk_agent::sync::Shared;
use serde_json::Value;

use super::api::Api;
use super::parts::{self, FILES, Fingerprint, IMAGES, fingerprint};

const PLACEHOLDER: &str = "[An attachment was here. The model's provider refused it.]";
const REASONING: [&str; 3] = ["thinking", "redacted_thinking", "reasoning"];
/// Beyond this many it starts over, at the price of one more refused call for each chat.
const MAX_REMEMBERED: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    Attachments,
    /// The model's earlier reasoning, which is bound to the prompt that it came from.
    Reasoning,
}

impl Omission {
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
        let Some(messages) = request.get_mut(api.messages_key()) else {
            return;
        };
        let mut is_unwanted = |part: &Value| is_unwanted(fingerprint(part));
        match self {
            Self::Attachments => parts::each(Some(messages), &mut |part| {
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
            Self::Reasoning => remove_from_messages(messages, &mut is_unwanted),
        }
    }
}

/// Reasoning is an item of the conversation, a part of a message, or OpenRouter's list beside one.
fn remove_from_messages(messages: &mut Value, is_unwanted: &mut impl FnMut(&Value) -> bool) {
    let Value::Array(messages) = messages else {
        return;
    };
    messages.retain_mut(|message| {
        remove_from(message.get_mut("reasoning_details"), &mut *is_unwanted);
        let mut is_stale = |it: &Value| REASONING.contains(&parts::kind(it)) && is_unwanted(it);
        let is_emptied = remove_from(message.get_mut("content"), &mut is_stale)
            && message["content"][0].is_null();
        !is_emptied && !is_stale(message)
    });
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
            for omission in [Omission::Attachments, Omission::Reasoning] {
                omission.remove(api, request, |part| known.contains(&part));
            }
        }
    }
}
