//! What the model reads, as a row of blocks, whatever the API.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::{Value, json};

use super::picture::Picture;
use super::request::{items, text};

const BYTES_PER_TOKEN: u64 = 4;
/// What each attached document is taken for: about one page.
const DOCUMENT_TOKENS: u64 = 2000;
/// Anthropic takes this block out, but only where it opens the system prompt.
const ATTRIBUTION: &str = "x-anthropic-billing-header:";

/// A tool, or a part of the system prompt or of a message.
pub struct Block {
    /// Its place in the request, as an error names it.
    pub at: String,
    pub tokens: u64,
    /// Of its role and content, without its cache marker.
    pub digest: u64,
    /// The lifetime that its cache marker asks for.
    pub marker: Option<Duration>,
    /// A thinking block's.
    pub signature: Option<String>,
    pub pictures: Vec<Picture>,
}

pub fn tokens_in(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

/// As much of `text` as `tokens` hold.
pub fn first_tokens(text: &str, tokens: u64) -> &str {
    &text[..text.floor_char_boundary((tokens * BYTES_PER_TOKEN).try_into().unwrap())]
}

pub fn lifetime(marker: &Value) -> Option<Duration> {
    let minutes = if marker["ttl"] == "1h" { 60 } else { 5 };
    marker.is_object().then(|| Duration::from_mins(minutes))
}

pub fn blocks(body: &Value) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut add = |at: &str, role: &str, parts: Vec<Value>| {
        let parts = parts.into_iter().enumerate();
        blocks.extend(parts.map(|(n, part)| Block::new(format!("{at}.{n}"), role, part)));
    };
    let mut tools = items(&body["tools"]).to_vec();
    tools.retain(|tool| tool["defer_loading"] != true);
    add("tools", "tool", tools);

    let mut system = parts(body.get("system").unwrap_or(&body["instructions"]));
    if text(&body["system"][0]["text"]).starts_with(ATTRIBUTION) {
        system.remove(0);
    }
    add("system", "system", system);

    let messages = body.get("messages").unwrap_or(&body["input"]);
    if messages.is_string() {
        add("input", "user", parts(messages));
    }
    for (n, message) in items(messages).iter().enumerate() {
        let (at, role) = (format!("messages.{n}.content"), text(&message["role"]));
        add(&at, role, parts(&message["content"]));
        add(&at, role, items(&message["tool_calls"]).to_vec());
        if message["content"].is_null() && message["tool_calls"].is_null() {
            add(&at, role, vec![message.clone()]);
        }
    }
    blocks
}

/// The digest of each beginning of `blocks`, from the empty one on.
pub fn prefixes<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    let mut prefixes = vec![hasher.finish()];
    for block in blocks {
        block.digest.hash(&mut hasher);
        prefixes.push(hasher.finish());
    }
    prefixes
}

pub fn tokens(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| block.tokens).sum()
}

/// A string is the same as one text block.
pub fn parts(content: &Value) -> Vec<Value> {
    match content {
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        other => items(other).to_vec(),
    }
}

impl Block {
    fn new(at: String, role: &str, mut part: Value) -> Self {
        let mut block = Self {
            at,
            tokens: 0,
            digest: 0,
            marker: None,
            signature: part["signature"].as_str().map(Into::into),
            pictures: Vec::new(),
        };
        block.read(&mut part);
        let mut hasher = DefaultHasher::new();
        (role, part).hash(&mut hasher);
        block.digest = hasher.finish();
        block
    }

    /// Counts a part and those inside it, and takes out what is not content.
    fn read(&mut self, part: &mut Value) {
        if let Some(fields) = part.as_object_mut() {
            let marker = fields.remove("cache_control").unwrap_or_default();
            self.marker = lifetime(&marker).or(self.marker);
            fields.retain(|_, value| !value.is_null());
        }
        match text(&part["type"]) {
            "image" | "image_url" | "input_image" => {
                let picture = Picture::in_part(part);
                self.tokens += picture.as_ref().map_or(0, Picture::tokens);
                self.pictures.extend(picture);
            }
            "document" | "file" | "input_file" => self.tokens += DOCUMENT_TOKENS,
            "tool_result" | "function_call_output" | "custom_tool_call_output" => {
                let key = if part["output"].is_null() {
                    "content"
                } else {
                    "output"
                };
                let mut inner = parts(&part[key]);
                inner.iter_mut().for_each(|part| self.read(part));
                part[key] = inner.into();
            }
            _ => match part["text"].as_str() {
                Some(text) => self.tokens += tokens_in(text),
                None => self.tokens += tokens_in(&part.to_string()),
            },
        }
    }
}
