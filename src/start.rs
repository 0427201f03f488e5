//! `lnk agent start`, `stop` and `restart`.

use std::process::ExitCode;

use lnk_agent::model::{ModelName, Provider};
use lnk_agent::{Agent, Name, Report};
use lnk_core::service::Service;
use lnk_harness::context::{Captured, ContextReport};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::selection;
use lnk_models::selection::{Limits, ModelError, Selection, Selector};
use lnk_supervisor as supervisor;
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::{Request, Status};
use lnk_supervisor::{Lock, Mode, client};
use serde_json::json;

use super::{Invocation, Outcome, model, update};

#[derive(clap::Args)]
pub struct Args {
    /// anthropic/ID, openai/ID, openrouter/VENDOR/ID, a local model's name, or echo, which needs no key
    #[arg(long)]
    model: Option<ModelName>,
    /// Stay in the foreground, for a service manager or a container
    #[arg(long)]
    foreground: bool,
}

pub async fn start(call: &Invocation, args: Args) -> Outcome {
    let mode = if args.foreground {
        Mode::Foreground
    } else {
        Mode::Detached
    };
    let Prepared { agent, replaced } = prepare_for(mode, call, args.model, None).await?;
    lnk_core::strays::mention(call.context(), Some(&agent)).await;
    let outcome = if args.foreground {
        let supervised = supervisor::supervise(call.layout.clone(), agent.clone(), mode, || {});
        supervised.await.map(|()| ExitCode::SUCCESS)
    } else {
        launch(call, &agent).await
    };
    or_restore(call, &agent, replaced, outcome).await
}

/// If the agent did not come up on a new model, gives it back the one that was `replaced`.
pub async fn or_restore<T>(
    call: &Invocation,
    agent: &Agent,
    replaced: Option<ModelName>,
    outcome: Result<T, Report>,
) -> Result<T, Report> {
    match (outcome, replaced) {
        (Err(error), Some(model)) => {
            agent.config_file().set("model", &model.to_string())?;
            super::config::apply(call, agent).await?;
            Err(Report {
                message: format!("{}; the agent keeps the model {model}", error.message),
                ..error
            })
        }
        (outcome, _) => outcome,
    }
}

pub async fn stop(call: &Invocation) -> Outcome {
    let was_running = client::stop(&call.agent()?).await?;
    let text = format!(
        "{} {}.",
        call.name,
        if was_running {
            "is stopped"
        } else {
            "was not running"
        }
    );
    call.console
        .result(&json!({"agent": call.name, "state": "stopped"}), text)
}

pub async fn restart(call: &Invocation) -> Outcome {
    call.agent()?;
    // What can be refused is refused while the agent still runs.
    let agent = prepare(call, None, None).await?;
    client::stop(&agent).await?;
    launch(call, &agent).await
}

pub struct Prepared {
    pub agent: Agent,
    /// The model that it had, if it has another now.
    pub replaced: Option<ModelName>,
}

/// Prepares the agent to be started as it is, or on the model that was `chosen`.
pub async fn prepare(
    call: &Invocation,
    chosen: Option<ModelName>,
    next: Option<&Name>,
) -> Result<Agent, Report> {
    Ok(prepare_for(Mode::Detached, call, chosen, next).await?.agent)
}

/// Everything that may need the user or the network: the model, its key, the folder, the install.
/// `next` is the harness to install, if not the agent's own.
pub async fn prepare_for(
    mode: Mode,
    call: &Invocation,
    chosen: Option<ModelName>,
    next: Option<&Name>,
) -> Result<Prepared, Report> {
    let layout = &call.layout;
    let sandboxer = Sandboxer::probe(layout)?;
    let agent = Agent::named(layout, &call.name);
    let config = agent.exists().then(|| agent.config()).transpose()?;
    if let Some(config) = &config {
        lnk_agent::contract::load(&agent, config.contract.as_deref())?;
    }
    let limits = config.as_ref().map(Limits::from).unwrap_or_default();
    let (harness, kept) = config.map_or((Name::default_harness(), None), |config| {
        (config.harness, config.model)
    });

    let model = match chosen.or_else(|| kept.clone()) {
        Some(model) => model,
        None => selection::default_model(layout, &agent)?
            .unwrap_or_else(|| Provider::Anthropic.default_model()),
    };
    let is_kept = kept.as_ref() == Some(&model);
    let next = next.unwrap_or(&harness);
    let offered = Harness::find(layout, &sandboxer, next).await?;
    let selector = Selector {
        layout,
        agent: &agent,
        harness: &offered.manifest,
        limits,
    };
    let selection = match model::select(call, &selector, &model).await {
        // Nobody is there to start it again, and the supervisor waits for the server.
        Err(ModelError::Local(error))
            if mode == Mode::Foreground && (is_kept || error.is_passing()) =>
        {
            call.console
                .note(&format!("warning: {error}; the agent keeps trying"));
            Selection::unchecked(&model)
        }
        selection => selection?,
    };
    install(call, &sandboxer, &agent, &offered).await?;

    if !agent.exists() {
        agent.create(&harness, Some(&model))?;
        call.console.note(&format!(
            "Made the agent {} in {}",
            agent.name(),
            agent.folder().display()
        ));
        model::equip(call, &agent, Some(&selection))?;
        return Ok(Prepared {
            agent,
            replaced: None,
        });
    }
    model::save(call, &agent, &selection)?;
    // A switch changes the model only if it succeeds.
    let changes = !is_kept && (kept.is_none() || *next == harness);
    if changes {
        agent.config_file().set("model", &model.to_string())?;
    }
    let replaced = kept.filter(|_| changes);
    Ok(Prepared { agent, replaced })
}

/// An agent that has a working release starts on that, if the pinned one cannot be had.
async fn install(
    call: &Invocation,
    sandboxer: &Sandboxer,
    agent: &Agent,
    harness: &Harness,
) -> Result<(), Report> {
    if update::held_back(call, agent, harness)?.is_some() {
        return Ok(());
    }
    match harness
        .install(&call.layout, sandboxer)
        .await
        .map_err(Report::from)
    {
        Err(error) if harness.in_force(&call.layout, agent)?.is_some() => {
            call.console.note(&format!(
                "warning: the agent keeps the release that it has: {}",
                error.message
            ));
            Ok(())
        }
        installed => installed.map(drop),
    }
}

/// Returns when the agent can answer.
pub async fn bring_up(call: &Invocation, agent: &Agent) -> Result<Status, Report> {
    ensure_supervisor(call, agent).await?;
    Client::ask(agent, Request::Ready)
        .await?
        .status(call.console.steps())
        .await
}

async fn ensure_supervisor(call: &Invocation, agent: &Agent) -> Result<(), Report> {
    if Lock::is_held(agent).map_err(Report::plain)? || start_service(call, agent).await? {
        return Ok(());
    }
    client::detach(&call.layout, agent, Mode::Detached).await
}

/// Has the service manager start the agent if it has a service, and returns whether that worked.
async fn start_service(call: &Invocation, agent: &Agent) -> Result<bool, Report> {
    let service = Service::of(&call.layout, agent);
    if !service.is_installed() {
        return Ok(false);
    }
    let trouble = match service.start() {
        Ok(()) if Lock::wait_until_held(agent).await.map_err(Report::plain)? => return Ok(true),
        Ok(()) => "it did not come up".into(),
        Err(error) => error.to_string(),
    };
    call.console.note(&format!(
        "warning: starting the agent without its service: {trouble}"
    ));
    Ok(false)
}

/// `lnk agent acp`. An editor's user may never see a terminal, so a stopped agent is started.
pub async fn acp(call: &Invocation) -> Outcome {
    let agent = call.agent()?;
    ensure_supervisor(call, &agent).await?;
    lnk_core::editor::serve(call.layout.clone(), agent).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn launch(call: &Invocation, agent: &Agent) -> Outcome {
    let status = bring_up(call, agent).await?;
    let harness = Harness::find(
        &call.layout,
        &Sandboxer::probe(&call.layout)?,
        &agent.config()?.harness,
    )
    .await?;
    if let Some(report) = update::held_back(call, agent, &harness)? {
        call.console
            .note(&call.console.for_agent(&format!("warning: {report}")));
    }
    if let Some(captured) = Captured::saved(agent).map_err(Report::plain)? {
        lnk_core::prompt::warn_of_shortfalls(
            call.context().ui,
            &ContextReport::of(agent, captured).map_err(Report::plain)?,
        );
    }
    let config = agent.config()?;
    let budget = lnk_models::spend::describe_budget(agent, &config);
    call.console.result(
        &status,
        call.console.for_agent(&ready_line(&status, &budget)),
    )
}

fn ready_line(status: &Status, budget: &str) -> String {
    let [harness, model, sandbox] = super::status::summary(status);
    format!(
        "{} is ready: {harness}, model {model}, {sandbox} sandbox.\n{budget}\nTalk to it with `lnk agent chat`.",
        status.agent
    )
}
