//! `lnk agent harness show` and `delete`, and what `start` and `doctor` say of strays.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome, adopt};
use crate::agent::{Agent, Name};
use crate::confine::Confiner;
use crate::plugin::Harness;
use crate::report::Report;
use crate::stray::{Contents, Fate, Found, Installed, Saved, Survey, size};
use crate::supervisor::{Lock, client};

pub async fn show(call: &Invocation, confiner: &Confiner, harness: &Harness) -> Outcome {
    let agent = Agent::named(&call.layout, &call.name);
    let release = harness.in_force(&call.layout, &agent).unwrap_or_default();
    let mut running = harness.clone();
    release
        .iter()
        .for_each(|release| running.name_release(release));
    let home = Some(agent.harness_home(harness.name())).filter(|home| home.is_dir());
    let survey = survey(call, confiner, harness);
    let (processes, tier) = (survey.processes()?, confiner.sandbox.tier());
    let [release_bytes, home_bytes] = [&release, &home].map(|path| path.as_deref().map(size));

    let place = |path: Option<&Path>, bytes: Option<u64>, otherwise: &str| {
        path.zip(bytes)
            .map_or(otherwise.into(), |(path, bytes)| sized(path, bytes))
    };
    let own = [
        row(
            "release",
            place(release.as_deref(), release_bytes, "not installed"),
        ),
        row("home", place(home.as_deref(), home_bytes, "none yet")),
        row("plugin", harness.plugin.display()),
        row("sandbox", tier),
    ];
    let mut strays = Vec::from_iter(processes.iter().map(|process| row("running", process)));
    strays.extend(
        survey
            .found
            .iter()
            .filter(|found| !found.stays())
            .map(describe),
    );
    let mut text = section(&format!("{} in Link", running.label()), own.into());
    text += &if strays.is_empty() {
        "Nothing of it was found outside Link.\n".into()
    } else {
        format!(
            "{}`lnk agent harness adopt --harness {name}` copies its memory, persona and skills.\n\
             `lnk agent harness delete --harness {name}` removes it.\n",
            section("Outside Link", strays),
            name = harness.name()
        )
    };
    text += &section("Left alone", left_alone(&survey));
    let value = json!({
        "harness": harness.name(), "release": running.manifest.release, "sandbox": tier, "plugin": harness.plugin,
        "path": release, "bytes": release_bytes, "home": home, "home_bytes": home_bytes,
        "strays": survey.found, "processes": processes, "refused": survey.refused,
    });
    call.console.result(&value, call.console.for_agent(&text))
}

pub async fn delete(call: &Invocation, confiner: &Confiner, harness: &Harness) -> Outcome {
    let (layout, title) = (&call.layout, &harness.manifest.title);
    let agent = Agent::named(layout, &call.name);
    let installed = Installed::find(layout, &agent, harness).map_err(Report::plain)?;
    let survey = survey(call, confiner, harness);
    let doomed = Vec::from_iter(survey.found.iter().filter(|found| found.fate == Fate::Goes));
    let read_strays = async || {
        let mut all = Vec::new();
        for state in survey.states().filter(|state| !state.stays()) {
            all.push(Contents::read(layout, confiner, harness, &state.path).await?);
        }
        Ok::<_, Report>(all)
    };

    let mut going = Vec::from_iter(
        survey
            .processes()?
            .iter()
            .map(|process| row("running", process)),
    );
    going.extend(doomed.iter().copied().map(describe));
    going.extend(installed.folder.iter().map(|path| {
        row(
            "home",
            format!(
                "{}; {} is stopped first",
                sized(path, size(path)),
                call.name
            ),
        )
    }));
    going.extend(
        installed
            .releases
            .iter()
            .map(|path| row("release", sized(path, size(path)))),
    );
    let mut staying = left_alone(&survey);
    staying.extend(installed.shared_releases.iter().map(|release| {
        row(
            "release",
            format!("{}: another agent uses it", release.display()),
        )
    }));
    let mut plan = section("This will go", going.clone());
    for contents in read_strays().await? {
        let lost = contents.left.iter().map(|line| row("-", line)).collect();
        plan += &section(
            &format!(
                "Memory, persona and skills are saved first. Not saved from {}",
                contents.folder.display()
            ),
            lost,
        );
    }
    plan += &section("This stays", staying);
    if !plan.is_empty() {
        call.console.note(plan.trim_end());
    }

    let mut saved = Vec::new();
    let mut text = format!("There is nothing of {title} for Link to delete.\n");
    if !going.is_empty() {
        call.console
            .confirm(&format!("Delete {title} as listed?"))?;
        survey.stop().await?;
        // Read again, since a harness may write as it stops.
        for contents in read_strays()
            .await?
            .iter()
            .filter(|contents| !contents.is_empty())
        {
            saved.push(Saved::stray(layout, contents).map_err(Report::plain)?);
        }
        let strays = saved.len();
        let _stopped = match installed.folder {
            Some(_) => Some(stop(&agent).await?),
            None => None,
        };
        if agent.harness_home(harness.name()).exists() {
            saved.push(
                Saved::home(layout, confiner, &agent, &harness.name().parse::<Name>()?).await?,
            );
        }
        // Said now, so that it is known even if a removal fails.
        for (index, saved) in saved.iter().enumerate() {
            call.console
                .note(&call.console.for_agent(&saved_line(saved, index < strays)));
        }
        for checkout in survey.remove(confiner).await? {
            call.console.note(&format!(
                "A git checkout inside it is kept in {}",
                checkout.display()
            ));
        }
        installed.remove().map_err(Report::plain)?;
        text = format!("Deleted {title}. The next start on it installs it afresh.\n");
    }
    let for_root = Vec::from_iter(survey.found.iter().filter_map(Found::root_command));
    if !for_root.is_empty() {
        text += &format!("The rest needs root. Run:\n  {}", for_root.join("\n  "));
    }
    let removed = doomed.iter().map(|found| found.path.as_path());
    let removed = Vec::from_iter(
        removed
            .chain(installed.folder.as_deref())
            .chain(installed.releases.iter().map(PathBuf::as_path)),
    );
    let kept = Vec::from_iter(survey.found.iter().filter(|found| found.stays()));
    call.console.result(&json!({"harness": harness.name(), "removed": removed, "saved": saved, "kept": kept, "needs_root": for_root}), text)
}

/// Warns of each stray that is running and, given an agent that is starting, offers it one if it
/// is blank. Nothing here is worth failing a command for.
pub async fn mention(call: &Invocation, starting: Option<&Agent>) {
    let Ok(confiner) = Confiner::probe(&call.layout) else {
        return;
    };
    let offered = Harness::all(&call.layout, &confiner)
        .await
        .unwrap_or_default();
    let mut harnesses = Vec::from_iter(offered.into_iter().flatten().flatten());
    let own = starting.and_then(|agent| agent.config().ok());
    harnesses.sort_by_key(|harness| {
        own.as_ref()
            .is_none_or(|own| own.harness.as_str() != harness.name())
    });
    for harness in &harnesses {
        let survey = Survey::take(&call.layout, &confiner, harness);
        if let Some(process) = survey.processes().unwrap_or_default().first() {
            call.console.note(&call.console.for_agent(&format!(
                "warning: {} is running outside Link, with no sandbox: {process}. \
                 `lnk agent harness show --harness {}` says more.",
                harness.manifest.title,
                harness.name()
            )));
        }
        if let Some(agent) = starting.filter(|agent| adopt::is_blank(agent))
            && let Err(error) = adopt::offer(call, &confiner, agent, &survey).await
        {
            call.console.note(&format!("warning: {}", error.message));
        }
    }
}

/// Keeps the agent stopped for as long as the lock is held.
async fn stop(agent: &Agent) -> Result<Lock, Report> {
    client::stop(agent).await?;
    let lock = Lock::take(agent).await.map_err(Report::plain)?;
    lock.ok_or_else(|| Report::new("the agent was started again, so nothing was removed"))
}

fn survey<'a>(call: &'a Invocation, confiner: &Confiner, harness: &'a Harness) -> Survey<'a> {
    let survey = Survey::take(&call.layout, confiner, harness);
    for refused in &survey.refused {
        let plugin = harness.plugin.display();
        call.console.note(&format!(
            "warning: {plugin} names a path that Link ignores, {refused}"
        ));
    }
    survey
}

fn saved_line(saved: &Saved, is_stray: bool) -> String {
    let (from, to) = (saved.from.display(), saved.to.display());
    let line = format!("The memory, persona and skills of {from} are saved in {to}");
    match &saved.whole_because {
        Some(cause) => {
            format!("{from} is set aside in {to}, since not all of it could be carried: {cause}")
        }
        None if is_stray => format!("{line}, which `lnk agent harness adopt FOLDER` takes"),
        None => line,
    }
}

fn describe(found: &Found) -> [String; 2] {
    let mut text = sized(&found.path, size(&found.path));
    if let Some(name) = &found.former_name {
        text += &format!(", by the former name {name:?}");
    }
    if found.fate == Fate::NeedsRoot {
        text += ", which only root can remove";
    }
    row(found.role, text)
}

fn left_alone(survey: &Survey<'_>) -> Vec<[String; 2]> {
    let staying = survey.found.iter().filter(|found| found.stays());
    staying
        .map(|found| {
            row(
                found.role,
                format!("{}: {}", found.path.display(), found.fate),
            )
        })
        .collect()
}

fn sized(path: &Path, bytes: u64) -> String {
    format!("{} ({})", path.display(), HumanBytes(bytes))
}

fn row(label: impl std::fmt::Display, text: impl std::fmt::Display) -> [String; 2] {
    [format!("  {label}"), text.to_string()]
}

fn section(heading: &str, rows: Vec<[String; 2]>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("{heading}:\n{}", table(rows))
}
