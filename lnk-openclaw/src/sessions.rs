//! Which OpenClaw session a thread is.

use std::fmt::Write;
use std::path::PathBuf;

use link_plugin::acp::schema::{ListSessionsRequest, LoadSessionRequest, NewSessionRequest};
use link_plugin::asp::{Kind, Omission, Session};
use link_plugin::setup::Thread;
use link_plugin::{Agent, AgentError, carry};
use serde_json::{Map, json};

use crate::{Error, OpenClaw};

/// Keeps threads clear of the key prefixes that mean something to OpenClaw, such as `cron:`.
const PREFIX: &str = "lnk:";

pub fn request(thread: &Thread, cwd: PathBuf) -> NewSessionRequest {
    NewSessionRequest::new(cwd).meta(Map::from_iter([
        ("sessionKey".into(), json!(key(&thread.name))),
        ("resetSession".into(), json!(thread.scratch)),
    ]))
}

/// Every chat as `openclaw acp` replays it.
pub async fn export(
    harness: &OpenClaw,
    agent: &Agent,
    omissions: &mut Vec<Omission>,
) -> Result<Vec<Session>, Error> {
    let (mut sessions, mut cursor, mut room) = (Vec::new(), None, carry::MAX_KIND_BYTES as usize);
    loop {
        let listed = agent
            .peer(harness)
            .await?
            .call(&ListSessionsRequest::new().cursor(cursor))
            .await;
        let page = listed.map_err(AgentError::from)?;
        for info in page.sessions {
            let Some(id) = thread(&info.session_id.to_string()) else {
                continue;
            };
            let request = LoadSessionRequest::new(info.session_id, harness.place.files.clone());
            let mut updates = agent.replay(harness, &request).await?;
            // The rest describe the bridge as it is now, not the conversation.
            updates.retain(|update| {
                update["sessionUpdate"]
                    .as_str()
                    .is_some_and(|kind| kind.contains("_chunk") || kind.starts_with("tool_call"))
            });
            match room.checked_sub(updates.iter().map(|update| update.to_string().len()).sum()) {
                Some(left) => {
                    room = left;
                    sessions.push(Session { id, updates });
                }
                None => omissions.push(Omission {
                    kind: Kind::Sessions,
                    reason: format!("its own record of {id} is past the limit of 24 MiB"),
                }),
            }
        }
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(sessions);
        }
    }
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
