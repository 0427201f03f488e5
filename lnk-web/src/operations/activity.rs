//! The page Activity.

use std::path::PathBuf;

use lnk_agent::ChatKey;
use lnk_agent::versions::{Applied, Diff};
use lnk_core::files::{self, LogOptions};
use lnk_core::{Context, activity};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Operations, Outcome};
use crate::markdown;

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    List {
        chat: Option<ChatKey>,
        last: u32,
        before: Option<i64>,
    },
    Diff {
        turn: i64,
        path: PathBuf,
    },
    Undo {
        turn: i64,
    },
    FileLog {
        path: PathBuf,
        last: u32,
    },
    Restore {
        path: PathBuf,
        turn: Option<i64>,
    },
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::List { chat, last, before } => {
                let options = activity::Options { chat, last, before };
                json!(activity::list(context, options)?)
            }
            Self::Diff { turn, path } => match files::diff(context, turn, &path).await? {
                Diff::Unavailable { reason } => json!({"reason": reason.to_string()}),
                text => json!(text),
            },
            Self::Undo { turn } => shown(&files::undo(context, Some(turn)).await?),
            Self::FileLog { path, last } => {
                let options = LogOptions {
                    last,
                    with_diffs: false,
                };
                json!(files::log(context, Some(&path), options).await?)
            }
            Self::Restore { path, turn } => shown(&files::restore(context, &path, turn).await?),
        })
    }
}

fn shown(applied: &Applied) -> Value {
    let steps = markdown::steps(&applied.to_string());
    json!({"steps": steps, "is_whole": applied.done.left.is_empty()})
}
