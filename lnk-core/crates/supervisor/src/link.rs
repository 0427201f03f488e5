//! The agent's own `link` command, carried out on this side of the sandbox.

use std::sync::Arc;

use lnk_agent::journal::{Journal, Turn};
use lnk_agent::schedule::command::{self, Author, Listed};
use lnk_agent::sync::Shared;
use lnk_agent::text::{excerpt, local_time};
use lnk_agent::{Agent, Report};
use lnk_tools::LinkRequest;

use crate::outbound::Outbound;

const MOST_FOUND: u32 = 20;

/// The command checks its arguments too, but the agent can send a request without it.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
enum LinkError {
    #[error("there is neither a text nor a file to send")]
    NothingToSend,
    #[error("a search takes from 1 to {} words", LinkRequest::MAX_WORDS)]
    WordCount,
}

pub struct LinkCommand {
    pub agent: Agent,
    pub journal: Arc<Journal>,
    pub outbound: Arc<Outbound>,
    /// Held from counting the agent's schedules until a new one is saved.
    pub adding: Shared<()>,
}

impl LinkCommand {
    /// What the command prints.
    pub fn run(&self, request: LinkRequest) -> Result<String, Report> {
        Ok(match request {
            LinkRequest::AddSchedule(add) => {
                let _adding = self.adding.lock();
                let added = add.apply(&self.agent, Author::Agent)?;
                tracing::info!("the agent added the schedule {}", added.name);
                format!(
                    "Scheduled {}; it next runs {}.",
                    added.name,
                    added.next_shown()
                )
            }
            LinkRequest::ListSchedules => {
                let listed = command::list(&self.agent)?;
                let rows = [Listed::HEADING.map(String::from)].into_iter();
                let rows = rows.chain(listed.iter().map(Listed::row));
                Vec::from_iter(rows.map(|row| row.join(" | "))).join("\n")
            }
            LinkRequest::RemoveSchedule { name } => {
                command::remove(&self.agent, &name, Author::Agent)?;
                format!("Removed {name}.")
            }
            LinkRequest::Send { files, text } => {
                if files.is_empty() && text.is_none() {
                    return Err(LinkError::NothingToSend.into());
                }
                let paths = Vec::from_iter(files.iter().map(String::as_str));
                let (chat, text) = (self.outbound.owner_chat(), text.unwrap_or_default());
                self.outbound.send_unasked(&chat, &text, &paths)?;
                "Sent.".into()
            }
            LinkRequest::Search { words } => {
                if !(1..=LinkRequest::MAX_WORDS).contains(&words.len()) {
                    return Err(LinkError::WordCount.into());
                }
                let words = Vec::from_iter(words.iter().flat_map(|word| word.split_whitespace()));
                match self.journal.search(&words, MOST_FOUND)?.as_slice() {
                    [] => "Nothing found.".into(),
                    found => found.iter().map(quote).collect(),
                }
            }
        })
    }
}

fn quote(turn: &Turn) -> String {
    format!(
        "{} in {}\nUser: {}\nYou: {}\n\n",
        local_time(turn.at),
        turn.chat,
        excerpt(turn.message.as_deref().unwrap_or_default(), 500),
        excerpt(&turn.outcome.answer, 500)
    )
}
