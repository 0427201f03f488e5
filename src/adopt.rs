//! `lnk agent harness adopt`, and the other ways in which an agent comes by a stray or a workspace.

use std::path::{Path, PathBuf};

use link_plugin::asp::Kind;
use lnk_agent::{Agent, Name, Report};
use lnk_core::stray;
use lnk_core::stray::{Contents, Survey};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::Remarks;
use serde_json::{Value, json};

use super::console::table;
use super::{Invocation, Outcome};

pub async fn run(
    call: &Invocation,
    sandboxer: &Sandboxer,
    harness: &Harness,
    folder: Option<PathBuf>,
) -> Outcome {
    let survey = Survey::take(&call.layout, sandboxer, harness);
    let mut strays = survey.states().map(|found| found.path.clone());
    let (folder, others) = match folder {
        Some(folder) => (folder, Vec::new()),
        None => (
            strays.next().ok_or_else(|| none_found(harness))?,
            strays.collect(),
        ),
    };
    let mut contents = read(call, sandboxer, harness, &folder).await?;
    contents.left.extend(others.iter().map(|other| {
        format!(
            "{}, which `lnk agent harness adopt FOLDER` takes",
            other.display()
        )
    }));

    let agent = Agent::named(&call.layout, &call.name);
    if !agent.exists() {
        agent.create(&harness.name().parse::<Name>()?, None)?;
    }
    let (value, text) = describe(&agent, &contents, &contents.adopt(&agent).await?);
    super::memory::deliver(call, sandboxer, &agent).await?;
    call.console.result(&value, call.console.for_agent(&text))
}

/// What a stray's folder or a workspace holds. Fails if that is nothing.
pub async fn read(
    call: &Invocation,
    sandboxer: &Sandboxer,
    harness: &Harness,
    folder: &Path,
) -> Result<Contents, Report> {
    // A harness's own plugin knows its folder best, whichever harness the agent runs on.
    let offered = Harness::all(&call.layout, sandboxer)
        .await
        .map_err(Report::plain)?;
    let mut readers = std::iter::once(harness).chain(offered.iter().flatten().flatten());
    let reader = readers
        .find(|reader| stray::is_state_of(reader, folder, &call.layout))
        .unwrap_or(harness);
    Ok(Contents::read(&call.layout, sandboxer, reader, folder)
        .await?
        .some()?)
}

/// What was and was not taken, as JSON and as text.
pub fn describe(agent: &Agent, contents: &Contents, remarks: &Remarks) -> (Value, String) {
    let taken = contents.tally();
    let memory = agent.memory().join(&contents.source);
    let not_taken = [&remarks.not_carried[..], &contents.left].concat();

    let mut rows = Vec::new();
    let mut row = |label: &str, text: String| rows.push([format!("  {label}"), text]);
    if memory.exists() {
        row("memory", format!("in {}", memory.display()));
    }
    for name in &taken.withheld {
        row(
            "withheld",
            format!("{name}, until you release it with `lnk agent memory review`"),
        );
    }
    remarks
        .kept_both
        .iter()
        .for_each(|line| row("kept both", line.clone()));
    not_taken
        .iter()
        .for_each(|line| row("not taken", line.clone()));
    let folder = &contents.folder;
    (
        json!({"agent": agent.name(), "from": folder, "taken": taken, "memory": memory, "kept_both": remarks.kept_both, "not_taken": not_taken}),
        format!(
            "Adopted from {}, which is unchanged: {taken}.\n{}",
            folder.display(),
            table(rows)
        ),
    )
}

/// Whether the agent has never run and is nobody yet, so that a stray is worth offering.
pub fn is_blank(agent: &Agent) -> bool {
    !agent.harnesses().exists()
        && agent
            .names_in(&agent.memory())
            .is_ok_and(|sources| sources.is_empty())
        && agent
            .documents(Kind::Persona)
            .is_ok_and(|documents| documents.is_empty())
}

/// Offers a stray to a blank agent. Without a terminal or `--yes` it only says how to take it.
pub async fn offer(
    call: &Invocation,
    sandboxer: &Sandboxer,
    agent: &Agent,
    survey: &Survey<'_>,
) -> Result<(), Report> {
    let (console, harness) = (&call.console, survey.harness);
    let Some(stray) = survey.states().next() else {
        return Ok(());
    };
    let contents = Contents::read(&call.layout, sandboxer, harness, &stray.path).await?;
    if contents.is_empty() {
        return Ok(());
    }
    console.note(&format!(
        "Found {} in {}, with {}.",
        harness.manifest.title,
        stray.path.display(),
        contents.tally()
    ));
    let text = match console.confirm("Copy that into this agent?") {
        Ok(()) => describe(agent, &contents, &contents.adopt(agent).await?).1,
        Err(_) => format!(
            "To copy that into this agent, run `lnk agent harness adopt --harness {}`.",
            harness.name()
        ),
    };
    console.note(console.for_agent(&text).trim_end());
    Ok(())
}

fn none_found(harness: &Harness) -> Report {
    Report::new(format!(
        "found no {} outside Link to adopt",
        harness.manifest.title
    ))
    .hint(
        "name its folder with `lnk agent harness adopt FOLDER`, or another harness with --harness",
    )
}
