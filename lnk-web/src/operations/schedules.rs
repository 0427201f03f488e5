//! The page Schedules.

use lnk_agent::config::schedule::TimingError;
use lnk_agent::schedule::command::{Add, Listed, ScheduleError};
use lnk_agent::{ChatKey, Name};
use lnk_core::Context;
use lnk_core::schedules::{self, AddError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Operations, Outcome};
use crate::markdown;
use crate::refusal::{Refusal, optional, parse};

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    List,
    Add(Form),
    SetPaused { name: Name, paused: bool },
    Run { name: Name },
    Remove { name: Name },
}

#[derive(Deserialize)]
pub struct Form {
    name: String,
    text: String,
    kind: Kind,
    when: String,
    between: String,
    to: String,
    model: String,
}

/// What `when` holds.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Cron,
    Every,
    At,
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::List => schedules::list(context)?.iter().map(shown).collect(),
            Self::Add(form) => {
                let added = schedules::add(context, form.parse()?).await;
                shown(&added.map_err(at_its_field)?)
            }
            Self::SetPaused { name, paused } => {
                shown(&schedules::set_paused(context, &name, paused)?)
            }
            Self::Run { name } => {
                let ran = schedules::run(context, name).await?;
                json!(markdown::steps(&ran.answer))
            }
            Self::Remove { name } => json!(schedules::remove(context, name)?),
        })
    }
}

impl Form {
    fn parse(self) -> Result<Add, Refusal> {
        let when = |kind| (self.kind == kind).then(|| self.when.trim().to_owned());
        let to = Some(self.to.trim()).filter(|to| !to.is_empty());
        let to = to.map(ChatKey::destination).transpose();
        Ok(Add {
            name: parse("name", &self.name)?,
            cron: when(Kind::Cron),
            every: when(Kind::Every).map(|it| parse("when", &it)).transpose()?,
            at: when(Kind::At),
            between: optional("between", &self.between)?,
            tz: None,
            to: to.map_err(|error| Refusal::at("to", error))?,
            model: optional("model", &self.model)?,
            text: self.text,
        })
    }
}

fn at_its_field(error: AddError) -> Refusal {
    use ScheduleError::{Config, Exists, Io, OutsideHours, Text, Timing};
    let field = match &error {
        AddError::Below(_) | AddError::Schedule(Config(_) | Io(_)) => return error.into(),
        AddError::Model(_) => "model",
        AddError::Schedule(Exists(_)) => "name",
        AddError::Schedule(Text) => "text",
        AddError::Schedule(OutsideHours(_) | Timing(TimingError::OnceBetween)) => "between",
        AddError::Schedule(_) => "when",
    };
    Refusal::at(field, error)
}

fn shown(listed: &Listed) -> Value {
    let [_, when, next, last, _] = listed.row();
    json!({"schedule": listed, "when": when, "next": next, "last": last})
}
