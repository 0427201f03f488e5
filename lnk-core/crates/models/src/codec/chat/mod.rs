//! Chat Completions, with what DeepSeek, Gemini, Mistral and OpenRouter add to it.

mod answer;
mod request;

use super::Codec;

pub const CODEC: Codec = Codec {
    read_request: request::read,
    write_request: request::write,
    reader: || Box::new(answer::Reading::default()),
    writer: |model| Box::new(answer::Writing::new(model)),
};
