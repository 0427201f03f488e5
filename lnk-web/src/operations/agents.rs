//! The page Agents.

use lnk_agent::model::{ModelName, Providers};
use lnk_agent::{Code, Name, Report};
use lnk_core::agents::{self, CreateOptions};
use lnk_core::lifecycle::{self, StartOptions, Used};
use lnk_core::{Context, releases, settings, usage};
use lnk_supervisor::protocol::Target;
use serde::Deserialize;
use serde_json::json;

use crate::call::{Operations, Outcome};
use crate::refusal::{AtField, Refusal, optional, parse};

#[derive(Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    Names,
    List,
    /// The harnesses and models to suggest.
    Choices,
    Create {
        name: String,
        harness: String,
        model: String,
    },
    Start,
    Stop,
    Switch {
        harness: String,
        model: String,
    },
    SetModel {
        model: String,
    },
}

impl Operations for Operation {
    async fn run(self, context: Context<'_>) -> Outcome {
        Ok(match self {
            Self::Names => json!(agents::names(context)?),
            Self::List => {
                let with_spending = lifecycle::list(context).await?.into_iter().map(|status| {
                    let name = &status.agent;
                    let today = usage::summary(Context { name, ..context }, 1).ok();
                    let today = today.map(|it| json!({"usd": it.total.usd, "budget": it.budget}));
                    json!({"status": status, "today": today})
                });
                with_spending.collect()
            }
            Self::Choices => {
                let providers = Providers::load(context.layout)?.all();
                let models = providers.iter().filter_map(|it| it.default_model());
                let harnesses = releases::list(context).await?.into_iter();
                let harnesses = harnesses
                    .map(|it| json!({"name": it.release.harness, "label": it.release.label}));
                json!({
                    "harnesses": Vec::from_iter(harnesses),
                    "default_harness": Name::default_harness(),
                    "models": Vec::from_iter(models.chain([ModelName::Echo])),
                })
            }
            Self::Create {
                name,
                harness,
                model,
            } => {
                let name = &parse("name", &name)?;
                let options = CreateOptions {
                    harness: optional("harness", &harness)?,
                    model: optional("model", &model)?,
                    from: None,
                };
                let created = agents::create(Context { name, ..context }, options).await;
                json!(created.map_err(|error| about_new_agent(error.into()))?)
            }
            Self::Start => json!(lifecycle::start(context, StartOptions { model: None }).await?),
            Self::Stop => json!(lifecycle::stop(context).await?),
            Self::Switch { harness, model } => {
                let target = Target {
                    harness: parse("harness", &harness)?,
                    model: optional("model", &model)?,
                };
                match lifecycle::use_harness(context, target).await? {
                    Used::Started(_) => json!([]),
                    Used::Switched(switched) => json!(lifecycle::switch_report(&switched)),
                }
            }
            Self::SetModel { model } => {
                let saved = settings::set(context, "model", model.trim()).await;
                saved.at("model")?
            }
        })
    }
}

/// The harness is chosen from a list, so a mistake is in one of the other two.
fn about_new_agent(report: Report) -> Refusal {
    match report.code {
        Code::AlreadyExists => Refusal::at("name", report),
        Code::Io | Code::DiskFull => report.into(),
        _ => Refusal::at("model", report),
    }
}
