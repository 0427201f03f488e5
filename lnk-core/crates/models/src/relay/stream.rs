//! Reading a streamed answer as it passes, one whole event at a time.

use bytes::{Bytes, BytesMut};
use lnk_agent::journal::StopReason;
use serde_json::Value;

use super::api::{Api, ApiError, Framing};
use crate::spend::Usage;

const MAX_EVENT_BYTES: usize = 16 << 20;

/// Why a streamed answer failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StreamError {
    Stated(ApiError),
    Broken(String),
}

pub struct Scanner {
    api: &'static dyn Api,
    /// An event that has not ended yet, held back in case it is an error.
    pending: BytesMut,
    /// Where in `pending` the line that is being read begins.
    line_start: usize,
    pub has_output: bool,
    /// The bytes of text, reasoning and tool calls so far.
    pub written: u64,
    pub is_complete: bool,
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
    /// Whether `usage` is that of the whole answer.
    pub is_counted: bool,
    fault: Option<StreamError>,
}

impl Scanner {
    pub fn new(api: &'static dyn Api) -> Self {
        Self {
            api,
            pending: BytesMut::new(),
            line_start: 0,
            has_output: false,
            written: 0,
            is_complete: false,
            stop_reason: None,
            usage: Usage::default(),
            is_counted: false,
            fault: None,
        }
    }

    /// Takes the next bytes from the provider, and returns those that may go on to the harness.
    pub fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut passed = 0;
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if self.fault.is_none() && piece.ends_with(b"\n") && self.read_line() {
                passed = self.pending.len();
            }
        }
        self.line_start -= passed;
        let passed = self.pending.split_to(passed).freeze();
        if self.pending.len() > MAX_EVENT_BYTES {
            let reason = "one part of its answer was larger than 16 MiB";
            self.break_off(reason.into());
        }
        passed
    }

    /// Takes the end of the stream, with its `cause` if that is an error. Returns the last bytes.
    pub fn finish(&mut self, cause: Option<String>) -> Bytes {
        let rest = if self.pending.is_empty() {
            Bytes::new()
        } else {
            self.push(b"\n\n")
        };
        if !self.is_complete {
            let cause = cause.map(|it| format!(": {it}")).unwrap_or_default();
            self.break_off(format!("its answer broke off{cause}"));
        }
        rest
    }

    /// Ends the answer as a failure.
    pub fn break_off(&mut self, reason: String) {
        self.fault.get_or_insert(StreamError::Broken(reason));
    }

    /// Why the answer failed. Nothing passes after that.
    pub fn fault(&self) -> Option<&StreamError> {
        self.fault.as_ref()
    }

    /// The event that stated an error, and what has come after it.
    pub fn held_back(&self) -> &[u8] {
        &self.pending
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
            self.fault = ApiError::find(&event).map(StreamError::Stated);
            self.is_complete |= data == b"[DONE]" || self.api.is_last(&event);
            self.has_output |= self.fault.is_none() && self.api.is_output(&event);
            let deltas = [&event["delta"], &event["choices"][0]["delta"]];
            self.written += deltas.into_iter().map(text_bytes).sum::<u64>();
            self.stop_reason = self.stop_reason.or(self.api.stop_reason(&event));
            self.is_counted |= self.api.read_usage(&event, &mut self.usage) && self.is_complete;
        }
        ends_event && self.fault.is_none()
    }
}

/// The bytes that the model wrote in a delta.
fn text_bytes(delta: &Value) -> u64 {
    match delta {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "type" | "role" | "signature"))
            .map(|(_, field)| text_bytes(field))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use link_plugin::manifest::Dialect;

    use super::*;
    use crate::relay::api;

    pub const DIALECTS: [Dialect; 4] = [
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
        passed.extend(scanner.finish(None));
        let reason = scanner.fault.map(|fault| match fault {
            StreamError::Stated(error) => error.message,
            StreamError::Broken(reason) => reason,
        });
        (String::from_utf8(passed).unwrap(), reason)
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

#[cfg(test)]
mod fuzz {
    use link_plugin::manifest::Dialect;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::relay::api;

    const NOISE: &str = r#"(data:|event: x| |\r|\n|\n\n|\[DONE\]|\{\}|\{"error":"no"\}|\{"done":true\}|\[|"|猫){0,20}"#;

    fn dialect() -> impl Strategy<Value = Dialect> {
        prop::sample::select(super::tests::DIALECTS.to_vec())
    }

    fn scan(
        dialect: Dialect,
        stream: &str,
        size: usize,
    ) -> (Vec<u8>, Usage, bool, Option<StreamError>) {
        let mut scanner = Scanner::new(api::of(dialect));
        let chunks = stream.as_bytes().chunks(size);
        let mut passed = Vec::from_iter(chunks.flat_map(|chunk| scanner.push(chunk)));
        passed.extend(scanner.finish(None));
        (passed, scanner.usage, scanner.is_counted, scanner.fault)
    }

    /// A last event that states these figures in every dialect.
    fn counted(dialect: Dialect, [input, output, cached]: &[Value; 3]) -> String {
        let details = json!({"cached_tokens": cached, "cache_write_tokens": cached});
        let usage = json!({
            "input_tokens": input, "prompt_tokens": input, "output_tokens": output, "completion_tokens": output,
            "cache_read_input_tokens": cached, "cache_creation_input_tokens": cached, "cost": output,
            "input_tokens_details": details, "prompt_tokens_details": details,
        });
        let kind = match dialect {
            Dialect::AnthropicMessages => "message_delta",
            _ => "response.completed",
        };
        let event = json!({
            "type": kind, "delta": {"stop_reason": "end_turn"}, "choices": [{"finish_reason": "stop"}], "done": true,
            "usage": usage, "prompt_eval_count": input, "eval_count": output,
        });
        match api::of(dialect).framing() {
            Framing::ServerSent => format!("data: {event}"),
            Framing::Lines => event.to_string(),
        }
    }

    proptest! {
        #![proptest_config(lnk_agent::fuzz::config())]

        #[test]
        fn how_a_stream_is_cut_up_changes_nothing(dialect in dialect(), stream in NOISE, size in 1..9usize) {
            let whole = scan(dialect, &stream, usize::MAX);
            prop_assert!((stream.clone() + "\n\n").as_bytes().starts_with(&whole.0));
            prop_assert_eq!(scan(dialect, &stream, size), whole);
        }

        #[test]
        fn the_count_survives_whatever_ends_the_stream(dialect in dialect(), tokens in 1..1_000_000u64, end in "(\r?\n){0,3}") {
            let stream = counted(dialect, &[tokens.into(), 7.into(), 0.into()]) + &end;
            let (_, usage, is_counted, failure) = scan(dialect, &stream, 64);
            prop_assert_eq!((usage.read(), usage.output, is_counted, failure), (tokens, 7, true, None));
        }

        #[test]
        fn no_figure_overflows_the_count(dialect in dialect(), figures in prop::array::uniform3(prop_oneof![
            any::<u64>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            ".{0,3}".prop_map(Value::from),
        ])) {
            let (_, usage, ..) = scan(dialect, &counted(dialect, &figures), 64);
            // The ledger holds signed sums.
            prop_assert!(i64::try_from(usage.read() + usage.output).is_ok());
        }
    }
}
