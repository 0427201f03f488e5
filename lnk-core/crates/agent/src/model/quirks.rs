//! How a provider departs from the API that it offers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Whether it stops writing, and billing, when the caller of a stream hangs up.
    pub stops_at_hang_up: bool,
    /// Whether its Chat API passes Claude's cache markers on.
    pub cache_markers: bool,
    /// Whether another address that is given for it may have only the Chat API.
    pub may_be_chat_only: bool,
    /// How a subscription's sign-in token begins, which people mistake for a key.
    pub subscription_prefix: Option<String>,
    /// Its words, in lower case, for a bad key or a spent account, where the status does not say so.
    pub account_errors: Vec<String>,
    /// The fields of a request that it knows by another name.
    pub renames: BTreeMap<String, String>,
    /// If it refuses unknown fields: those that it takes besides the model, the conversation, the
    /// tools and `stream`.
    pub fields: Option<Vec<String>>,
    /// Fields that it wants in every request.
    pub adds: Map<String, Value>,
    /// If it refuses unknown fields in a Chat message: those that it takes besides the usual ones.
    pub message_fields: Option<Vec<String>>,
    /// What a Chat message that calls tools must have.
    pub tool_message_defaults: Map<String, Value>,
    /// What the first tool call of a Chat message must have.
    pub tool_call_defaults: Map<String, Value>,
    /// The id of a Chat tool call must be exactly this many letters and digits.
    pub tool_id_length: Option<usize>,
    /// The endpoints that lie elsewhere. One with `{model}` takes the model out of the request.
    pub endpoints: BTreeMap<String, Endpoint>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub whole: String,
    pub streamed: Option<String>,
}

impl Quirks {
    pub fn is_account_error(&self, reply: &str) -> bool {
        let reply = reply.to_lowercase();
        self.account_errors.iter().any(|it| reply.contains(it))
    }
}
