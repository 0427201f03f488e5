//! Who is signed in. Nothing here outlives the process.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use lnk_agent::sync::Shared;
use lnk_net::http::Token;

const CODE_LIFE: Duration = Duration::from_mins(10);
/// This many wrong guesses within `THROTTLE_TIME` close the sign-in.
const MAX_GUESSES: usize = 10;
const THROTTLE_TIME: Duration = Duration::from_mins(1);

#[derive(Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub enum SessionError {
    #[error("this address has been used already, or has expired")]
    #[diagnostic(code(denied), help("press Enter where `lnk web` runs, for a new one"))]
    BadCode,
    #[error("this browser is not signed in")]
    #[diagnostic(code(denied), help("open the address that `lnk web` prints"))]
    NotSignedIn,
    #[error("there have been too many wrong tries")]
    #[diagnostic(code(limit_reached), help("wait a minute"))]
    Throttled,
}

#[derive(Default)]
pub struct Sessions(Shared<Inner>);

#[derive(Default)]
struct Inner {
    /// With the moment at which it expires.
    code: Option<(Token, Instant)>,
    tokens: Vec<Token>,
    guesses: VecDeque<Instant>,
}

impl Sessions {
    pub fn new_code(&self) -> Token {
        let code = Token::random();
        self.0.lock().code = Some((code.clone(), Instant::now() + CODE_LIFE));
        code
    }

    /// Trades the code for a session's token.
    pub fn sign_in(&self, offered: &str, now: Instant) -> Result<Token, SessionError> {
        let mut inner = self.0.lock();
        inner.throttle(now)?;
        let is_right =
            |(code, end): &mut (Token, Instant)| code.is(offered.as_bytes()) && now < *end;
        if inner.code.take_if(is_right).is_none() {
            inner.guesses.push_back(now);
            return Err(SessionError::BadCode);
        }
        let token = Token::random();
        inner.tokens.push(token.clone());
        Ok(token)
    }

    /// Somebody else's guesses never lock out a browser that is signed in.
    pub fn check(&self, headers: &HeaderMap, now: Instant) -> Result<(), SessionError> {
        let mut inner = self.0.lock();
        if inner.tokens.iter().any(|token| token.is_bearer_in(headers)) {
            return Ok(());
        }
        inner.throttle(now)?;
        inner.guesses.push_back(now);
        Err(SessionError::NotSignedIn)
    }
}

impl Inner {
    fn throttle(&mut self, now: Instant) -> Result<(), SessionError> {
        self.guesses.retain(|at| now < *at + THROTTLE_TIME);
        if self.guesses.len() >= MAX_GUESSES {
            return Err(SessionError::Throttled);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_expires_and_a_new_one_replaces_it() {
        let sessions = Sessions::default();
        let [old, new] = [(); 2].map(|()| sessions.new_code());
        let now = Instant::now();
        let refusal = |code: &Token, at| sessions.sign_in(code.expose(), at).err();
        assert_eq!(refusal(&old, now), Some(SessionError::BadCode));
        assert_eq!(refusal(&new, now + CODE_LIFE), Some(SessionError::BadCode));
        assert_eq!(refusal(&new, now), None);
    }

    #[test]
    fn guesses_close_the_sign_in_for_a_minute_and_do_not_use_the_code_up() {
        let sessions = Sessions::default();
        let (code, now) = (sessions.new_code(), Instant::now());
        for _ in 0..MAX_GUESSES {
            sessions.sign_in("wrong", now).unwrap_err();
        }
        let refusal = |at| sessions.sign_in(code.expose(), at).err();
        assert_eq!(refusal(now), Some(SessionError::Throttled));
        assert_eq!(refusal(now + THROTTLE_TIME), None);
    }
}
