//! Talking to an agent, and reading its chats.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lnk_agent::journal::{Chat, Journal, Outcome, Turn};
use lnk_agent::text::local_time;
use lnk_agent::{Agent, ChatKey, Report};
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
    /// Files that the front end has read itself.
    pub uploads: Vec<Transfer>,
    /// Another chat, which gets the answer too.
    pub to: Option<ChatKey>,
}

/// A file on its way to or from a front end.
pub struct Transfer {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl SendOptions {
    pub fn new(chat: &ChatKey, text: &str) -> Self {
        Self {
            chat: chat.clone(),
            text: text.into(),
            files: Vec::new(),
            uploads: Vec::new(),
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
            uploads,
            to,
        } = options;
        files.iter().try_for_each(|path| check_file(path))?;
        for Transfer { name, bytes } in &uploads {
            check_size(name.as_ref(), bytes.len() as u64)?;
        }
        if files.len() + uploads.len() > 0 && !Lock::is_held(agent)? {
            return Err(ClientError::NotRunning.into());
        }
        let files = files
            .iter()
            .map(|path| copy_to_inbox(agent, &path.to_string_lossy(), &fs_err::read(path)?));
        let uploads = uploads
            .iter()
            .map(|it| copy_to_inbox(agent, &it.name, &it.bytes));
        let files = files.chain(uploads).collect::<Result<_, _>>()?;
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
        let mut reply = self.0.next().await;
        if let Ok(Reply::Stored(_)) = reply {
            reply = self.0.next().await;
        }
        Update::Ended(match reply {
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

/// Returns the turn's id once the message is stored. The turn goes on, for [`watch`] to follow.
pub async fn post(context: Context<'_>, options: SendOptions) -> Result<i64, ChatError> {
    let RunningTurn(mut client) = send(context, options).await?;
    match client.next().await? {
        Reply::Stored(id) => Ok(id),
        _ => Err(ClientError::Unexpected.into()),
    }
}

/// The events of all the agent's chats, or `None` if it is not running.
pub async fn watch(agent: &Agent) -> Result<Option<Subscription>, Cause> {
    match client::subscribe(agent).await {
        Err(ClientError::NotRunning) => Ok(None),
        subscribed => Ok(Some(subscribed?)),
    }
}

/// Answers a question that [`watch`] has shown, with a choice's number or in the user's own words.
pub async fn answer(context: Context<'_>, id: u64, text: String) -> Result<(), Cause> {
    let request = Request::AnswerQuestion { id, text };
    match Client::ask(&context.agent()?, request)
        .await?
        .next()
        .await?
    {
        Reply::Answered => Ok(()),
        _ => Err(ClientError::Unexpected.into()),
    }
}

/// Fails unless the file can go with a message.
pub fn check_file(path: &Path) -> Result<(), ChatError> {
    let reason = match fs_err::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => "there is no such file",
        Err(error) => return Err(error.into()),
        Ok(file) if file.is_file() => return check_size(path, file.len()),
        Ok(_) => "it is not a regular file",
    };
    Err(ChatError::Unsendable(path.into(), reason))
}

fn check_size(path: &Path, bytes: u64) -> Result<(), ChatError> {
    let reason = match bytes {
        0 => "it is empty",
        bytes if bytes > files::MAX_LOCAL_BYTES as u64 => "it is larger than 100 MB",
        _ => return Ok(()),
    };
    Err(ChatError::Unsendable(path.into(), reason))
}

/// A file in Home that a message or an answer names, under a name that is safe to save.
pub fn download(context: Context<'_>, path: &str) -> Result<Transfer, Cause> {
    let file = files::read(&context.agent()?, path, files::MAX_LOCAL_BYTES);
    let file = file.map_err(|cause| Report {
        message: format!(
            "{path} cannot be read from the agent's Home: {}",
            cause.message
        ),
        ..cause
    })?;
    Ok(Transfer {
        name: file.name,
        bytes: file.bytes,
    })
}

/// Returns the copy's path in Home.
fn copy_to_inbox(agent: &Agent, name: &str, bytes: &[u8]) -> Result<String, Cause> {
    let kept = files::keep(agent, name, bytes)?;
    let inside = kept.strip_prefix(agent.files()).unwrap_or(&kept);
    Ok(inside.to_string_lossy().into())
}

pub fn list(context: Context<'_>) -> Result<Vec<Chat>, Cause> {
    Ok(Journal::open(&context.agent()?)?.chats()?)
}

/// At most `limit` of a chat's turns before turn `id`, oldest first.
pub fn before(
    context: Context<'_>,
    chat: &ChatKey,
    id: i64,
    limit: u32,
) -> Result<Vec<Turn>, Cause> {
    Ok(Journal::open(&context.agent()?)?.before(chat, id, limit)?)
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
