//! Translation between the model APIs.
//!
//! Each API has one codec, which reads and writes a shared form: `request.rs` for a request, and
//! `answer.rs` for an answer. No codec knows another, or anything of HTTP.

mod answer;
mod chat;
mod conversation;
mod json;
mod messages;
mod ollama;
mod request;
mod responses;
mod signature;
#[cfg(test)]
mod tests;
mod tool;
mod tool_use;
mod translator;

use link_plugin::manifest::Dialect;
use serde_json::Value;

pub use self::answer::Ending;
use self::answer::{Piece, Reader, Writer};
pub use self::json::named_events;
use self::request::Request;
pub use self::request::Untranslatable;
use self::signature::Signer;
pub use self::tool::ToolCall;
use self::tool::ToolNames;
pub use self::tool_use::{CallReader, latest_results};
pub use self::translator::Translator;

/// What one API's module provides.
struct Codec {
    read_request: fn(&Value, &Signer) -> Result<Request, Untranslatable>,
    write_request: fn(&Request) -> Value,
    reader: fn() -> Box<dyn Reader>,
    /// Takes the model's id.
    writer: fn(&str) -> Box<dyn Writer>,
}

fn of(dialect: Dialect) -> Codec {
    match dialect {
        Dialect::AnthropicMessages => messages::CODEC,
        Dialect::OpenaiChat => chat::CODEC,
        Dialect::OpenaiResponses => responses::CODEC,
        Dialect::Ollama => ollama::CODEC,
    }
}

/// What a translated request's answer needs for its way back.
pub struct Translation {
    harness: Dialect,
    provider: Dialect,
    model: String,
    tools: ToolNames,
}

impl Translation {
    /// For one answer.
    pub fn translator(&self) -> Translator {
        Translator::new(
            (of(self.provider).reader)(),
            (of(self.harness).writer)(&self.model),
            Signer::new(self.provider, &self.model),
            self.tools.clone(),
        )
    }
}

/// Makes a request in the `harness`'s API one for `model` in the `provider`'s.
///
/// If the two are the same, there is no translation. The request then loses only the reasoning
/// that an earlier translation brought into its chat.
pub fn adapt(
    body: &mut Value,
    harness: Dialect,
    provider: Dialect,
    model: &str,
    max_output: u32,
) -> Result<Option<Translation>, Untranslatable> {
    if harness == provider {
        signature::remove_translated(body);
        return Ok(None);
    }
    let mut request = (of(harness).read_request)(body, &Signer::new(provider, model))?;
    request.model = model.into();
    request.max_output = request.max_output.min(max_output.into());
    *body = (of(provider).write_request)(&request);
    Ok(Some(Translation {
        harness,
        provider,
        tools: ToolNames::of(&request.tools, request.calls().map(|call| call.id.clone())),
        model: request.model,
    }))
}

/// A whole answer that says `text`.
pub fn answer(dialect: Dialect, model: &str, text: &str) -> Value {
    (of(dialect).writer)(model).whole(&[Piece::Text(text.into())], Ending::default())
}

/// The same answer, streamed.
pub fn answer_stream(dialect: Dialect, model: &str, text: &str) -> String {
    let mut writer = (of(dialect).writer)(model);
    writer.begin() + &writer.write(&Piece::Text(text.into())) + &writer.end(Ending::default())
}
