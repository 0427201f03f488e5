//! Telling the agent's activity of the tool calls that pass, and of their results.

use lnk_agent::ChatKey;
use lnk_agent::activity::{Call, Recorder, Scope, ToolOutcome};
use serde_json::Value;

use super::api::Api;
use crate::codec::{self, CallReader, ToolCall};

/// Reads one answer as the harness gets it, after any translation.
pub struct Witness {
    recorder: Recorder,
    scope: Scope,
    reader: CallReader,
}

impl Witness {
    pub fn new(recorder: &Recorder, chat: Option<&ChatKey>, api: &dyn Api) -> Self {
        Self {
            recorder: recorder.clone(),
            scope: recorder.scope(chat),
            reader: CallReader::new(api.dialect()),
        }
    }

    /// Takes whole events, before the harness does.
    pub fn events(&mut self, events: &[u8]) {
        let calls = self.reader.events(events);
        self.record(&calls);
    }

    pub fn whole(&mut self, reply: &Value) {
        let calls = self.reader.whole(reply);
        self.record(&calls);
    }

    pub fn finish(&mut self) {
        let calls = self.reader.finish();
        self.record(&calls);
    }

    fn record(&self, calls: &[ToolCall]) {
        for call in calls {
            self.recorder.tool_called(&self.scope, borrowed(call));
        }
    }
}

impl Drop for Witness {
    /// A harness may run a call from an answer that it did not read to the end.
    fn drop(&mut self) {
        self.finish();
    }
}

/// Records the results that a request in `chat` brings.
pub fn note_results(recorder: &Recorder, chat: Option<&ChatKey>, api: &dyn Api, request: &Value) {
    if !recorder.awaits_results() {
        return;
    }
    for result in codec::latest_results(api.dialect(), request, api.messages_key()) {
        let outcome = if result.is_error {
            ToolOutcome::Failed
        } else {
            ToolOutcome::Returned
        };
        recorder.tool_returned(chat, borrowed(&result.call), outcome, &result.text);
    }
}

fn borrowed(call: &ToolCall) -> Call<'_> {
    Call {
        id: &call.id,
        name: &call.name,
        arguments: call.json(),
    }
}
