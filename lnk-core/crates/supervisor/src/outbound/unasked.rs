//! The one limit on what the agent sends unasked: by `link send`, after its turn has ended,
//! from a schedule of its own, or as questions that nobody answers.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MESSAGES: usize = 30;
const WINDOW: Duration = Duration::from_secs(3600);
/// About what one message on a phone holds. A longer text counts as several.
const MESSAGE_BYTES: usize = 4096;

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum UnaskedError {
    #[error("you have sent {MESSAGES} messages unasked in the last hour, which is the most")]
    #[diagnostic(code(limit_reached))]
    Spent,
    #[error("you can send {MESSAGES} files at most")]
    #[diagnostic(code(limit_reached), help("put them in one archive"))]
    TooManyFiles,
}

#[derive(Default)]
pub struct UnaskedLimit {
    /// When each thing was sent, and how many messages it counts as.
    sent: VecDeque<(Instant, usize)>,
    last_warning: Option<Instant>,
}

impl UnaskedLimit {
    /// Counts a text with its files, if the limit leaves any room. So a long result arrives whole.
    pub fn admit(&mut self, text: &str, files: usize, now: Instant) -> Result<(), UnaskedError> {
        if files > MESSAGES {
            return Err(UnaskedError::TooManyFiles);
        }
        if self.is_spent(now) {
            return Err(UnaskedError::Spent);
        }
        self.count(text, files, now);
        Ok(())
    }

    /// Counts what has been sent already.
    pub fn count(&mut self, text: &str, files: usize, now: Instant) {
        let messages = text.len().div_ceil(MESSAGE_BYTES).max(files).max(1);
        self.sent.push_back((now, messages));
    }

    pub fn is_spent(&mut self, now: Instant) -> bool {
        self.sent.retain(|(at, _)| now - *at < WINDOW);
        self.sent.iter().map(|(_, count)| count).sum::<usize>() >= MESSAGES
    }

    /// What to tell the owner when something is held back: once an hour, or it would be a flood too.
    pub fn warning(&mut self, now: Instant) -> Option<String> {
        if self.last_warning.is_some_and(|at| now - at < WINDOW) {
            return None;
        }
        self.last_warning = Some(now);
        Some(format!(
            "The agent has reached its limit of {MESSAGES} unasked messages an hour. Until there \
             is room again, Link drops what it sends unasked, and its own schedules wait. It \
             still answers you. If it is stuck in a loop, send /restart."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_comes_back_after_an_hour_and_the_owner_is_warned_once() {
        let (mut limit, now) = (UnaskedLimit::default(), Instant::now());
        let admitted = (0..99).filter(|_| limit.admit("hi", 0, now).is_ok());
        assert_eq!(admitted.count(), 30);
        assert!(limit.warning(now).is_some() && limit.warning(now + WINDOW / 2).is_none());
        assert_eq!(limit.admit("hi", 0, now + WINDOW), Ok(()));
        assert!(limit.warning(now + WINDOW).is_some());
    }

    #[test]
    fn long_texts_and_files_count_as_many_messages() {
        let now = Instant::now();
        for (text, files) in [("x".repeat(1 << 20), 0), (String::new(), 30)] {
            let mut limit = UnaskedLimit::default();
            assert_eq!(limit.admit("", 31, now), Err(UnaskedError::TooManyFiles));
            assert_eq!(limit.admit(&text, files, now), Ok(()));
            assert_eq!(limit.admit("hi", 0, now), Err(UnaskedError::Spent));
        }
    }
}
