//! An answer in Ollama's API, which streams one JSON object to a line.

use lnk_agent::journal::StopReason;
use serde_json::{Value, json};

use super::request::{read_calls, write_call};
use crate::codec::answer::{Ending, Event, Piece, Reader, Writer};
use crate::codec::json::{if_any, text, without_nulls};

#[derive(Default)]
pub struct Reading {}

impl Reader for Reading {
    fn event(&mut self, event: &Value) -> Vec<Event> {
        let message = &event["message"];
        let said = [
            Event::Reasoning(text(&message["thinking"]).into()),
            Event::Text(text(&message["content"]).into()),
        ];
        let calls = read_calls(message).map(Event::Call);
        said.into_iter().chain(calls).collect()
    }

    fn whole(&mut self, reply: &Value) -> Vec<Event> {
        self.event(reply)
    }
}

pub struct Writing {
    model: String,
}

impl Writing {
    pub fn new(model: &str) -> Self {
        let model = model.into();
        Self { model }
    }

    /// Only the last object has an `ending`.
    fn object(&self, pieces: &[Piece], ending: Option<Ending>) -> Value {
        let (mut said, mut thinking, mut calls) = (String::new(), None::<String>, Vec::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => said += text,
                Piece::Reasoning(text) => *thinking.get_or_insert_default() += text,
                Piece::Signature(_) => {}
                Piece::Call(tool, call) => calls.push(write_call(&tool.name, call)),
            }
        }
        let message = without_nulls(json!({
            "role": "assistant", "content": said, "thinking": thinking, "tool_calls": if_any(calls),
        }));
        without_nulls(json!({
            "model": self.model, "created_at": jiff::Timestamp::now(), "message": message,
            "done": ending.is_some(),
            "done_reason": ending.map(|ending| match ending.stop_reason {
                Some(StopReason::MaxTokens) => "length",
                _ => "stop",
            }),
            "prompt_eval_count": ending.map(|ending| ending.usage.read()),
            "eval_count": ending.map(|ending| ending.usage.output),
        }))
    }
}

impl Writer for Writing {
    fn begin(&mut self) -> String {
        String::new()
    }

    fn write(&mut self, piece: &Piece) -> String {
        format!("{}\n", self.object(std::slice::from_ref(piece), None))
    }

    fn keep_alive(&mut self) -> String {
        format!("{}\n", self.object(&[], None))
    }

    fn end(&mut self, ending: Ending) -> String {
        format!("{}\n", self.object(&[], Some(ending)))
    }

    fn whole(&mut self, pieces: &[Piece], ending: Ending) -> Value {
        self.object(pieces, Some(ending))
    }
}
