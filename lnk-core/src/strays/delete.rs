//! Deleting a harness, inside Link and outside, once the user has seen what goes and what stays.

use std::path::{Path, PathBuf};

use lnk_agent::{Agent, Name, Report};
use serde::Serialize;

use super::StrayError;
use super::found::{Fate, Found};
use super::installed::Installed;
use super::path::size;
use super::removal::{Removal, Saved};
use super::survey::Survey;
use crate::Context;
use crate::text::{row, section, sized};

const MOVED: &str = ", moved to Saved/";

#[derive(Debug, Serialize)]
pub struct Deleted {
    pub harness: String,
    #[serde(skip)]
    pub title: String,
    /// Whether there was nothing for Link to stop or remove.
    #[serde(skip)]
    pub found_nothing: bool,
    pub removed: Vec<PathBuf>,
    pub saved: Vec<Saved>,
    pub kept: Vec<Found>,
    /// The commands that remove the rest.
    pub needs_root: Vec<String>,
}

pub async fn delete(context: Context<'_>, harness: Option<&Name>) -> Result<Deleted, StrayError> {
    let (sandboxer, harness) = &context.harness(harness).await?;
    let Context { layout, ui, .. } = context;
    let agent = &Agent::named(layout, context.name);
    let survey = &Survey::take(layout, sandboxer, harness);
    survey.warn_of_refused(ui);
    let installed = &Installed::find(layout, agent, harness)?;
    let removal = Removal {
        sandboxer,
        agent,
        survey,
        installed,
    };
    let going = what_goes(&removal)?;
    let (found_nothing, title) = (going.is_empty(), harness.manifest.title.clone());
    let plan = section("This will go", going) + &what_is_left(&removal).await;
    if !plan.is_empty() {
        ui.note(plan.trim_end());
    }

    let mut saved = Vec::new();
    if !found_nothing {
        ui.confirm(&format!("Delete {title} as listed?")).await?;
        let on_saved = |folder: Saved| {
            ui.note(&folder.to_string());
            saved.push(folder);
        };
        removal.run(on_saved).await?;
    }
    let removed = doomed(survey).map(|found| &found.path);
    let removed = removed.chain(&installed.folder).chain(&installed.releases);
    Ok(Deleted {
        harness: harness.name().into(),
        title,
        found_nothing,
        removed: removed.cloned().collect(),
        saved,
        kept: Vec::from_iter(survey.found.iter().filter(|it| it.stays()).cloned()),
        needs_root: survey.root_commands().await,
    })
}

fn doomed<'a>(survey: &'a Survey<'_>) -> impl Iterator<Item = &'a Found> {
    survey.found.iter().filter(|found| found.fate == Fate::Goes)
}

fn what_goes(removal: &Removal<'_>) -> Result<Vec<[String; 2]>, StrayError> {
    let measured = |path: &Path| sized(path, size(path));
    let (processes, installed) = (removal.survey.processes()?, removal.installed);
    let mut rows = Vec::from_iter(processes.iter().map(|process| row("running", process)));
    rows.extend(doomed(removal.survey).map(|found| {
        let [role, text] = found.row();
        [role, text + if found.is_saved { MOVED } else { "" }]
    }));
    rows.extend(installed.folder.iter().map(|path| {
        let (home, agent) = (measured(path), removal.agent.name());
        row("home", format!("{home}{MOVED}; {agent} is stopped first"))
    }));
    let releases = installed.releases.iter();
    rows.extend(releases.map(|path| row("release", measured(path))));
    Ok(rows)
}

/// What is saved and cannot be adopted, and what stays where it is.
async fn what_is_left(removal: &Removal<'_>) -> String {
    let (survey, mut text) = (removal.survey, String::new());
    for state in survey.states().filter(|state| !state.stays()) {
        let left = match removal.read(state).await {
            Ok(contents) => contents.left,
            Err(error) => vec![Report::from(error).message],
        };
        let from = state.path.display();
        let heading = format!("Saved from {from}, but not for `adopt` to take");
        text += &section(&heading, left.iter().map(|line| row("-", line)));
    }
    let staying = survey.found.iter().filter(|it| it.stays()).map(Found::row);
    let shared = removal.installed.shared_releases.iter();
    let shared = shared.map(|it| {
        row(
            "release",
            format!("{}: another agent uses it", it.display()),
        )
    });
    text + &section("This stays", staying.chain(shared))
}
