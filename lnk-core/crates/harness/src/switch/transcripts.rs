//! Each harness's own record of the chats, tool calls and all, in `Conversations/<harness>/`.
//!
//! There is one file for each chat that the journal knows, and it only grows, whatever the harness
//! compacts, resets or drops.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use link_plugin::asp::{Export, Kind, Session};
use link_plugin::files;
use lnk_agent::journal::Journal;
use lnk_agent::memory::Mirror;
use lnk_agent::sync::Shared;
use lnk_agent::text::count;
use lnk_agent::{Agent, ChatKey, memory};

use super::{Remarks, SyncError};
use crate::Connection;

/// About how many turns the harness has answered since its record was last added to.
pub fn backlog(agent: &Agent, journal: &Journal, harness: &str) -> Result<i64, SyncError> {
    let archived: Option<i64> = memory::read_record(&stamp(agent, harness))?;
    let last = journal.last_answered_by(harness)?;
    // A journal that was begun again counts from the start.
    Ok(last.map_or(0, |last| (last - archived.unwrap_or(0)).abs()))
}

/// Adds to the record whatever is new in the harness's sessions.
pub async fn update(
    agent: &Agent,
    journal: &Journal,
    from: &Connection,
    remarks: &mut Remarks,
) -> Result<(), SyncError> {
    let harness = from.harness.name();
    let last = serde_json::json!(journal.last_answered_by(harness)?);
    if from.capabilities().await?.export.contains(&Kind::Sessions) {
        let kinds = vec![Kind::Sessions];
        let state = from.request(&Export { kinds }).await?.state;
        remarks.note(harness, state.omissions);
        let Some(sessions) = state.sessions else {
            return Ok(());
        };
        let chats = Vec::from_iter(journal.chats()?.into_iter().map(|chat| chat.key));
        let (known, unknown) = by_chat(&chats, sessions);
        for (chat, threads) in known {
            let path = agent.conversations().join(harness).join(chat.file_name());
            append(agent, &path.with_extension("jsonl"), threads.values())?;
        }
        remarks.not_carried.extend((unknown > 0).then(|| {
            let sessions = count(unknown, "session");
            format!("{harness}'s own record of {sessions} outside the agent's chats")
        }));
    }
    Ok(agent.write(&stamp(agent, harness), last.to_string())?)
}

/// A chat's sessions, by the turn with which each began.
type Threads = BTreeMap<i64, Session>;

/// Also returns how many sessions belong to none of `chats`.
fn by_chat(chats: &[ChatKey], sessions: Vec<Session>) -> (BTreeMap<&ChatKey, Threads>, usize) {
    let keys: HashMap<_, _> = chats.iter().map(|key| (key.as_str(), key)).collect();
    let (mut known, mut unknown) = (BTreeMap::<_, Threads>::new(), 0);
    for session in sessions {
        let later_thread = || {
            let (key, start) = session.id.rsplit_once('#')?;
            Some((*keys.get(key)?, start.parse().ok()?))
        };
        let first_thread = keys.get(session.id.as_str()).map(|key| (*key, 0));
        match first_thread.or_else(later_thread) {
            Some((key, start)) => drop(known.entry(key).or_default().insert(start, session)),
            None => unknown += 1,
        }
    }
    (known, unknown)
}

fn append<'a>(
    agent: &Agent,
    path: &Path,
    sessions: impl Iterator<Item = &'a Session>,
) -> io::Result<()> {
    // The turns of two chats can end at once.
    static APPENDING: Shared<()> = Shared::new(());
    let _appending = APPENDING.lock();
    let mut record = files::read(path)?.unwrap_or_default();
    let lines = |session: &Session| session.updates.iter().map(ToString::to_string).collect();
    let new = unrecorded(&record, sessions.map(lines));
    if new.is_empty() {
        return Ok(());
    }
    record.extend(
        record
            .last()
            .is_some_and(|end| *end != b'\n')
            .then_some(b'\n'),
    );
    record.extend(new.into_bytes());
    agent.write(path, record)
}

/// Each session's lines from the first that `record` does not have in that order. Every prompt
/// ends in its turn's random tag, so a new turn is never taken for an old one.
fn unrecorded(record: &[u8], sessions: impl Iterator<Item = Vec<String>>) -> String {
    let mut positions = HashMap::<_, Vec<usize>>::new();
    for (position, line) in record.split(|byte| *byte == b'\n').enumerate() {
        positions.entry(line).or_default().push(position);
    }
    let mut new = String::new();
    for lines in sessions {
        let mut next = 0;
        let is_recorded = |line: &&String| {
            let found = positions.get(line.as_bytes()).and_then(|positions| {
                positions.get(positions.partition_point(|position| *position < next))
            });
            found.inspect(|position| next = *position + 1).is_some()
        };
        let rest = lines.iter().skip_while(is_recorded);
        new.extend(rest.flat_map(|line| [line, "\n"]));
    }
    new
}

fn stamp(agent: &Agent, harness: &str) -> PathBuf {
    Mirror::of(agent, harness).records().join("archived.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_is_added_whatever_the_harness_has_dropped() {
        for (session, new) in [
            ("1 ok 2 ok", ""),
            ("1 ok 2 ok 3 ok", "3\nok\n"),
            ("2 ok 3 ok", "3\nok\n"),
            ("3 ok", "3\nok\n"),
            ("1 ok summary 2 ok", "summary\n2\nok\n"),
        ] {
            let lines = session.split(' ').map(String::from).collect();
            assert_eq!(unrecorded(b"1\nok\n2\nok\n", [lines].into_iter()), new);
        }
    }
}
