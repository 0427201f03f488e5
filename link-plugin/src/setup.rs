//! What Link tells a plugin beyond ASP: where it runs, which model it has, which chat a session is.

use std::path::PathBuf;
use std::{env, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acp::schema::{NewSessionRequest, NewSessionResponse, SessionId};
use crate::files;
use crate::imposed::Override;
use crate::manifest::Dialect;

crate::acp::methods! {
    "_lnk/configure": Configure => Configured,
}

/// The variables that Link sets for `serve`. What changes at each start is a variable, so that a
/// harness's settings can refer to it and stay the same.
pub mod var {
    /// The installed release, holding `runtime/` and `app/`.
    pub const RELEASE: &str = "LNK_RELEASE";
    /// The agent's Home: the user's files, where the agent works.
    pub const FILES: &str = "LNK_FILES";
    /// The base address of the model's API, at the relay.
    pub const MODEL_URL: &str = "LNK_MODEL_URL";
    /// What the relay takes for a key during this start.
    pub const TOKEN: &str = "LNK_TOKEN";
    /// The base address of Link's tools: each MCP server is at `/tools/<name>` beneath it.
    pub const DOOR: &str = "LNK_DOOR";
    /// The bearer token for those.
    pub const DOOR_TOKEN: &str = "LNK_DOOR_TOKEN";
    /// The file that describes the harness, if the user added it.
    pub const DESCRIPTION: &str = "LNK_DESCRIPTION";
    /// The folders of the agent's commands, joined by colons, which must stay first on its `PATH`.
    pub const COMMANDS: &str = "LNK_COMMANDS";
    /// The names of the variables that the agent's commands must get, with a space between each.
    pub const VARIABLES: &str = "LNK_VARIABLES";
    /// The loopback port that the harness may listen on, if its manifest asks for one.
    pub const PORT: &str = "LNK_PORT";
}

/// Where a plugin runs.
#[derive(Debug, Clone)]
pub struct Place {
    /// The harness's name, for a plugin that offers several.
    pub harness: String,
    pub home: PathBuf,
    pub release: PathBuf,
    pub files: PathBuf,
    pub port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not set; `serve` is for `lnk` to run")]
pub struct MissingVariable(&'static str);

impl Place {
    pub(crate) fn from_env(harness: String) -> Result<Self, MissingVariable> {
        let path = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .ok_or(MissingVariable(name))
        };
        Ok(Self {
            harness,
            // State can still be read from a home whose release is gone.
            release: path(var::RELEASE).unwrap_or_else(|_| "/nonexistent".into()),
            home: path("HOME")?,
            files: path(var::FILES)?,
            port: env::var(var::PORT).ok().and_then(|port| port.parse().ok()),
        })
    }

    /// Where the plugin keeps its own records, inside the harness's home.
    pub fn records(&self) -> PathBuf {
        self.home.join(".lnk")
    }

    /// The model of the last start. Link also imports between starts, without configuring.
    pub fn model(&self) -> io::Result<Option<Model>> {
        let saved = files::read(&self.records().join("model.json"))?;
        Ok(saved.and_then(|saved| serde_json::from_slice(&saved).ok()))
    }

    /// Harnesses run commands in login shells, and the system's profile resets `PATH`.
    pub(crate) fn seed_profile(&self) -> io::Result<()> {
        let profile = self.home.join(".profile");
        if profile.symlink_metadata().is_err() {
            files::write(
                &profile,
                format!("PATH=\"${{{0}:+${0}:}}$PATH\"\n", var::COMMANDS),
            )?;
        }
        Ok(())
    }

    pub(crate) fn save_model(&self, model: &Model) -> io::Result<()> {
        files::write(
            &self.records().join("model.json"),
            serde_json::to_vec(model)?,
        )
        .map(drop)
    }
}

/// Sent at each start, before the import: make the home fit this release and this model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Configure {
    pub agent: String,
    #[serde(serialize_with = "with_provider")]
    pub model: Model,
    /// The MCP servers that Link fronts, by name.
    #[serde(default)]
    pub tools: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Configured {
    /// The user's settings that Link's have overridden, each only the first time.
    #[serde(default)]
    pub overridden: Vec<Override>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    /// The only model id that the relay lets through.
    pub id: String,
    pub dialect: Dialect,
    /// The context window, in tokens.
    pub window: u32,
    /// The longest answer to ask for, in tokens.
    pub max_output: u32,
    pub vision: bool,
    /// Whether it is known to reason before it answers.
    #[serde(default)]
    pub reasoning: bool,
    /// Whether its Chat API takes Claude's `cache_control` markers.
    #[serde(default)]
    pub cache_markers: bool,
}

impl Model {
    /// The name under which harnesses know such a model best. It does not say who serves it.
    pub fn provider(&self) -> &'static str {
        match self.dialect {
            _ if self.id == "echo" => "echo",
            Dialect::AnthropicMessages if self.id.starts_with("claude") => "anthropic",
            Dialect::OpenaiResponses => "openai",
            Dialect::OpenaiChat if self.cache_markers => "openrouter",
            Dialect::Ollama => "ollama",
            Dialect::AnthropicMessages | Dialect::OpenaiChat => "local",
        }
    }
}

fn with_provider<S: serde::Serializer>(model: &Model, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::json!(model);
    fields["provider"] = model.provider().into();
    fields.serialize(serializer)
}

/// Which conversation a `session/new` opens, in its `_meta.lnk`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Thread {
    /// The same name continues the same conversation, across restarts.
    #[serde(rename = "thread")]
    pub name: String,
    /// The dry turn's thread: it starts empty each time, and is never exported.
    #[serde(default)]
    pub scratch: bool,
}

impl Thread {
    pub fn request(&self, cwd: PathBuf) -> NewSessionRequest {
        let meta = [("lnk".to_owned(), serde_json::json!(self))];
        NewSessionRequest::new(cwd).meta(serde_json::Map::from_iter(meta))
    }

    pub(crate) fn from_request(params: &Value) -> Result<Self, serde_json::Error> {
        Self::deserialize(&params["_meta"]["lnk"])
    }
}

/// The reply to a [`Thread`]'s `session/new`.
#[derive(Debug, Clone)]
pub struct Opened {
    pub session: SessionId,
    pub terms: Terms,
}

/// What that reply says of the session, in its `_meta.lnk`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terms {
    /// The session knows nothing of the thread's past, so Link is to send a recap.
    pub blank: bool,
    /// Link is to ask again before the thread's next turn.
    pub one_turn: bool,
    /// The harness does not tell the model of a task that ends between turns, so Link is to.
    pub wake_for_tasks: bool,
}

impl From<SessionId> for Opened {
    fn from(session: SessionId) -> Self {
        Self {
            session,
            terms: Terms::default(),
        }
    }
}

impl From<NewSessionResponse> for Opened {
    fn from(reply: NewSessionResponse) -> Self {
        let meta = Value::from(reply.meta.unwrap_or_default());
        Self {
            session: reply.session_id,
            terms: Terms::deserialize(&meta["lnk"]).unwrap_or_default(),
        }
    }
}
