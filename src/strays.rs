//! `lnk agent harness show` and `delete`, and what `start` and `doctor` say of strays.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use lnk_agent::{Agent, Report};
use lnk_core::stray::{Deletion, Fate, Found, Saved, SavedKind, Survey, size};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome, adopt};

const MOVED: &str = ", moved to Saved/";

pub async fn show(call: &Invocation, sandboxer: &Sandboxer, harness: &Harness) -> Outcome {
    let agent = Agent::named(&call.layout, &call.name);
    let release = harness.in_force(&call.layout, &agent).unwrap_or_default();
    let mut running = harness.clone();
    release
        .iter()
        .for_each(|release| running.name_release(release));
    let home = Some(agent.harness_home(harness.name())).filter(|home| home.is_dir());
    let survey = survey(call, sandboxer, harness);
    let (processes, tier) = (survey.processes()?, sandboxer.sandbox.tier());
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

pub async fn delete(call: &Invocation, sandboxer: &Sandboxer, harness: &Harness) -> Outcome {
    let (layout, title) = (&call.layout, &harness.manifest.title);
    let agent = Agent::named(layout, &call.name);
    let deletion = Deletion::plan(sandboxer, &agent, survey(call, sandboxer, harness));
    let deletion = deletion.map_err(Report::plain)?;
    let Deletion {
        survey, installed, ..
    } = &deletion;
    let doomed = Vec::from_iter(survey.found.iter().filter(|found| found.fate == Fate::Goes));

    let mut going = Vec::from_iter(
        survey
            .processes()?
            .iter()
            .map(|process| row("running", process)),
    );
    going.extend(doomed.iter().map(|found| {
        let [role, text] = describe(found);
        [role, text + if found.is_saved { MOVED } else { "" }]
    }));
    going.extend(installed.folder.iter().map(|path| {
        row(
            "home",
            format!(
                "{}{MOVED}; {} is stopped first",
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
    let mut staying = left_alone(survey);
    staying.extend(installed.shared_releases.iter().map(|release| {
        row(
            "release",
            format!("{}: another agent uses it", release.display()),
        )
    }));
    let mut plan = section("This will go", going.clone());
    for state in survey.states().filter(|state| !state.stays()) {
        let left = deletion
            .read(state)
            .await
            .map_or_else(|error| vec![error.message], |it| it.left);
        plan += &section(
            &format!(
                "Saved from {}, but not for `adopt` to take",
                state.path.display()
            ),
            left.iter().map(|line| row("-", line)).collect(),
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
        let tell = |folder| {
            call.console
                .note(&call.console.for_agent(&saved_lines(&folder)));
            saved.push(folder);
        };
        deletion.run(tell).await?;
        text = format!("Deleted {title}. The next start on it installs it afresh.\n");
    }
    let for_root = survey.root_commands().await;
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
    let Ok(sandboxer) = Sandboxer::probe(&call.layout) else {
        return;
    };
    let offered = Harness::all(&call.layout, &sandboxer)
        .await
        .unwrap_or_default();
    let mut harnesses = Vec::from_iter(offered.into_iter().flatten().flatten());
    let own = starting.and_then(|agent| agent.config().ok());
    harnesses.sort_by_key(|harness| {
        own.as_ref()
            .is_none_or(|own| own.harness.as_str() != harness.name())
    });
    for harness in &harnesses {
        let survey = Survey::take(&call.layout, &sandboxer, harness);
        if let Some(process) = survey.processes().unwrap_or_default().first() {
            call.console.note(&call.console.for_agent(&format!(
                "warning: {} is running outside Link, with no sandbox: {process}. \
                 `lnk agent harness show --harness {}` says more.",
                harness.manifest.title,
                harness.name()
            )));
        }
        if let Some(agent) = starting.filter(|agent| adopt::is_blank(agent))
            && let Err(error) = adopt::offer(call, &sandboxer, agent, &survey).await
        {
            call.console.note(&format!("warning: {}", error.message));
        }
    }
}

fn survey<'a>(call: &'a Invocation, sandboxer: &Sandboxer, harness: &'a Harness) -> Survey<'a> {
    let survey = Survey::take(&call.layout, sandboxer, harness);
    for refused in &survey.refused {
        let plugin = harness.plugin.display();
        call.console.note(&format!(
            "warning: {plugin} names a path that Link ignores, {refused}"
        ));
    }
    survey
}

fn saved_lines(saved: &Saved) -> String {
    let mut text = format!(
        "{} is saved in {}",
        saved.from.display(),
        saved.to.display()
    );
    text += match (saved.kind, &saved.whole_because) {
        (SavedKind::Workspace, _) => ", which `lnk agent harness adopt FOLDER` takes",
        (SavedKind::Home, None) => "; its memory, persona and skills stay with the agent",
        _ => "",
    };
    if let Some(cause) = &saved.whole_because {
        text += &format!("\n  Not all of it could be carried: {cause}");
    }
    if let Some(keys) = &saved.keys {
        text += &format!(
            "\n  Its files that hold keys are apart, in {}",
            keys.display()
        );
    }
    text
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
