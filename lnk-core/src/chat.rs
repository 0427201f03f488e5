//! Talking to an agent, and reading its chats.

use lnk_agent::journal::{Chat, Journal, Outcome, Turn};
use lnk_agent::text::local_time;
use lnk_agent::{Agent, ChatKey};
use lnk_supervisor::Lock;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Progress, Reply, Request};

use crate::error::causes;
use crate::{Cause, Context};

const MOST_NOTICES: u32 = 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ChatError {
    #[error("there is no chat {0}")]
    #[diagnostic(code(not_found), help("`lnk agent chat list` shows the chats"))]
    Missing(ChatKey),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(ChatError);

/// A message that was sent, and the supervisor's events for it.
pub struct RunningTurn(Client);

pub enum Update {
    Progress(Progress),
    /// The last one.
    Ended(Outcome),
}

impl RunningTurn {
    pub(crate) async fn begin(
        agent: &Agent,
        chat: &ChatKey,
        text: String,
    ) -> Result<Self, ClientError> {
        let chat = chat.clone();
        Client::ask(agent, Request::Send { chat, text })
            .await
            .map(Self)
    }

    /// Cancel safe. Losing the supervisor ends the turn as a failure.
    pub async fn next(&mut self) -> Update {
        Update::Ended(match self.0.next().await {
            Ok(Reply::Progress(progress)) => return Update::Progress(progress),
            Ok(Reply::Outcome(outcome)) => outcome,
            Ok(_) => Outcome::failed(ClientError::Unexpected.into()),
            Err(error) => Outcome::failed(error),
        })
    }

    /// Answers a [`Progress::Question`] with a choice's number. Anything else counts as a no.
    pub async fn answer(&mut self, choice: String) {
        self.0.send(Request::Answer(choice)).await;
    }

    /// The turn still ends with [`Update::Ended`].
    pub async fn cancel(&mut self) {
        self.0.send(Request::Cancel).await;
    }
}

/// For a front end that is about to let its user type.
pub fn require_running(context: Context<'_>) -> Result<(), Cause> {
    let is_running = Lock::is_held(&context.agent()?)?;
    Ok(is_running.then_some(()).ok_or(ClientError::NotRunning)?)
}

/// First shows what Link has sent to the chat since its last message, when nobody was there.
pub async fn send(
    context: Context<'_>,
    chat: &ChatKey,
    text: String,
) -> Result<RunningTurn, Cause> {
    let agent = context.agent()?;
    let turns = Journal::open(&agent)?.latest(chat, MOST_NOTICES)?;
    let unseen = turns.rsplit(|turn| turn.message.is_some()).next();
    for Turn { at, outcome, .. } in unseen.unwrap_or_default() {
        let notice = format!("[{}] {}", local_time(*at), outcome.answer);
        context.ui.note(&notice);
    }
    Ok(RunningTurn::begin(&agent, chat, text).await?)
}

pub fn list(context: Context<'_>) -> Result<Vec<Chat>, Cause> {
    Ok(Journal::open(&context.agent()?)?.chats()?)
}

/// A chat's `last` turns, oldest first.
pub fn show(context: Context<'_>, chat: &ChatKey, last: u32) -> Result<Vec<Turn>, ChatError> {
    let agent = context.agent()?;
    let mut turns = Journal::open(&agent)?.latest(chat, last.saturating_add(1))?;
    if turns.is_empty() {
        return Err(ChatError::Missing(chat.clone()));
    }
    if turns.len() > last as usize {
        turns.remove(0);
        let file = agent.conversations().join(chat.file_name());
        context.ui.note(&format!(
            "These are the last {last} turns; {} has them all.",
            file.display()
        ));
    }
    Ok(turns)
}
