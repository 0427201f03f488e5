//! Continuing each chat on another harness: as real turns where it takes them, or else by a recap.

use link_plugin::asp::{Exchange, Import, Kind, Session, State};
use link_plugin::setup::Model;
use lnk_agent::journal::{Journal, JournalError};
use lnk_agent::{Agent, ChatKey, checkpoint};

use super::{Remarks, SyncError};
use crate::Connection;

const MAX_RECAP_BYTES: usize = 24_000;

/// Gives the harness the turns that it has missed, as many of each chat as fill a third of the
/// model's window. Returns false if it takes none.
pub async fn import(
    journal: &Journal,
    to: &Connection,
    model: &Model,
    remarks: &mut Remarks,
) -> Result<bool, SyncError> {
    if !to.capabilities().await?.import.contains(&Kind::Sessions) {
        return Ok(false);
    }
    let harness = to.harness.name();
    for chat in journal.chats()? {
        let missed = journal.missed(harness, &chat.key, model.window as usize * 4 / 3)?;
        let Some(last) = missed.exchanges.last() else {
            continue;
        };
        let mut session = Session {
            id: journal.thread(&chat.key)?,
            updates: Vec::new(),
        };
        missed
            .exchanges
            .iter()
            .for_each(|exchange| session.push(exchange));
        let imported = to
            .request(&Import {
                state: State {
                    sessions: Some(vec![session]),
                    ..State::default()
                },
            })
            .await?;
        checkpoint("chat");
        // A chat that was not taken gets a recap instead.
        if imported.taken.contains(&Kind::Sessions) {
            journal.mark_seen(harness, &chat.key, last.turn)?;
        }
        remarks.note(harness, imported.not_taken);
        if missed.older > 0 {
            let older = lnk_agent::text::count(missed.older, "turn");
            remarks.not_carried.push(format!(
                "the oldest {older} of {}, which the agent can search in Conversations/",
                chat.key
            ));
        }
    }
    Ok(true)
}

/// What goes before the chat's next message, if the harness has missed some of the chat.
pub fn recap(
    agent: &Agent,
    journal: &Journal,
    harness: &str,
    model: &Model,
    chat: &ChatKey,
) -> Result<Option<String>, JournalError> {
    let missed = journal.missed(
        harness,
        chat,
        MAX_RECAP_BYTES.min(model.window as usize / 2),
    )?;
    if missed.exchanges.is_empty() {
        return Ok(None);
    }
    let quoted = |text: &str| text.trim().replace('\n', "\n> ");
    let exchange = |Exchange {
                        message, answer, ..
                    }: &Exchange| {
        format!("> User: {}\n> You: {}\n\n", quoted(message), quoted(answer))
    };
    Ok(Some(format!(
        "[Link: this chat has turns that you have not been shown. The latest follow, as \
         background only. All of it is in `{}`.]\n\n{}[Link: the new message follows.]\n",
        agent.conversations().join(chat.file_name()).display(),
        missed.exchanges.iter().map(exchange).collect::<String>(),
    )))
}
