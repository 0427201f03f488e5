//! `lnk agent create`.

use std::path::Path;

use serde_json::json;

use super::console::Console;
use super::{Invocation, Outcome, adopt, export, model};
use crate::agent::{Agent, AgentError, Name};
use crate::confine::Confiner;
use crate::keys::Keys;
use crate::model::ModelName;
use crate::plugin::Harness;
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
    /// Fork another agent, restore an exported one, or adopt a workspace
    #[arg(long, value_name = "AGENT|FILE|FOLDER")]
    from: Option<String>,
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    let agent = Agent::named(&call.layout, &args.name);
    if agent.exists() {
        return Err(AgentError::Exists(args.name).into());
    }
    let confiner = Confiner::probe(&call.layout)?;
    let (unpacked, workspace) = match args
        .from
        .as_deref()
        .map(|source| Source::find(call, source))
        .transpose()?
    {
        Some(Source::Agent(original)) => (Some(export::fork(call, &original, &agent).await?), None),
        Some(Source::Archive(file)) => (Some(export::restore(call, file, &agent)?), None),
        Some(Source::Workspace(folder)) => (None, Some(folder)),
        None => (None, None),
    };
    let inherited = unpacked
        .as_ref()
        .map(|unpacked| unpacked.agent.config())
        .transpose()?;
    let (harness, model) = inherited.map_or((Name::default_harness(), None), |config| {
        (config.harness, config.model)
    });

    let harness = args.harness.unwrap_or(harness);
    let offered = Harness::find(&call.layout, &confiner, &harness).await?;
    let contents = match workspace {
        Some(folder) => Some(adopt::read(call, &confiner, &offered, folder).await?),
        None => None,
    };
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

    let (adopted, report) = match &contents {
        Some(contents) => adopt::adopt(&agent, contents).await?,
        None => Default::default(),
    };

    let next = Console {
        agent: args.name.clone(),
        ..call.console.clone()
    }
    .for_agent(&format!("{report}Start it with `lnk agent start`."));
    call.console.result(
        &json!({"agent": args.name, "folder": agent.folder(), "harness": harness, "model": model, "adopted": adopted}),
        format!(
            "Made the agent {} in {}\n{next}",
            args.name,
            agent.folder().display()
        ),
    )
}

enum Source<'a> {
    Agent(Agent),
    Archive(&'a Path),
    Workspace(&'a Path),
}

impl<'a> Source<'a> {
    /// An agent's name comes before a file of that name, which `./` reaches.
    fn find(call: &Invocation, source: &'a str) -> Result<Self, Report> {
        let agent = source
            .parse()
            .ok()
            .and_then(|name| Agent::open(&call.layout, &name).ok());
        match (agent, Path::new(source)) {
            (Some(agent), _) => Ok(Self::Agent(agent)),
            (None, path) if path.is_dir() => Ok(Self::Workspace(path)),
            (None, path) if path.exists() => Ok(Self::Archive(path)),
            (None, _) => Err(
                Report::new(format!("there is no agent or file named {source}"))
                    .hint("`lnk agent list` shows the agents"),
            ),
        }
    }
}
