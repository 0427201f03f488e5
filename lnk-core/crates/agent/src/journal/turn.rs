//! One message, and what came of it.

use std::str::FromStr;

use jiff::Timestamp;
use rusqlite::Row;
use rusqlite::types::Type;
use serde::{Deserialize, Serialize};

use super::message::FROM_TASK;
use super::{Attachment, Purpose, TurnTag};
use crate::{ChatKey, Code, Remedy, Report};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnState {
    Queued,
    Running,
    Answered,
    Failed,
    Cancelled,
    /// Ended by a crash or a stop. It may have partly run, so it is never run again.
    CutOff,
}

/// Why the model did not give a whole answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The answer reached the output limit.
    MaxTokens,
    /// The model declined.
    Refusal,
    /// The provider refused the request for what is in it.
    InvalidRequest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub state: TurnState,
    /// As much as came, even if the turn then failed.
    pub answer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Report>,
    /// Not stored: the answer or the error says it in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
}

impl Outcome {
    pub fn answered(answer: String) -> Self {
        Self {
            state: TurnState::Answered,
            answer,
            error: None,
            stop_reason: None,
        }
    }

    pub fn failed(error: Report) -> Self {
        Self::unanswered(TurnState::Failed, error)
    }

    pub fn cancelled() -> Self {
        let error = Report::new("the turn was cancelled").with_code(Code::Cancelled);
        Self::unanswered(TurnState::Cancelled, error)
    }

    pub fn cut_off(cause: &str) -> Self {
        let error = Report::new(format!(
            "the turn was cut off because {cause}; it may have partly run"
        ));
        Self::unanswered(
            TurnState::CutOff,
            error
                .with_code(Code::Failed)
                .hint("check what it did, then send the message again"),
        )
    }

    fn unanswered(state: TurnState, error: Report) -> Self {
        Self {
            state,
            answer: String::new(),
            error: Some(error),
            stop_reason: None,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Turn {
    pub id: i64,
    #[serde(skip)]
    pub tag: TurnTag,
    pub chat: ChatKey,
    pub at: Timestamp,
    /// `None` for a notice from Link.
    pub message: Option<String>,
    pub harness: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip)]
    pub purpose: Purpose,
    // These are as in its `Message`.
    #[serde(skip)]
    pub source: Option<String>,
    #[serde(skip)]
    pub reply_to: Option<ChatKey>,
    #[serde(skip)]
    pub quiet: Option<String>,
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

impl Turn {
    pub(super) fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (message, hint): (Option<String>, Option<String>) =
            (row.get("error")?, row.get("hint")?);
        let state = parsed(row, "state")?;
        // The journal does not store an error's code.
        let code = match state {
            TurnState::Cancelled => Code::Cancelled,
            TurnState::CutOff => Code::Failed,
            _ => Code::Unknown,
        };
        Ok(Self {
            id: row.get("id")?,
            tag: TurnTag(row.get("tag")?),
            chat: parsed(row, "chat")?,
            at: time(row, "at_ms")?,
            message: row.get("message")?,
            harness: row.get("harness")?,
            purpose: if row.get("new_thread")? {
                Purpose::NewThread
            } else if row.get("is_undo")? {
                Purpose::Undo
            } else {
                Purpose::Prompt
            },
            source: row.get("source")?,
            reply_to: row
                .get::<_, Option<String>>("reply_to")?
                .and_then(|chat| chat.parse().ok()),
            quiet: row.get("quiet")?,
            attachments: serde_json::from_str(&row.get::<_, String>("attachments")?)
                .unwrap_or_default(),
            outcome: Outcome {
                state,
                answer: row.get("answer")?,
                error: message.map(|message| Report {
                    code,
                    message,
                    remedy: hint.map(Remedy::from),
                }),
                stop_reason: None,
            },
        })
    }

    /// Whether nobody waited for its answer: it is a notice, or follows on background work.
    pub fn is_unasked(&self) -> bool {
        let source = self.source.as_deref().unwrap_or_default();
        self.message.is_none() || source.starts_with(FROM_TASK)
    }

    /// The turn as `Conversations/` and `chat show` have it.
    pub fn to_markdown(&self) -> String {
        let time = crate::text::local_time(self.at);
        let Outcome {
            state,
            answer,
            error,
            ..
        } = &self.outcome;
        let Some(message) = &self.message else {
            return format!("## Link, {time}\n\n{answer}\n\n");
        };
        let mut text = format!("## You, {time}\n\n{}\n\n", message.trim_end());
        if !answer.is_empty() {
            text += &format!(
                "## Agent ({})\n\n{answer}\n\n",
                self.harness.as_deref().unwrap_or("Link")
            );
        }
        match (error, state) {
            (Some(error), _) => text += &format!("_Not answered: {}_\n\n", error.message),
            (None, TurnState::Queued) => text += "_Waiting for its turn._\n\n",
            (None, TurnState::Running) => text += "_Being answered._\n\n",
            (None, _) => {}
        }
        text
    }
}

pub(crate) fn parsed<T>(row: &Row<'_>, column: &str) -> rusqlite::Result<T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static>,
{
    let text: String = row.get(column)?;
    text.parse()
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error)))
}

pub(crate) fn time(row: &Row<'_>, column: &str) -> rusqlite::Result<Timestamp> {
    let milliseconds = row.get(column)?;
    Timestamp::from_millisecond(milliseconds)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, milliseconds))
}
