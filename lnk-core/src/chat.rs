//! Talking to an agent, and reading its chats.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lnk_agent::journal::{Chat, Journal, Outcome, Turn};
use lnk_agent::text::local_time;
use lnk_agent::{Agent, ChatKey};
use lnk_chats::files;
use lnk_supervisor::Lock;
use lnk_supervisor::client::{self, Client, ClientError, Subscription};
use lnk_supervisor::protocol::{Event, Progress, Reply, Request, SlashCommand};

use crate::error::causes;
use crate::{Cause, Context};

const MOST_NOTICES: u32 = 10;
const HISTORY: u32 = 200;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ChatError {
    #[error("there is no chat {0}")]
    #[diagnostic(code(not_found), help("`lnk agent chat list` shows the chats"))]
    Missing(ChatKey),
    #[error("{} cannot be sent: {}", .0.display(), .1)]
    #[diagnostic(
        code(invalid),
        help(
            "name one file by its path; for a folder or a larger file, use `lnk agent share add`"
        )
    )]
    Unsendable(PathBuf, &'static str),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(ChatError);

pub struct SendOptions {
    pub chat: ChatKey,
    pub text: String,
    /// Each is copied into the agent's `Home/Inbox/`.
    pub files: Vec<PathBuf>,
    /// Another chat, which gets the answer too.
    pub to: Option<ChatKey>,
}

impl SendOptions {
    pub fn new(chat: &ChatKey, text: &str) -> Self {
        Self {
            chat: chat.clone(),
            text: text.into(),
            files: Vec::new(),
            to: None,
        }
    }
}

/// What a front end needs to take up a chat.
pub struct Opening {
    /// The latest, oldest first.
    pub turns: Vec<Turn>,
    /// The owner's own words in those turns.
    pub typed: Vec<String>,
    pub commands: Vec<SlashCommand>,
    pub notices: Notices,
}

/// What a chat is told from now on, outside its turns.
pub struct Notices {
    events: Subscription,
    chat: ChatKey,
}

/// A message that was sent, and the supervisor's events for it.
pub struct RunningTurn(Client);

pub enum Update {
    Progress(Progress),
    /// The last one.
    Ended(Outcome),
}

impl RunningTurn {
    pub(crate) async fn begin(agent: &Agent, options: SendOptions) -> Result<Self, ChatError> {
        let SendOptions {
            chat,
            text,
            files,
            to,
        } = options;
        files.iter().try_for_each(|path| check_file(path))?;
        if !files.is_empty() && !Lock::is_held(agent)? {
            return Err(ClientError::NotRunning.into());
        }
        let files = files.iter().map(|path| copy_to_inbox(agent, path));
        let files = files.collect::<Result<_, _>>()?;
        let request = Request::Send {
            chat,
            text,
            files,
            to,
        };
        Ok(Self(Client::ask(agent, request).await?))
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

    /// Answers a [`Progress::Question`] with a choice's number, or in the user's own words if it
    /// takes them. Anything else counts as a no.
    pub async fn answer(&mut self, choice: String) {
        self.0.send(Request::Answer(choice)).await;
    }

    /// The turn still ends with [`Update::Ended`].
    pub async fn cancel(&mut self) {
        self.0.send(Request::Cancel).await;
    }
}

impl Notices {
    /// Cancel safe. `None` once the supervisor has gone.
    pub async fn next(&mut self) -> Option<String> {
        loop {
            if let Event::Notice { chat, text } = self.events.next().await.ok()??
                && chat == self.chat
            {
                return Some(text);
            }
        }
    }
}

/// For a front end that is about to let its user type.
pub async fn open(context: Context<'_>, chat: &ChatKey) -> Result<Opening, Cause> {
    let agent = context.agent()?;
    let events = client::subscribe(&agent).await?;
    let Reply::Commands(commands) = Client::ask(&agent, Request::Commands).await?.next().await?
    else {
        return Err(ClientError::Unexpected.into());
    };
    let turns = Journal::open(&agent)?.latest(chat, HISTORY)?;
    let messages = turns.iter().filter(|turn| !turn.is_unasked());
    let messages = messages.filter_map(|turn| turn.message.as_deref());
    // Link's notes about a message's files follow what was typed.
    let typed = messages.filter_map(|message| message.split("[Link").next());
    Ok(Opening {
        typed: typed.map(|text| text.trim_end().into()).collect(),
        turns,
        commands,
        notices: Notices {
            events,
            chat: chat.clone(),
        },
    })
}

/// Shows what Link has sent to the chat since its last message, when nobody was there.
pub fn show_unseen(context: Context<'_>, chat: &ChatKey) -> Result<(), Cause> {
    let turns = Journal::open(&context.agent()?)?.latest(chat, MOST_NOTICES)?;
    let unseen = turns.rsplit(|turn| !turn.is_unasked()).next();
    for Turn { at, outcome, .. } in unseen.unwrap_or_default() {
        let error = outcome.error.as_ref().map(|it| it.message.as_str());
        let text = error.unwrap_or_else(|| lnk_chats::without_silence(&outcome.answer));
        if !text.trim().is_empty() {
            context.ui.note(&format!("[{}] {text}", local_time(*at)));
        }
    }
    Ok(())
}

pub async fn send(context: Context<'_>, options: SendOptions) -> Result<RunningTurn, ChatError> {
    RunningTurn::begin(&context.agent()?, options).await
}

/// Fails unless the file can go with a message.
pub fn check_file(path: &Path) -> Result<(), ChatError> {
    let reason = match fs_err::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => "there is no such file",
        Err(error) => return Err(error.into()),
        Ok(file) if !file.is_file() => "it is not a regular file",
        Ok(file) if file.len() == 0 => "it is empty",
        Ok(file) if file.len() > files::MAX_LOCAL_BYTES as u64 => "it is larger than 100 MB",
        _ => return Ok(()),
    };
    Err(ChatError::Unsendable(path.into(), reason))
}

/// Returns the copy's path in Home.
fn copy_to_inbox(agent: &Agent, path: &Path) -> Result<String, Cause> {
    let kept = files::keep(agent, &path.to_string_lossy(), &fs_err::read(path)?)?;
    let inside = kept.strip_prefix(agent.files()).unwrap_or(&kept);
    Ok(inside.to_string_lossy().into())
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
