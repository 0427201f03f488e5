//! `lnk agent create`.

use std::path::Path;

use serde_json::json;

use super::console::Console;
use super::{Invocation, Outcome, export, model};
use crate::agent::{Agent, AgentError, Name};
use crate::confine::Confiner;
use crate::keys::Keys;
use crate::model::ModelName;
use crate::plugin::Harness;
use crate::portable::Unpacked;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    name: Name,
    /// The program that runs it [default: openclaw]
    #[arg(long)]
    harness: Option<Name>,
    /// anthropic/ID, openai/ID, openrouter/VENDOR/ID, a local model's name, or echo
    #[arg(long)]
    model: Option<ModelName>,
    /// Fork another agent, or restore an exported one
    #[arg(long, value_name = "AGENT|FILE")]
    from: Option<String>,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let agent = Agent::named(&call.layout, &args.name);
    if agent.exists() {
        return Err(AgentError::Exists(args.name).into());
    }
    let confiner = Confiner::probe(&call.layout)?;
    let unpacked = match &args.from {
        Some(source) => Some(unpack(call, source, &agent).await?),
        None => None,
    };
    let inherited = unpacked
        .as_ref()
        .map(|unpacked| unpacked.agent.config())
        .transpose()?;
    let (harness, model) = inherited.map_or((Name::default_harness(), None), |config| {
        (config.harness, config.model)
    });

    let harness = args.harness.unwrap_or(harness);
    Harness::find(&call.layout, &confiner, &harness).await?;
    let keys = Keys::of(&call.layout, &agent);
    let model = args
        .model
        .or(model)
        .map_or_else(|| model::by_keys(&keys), |model| Ok(Some(model)))?;
    if let Some(model) = &model {
        model::adopt_key(&keys, model)?;
    }
    match unpacked {
        None => agent.create(&harness, model.as_ref())?,
        Some(unpacked) => {
            let settings = unpacked.agent.config_file();
            settings.set("harness", harness.as_str())?;
            model
                .iter()
                .try_for_each(|model| settings.set("model", &model.to_string()))?;
            unpacked.put_in_place(&agent).map_err(Report::plain)?;
        }
    }

    let next = Console {
        agent: args.name.clone(),
        ..call.console.clone()
    }
    .for_agent("Start it with `lnk agent start`.");
    call.console.result(
        &json!({"agent": args.name, "folder": agent.folder(), "harness": harness, "model": model}),
        format!(
            "Made the agent {} in {}\n{next}",
            args.name,
            agent.folder().display()
        ),
    )
}

/// An agent's name comes before a file of that name, which `./` reaches.
async fn unpack(call: &Invocation, source: &str, new: &Agent) -> Result<Unpacked, Report> {
    match source
        .parse()
        .ok()
        .and_then(|name| Agent::open(&call.layout, &name).ok())
    {
        Some(agent) => export::fork(call, &agent, new).await,
        None if Path::new(source).exists() => export::restore(call, Path::new(source), new),
        None => Err(
            Report::new(format!("there is no agent or file named {source}"))
                .hint("`lnk agent list` shows the agents"),
        ),
    }
}
