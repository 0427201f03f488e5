//! `lnk agent create`.

use std::path::Path;

use lnk_agent::archive::Staged;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Name, Report};
use lnk_core::portable;
use lnk_core::portable::{Consent, Restore};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::console::Console;
use super::{Invocation, Outcome, adopt, export, model};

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
    agent.check_new()?;
    let sandboxer = Sandboxer::probe(&call.layout)?;
    let source = args.from.as_deref().map(|from| Source::find(call, from));
    let (mut staged, workspace) = match source.transpose()? {
        Some(Source::Agent(original)) => {
            let (fork, exported) =
                portable::fork(&call.layout, &sandboxer, &original, &agent).await?;
            export::note_left_out(call, &exported);
            (Some(fork), None)
        }
        Some(Source::Archive(file)) => (Some(restore(call, file, &agent)?), None),
        Some(Source::Workspace(folder)) => (None, Some(folder)),
        None => (None, None),
    };
    let inherited = staged
        .as_ref()
        .map(|staged| staged.agent.config())
        .transpose()?;
    let is_copy = inherited.is_some();
    let (harness, model) = inherited.map_or((Name::default_harness(), None), |config| {
        (config.harness, config.model)
    });

    let harness = args.harness.unwrap_or(harness);
    let offered = Harness::find(&call.layout, &sandboxer, &harness).await?;
    let contents = match workspace {
        Some(folder) => Some(adopt::read(call, &sandboxer, &offered, folder).await?),
        None => None,
    };
    let selection = model::for_new_agent(call, &agent, args.model, model).await?;
    let model = selection.as_ref().map(|it| it.model.clone());
    // A folder that the user has prepared is filled where it lies.
    if contents.is_some() && !agent.folder().exists() {
        staged = Some(Staged::new(&call.layout, &agent)?);
    }
    let new = staged.as_ref().map_or(&agent, |staged| &staged.agent);
    if is_copy {
        new.config_file().switch(&harness, model.as_ref())?;
    } else {
        new.create(&harness, model.as_ref())?;
    }
    let remarks = match &contents {
        Some(contents) => contents.adopt(new).await?,
        None => Default::default(),
    };
    if let Some(staged) = staged
        && let Some(remains) = staged.put_in_place(&call.layout)?
    {
        call.console.note(&format!(
            "What an interrupted command had left in the agent's place is in {}",
            remains.display()
        ));
    }
    model::equip(call, &agent, selection.as_ref())?;
    let (adopted, report) = contents
        .map(|contents| adopt::describe(&agent, &contents, &remarks))
        .unwrap_or_default();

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

fn restore(call: &Invocation, file: &Path, new: &Agent) -> Result<Staged, Report> {
    let restore = Restore::open(&call.layout, file, new)?;
    let mut consent = Consent::Withheld;
    if let Some(grants) = restore.asks_for() {
        let console = &call.console;
        console.note(&format!(
            "The archive asks for more than a new agent has:\n\n{grants}"
        ));
        match console.confirm("Grant all of that?") {
            Ok(()) => consent = Consent::Given,
            Err(_) => console.note("That was left out, and schedules are paused; --yes grants it."),
        }
    }
    Ok(restore.finish(consent)?)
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
