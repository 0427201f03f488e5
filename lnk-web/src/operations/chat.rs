//! The page Chat.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use lnk_agent::ChatKey;
use lnk_agent::journal::{Content, Purpose, Turn};
use lnk_chats::files;
use lnk_core::Context;
use lnk_core::chat::{self, SendOptions, Transfer};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Operations, Outcome};
use crate::markdown;
use crate::refusal::{AtField, Refusal, parse};

const PAGE_TURNS: u32 = 30;

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    List,
    /// The key of a chat by that name, which need not have begun.
    Key {
        name: String,
    },
    /// The latest turns, or those before one.
    Turns {
        chat: ChatKey,
        before: Option<i64>,
        #[serde(default = "page_turns")]
        limit: u32,
    },
    Send {
        chat: ChatKey,
        text: String,
        #[serde(default)]
        files: Vec<Upload>,
    },
    Answer {
        id: u64,
        text: String,
    },
    /// For a question, or an answer that is still coming.
    Render {
        text: String,
    },
}

#[derive(Deserialize)]
pub struct Upload {
    name: String,
    base64: String,
}

fn page_turns() -> u32 {
    PAGE_TURNS
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::List => json!(chat::list(context)?),
            Self::Key { name } => json!(parse::<ChatKey>("name", &name)?),
            Self::Turns {
                chat,
                before,
                limit,
            } => {
                let limit = limit.min(PAGE_TURNS);
                let turns = chat::before(context, &chat, before.unwrap_or(i64::MAX), limit + 1)?;
                let earlier = turns.len().saturating_sub(limit as usize);
                let shown = Vec::from_iter(turns[earlier..].iter().map(shown));
                json!({"turns": shown, "has_earlier": earlier > 0})
            }
            Self::Send { chat, text, files } => {
                let options = SendOptions {
                    uploads: files.into_iter().map(decoded).collect::<Result<_, _>>()?,
                    ..SendOptions::new(&chat, &text)
                };
                json!(chat::post(context, options).await.at("text")?)
            }
            Self::Answer { id, text } => json!(chat::answer(context, id, text).await.at("text")?),
            Self::Render { text } => json!(markdown::steps(&text)),
        })
    }
}

fn decoded(Upload { name, base64 }: Upload) -> Result<Transfer, Refusal> {
    let bytes = BASE64.decode(base64);
    let bytes = bytes.map_err(|error| Refusal::invalid("text", error))?;
    Ok(Transfer { name, bytes })
}

/// With the files of the message and of the answer apart from their text.
fn shown(turn: &Turn) -> Value {
    let message = turn.message.as_deref().map(|message| {
        let paragraphs = || message.split("\n\n");
        let typed = paragraphs().filter(|it| files::path_in_note(it).is_none());
        let mut paths = Vec::from_iter(paragraphs().filter_map(files::path_in_note));
        // The notes are written only when the turn begins.
        if paths.is_empty() {
            paths.extend(turn.attachments.iter().filter_map(|it| it.path_in_home()));
        }
        json!({"text": Vec::from_iter(typed).join("\n\n"), "files": paths})
    });
    let (mut steps, mut paths) = (Vec::new(), Vec::new());
    for content in files::contents(&turn.outcome.answer) {
        match content {
            Content::File(path) => paths.push(path),
            Content::Text(text) | Content::Question(text, _) => steps = markdown::steps(&text),
        }
    }
    json!({
        "id": turn.id,
        "at": turn.at,
        "harness": turn.harness,
        "state": turn.outcome.state,
        "error": turn.outcome.error,
        "starts_afresh": turn.purpose == Purpose::NewThread,
        // The news of background work is Link's, and not something that the owner typed.
        "message": message.filter(|_| !turn.is_unasked()),
        "answer": {"steps": steps, "files": paths},
    })
}
