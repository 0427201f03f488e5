//! The agent's own `link` command, carried out on this side of the sandbox.

use std::sync::Arc;

use lnk_agent::config::Service;
use lnk_agent::journal::{Journal, Turn};
use lnk_agent::schedule::command::{self, Add, Author, Listed};
use lnk_agent::sync::unblock;
use lnk_agent::text::{excerpt, local_time};
use lnk_agent::{Agent, ChatKey, Name, Report};
use lnk_tools::LinkRequest;

use crate::media::MediaReader;
use crate::need::NeedCommand;
use crate::origin::Origins;
use crate::outbound::Outbound;
use crate::run::LinkCall;
use crate::web::{Web, calling_chats};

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
    pub media: Arc<MediaReader>,
    pub agent: Agent,
    pub journal: Arc<Journal>,
    pub outbound: Arc<Outbound>,
    pub origins: Origins,
    pub web: Web,
    pub need: Arc<NeedCommand>,
    /// Held while a request works on the disk.
    pub serial: Arc<tokio::sync::Mutex<()>>,
}

impl LinkCommand {
    /// What the command prints.
    pub async fn run(self: Arc<Self>, request: LinkRequest) -> Result<String, Report> {
        match request {
            LinkRequest::AddSchedule(add) => self.on_disk(|it| it.add_schedule(*add)).await,
            LinkRequest::ListSchedules => self.on_disk(Self::list_schedules).await,
            LinkRequest::RemoveSchedule { name } => {
                self.on_disk(move |it| it.remove_schedule(&name)).await
            }
            LinkRequest::Send { files, text } => {
                self.on_disk(move |it| it.send(&files, text)).await
            }
            LinkRequest::Read { path } => {
                let chat = Arc::clone(&self).on_disk(Self::calling_chat).await;
                self.media.read_in_home(&chat, path).await
            }
            LinkRequest::Need(need) => {
                let command = Arc::clone(&self.need);
                command
                    .run(self.on_disk(Self::calling_chat).await, need)
                    .await
            }
            LinkRequest::Search { words } => self.on_disk(move |it| it.search(&words)).await,
            LinkRequest::Browser(step) => {
                let chats = Arc::clone(&self)
                    .on_disk(|it| calling_chats(&it.origins))
                    .await?;
                self.web.browse(&chats, step).await
            }
            LinkRequest::WebSearch { query } => {
                let chats = Arc::clone(&self)
                    .on_disk(|it| calling_chats(&it.origins))
                    .await?;
                self.web.search(&chats, &query).await
            }
        }
    }

    /// One at a time, even if the caller hangs up, or a harness could fill the blocking pool.
    async fn on_disk<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let guard = Arc::clone(&self.serial).lock_owned().await;
        unblock(move || {
            let _guard = guard;
            work(&self)
        })
        .await
    }

    /// The owner's chat, if it is not known which one's turn ran the command.
    fn calling_chat(&self) -> ChatKey {
        let chat = self.origins.chat(LinkCall::Any);
        chat.unwrap_or_else(|| self.outbound.owner_chat())
    }

    fn add_schedule(&self, add: Add) -> Result<String, Report> {
        let added = add.apply(&self.agent, Author::Agent)?;
        let (name, next) = (&added.name, added.next_shown());
        tracing::info!("the agent added the schedule {name}");
        Ok(format!("Scheduled {name}; it next runs {next}."))
    }

    fn list_schedules(&self) -> Result<String, Report> {
        let listed = command::list(&self.agent)?;
        let rows = [Listed::HEADING.map(String::from)].into_iter();
        let rows = rows.chain(listed.iter().map(Listed::row));
        Ok(Vec::from_iter(rows.map(|row| row.join(" | "))).join("\n"))
    }

    fn remove_schedule(&self, name: &Name) -> Result<String, Report> {
        command::remove(&self.agent, name, Author::Agent)?;
        Ok(format!("Removed {name}."))
    }

    fn send(&self, files: &[String], text: Option<String>) -> Result<String, Report> {
        if files.is_empty() && text.is_none() {
            return Err(LinkError::NothingToSend.into());
        }
        let paths = Vec::from_iter(files.iter().map(String::as_str));
        // From a terminal, it is how the agent reaches the owner's phone.
        let phone = self
            .origins
            .chat(LinkCall::Send)
            .filter(|chat| Service::of(chat).is_some());
        let chat = phone.unwrap_or_else(|| self.outbound.owner_chat());
        let text = text.unwrap_or_default();
        self.outbound.send_unasked(&chat, &text, &paths)?;
        Ok("Sent.".into())
    }

    fn search(&self, words: &[String]) -> Result<String, Report> {
        if !(1..=LinkRequest::MAX_WORDS).contains(&words.len()) {
            return Err(LinkError::WordCount.into());
        }
        let words = Vec::from_iter(words.iter().flat_map(|word| word.split_whitespace()));
        Ok(match self.journal.search(&words, MOST_FOUND)?.as_slice() {
            [] => "Nothing found.".into(),
            found => found.iter().map(quote).collect(),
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
