//! The page Memory.

use link_plugin::markdown::bare;
use lnk_core::{Context, memory, persona};
use serde::Deserialize;
use serde_json::json;

use crate::call::{Operations, Outcome};
use crate::refusal::AtField;

const PAGE_ENTRIES: usize = 100;
/// Of each file in a change, as many entries are shown.
const SHOWN_ENTRIES: usize = 20;

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    List {
        search: String,
        skip: usize,
    },
    Add {
        text: String,
    },
    /// An empty `text` forgets the entry.
    Edit {
        entry: String,
        text: String,
    },
    Review,
    Log {
        last: u32,
    },
    Undo {
        id: i64,
    },
    Restore {
        id: i64,
    },
    Documents,
    SaveDocument {
        name: String,
        saved: String,
        text: String,
    },
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::List { search, skip } => {
                let entries = memory::list(context, search.trim()).await?.entries;
                let page = entries.iter().skip(skip).take(PAGE_ENTRIES).map(|it| {
                    json!({"file": it.file, "entry": it.entry, "text": bare(&it.entry), "withheld": it.withheld})
                });
                json!({
                    "entries": Vec::from_iter(page),
                    "total": entries.len(),
                    "withheld": entries.iter().filter(|it| it.withheld).count(),
                })
            }
            Self::Add { text } => json!(memory::add(context, &text).await.at("text")?),
            Self::Edit { entry, text } => {
                json!(memory::edit(context, &entry, &text).await.at("text")?)
            }
            Self::Review => json!(memory::review(context).await?),
            Self::Log { last } => {
                let changes = memory::log(context, last).await?.into_iter().map(|it| {
                    let text = memory::describe(&it.files, SHOWN_ENTRIES);
                    json!({"id": it.id, "at": it.at, "cause": it.cause, "text": text})
                });
                changes.collect()
            }
            Self::Undo { id } => json!(memory::undo(context, id).await?.change),
            Self::Restore { id } => json!(memory::restore(context, id).await?.change),
            Self::Documents => json!(persona::list(context)?),
            Self::SaveDocument { name, saved, text } => {
                json!(
                    persona::save(context, name, saved, &text)
                        .await
                        .at("text")?
                )
            }
        })
    }
}
