//! One answer on its way from the provider's API to the harness's.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::answer::{Ending, Event, Piece, Reader, Writer};
use super::signature::Signer;
use super::tool::ToolNames;

const MAX_KEPT_BYTES: usize = 16 << 20;
/// A tool call passes only once it is whole, and a harness gives up on a stream that is silent.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("the tool calls or the signed reasoning in its answer were larger than 16 MiB")]
pub struct TooLarge;

pub struct Translator {
    reader: Box<dyn Reader>,
    writer: Box<dyn Writer>,
    signer: Signer,
    tools: ToolNames,
    is_reasoning: bool,
    /// Signatures without reasoning, for the next text or call. A harness may take an answer that
    /// ends in reasoning for an empty one.
    waiting: Vec<String>,
    /// `None` until the stream has begun.
    last_sent: Option<Instant>,
}

impl Translator {
    pub(super) fn new(
        reader: Box<dyn Reader>,
        writer: Box<dyn Writer>,
        signer: Signer,
        tools: ToolNames,
    ) -> Self {
        Self {
            reader,
            writer,
            signer,
            tools,
            is_reasoning: false,
            waiting: Vec::new(),
            last_sent: None,
        }
    }

    /// Takes whole events of the provider's stream.
    pub fn events(&mut self, events: &[u8]) -> Result<String, TooLarge> {
        let mut pieces = Vec::new();
        for event in super::json::events(events, |_| true) {
            let events = self.reader.event(&event);
            self.arrange(events, &mut pieces);
        }
        let waiting: usize = self.waiting.iter().map(String::len).sum();
        if self.reader.kept_bytes() + waiting > MAX_KEPT_BYTES {
            return Err(TooLarge);
        }
        Ok(self.send(&pieces))
    }

    /// The rest of a stream that the provider has completed.
    pub fn end(&mut self, ending: Ending) -> String {
        let pieces = self.last_pieces(Vec::new());
        self.send(&pieces) + &self.writer.end(ending)
    }

    pub fn whole(mut self, reply: &Value, ending: Ending) -> Value {
        let events = self.reader.whole(reply);
        let mut pieces = self.last_pieces(events);
        pieces.dedup_by(|later, earlier| match (earlier, later) {
            (Piece::Text(text), Piece::Text(more))
            | (Piece::Reasoning(text), Piece::Reasoning(more)) => {
                text.push_str(more);
                true
            }
            _ => false,
        });
        self.writer.whole(&pieces, ending)
    }

    /// For a provider that has answered at once, though it was asked for a stream.
    pub fn whole_as_stream(mut self, reply: &Value, ending: Ending) -> String {
        let events = self.reader.whole(reply);
        let pieces = self.last_pieces(events);
        self.send(&pieces) + &self.writer.end(ending)
    }

    fn last_pieces(&mut self, mut events: Vec<Event>) -> Vec<Piece> {
        let mut pieces = Vec::new();
        events.extend(self.reader.finish());
        self.arrange(events, &mut pieces);
        self.end_reasoning(&json!({}), &mut pieces);
        pieces
    }

    fn arrange(&mut self, events: Vec<Event>, pieces: &mut Vec<Piece>) {
        for event in events {
            let piece = match event {
                Event::Text(text) | Event::Reasoning(text) if text.is_empty() => continue,
                Event::State(state) if self.is_reasoning => {
                    self.end_reasoning(&state, pieces);
                    continue;
                }
                Event::State(state) => {
                    self.waiting.push(self.signer.pack(&state));
                    continue;
                }
                Event::Reasoning(text) => Piece::Reasoning(text),
                Event::Text(text) => Piece::Text(text),
                Event::Call(mut call) => Piece::Call(self.tools.resolve(&mut call), call),
            };
            if matches!(piece, Piece::Reasoning(_)) {
                self.is_reasoning = true;
            } else {
                self.end_reasoning(&json!({}), pieces);
            }
            pieces.extend(self.waiting.drain(..).map(Piece::Signature));
            pieces.push(piece);
        }
    }

    fn end_reasoning(&mut self, state: &Value, pieces: &mut Vec<Piece>) {
        if std::mem::take(&mut self.is_reasoning) {
            pieces.push(Piece::Signature(self.signer.pack(state)));
        }
    }

    fn send(&mut self, pieces: &[Piece]) -> String {
        let mut events = match self.last_sent {
            None => self.writer.begin(),
            Some(at) if pieces.is_empty() && at.elapsed() > LONGEST_SILENCE => {
                self.writer.keep_alive()
            }
            Some(_) => String::new(),
        };
        events.extend(pieces.iter().map(|piece| self.writer.write(piece)));
        if !events.is_empty() || self.last_sent.is_none() {
            self.last_sent = Some(Instant::now());
        }
        events
    }
}
