//! The activity as a front end gets it. All text in it is untrusted.

use jiff::Timestamp;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr};

use crate::ChatKey;
use crate::journal::{TurnState, TurnTag};
use crate::money::Usd;
use crate::versions::FileChange;

/// Which entries to read.
#[derive(Debug, Clone)]
pub struct Options {
    /// `None` for every chat, and for what belongs to none.
    pub chat: Option<ChatKey>,
    /// How many turns. What ran between them comes with them.
    pub last: u32,
    /// The `older` of the page before.
    pub before: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct Page {
    /// The newest first.
    pub entries: Vec<Entry>,
    /// The cursor of the next page, if there is one.
    pub older: Option<i64>,
    /// Whether this is the last page, and earlier entries were dropped to bound the record.
    pub trimmed: bool,
}

/// One turn, or what ran outside any turn for a while.
#[derive(Debug, Serialize)]
pub struct Entry {
    /// Not a turn's id.
    pub id: i64,
    #[serde(skip)]
    pub(super) tag: TurnTag,
    pub at: Timestamp,
    /// When the last thing in it happened.
    pub until: Timestamp,
    pub chat: Option<ChatKey>,
    /// `None` outside any turn.
    pub turn: Option<TurnSummary>,
    pub tools: Vec<ToolCall>,
    /// The deleted first.
    pub files: Vec<FileChange>,
    pub hosts: Vec<Host>,
    pub secrets: Vec<SecretUse>,
    pub cost: Cost,
    /// Whether it had more tool calls, files, hosts or uses of secrets than an entry holds.
    pub incomplete: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct TurnSummary {
    /// The id in the journal, which `lnk agent undo` takes.
    pub id: i64,
    pub asked_by: AskedBy,
    /// Its beginning.
    pub message: String,
    pub harness: String,
    pub state: TurnState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AskedBy {
    Owner,
    Schedule,
    /// Link, to tell the agent that one of its background tasks has ended.
    BackgroundTask,
}

#[derive(Debug, Serialize)]
pub struct ToolCall {
    pub at: Timestamp,
    pub name: String,
    /// JSON, unless it ends in `…` where it was cut, or the model has erred.
    pub arguments: String,
    pub outcome: ToolOutcome,
    /// The beginning of what the harness told the model.
    pub result: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolOutcome {
    /// It is running, or the turn ended before the model was given a result.
    Unknown,
    Returned,
    /// The harness marked the result as an error, which only Anthropic's API lets it do.
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Host {
    /// With its port.
    pub host: String,
    pub outcome: HostOutcome,
    /// Whether another turn that ran at the same time may have been the one.
    pub ambiguous: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HostOutcome {
    Reached,
    /// By Link.
    Refused,
    Unreachable,
}

#[derive(Debug, Serialize)]
pub struct SecretUse {
    pub name: String,
    pub host: String,
    /// As for a [`Host`].
    pub ambiguous: bool,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Cost {
    pub calls: u32,
    pub tokens: u64,
    pub usd: Usd,
    /// Whether a call ended without the provider's count.
    pub estimated: bool,
}
