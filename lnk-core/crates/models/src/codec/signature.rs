//! Carrying a model's reasoning through a harness that speaks another API.
//!
//! A model wants its reasoning back as it gave it. Link packs that state into the field which the
//! harness keeps for its own API's signatures, so the relay need remember nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use link_plugin::manifest::Dialect;
use serde_json::Value;

use super::json::text;
use super::tool::digest;

const MARK: &str = "lnk.";
/// Where Messages, Responses and Chat Completions keep a signature.
const FIELDS: [&str; 3] = ["signature", "encrypted_content", "data"];

/// Packs and unpacks the reasoning of one model in one API.
pub struct Signer {
    prefix: String,
}

impl Signer {
    pub fn new(provider: Dialect, model: &str) -> Self {
        let origin = &digest(&format!("{provider} {model}"))[..8];
        let prefix = format!("{MARK}{origin}.");
        Self { prefix }
    }

    pub fn pack(&self, state: &Value) -> String {
        format!(
            "{}{}",
            self.prefix,
            BASE64_STANDARD.encode(state.to_string())
        )
    }

    /// `None` for another model's signature, which this one would refuse.
    pub fn unpack(&self, signature: &Value) -> Option<Value> {
        let packed = text(signature).strip_prefix(&self.prefix)?;
        let state = serde_json::from_slice(&BASE64_STANDARD.decode(packed).ok()?);
        state.ok().filter(Value::is_object)
    }
}

/// Takes the reasoning that Link has packed out of a request in any API.
pub fn remove_translated(request: &mut Value) {
    for key in ["messages", "input"] {
        let Some(Value::Array(messages)) = request.get_mut(key) else {
            continue;
        };
        messages.retain_mut(|message| {
            if is_emptied(message, "reasoning_details")
                && let Some(fields) = message.as_object_mut()
            {
                fields.retain(|key, _| !key.starts_with("reasoning"));
            }
            !is_packed(message) && !is_emptied(message, "content")
        });
    }
}

/// Takes the packed parts out of a list, and returns whether it had no others.
fn is_emptied(message: &mut Value, list: &str) -> bool {
    let Some(Value::Array(parts)) = message.get_mut(list) else {
        return false;
    };
    let had_any = !parts.is_empty();
    parts.retain(|part| !is_packed(part));
    had_any && parts.is_empty()
}

fn is_packed(part: &Value) -> bool {
    FIELDS.iter().any(|key| text(&part[key]).starts_with(MARK))
}
