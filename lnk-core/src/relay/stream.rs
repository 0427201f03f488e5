//! Reading a streamed answer as it passes, one whole event at a time.

use bytes::{Bytes, BytesMut};
use serde_json::Value;

use super::api::{self, Api, Framing};
use crate::spend::Usage;

const MAX_EVENT_BYTES: usize = 16 << 20;

pub struct Scanner {
    api: &'static dyn Api,
    /// An event that has not ended yet, held back in case it is an error.
    pending: BytesMut,
    /// Where in `pending` the line that is being read begins.
    line_start: usize,
    complete: bool,
    pub usage: Usage,
    /// Whether `usage` is that of the whole answer.
    pub is_counted: bool,
    failure: Option<String>,
}

impl Scanner {
    pub fn new(api: &'static dyn Api) -> Self {
        Self {
            api,
            pending: BytesMut::new(),
            line_start: 0,
            complete: false,
            usage: Usage::default(),
            is_counted: false,
            failure: None,
        }
    }

    /// Takes the next bytes from the provider, and returns those that may go on to the harness.
    pub fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut passed = 0;
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.failure.is_some() {
                break;
            }
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") && self.read_line() {
                passed = self.pending.len();
            }
        }
        self.line_start -= passed;
        let passed = self.pending.split_to(passed).freeze();
        if self.pending.len() > MAX_EVENT_BYTES {
            self.failure = Some("one part of its answer was larger than 16 MiB".into());
        }
        passed
    }

    /// Takes the end of the stream, and returns the last bytes.
    pub fn finish(&mut self) -> Bytes {
        let rest = if self.pending.is_empty() {
            Bytes::new()
        } else {
            self.push(b"\n\n")
        };
        if !self.complete {
            self.failure
                .get_or_insert_with(|| "its answer broke off".into());
        }
        rest
    }

    /// Why the answer failed. Nothing passes after that.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Reads the line that has just ended, and returns whether it ends an event.
    fn read_line(&mut self) -> bool {
        let line = self.pending[self.line_start..].trim_ascii();
        self.line_start = self.pending.len();
        let (data, ends_event) = match self.api.framing() {
            Framing::ServerSent => (line.strip_prefix(b"data:"), line.is_empty()),
            Framing::Lines => (Some(line), true),
        };
        if let Some(data) = data.map(<[u8]>::trim_ascii) {
            let event: Value = serde_json::from_slice(data).unwrap_or_default();
            self.failure = api::error_in(&event);
            self.complete |= data == b"[DONE]" || self.api.is_last(&event);
            self.is_counted |= self.api.read_usage(&event, &mut self.usage) && self.complete;
        }
        ends_event && self.failure.is_none()
    }
}

#[cfg(test)]
mod tests {
    use link_plugin::manifest::Dialect;

    use super::*;

    const DIALECTS: [Dialect; 4] = [
        Dialect::AnthropicMessages,
        Dialect::OpenaiChat,
        Dialect::OpenaiResponses,
        Dialect::Ollama,
    ];

    fn scan(api: &'static dyn Api, stream: &str, chunk_size: usize) -> (String, Option<String>) {
        let mut scanner = Scanner::new(api);
        let mut passed = Vec::from_iter(
            stream
                .as_bytes()
                .chunks(chunk_size)
                .flat_map(|chunk| scanner.push(chunk)),
        );
        passed.extend(scanner.finish());
        (String::from_utf8(passed).unwrap(), scanner.failure)
    }

    #[test]
    fn a_whole_answer_passes_unchanged_however_it_is_cut_up() {
        for api in DIALECTS.map(api::of) {
            let plain = api.answer_stream("m", "猫 \"error\"\n\ndata: x");
            for stream in [plain.replace('\n', "\r\n"), plain] {
                for size in [1, 2, 7, 4096] {
                    assert_eq!(scan(api, &stream, size), (stream.clone(), None));
                }
            }
        }
    }

    #[test]
    fn an_error_is_reported_and_held_back() {
        for api in DIALECTS.map(api::of) {
            let stream = format!(": ping\n\n{}: after\n\n", api.error_event("Overloaded"));
            for size in [1, 4096] {
                assert_eq!(
                    scan(api, &stream, size),
                    (": ping\n\n".into(), Some("Overloaded".into()))
                );
            }
        }
    }

    #[test]
    fn an_answer_without_its_end_is_a_failure() {
        for api in DIALECTS.map(api::of) {
            assert!(
                scan(api, &api.answer_stream("m", "hi")[..100], 9)
                    .1
                    .is_some()
            );
        }
    }
}
