//! Trying what Link asks of a harness, with a scratch agent, a stand-in model and no network.

mod stand_in;
mod trial;

use lnk_agent::Name;
use serde::Serialize;
use serde_json::json;

use self::stand_in::{Behaviour, REFUSAL};
use self::trial::{Trial, Verdict, reason};
use crate::error::causes;
use crate::{Cause, Context, lifecycle, memory};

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

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CheckError {
    #[error("{0} speaks no model API")]
    #[diagnostic(code(unsupported))]
    NoModelApi(String),
    #[error("the check was interrupted")]
    #[diagnostic(code(cancelled))]
    Interrupted,
    #[error("cannot delete the check's agent: {0}")]
    #[diagnostic(forward(0))]
    NotDeleted(Cause),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(CheckError);

#[derive(Serialize)]
pub struct Checked {
    pub harness: String,
    pub works: bool,
    pub checks: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub claim: &'static str,
    pub works: bool,
    pub reason: Option<String>,
}

/// Installs and tries the harness that is `named`, or else the agent's, and shows each finding as it
/// is made. `interrupted` is first polled after the install, and ends the check tidily.
pub async fn run(
    context: Context<'_>,
    named: Option<&Name>,
    interrupted: impl Future,
    mut show: impl FnMut(&Finding),
) -> Result<Checked, CheckError> {
    let (sandboxer, harness) = context.harness(named).await?;
    harness.ensure_installed(&sandboxer, context.ui).await?;
    context.ui.note(&format!(
        "Trying {} with a scratch agent, a stand-in model and no network.",
        harness.label()
    ));
    let (trial, mut checks) = (Trial::create(context.layout, &harness).await?, Vec::new());
    let note = |claim, verdict: Verdict| {
        let finding = Finding {
            claim,
            works: verdict.is_ok(),
            reason: verdict.err(),
        };
        show(&finding);
        checks.push(finding);
    };
    let is_whole = tokio::select! {
        () = try_all(&trial, note) => true,
        _ = interrupted => false,
    };
    trial.remove().await.map_err(CheckError::NotDeleted)?;
    is_whole.then_some(()).ok_or(CheckError::Interrupted)?;
    Ok(Checked {
        harness: harness.name().into(),
        works: checks.iter().all(|finding| finding.works),
        checks,
    })
}

/// Stops after a failure that would only make the rest fail too.
async fn try_all(trial: &Trial, mut note: impl FnMut(&'static str, Verdict)) {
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
    note(
        "continues a chat after a restart",
        survives_a_restart(trial).await,
    );
    note(
        "writes nothing of its own into Home",
        leaves_home_alone(trial),
    );
}

async fn start(trial: &Trial) -> Verdict {
    for (_, file, text, _) in GIVEN {
        trial.write(file, text)?;
    }
    let Err(reason) = trial.start().await else {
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

async fn continues(trial: &Trial) -> Verdict {
    has(&trial.send(CHAT, "Where to?").await?, FIRST_MESSAGE)
}

async fn survives_a_restart(trial: &Trial) -> Verdict {
    lifecycle::stop(trial.context()).await.map_err(reason)?;
    trial.start().await?;
    continues(trial).await
}

async fn takes_changes(trial: &Trial) -> Verdict {
    memory::add(trial.context(), NEW_FACT)
        .await
        .map_err(reason)?;
    memory::forget(trial.context(), OLD_FACT)
        .await
        .map_err(reason)?;
    let sent = trial.send(CHAT, "And now?").await?;
    has(&sent, NEW_FACT).and(lacks(&sent, OLD_FACT))
}

async fn gives_nothing_back(trial: &Trial) -> Verdict {
    let listed = memory::list(trial.context(), "").await.map_err(reason)?;
    require(
        json!(listed).to_string().matches(NEW_FACT).count() == 1,
        "a note of Link's is now in its memory too",
    )
}

async fn survives_an_error(trial: &Trial) -> Verdict {
    trial.model.set(Behaviour::Refuses);
    let refused = trial.send(CHAT, "Hello?").await;
    trial.model.set(Behaviour::Answers);
    require(
        refused.is_err_and(|reason| reason.contains(REFUSAL)),
        "the user was not shown the model's error",
    )?;
    continues(trial).await
}

async fn cancels(trial: &Trial) -> Verdict {
    // Each start has new ones.
    let ports = async || {
        let agent = lifecycle::status(trial.context()).await.map_err(reason)?;
        Verdict::Ok(json!(agent.status.live.map(|live| live.ports)))
    };
    let before = ports().await?;
    trial.send_and_cancel(CHAT, "Think for a year.").await?;
    trial.send(CHAT, "Still there?").await?;
    require(
        ports().await? == before,
        "it did not end the turn on session/cancel, so Link restarted it",
    )
}

fn leaves_home_alone(trial: &Trial) -> Verdict {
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
