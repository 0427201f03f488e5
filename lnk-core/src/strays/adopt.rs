//! Copying a stray or a workspace into an agent: on request, or offered at its first start.

use std::fmt;
use std::path::PathBuf;

use link_plugin::asp::Kind;
use lnk_agent::model::ModelName;
use lnk_agent::schedule::AdoptedJobs;
use lnk_agent::{Agent, Name, Report};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::Remarks;
use serde::Serialize;

use super::contents::{Contents, Tally};
use super::survey::Survey;
use super::variables::{self, Taken};
use super::{StrayError, model};
use crate::text::{row, table};
use crate::{Cause, Context, memory};

#[derive(Debug, Default)]
pub struct AdoptOptions {
    /// By default, the agent's.
    pub harness: Option<Name>,
    /// A state folder or a workspace. By default, the harness's usual one.
    pub folder: Option<PathBuf>,
}

/// What was and was not taken.
#[derive(Debug, Serialize)]
pub struct Adoption {
    pub agent: Name,
    pub from: PathBuf,
    pub taken: Tally,
    pub memory: PathBuf,
    /// The schedules that its jobs became.
    pub paused: Vec<Name>,
    pub kept_both: Vec<String>,
    pub not_taken: Vec<String>,
    pub env: Taken,
    /// The stray's, if the agent has it now.
    pub model: Option<ModelName>,
}

/// Creates the agent if there is none.
pub async fn adopt(context: Context<'_>, options: AdoptOptions) -> Result<Adoption, StrayError> {
    let (sandboxer, harness) = &context.harness(options.harness.as_ref()).await?;
    let layout = context.layout;
    let survey = Survey::take(layout, sandboxer, harness);
    let strays = survey.states().map(|found| found.path.clone());
    let folders = options
        .folder
        .map_or_else(|| strays.collect(), |it| vec![it]);
    let (folder, others) = folders
        .split_first()
        .ok_or_else(|| StrayError::NoneFound(harness.manifest.title.clone()))?;
    let mut contents = Contents::to_adopt(layout, sandboxer, harness, folder).await?;
    contents.left.extend(others.iter().map(|other| {
        let other = other.display();
        format!("{other}, which `lnk agent harness adopt FOLDER` takes")
    }));

    let agent = Agent::named(layout, context.name);
    if !agent.exists() {
        agent.create(&harness.name().parse().map_err(Cause::of)?, None)?;
    }
    let remarks = contents.adopt(&agent).await?;
    memory::deliver(context, sandboxer, &agent).await?;
    let env = variables::offer(
        context,
        sandboxer,
        &agent,
        &contents.folder,
        &mut contents.left,
    )
    .await?;
    Ok(Adoption {
        env,
        model: model::offer(context, &agent, &mut contents).await,
        ..Adoption::new(&agent, contents, remarks)
    })
}

/// Warns of each stray that is running and, given an agent that is starting, offers it one if it
/// is blank. Nothing here is worth failing an operation for.
pub async fn mention(context: Context<'_>, starting: Option<&Agent>) {
    let Ok(sandboxer) = Sandboxer::probe(context.layout) else {
        return;
    };
    let offered = Harness::all(context.layout, &sandboxer).await;
    let mut harnesses = Vec::from_iter(offered.into_iter().flatten().flatten().flatten());
    let own = starting.and_then(|agent| Some(agent.config().ok()?.harness));
    harnesses.sort_by_key(|harness| own.as_ref().map(Name::as_str) != Some(harness.name()));
    for harness in &harnesses {
        let survey = Survey::take(context.layout, &sandboxer, harness);
        if let Some(process) = survey.processes().unwrap_or_default().first() {
            context.ui.warn(&format!(
                "{} is running outside Link, with no sandbox: {process}. \
                 `lnk agent harness show --harness {}` says more.",
                harness.manifest.title,
                harness.name()
            ));
        }
        if let Some(agent) = starting.filter(|agent| is_blank(agent))
            && let Err(error) = offer(context, &sandboxer, agent, &survey).await
        {
            context.ui.warn(&Report::from(error).message);
        }
    }
}

/// Whether the agent has never run and has no persona or memory.
fn is_blank(agent: &Agent) -> bool {
    let (sources, persona) = (
        agent.names_in(&agent.memory()),
        agent.documents(Kind::Persona),
    );
    !agent.harnesses().exists()
        && sources.is_ok_and(|it| it.is_empty())
        && persona.is_ok_and(|it| it.is_empty())
}

/// Without the user's yes it only says how to take the stray.
async fn offer(
    context @ Context { layout, ui, .. }: Context<'_>,
    sandboxer: &Sandboxer,
    agent: &Agent,
    survey: &Survey<'_>,
) -> Result<(), StrayError> {
    let (harness, Some(stray)) = (survey.harness, survey.states().next()) else {
        return Ok(());
    };
    let mut contents = Contents::read(layout, sandboxer, harness, &stray.path).await?;
    if contents.is_empty() {
        return Ok(());
    }
    let (title, folder) = (&harness.manifest.title, stray.path.display());
    let tally = contents.tally();
    ui.note(&format!("Found {title} in {folder}, with {tally}."));
    if ui.confirm("Copy that into this agent?").await.is_ok() {
        let remarks = contents.adopt(agent).await?;
        let env = variables::offer(
            context,
            sandboxer,
            agent,
            &contents.folder,
            &mut contents.left,
        )
        .await?;
        let adoption = Adoption {
            env,
            model: model::offer(context, agent, &mut contents).await,
            ..Adoption::new(agent, contents, remarks)
        };
        ui.note(adoption.to_string().trim_end());
    } else {
        ui.note(&format!(
            "To copy that into this agent, run `lnk agent harness adopt --harness {}`.",
            harness.name()
        ));
    }
    Ok(())
}

impl Adoption {
    pub(crate) fn new(
        agent: &Agent,
        contents: Contents,
        (remarks, jobs): (Remarks, AdoptedJobs),
    ) -> Self {
        Self {
            agent: agent.name().clone(),
            taken: contents.tally(),
            memory: agent.memory().join(contents.source),
            from: contents.folder,
            paused: jobs.paused,
            kept_both: remarks.kept_both,
            not_taken: [remarks.not_carried, jobs.not_taken, contents.left].concat(),
            env: Taken::default(),
            model: None,
        }
    }
}

impl fmt::Display for Adoption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = row("memory", format!("in {}", self.memory.display()));
        let mut rows = Vec::from_iter(self.memory.exists().then_some(memory));
        rows.extend(self.taken.withheld.iter().map(|name| {
            let text = format!("{name}, until you release it with `lnk agent memory review`");
            row("withheld", text)
        }));
        rows.extend(self.model.iter().map(|name| row("model", name)));
        rows.extend(self.env.secrets.iter().map(|name| row("secret", name)));
        rows.extend(self.env.variables.iter().map(|name| row("variable", name)));
        rows.extend(self.paused.iter().map(|name| {
            let text =
                format!("{name}, until you start it with `lnk agent schedule resume {name}`");
            row("paused", text)
        }));
        rows.extend(self.kept_both.iter().map(|line| row("kept both", line)));
        rows.extend(self.not_taken.iter().map(|line| row("not taken", line)));
        let (from, taken, rows) = (self.from.display(), &self.taken, table(rows));
        write!(
            f,
            "Adopted from {from}, which is unchanged: {taken}.\n{rows}"
        )
    }
}
