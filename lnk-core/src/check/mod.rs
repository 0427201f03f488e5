//! Trying what Link asks of a harness, with a scratch agent, a stand-in model and no network.

mod stand_in;
mod trial;

use lnk_agent::{Layout, Report};
use lnk_harness::plugin::Harness;
use serde::Serialize;

use self::stand_in::{Mood, REFUSAL};
use self::trial::{Trial, Verdict};

const CHAT: &str = "cli:main";
const FIRST_MESSAGE: &str = "I am flying to Tromso.";
const OLD_FACT: &str = "The dog is called Quillon";
const NEW_FACT: &str = "The car is vermilion";
/// What should reach the model, the file that gives it, that file's text, and the sign of it.
const GIVEN: [(&str, &str, &str, &str); 4] = [
    (
        "shows the model the persona",
        "Persona.md",
        "You love zeppelins.",
        "zeppelins",
    ),
    (
        "shows the model the instructions",
        "Instructions.md",
        "Measure in furlongs.",
        "furlongs",
    ),
    (
        "shows the model the memory",
        "Memory/notes.md",
        OLD_FACT,
        OLD_FACT,
    ),
    (
        "offers the model the skills",
        "Skills/bowline/SKILL.md",
        "---\nname: bowline\ndescription: Ties a knot.\n---\nTie it.\n",
        "bowline",
    ),
];

#[derive(Debug, Serialize)]
pub struct Finding {
    pub claim: &'static str,
    pub works: bool,
    pub reason: Option<String>,
}

/// The harness must be installed. `interrupted` ends the check early, but tidily.
pub async fn run(
    layout: &Layout,
    harness: &Harness,
    interrupted: impl Future,
    mut show: impl FnMut(&Finding),
) -> Result<Vec<Finding>, Report> {
    let (trial, mut findings) = (Trial::create(layout, harness).await?, Vec::new());
    let note = |claim, verdict: Verdict| {
        let finding = Finding {
            claim,
            works: verdict.is_ok(),
            reason: verdict.err(),
        };
        show(&finding);
        findings.push(finding);
    };
    let is_whole = tokio::select! {
        () = try_all(&trial, note) => true,
        _ = interrupted => false,
    };
    trial.lnk(&["delete"]).await.map_err(|reason| {
        Report::new(format!(
            "cannot delete the check's agent {}: {reason}",
            trial.agent.name()
        ))
    })?;
    is_whole
        .then_some(findings)
        .ok_or_else(|| Report::new("the check was interrupted"))
}

/// Stops after a failure that would only make the rest fail too.
async fn try_all(trial: &Trial<'_>, mut note: impl FnMut(&'static str, Verdict)) {
    let started = start(trial).await;
    note("starts, and answers a dry turn", started.clone());
    if started.is_err() {
        return;
    }
    note(
        "starts without calling the model",
        calls(&trial.model.take_requests(), 0),
    );

    let first = trial.send(CHAT, FIRST_MESSAGE).await;
    note("answers a message", first.clone().map(drop));
    let Ok(first) = first else { return };
    note("calls the model once for it", calls(&first, 1));
    for (claim, _, _, sign) in GIVEN {
        note(claim, has(&first, sign));
    }
    note("continues a chat", continues(trial).await);
    note(
        "takes a change of memory from a chat's next turn",
        takes_changes(trial).await,
    );
    note(
        "does not give Link's text back as its own",
        gives_nothing_back(trial).await,
    );
    let apart = trial.send("cli:other", "Another chat.").await;
    note(
        "keeps chats apart",
        apart.and_then(|sent| lacks(&sent, FIRST_MESSAGE)),
    );
    note(
        "goes on after a model's error",
        survives_an_error(trial).await,
    );
    note("cancels a turn", cancels(trial).await);
    let restarted = async { trial.lnk(&["restart"]).await.and(continues(trial).await) };
    note("continues a chat after a restart", restarted.await);
    note(
        "writes nothing of its own into Home",
        leaves_home_alone(trial),
    );
}

async fn start(trial: &Trial<'_>) -> Verdict {
    for (_, file, text, _) in GIVEN {
        trial.write(file, text)?;
    }
    let Err(reason) = trial.lnk(&["start"]).await else {
        return Ok(());
    };
    // The log goes with the agent.
    let log = link_plugin::files::read_text(&lnk_supervisor::log::path(&trial.agent));
    let log = log.unwrap_or_default().unwrap_or_default();
    let lines = Vec::from_iter(log.lines());
    Err(format!(
        "{reason}\n{}",
        lines[lines.len().saturating_sub(20)..].join("\n")
    ))
}

async fn continues(trial: &Trial<'_>) -> Verdict {
    has(&trial.send(CHAT, "Where to?").await?, FIRST_MESSAGE)
}

async fn takes_changes(trial: &Trial<'_>) -> Verdict {
    trial.lnk(&["memory", "add", NEW_FACT]).await?;
    trial.lnk(&["memory", "forget", OLD_FACT]).await?;
    let sent = trial.send(CHAT, "And now?").await?;
    has(&sent, NEW_FACT).and(lacks(&sent, OLD_FACT))
}

async fn gives_nothing_back(trial: &Trial<'_>) -> Verdict {
    let listed = trial.lnk(&["memory", "list"]).await?.to_string();
    require(
        listed.matches(NEW_FACT).count() == 1,
        "a note of Link's is now in its memory too",
    )
}

async fn survives_an_error(trial: &Trial<'_>) -> Verdict {
    trial.model.set(Mood::Refuses);
    let refused = trial.send(CHAT, "Hello?").await;
    trial.model.set(Mood::Answers);
    require(
        refused.is_err_and(|reason| reason.contains(REFUSAL)),
        "the user was not shown the model's error",
    )?;
    continues(trial).await
}

async fn cancels(trial: &Trial<'_>) -> Verdict {
    // Each start has new ones.
    let ports = async || {
        trial
            .lnk(&["status"])
            .await
            .map(|mut status| status["ports"].take())
    };
    let before = ports().await?;
    trial.send_and_cancel(CHAT, "Think for a year.").await?;
    trial.send(CHAT, "Still there?").await?;
    require(
        ports().await? == before,
        "it did not end the turn on session/cancel, so Link restarted it",
    )
}

fn leaves_home_alone(trial: &Trial<'_>) -> Verdict {
    let mut entries = fs_err::read_dir(trial.agent.files())
        .into_iter()
        .flatten()
        .flatten();
    entries.next().map_or(Ok(()), |entry| {
        Err(format!("it made {}", entry.file_name().display()))
    })
}

fn calls(requests: &[String], wanted: usize) -> Verdict {
    require(
        requests.len() == wanted,
        &format!("it made {}", lnk_agent::text::count(requests.len(), "call")),
    )
}

fn has(requests: &[String], text: &str) -> Verdict {
    require(
        lacks(requests, text).is_err(),
        &format!("the model was not sent {text:?}"),
    )
}

fn lacks(requests: &[String], text: &str) -> Verdict {
    require(
        !requests.iter().any(|request| request.contains(text)),
        &format!("the model was sent {text:?}"),
    )
}

fn require(holds: bool, otherwise: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}
