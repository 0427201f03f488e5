//! The parts of a conversation, in any dialect.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const IMAGES: [&str; 3] = ["image", "image_url", "input_image"];
/// The other attachments, whose bytes say nothing of their tokens.
pub const FILES: [&str; 6] = [
    "document",
    "file",
    "input_audio",
    "input_file",
    "input_video",
    "video_url",
];

/// The fields of a message or a part that hold further parts.
pub const NESTED: [&str; 3] = ["content", "output", "source"];

pub type Fingerprint = [u8; 32];

pub fn kind(part: &Value) -> &str {
    part["type"].as_str().unwrap_or_default()
}

/// Visits the messages and their parts, but not the arguments of a tool call, which are free-form.
pub fn each(value: Option<&mut Value>, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Some(Value::Array(items)) => items.iter_mut().for_each(|it| each(Some(it), visit)),
        Some(part @ Value::Object(_)) => {
            visit(part);
            for key in NESTED {
                each(part.get_mut(key), visit);
            }
        }
        _ => {}
    }
}

/// Puts `text` in the place of a part, and keeps its cache marker.
pub fn replace(part: &mut Value, text: &str) {
    // Chat Completions has an `input_audio` too, but no `input_text`.
    let is_input = kind(part).starts_with("input_") && kind(part) != "input_audio";
    let marker = part.get_mut("cache_control").map(Value::take);
    *part = json!({"type": if is_input { "input_text" } else { "text" }, "text": text});
    if let Some(marker) = marker {
        part["cache_control"] = marker;
    }
}

/// The same for the same content. Cache markers move from call to call, so they are no part of it.
pub fn fingerprint(value: &Value) -> Fingerprint {
    fn feed(value: &Value, hash: &mut Sha256) {
        match value {
            Value::Array(items) => {
                hash.update("[");
                items.iter().for_each(|item| feed(item, hash));
            }
            Value::Object(fields) => {
                hash.update("{");
                for (key, field) in fields.iter().filter(|(key, _)| *key != "cache_control") {
                    hash.update(key);
                    feed(field, hash);
                }
            }
            Value::String(text) => {
                hash.update(text.len().to_le_bytes());
                hash.update(text);
            }
            scalar => hash.update(scalar.to_string()),
        }
        hash.update(";");
    }
    let mut hash = Sha256::new();
    feed(value, &mut hash);
    hash.finalize().into()
}
