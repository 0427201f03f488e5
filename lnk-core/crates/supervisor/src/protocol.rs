//! What the command line and a supervisor say to each other: one JSON value to a line, and one
//! request to a connection.

use std::io;
use std::marker::PhantomData;

use futures::{SinkExt, StreamExt};
use lnk_agent::config::{Config, Network};
use lnk_agent::journal::Outcome;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, ChatKey, Name, Report};
use lnk_chats::{ConnectionStatus, Health};
use lnk_harness::context::Captured;
use lnk_harness::sandbox::Ports;
use lnk_harness::switch::{Remarks, Switched};
use sandbox_profiles::Tier;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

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
    },
    Switch(Target),
    RunSchedule {
        name: Name,
    },
    /// Passes what has changed in the agent's memory on to every harness.
    Deliver,
    /// Carries out the agent's `link` command, for `lnk agent exec`.
    Link(Vec<String>),
    /// The slash commands that a chat takes: Link's, then the harness's.
    Commands,
    /// Follows `Send` on its connection.
    Cancel,
    /// Follows `Send` too: what the user typed at a `Progress::Question`.
    Answer(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// More follows.
    Progress(Progress),
    Status(Status),
    Prompt(Captured),
    Switched(Box<Switched>),
    Delivered(Remarks),
    Printed(String),
    Commands(Vec<SlashCommand>),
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

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// What is being waited for.
    Step(String),
    /// The next piece of the answer.
    Text(String),
    /// The title of a tool call.
    Tool(String),
    /// A question for the user, with its choices.
    Question { text: String, choices: Vec<Choice> },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choice {
    /// What to answer for it.
    pub number: usize,
    pub word: String,
}

impl Choice {
    /// A question as it is put where the answer is typed.
    pub fn ask(question: &str, choices: &[Self]) -> String {
        let choices = choices
            .iter()
            .map(|Self { number, word }| format!("{number} for {word}"));
        format!(
            "{question}\n\nReply {}.",
            Vec::from_iter(choices).join(", or ")
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Stopped,
    Starting,
    Running,
    /// Idle, and woken by the next message.
    Asleep,
    Restarting,
    /// Down, and tried again at a slow pace.
    Failed,
    /// Up, but unable to store messages, as on a full disk.
    Stalled,
    /// Its supervisor is there, but does not answer.
    Unresponsive,
    Stopping,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub agent: Name,
    pub state: State,
    pub harness: Option<Name>,
    pub model: Option<ModelName>,
    pub network: Option<Network>,
    pub error: Option<Report>,
    pub connections: Vec<ConnectionStatus>,
    #[serde(flatten)]
    pub live: Option<Live>,
}

/// What only a supervisor knows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Live {
    pub pid: u32,
    pub sandbox: Tier,
    pub sandbox_gaps: Vec<String>,
    pub release: Option<String>,
    pub ports: Option<Ports>,
    pub restarts: u32,
    pub model_calls: u64,
}

impl Status {
    /// What the agent's settings say, as far as they can be read.
    pub fn at_rest(agent: &Agent) -> Self {
        match agent.config() {
            Ok(config) => Self::of(agent, Some(&config), None),
            Err(error) => Self::of(agent, None, Some(error.into())),
        }
    }

    /// A stopped agent with these settings.
    pub fn of(agent: &Agent, known: Option<&Config>, error: Option<Report>) -> Self {
        Self {
            agent: agent.name().clone(),
            state: State::Stopped,
            harness: known.map(|config| config.harness.clone()),
            model: known.and_then(|config| config.model.clone()),
            network: known.map(|config| config.network),
            connections: known
                .into_iter()
                .flat_map(|config| config.connections.clone())
                .map(|(service, settings)| {
                    ConnectionStatus::new(service, settings, Health::default())
                })
                .collect(),
            error,
            live: None,
        }
    }
}

pub struct Wire<Sent, Received> {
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
