//! Which OpenClaw session a thread is.

use std::fmt::Write;
use std::path::PathBuf;

use link_plugin::acp::schema::NewSessionRequest;
use link_plugin::setup::Thread;
use serde_json::{Map, json};

/// Keeps threads clear of the key prefixes that mean something to OpenClaw, such as `cron:`.
const PREFIX: &str = "lnk:";

pub fn request(thread: &Thread, cwd: PathBuf) -> NewSessionRequest {
    NewSessionRequest::new(cwd).meta(Map::from_iter([
        ("sessionKey".into(), json!(key(&thread.name))),
        ("resetSession".into(), json!(thread.scratch)),
    ]))
}

/// OpenClaw lowercases keys and reads their colons, so both are spelled another way.
fn key(thread: &str) -> String {
    thread.bytes().fold(PREFIX.to_owned(), |mut key, byte| {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' => key.push(byte.into()),
            b':' => key.push('.'),
            _ => drop(write!(key, "_{byte:02x}")),
        }
        key
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_differ_only_in_case_or_punctuation_stay_apart() {
        assert_eq!(key("telegram:42"), "lnk:telegram.42");
        assert_eq!(key("slack:C1.a"), "lnk:slack._431_2ea");
        assert_eq!(key("slack:c1:a"), "lnk:slack.c1.a");
    }
}
