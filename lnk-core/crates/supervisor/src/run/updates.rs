//! One session's updates, in a queue that a harness cannot grow without bound.

use std::collections::VecDeque;
use std::sync::Arc;

use lnk_agent::sync::Shared;
use tokio::sync::mpsc;

use super::form::Form;
use super::permission::Permission;

pub const MAX_ANSWER_BYTES: usize = 4 << 20;
/// Enough more than an answer's limit for the reader to see that it was passed.
const MAX_TEXT_BYTES: usize = MAX_ANSWER_BYTES + 4096;
/// Past this many, only text is kept. A request that is dropped is declined.
const MAX_QUEUED: usize = 256;

/// One thing that happened in a turn.
pub enum Update {
    Text(String),
    /// The title of a tool call that has begun.
    Tool(String),
    Request(Box<Request>),
    /// Anything else, which still shows that the turn is alive.
    Other,
}

/// What a harness wants the owner to answer.
pub enum Request {
    Permission(Permission),
    Form(Form),
}

impl Update {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Tool(_) | Self::Request(_) | Self::Other => String::new(),
        }
    }
}

pub fn channel() -> (Sender, Updates) {
    let (backlog, (wake, woken)) = (Arc::default(), mpsc::channel(1));
    let sender = Sender {
        backlog: Arc::clone(&backlog),
        wake,
    };
    (sender, Updates { backlog, woken })
}

/// It cannot make a harness wait, since one connection carries every session.
pub struct Sender {
    backlog: Arc<Shared<Backlog>>,
    wake: mpsc::Sender<()>,
}

impl Sender {
    pub fn send(&self, update: Update) {
        if !self.is_closed() {
            self.backlog.lock().push(update);
            self.wake.try_send(()).ok();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.wake.is_closed()
    }
}

pub struct Updates {
    backlog: Arc<Shared<Backlog>>,
    woken: mpsc::Receiver<()>,
}

impl Updates {
    /// `None` once the sender has gone and all has been read. It is safe to cancel.
    pub async fn recv(&mut self) -> Option<Update> {
        loop {
            if let Some(update) = self.try_recv() {
                return Some(update);
            }
            self.woken.recv().await?;
        }
    }

    pub fn try_recv(&mut self) -> Option<Update> {
        self.backlog.lock().pop()
    }
}

impl Drop for Updates {
    /// Declines the requests that nobody will now read.
    fn drop(&mut self) {
        *self.backlog.lock() = Backlog::default();
    }
}

#[derive(Default)]
struct Backlog {
    queue: VecDeque<Update>,
    text_bytes: usize,
}

impl Backlog {
    fn push(&mut self, update: Update) {
        match update {
            Update::Text(chunk) => {
                let kept = &chunk[..chunk.floor_char_boundary(MAX_TEXT_BYTES - self.text_bytes)];
                self.text_bytes += kept.len();
                match self.queue.back_mut() {
                    Some(Update::Text(text)) => text.push_str(kept),
                    _ => self.queue.push_back(Update::Text(kept.into())),
                }
            }
            Update::Other if !self.queue.is_empty() => {}
            _ if self.queue.len() >= MAX_QUEUED => {}
            update => self.queue.push_back(update),
        }
    }

    fn pop(&mut self) -> Option<Update> {
        let update = self.queue.pop_front()?;
        if let Update::Text(text) = &update {
            self.text_bytes -= text.len();
        }
        Some(update)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_flood_that_nobody_reads_is_bounded_and_still_shows_as_too_long() {
        let (sender, mut updates) = channel();
        for _ in 0..20_000 {
            sender.send(Update::Text("é".repeat(500)));
            sender.send(Update::Other);
            sender.send(Update::Tool("shell".into()));
        }
        drop(sender);
        let (mut count, mut bytes) = (0, 0);
        while let Some(update) = updates.recv().await {
            count += 1;
            bytes += update.into_text().len();
        }
        assert!(count <= MAX_QUEUED + 1, "{count}");
        assert!((MAX_ANSWER_BYTES + 1..=MAX_TEXT_BYTES).contains(&bytes));
    }
}
