//! Claude's prompt cache, which keeps a prompt only up to a marker.

use serde_json::{Value, json};

/// Anthropic refuses a request with more.
const MAX_MARKERS: usize = 4;

pub fn is_claude(request: &Value) -> bool {
    request["model"]
        .as_str()
        .is_some_and(|id| id.contains("claude"))
}

pub fn lasts_an_hour(request: &Value) -> bool {
    markers(request).iter().any(|marker| marker["ttl"] == "1h")
}

/// Lengthens every marker, since a longer one may not follow a shorter.
pub fn keep_for_an_hour(request: &mut Value) {
    let mut lengthen = |part: &mut Value| {
        if let Some(marker) = part.get_mut("cache_control").filter(|it| it.is_object()) {
            marker["ttl"] = "1h".into();
        }
    };
    lengthen(request);
    for key in ["tools", "system", "messages"] {
        super::parts::each(request.get_mut(key), &mut lengthen);
    }
}

/// Adds the markers that a harness leaves out when it does not know that it speaks to Claude
/// through Chat Completions: after the system prompt, and at the end of the conversation.
pub fn mark(request: &mut Value) {
    let used = markers(request).len();
    if !is_claude(request) || request.get("cache_control").is_some() {
        return;
    }
    let Some(Value::Array(messages)) = request.get_mut("messages") else {
        return;
    };
    messages.iter_mut().for_each(move_marker_to_text);
    let is_system = |it: &&Value| it["role"] == "system" || it["role"] == "developer";
    let opening = messages.iter().take_while(is_system).count();
    let (system, conversation) = messages.split_at_mut(opening);
    if conversation.iter().any(|it| !markers(it).is_empty()) {
        return;
    }
    // The last message may be one that the harness writes anew for each call, so that nothing
    // would ever read what was kept up to it.
    let ends = conversation.iter_mut().rev().filter_map(last_text).take(2);
    let system = system.last_mut().filter(|_| used == 0).and_then(last_text);
    for part in ends.chain(system).take(MAX_MARKERS.saturating_sub(used)) {
        part["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// Marks a request in the Messages API that has no marker, as a translated one has none: after
/// the system prompt, and after the last two blocks, of which one may not be sent again.
pub fn mark_unmarked(request: &mut Value) {
    if !is_claude(request) || !markers(request).is_empty() {
        return;
    }
    for (key, count) in [("system", 1), ("messages", 2)] {
        let parts = request.get_mut(key).and_then(Value::as_array_mut);
        let blocks = parts.into_iter().flatten().flat_map(|part| match part {
            _ if part["type"] == "text" => std::slice::from_mut(part),
            Value::Object(message) => match message.get_mut("content") {
                Some(Value::Array(blocks)) => blocks.as_mut_slice(),
                _ => &mut [],
            },
            _ => &mut [],
        });
        let blocks = blocks.filter(|it| {
            it["type"]
                .as_str()
                .is_some_and(|it| !it.ends_with("thinking"))
        });
        for block in blocks.rev().take(count) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
    }
}

/// The place for a marker is a part, but opencode puts it on a message whose content is a string.
fn move_marker_to_text(message: &mut Value) {
    if let Some(marker) = message.get("cache_control").cloned()
        && let Some(part) = last_text(message)
    {
        part["cache_control"] = marker;
        if let Value::Object(fields) = message {
            fields.shift_remove("cache_control");
        }
    }
}

/// A message's last text, as a part that can take a marker.
fn last_text(message: &mut Value) -> Option<&mut Value> {
    let content = message.get_mut("content")?;
    if content.as_str().is_some_and(|text| !text.is_empty()) {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    let mut parts = content.as_array_mut()?.iter_mut();
    parts.rfind(|part| part["type"] == "text")
}

fn markers(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(markers).collect(),
        Value::Object(fields) => {
            let inner = fields.values().flat_map(markers);
            inner.chain(fields.get("cache_control")).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(has_marker: [bool; 4]) -> [bool; 4] {
        let roles = ["system", "user", "user", "user"];
        let messages = roles.into_iter().zip(has_marker).map(|(role, has_marker)| {
            let mut part = json!({"type": "text", "text": "a"});
            if has_marker {
                part["cache_control"] = json!({"type": "ephemeral"});
            }
            json!({"role": role, "content": [part]})
        });
        let mut request =
            json!({"model": "anthropic/claude", "messages": Value::from_iter(messages)});
        mark(&mut request);
        std::array::from_fn(|at| !markers(&request["messages"][at]).is_empty())
    }

    #[test]
    fn a_marker_on_a_message_moves_to_its_text() {
        let marker = json!({"type": "ephemeral"});
        let message = json!({"role": "user", "content": "a", "cache_control": marker});
        let mut request = json!({"model": "anthropic/claude", "messages": [message]});
        mark(&mut request);
        let part = json!({"type": "text", "text": "a", "cache_control": marker});
        assert_eq!(
            request["messages"],
            json!([{"role": "user", "content": [part]}])
        );
    }

    #[test]
    fn the_conversation_is_marked_unless_the_harness_has_marked_it() {
        assert_eq!(marked([false; 4]), [true, false, true, true]);
        assert_eq!(
            marked([true, false, false, false]),
            [true, false, true, true]
        );
        assert_eq!(
            marked([false, true, false, false]),
            [false, true, false, false]
        );
    }
}
