//! Seeing how Home's files changed, and bringing back earlier versions. The agent need not be running.
//!
//! A path is relative to Home, or absolute. It may be in the form that these operations print.

use std::path::Path;
use std::sync::Arc;

use lnk_agent::activity::record_undo;
use lnk_agent::journal::Journal;
use lnk_agent::sync::unblock;
use lnk_agent::versions::{
    Applied, Diff, HomePath, LogEntry, Plan, UnkeptFile, Versions, VersionsError,
};
use lnk_agent::{Agent, Report};
use lnk_supervisor::Lock;
use serde::Serialize;

use crate::{Cause, Context};

/// How many files a plan names before it asks.
const PREVIEWED: usize = 1000;

pub struct LogOptions {
    /// How many changes.
    pub last: u32,
    pub with_diffs: bool,
}

#[derive(Debug, Serialize)]
pub struct Log {
    /// Newest first.
    pub changes: Vec<LoggedChange>,
    /// What is in Home now and could not be brought back, the largest first.
    pub not_kept: Vec<UnkeptFile>,
}

#[derive(Debug, Serialize)]
pub struct LoggedChange {
    #[serde(flatten)]
    pub entry: LogEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
}

/// Takes back what `turn` changed, or else the last turn that changed a file. It shows the plan as
/// a note, and asks. Even with a yes, it leaves each file that has changed since.
pub async fn undo(context: Context<'_>, turn: Option<i64>) -> Result<Applied, Cause> {
    let files = Files::open(context)?;
    let plan = files
        .run(move |it| it.recovered()?.plan_undo(&it.journal, turn))
        .await?;
    if !plan.steps.is_empty() {
        // With a yes in advance, the result says the same.
        context.ui.note(&match context.ui.assumes_yes() {
            true => Plan::BEYOND_UNDO.into(),
            false => plan.preview(PREVIEWED),
        });
        context.ui.confirm("Undo this?").await?;
    }
    files.apply(plan).await
}

/// Brings back a file, or all in a folder, as it was before `turn`, or else before its last change.
/// It asks first if that replaces anything.
pub async fn restore(
    context: Context<'_>,
    path: &Path,
    turn: Option<i64>,
) -> Result<Applied, Cause> {
    let (files, ui) = (Files::open(context)?, context.ui);
    let path = HomePath::parse(&files.agent, path)?;
    let plan = files
        .run(move |it| it.recovered()?.plan_restore(&it.journal, &path, turn))
        .await?;
    if plan.overwrites() && !ui.assumes_yes() {
        ui.note(&plan.preview(PREVIEWED));
        ui.confirm("Replace what is there now?").await?;
    }
    files.apply(plan).await
}

/// The latest changes at or beneath `path`, or else in all of Home.
pub async fn log(
    context: Context<'_>,
    path: Option<&Path>,
    LogOptions { last, with_diffs }: LogOptions,
) -> Result<Log, Cause> {
    let files = Files::open(context)?;
    let path = HomePath::parse(&files.agent, path.unwrap_or(Path::new("")))?;
    if let Err(error) = files.run(|it| it.recovered()?.scan().map(drop)).await {
        let cause = Report::from(error).message;
        (context.ui).warn(&format!("the latest changes may be missing: {cause}"));
    }
    let read = move |Files { versions, .. }: &Files| {
        let changes = versions.log(&path, last)?.into_iter().map(|entry| {
            let diff = with_diffs.then(|| versions.diff_of(&entry)).transpose();
            diff.map(|diff| LoggedChange { entry, diff })
        });
        Ok(Log {
            changes: changes.collect::<Result<_, _>>()?,
            not_kept: versions.unkept(&path)?,
        })
    };
    Ok(files.run(read).await?)
}

/// How `turn` changed the file at `path`.
pub async fn diff(context: Context<'_>, turn: i64, path: &Path) -> Result<Diff, Cause> {
    let files = Files::open(context)?;
    let path = HomePath::parse(&files.agent, path)?;
    Ok(files.run(move |it| it.versions.diff(turn, &path)).await?)
}

/// Copies what is new in Home, before a command that no turn runs can change it.
pub(crate) fn keep(agent: &Agent) -> Result<(), VersionsError> {
    let versions = Versions::open(agent)?;
    recover(agent, &versions)?;
    versions.scan()?.save()
}

/// Ends the turns of a supervisor that was killed. The next one would do so when it starts.
fn recover(agent: &Agent, versions: &Versions) -> Result<(), VersionsError> {
    match Lock::is_held(agent)? {
        true => Ok(()),
        false => versions.end_turns_late(&versions.running_turns()?),
    }
}

struct Files {
    agent: Agent,
    journal: Journal,
    versions: Versions,
}

impl Files {
    fn open(context: Context<'_>) -> Result<Arc<Self>, Cause> {
        let agent = context.agent()?;
        Ok(Arc::new(Self {
            journal: Journal::open(&agent)?,
            versions: Versions::open(&agent)?,
            agent,
        }))
    }

    fn recovered(&self) -> Result<&Versions, VersionsError> {
        recover(&self.agent, &self.versions).map(|()| &self.versions)
    }

    /// On another thread, since a scan may take long.
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, VersionsError> + Send + 'static,
    ) -> Result<T, VersionsError> {
        let files = Arc::clone(self);
        unblock(move || work(&files)).await
    }

    async fn apply(self: &Arc<Self>, plan: Plan) -> Result<Applied, Cause> {
        Ok(self
            .run(|it| {
                let applied = it.versions.apply(plan, &it.journal, None)?;
                record_undo(&it.agent, &it.journal, &applied);
                Ok(applied)
            })
            .await?)
    }
}
