//! `lnk agent create`.

use serde_json::json;

use super::console::Console;
use super::{Invocation, Outcome, model};
use crate::agent::{Agent, AgentError, Name};
use crate::confine::Confiner;
use crate::keys::Keys;
use crate::model::ModelName;
use crate::plugin::Harness;

#[derive(clap::Args)]
pub struct Args {
    name: Name,
    /// The program that runs it
    #[arg(long, default_value_t = Name::default_harness())]
    harness: Name,
    /// anthropic/ID, openai/ID, openrouter/VENDOR/ID, or echo
    #[arg(long)]
    model: Option<ModelName>,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let agent = Agent::named(&call.layout, &args.name);
    if agent.exists() {
        return Err(AgentError::Exists(args.name).into());
    }
    Harness::find(&call.layout, &Confiner::probe(&call.layout)?, &args.harness).await?;
    let keys = Keys::of(&call.layout, &agent);
    let model = args
        .model
        .map_or_else(|| model::by_keys(&keys), |model| Ok(Some(model)))?;
    if let Some(model) = &model {
        model::adopt_key(&keys, model)?;
    }
    agent.create(&args.harness, model.as_ref())?;

    let next = Console {
        agent: args.name.clone(),
        ..call.console.clone()
    }
    .for_agent("Start it with `lnk agent start`.");
    call.console.result(
        &json!({"agent": args.name, "folder": agent.folder(), "harness": args.harness, "model": model}),
        format!("Made the agent {} in {}\n{next}", args.name, agent.folder().display()),
    )
}
