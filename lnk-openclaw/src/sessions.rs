//! Which OpenClaw session a thread is.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use link_plugin::acp::schema::NewSessionRequest;
use link_plugin::asp::Session;
use link_plugin::setup::{Place, Thread};
use rusqlite::{Connection, OpenFlags};
use serde_json::{Map, Value, json};

use crate::program;

/// Keeps threads clear of the key prefixes that mean something to OpenClaw, such as `cron:`.
const PREFIX: &str = "lnk:";

pub fn request(thread: &Thread, cwd: PathBuf) -> NewSessionRequest {
    NewSessionRequest::new(cwd).meta(Map::from_iter([
        ("sessionKey".into(), json!(key(&thread.name))),
        ("resetSession".into(), json!(thread.scratch)),
    ]))
}

/// Every chat, from the log of events that `openclaw acp` keeps, which is at most 16 MiB.
/// `session/load` would replay only what came after OpenClaw's last start.
pub fn export(place: &Place) -> io::Result<Vec<Session>> {
    let database = program::state_folder(place).join("state/openclaw.sqlite");
    if !database.exists() {
        return Ok(Vec::new());
    }
    read_events(&database)
        .map_err(|error| io::Error::other(format!("cannot read {}: {error}", database.display())))
}

fn read_events(database: &Path) -> rusqlite::Result<Vec<Session>> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let mut select = connection.prepare(
        "SELECT event.session_key, update_json FROM acp_replay_events AS event
            JOIN acp_replay_sessions USING (session_id) ORDER BY created_at, session_id, seq",
    )?;
    let (mut rows, mut threads) = (select.query([])?, BTreeMap::<_, Vec<Value>>::new());
    while let Some(row) = rows.next()? {
        let update = serde_json::from_str(row.get_ref(1)?.as_str()?).ok();
        if let Some(thread) = thread(row.get_ref(0)?.as_str()?) {
            let updates = threads.entry(thread).or_default();
            updates.extend(update.filter(is_conversation));
        }
    }
    let sessions = threads.into_iter();
    Ok(sessions
        .map(|(id, updates)| Session { id, updates })
        .collect())
}

/// The other updates describe the bridge as it was then.
fn is_conversation(update: &Value) -> bool {
    let kind = update["sessionUpdate"].as_str().unwrap_or_default();
    kind.ends_with("_chunk") || kind.starts_with("tool_call")
}

/// The chat that a full session key stands for. The dry turn's thread is no chat.
fn thread(full_key: &str) -> Option<String> {
    let (_, spelled) = full_key.split_once(PREFIX)?;
    let mut parts = spelled.split('_');
    let mut bytes = parts.next()?.replace('.', ":").into_bytes();
    for part in parts {
        let (code, plain) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(plain.replace('.', ":").bytes());
    }
    String::from_utf8(bytes)
        .ok()
        .filter(|thread| thread.contains(':'))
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
        assert_eq!(
            thread(&format!("agent:main:{}", key("slack:C_1.猫"))).unwrap(),
            "slack:C_1.猫"
        );
        assert_eq!(thread("agent:main:lnk:dry"), None);
    }
}
