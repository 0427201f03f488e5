//! Ollama's own API. Its Chat Completions route ignores the window, and cuts long prompts silently.

mod answer;
mod request;

use super::Codec;

pub const CODEC: Codec = Codec {
    read_request: request::read,
    write_request: request::write,
    reader: || Box::new(answer::Reading::default()),
    writer: |model| Box::new(answer::Writing::new(model)),
};
