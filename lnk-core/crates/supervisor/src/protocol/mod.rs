//! What a front end and a supervisor send each other: one JSON value to a line, and one request to
//! a connection.
//!
//! `Request::Status`, `Request::Stop` and `Reply::Version` never change, and `Status` only gains
//! optional fields, so any `lnk` can look at, stop and restart any supervisor.

mod event;
mod status;

use std::io;
use std::marker::PhantomData;

use futures::{SinkExt, StreamExt};
use lnk_agent::journal::Outcome;
use lnk_agent::model::ModelName;
use lnk_agent::{ChatKey, Name, Report};
use lnk_harness::context::Captured;
use lnk_harness::switch::{Remarks, Switched};
use lnk_tools::LinkRequest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

pub use self::event::{Choice, Event, TurnEvent};
pub use self::status::{Live, State, Status};

/// Raised by any change that the other end could misread. A supervisor that names none has 0.
pub const VERSION: u32 = 3;

/// What an agent is to switch to.
#[derive(Debug, Serialize, Deserialize)]
pub struct Target {
    pub harness: Name,
    /// `None` keeps the model.
    pub model: Option<ModelName>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    /// Answers once the agent can, after bringing the harness in line with the agent's settings
    /// and keys. A failed agent is tried again.
    Ready,
    Stop,
    /// Runs a dry turn.
    Prompt,
    Send {
        chat: ChatKey,
        text: String,
        /// Paths in the agent's Home.
        #[serde(default)]
        files: Vec<String>,
        /// Another chat, which gets the answer too.
        to: Option<ChatKey>,
    },
    Switch(Target),
    RunSchedule {
        name: Name,
    },
    /// Passes what has changed in the agent's memory on to every harness.
    Deliver,
    /// Carries out the agent's `link` command, for `lnk agent exec`.
    Link(LinkRequest),
    /// Frees the browser's profile, for the owner to sign in.
    CloseBrowser,
    /// The slash commands that a chat takes: Link's, then the harness's.
    Commands,
    /// Passes connections to this machine's port `outside` to the agent's `port`, until either
    /// end goes.
    OpenPort {
        port: u16,
        outside: u16,
    },
    /// Every event of every chat, until either end goes.
    Subscribe,
    /// Answers an `Event::QuestionAsked`, whoever it was put to.
    AnswerQuestion {
        id: u64,
        text: String,
    },
    /// Follows `Send` on its connection.
    Cancel,
    /// Follows `Send` too: what the user typed at a `Progress::Question`.
    Answer(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The first reply to every request but `Stop`.
    Version(u32),
    /// The message of a `Send` is in the journal, under this id. More follows.
    Stored(i64),
    /// More follows.
    Progress(Progress),
    Event(Event),
    Status(Status),
    Prompt(Captured),
    Switched(Box<Switched>),
    Delivered(Remarks),
    Printed(String),
    Commands(Vec<SlashCommand>),
    PortOpen,
    Answered,
    Outcome(Outcome),
    Failed(Report),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlashCommand {
    /// What is typed after the first slash.
    pub name: String,
    pub description: String,
    /// What may follow the name.
    pub hint: Option<String>,
}

impl Reply {
    /// An event, as it is shown to the caller whose request it belongs to.
    pub(crate) fn showing(event: Event) -> Option<Self> {
        Some(Self::Progress(match event {
            Event::Turn { event, .. } => match event {
                TurnEvent::Step(step) => Progress::Step(step),
                TurnEvent::Text(text) => Progress::Text(text),
                TurnEvent::Tool(title) => Progress::Tool(title),
                TurnEvent::Warning(text) => Progress::Warning(text),
                TurnEvent::HeldUp(why) => return Some(Self::Failed(why)),
                TurnEvent::Ended(outcome) => return Some(Self::Outcome(outcome)),
                TurnEvent::Accepted { .. } | TurnEvent::Begun { .. } => return None,
            },
            Event::State { step, .. } => Progress::Step(step?),
            Event::QuestionAsked { text, choices, .. } => Progress::Question { text, choices },
            Event::Lagged { missed } => Progress::Step(format!("skipping {missed} steps")),
            Event::QuestionClosed { .. } | Event::Notice { .. } => return None,
        }))
    }
}

/// The events of one request, as its caller is shown them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// What is being waited for.
    Step(String),
    /// The next piece of the answer.
    Text(String),
    /// The title of a tool call.
    Tool(String),
    /// Something that went wrong without ending the turn.
    Warning(String),
    /// A question for the user, with its choices.
    Question { text: String, choices: Vec<Choice> },
}

pub(crate) struct Wire<Sent, Received> {
    lines: Framed<UnixStream, LinesCodec>,
    messages: PhantomData<fn(Sent) -> Received>,
}

impl<Sent: Serialize, Received: DeserializeOwned> Wire<Sent, Received> {
    pub fn new(stream: UnixStream) -> Self {
        let codec = LinesCodec::new_with_max_length(link_plugin::acp::MAX_LINE_BYTES);
        Self {
            lines: Framed::new(stream, codec),
            messages: PhantomData,
        }
    }

    pub async fn send(&mut self, message: Sent) -> io::Result<()> {
        self.lines
            .send(serde_json::to_string(&message)?)
            .await
            .map_err(io::Error::other)
    }

    /// `None` once the other end has gone.
    pub async fn receive(&mut self) -> io::Result<Option<Received>> {
        match self.lines.next().await {
            Some(Ok(line)) => Ok(Some(serde_json::from_str(&line)?)),
            Some(Err(_)) | None => Ok(None),
        }
    }
}
