//! Deciding what an undo or a restore will do, before anything is touched.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use rusqlite::params;
use serde::Serialize;

use super::history::{AT_OR_BENEATH, Transition};
use super::path::{HomePath, escape};
use super::store::{Result, Versions, VersionsError};
use super::version::{NotKept, Version};
use crate::journal::Journal;
use crate::text::excerpt;

const QUOTED_CHARS: usize = 60;

#[derive(Debug, Clone, Serialize)]
pub struct Plan {
    /// The turn that is undone. `None` for a restore.
    pub undoes: Option<i64>,
    /// How that turn's message began, escaped as a path is.
    pub message: Option<String>,
    pub steps: Vec<Step>,
    /// What stays as it is, though it was asked for.
    pub left: Vec<Left>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub path: HomePath,
    pub action: Action,
    pub is_folder: bool,
    /// Whether the change may be another's work, as when two turns ran at once.
    pub is_shared: bool,
    /// Whether it replaces something that Link has no copy of. Only a restore does that.
    pub is_final: bool,
    /// Whether it replaces a change that came after the turn. Only a restore does that.
    pub is_overtaken: bool,
    #[serde(skip)]
    pub(super) from: Option<Version>,
    #[serde(skip)]
    pub(super) to: Option<Version>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Brings back what is gone.
    Restore,
    /// Replaces what is there with an earlier version.
    Revert,
    Remove,
}

#[derive(Debug, Clone, Serialize)]
pub struct Left {
    pub path: HomePath,
    pub obstacle: Obstacle,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "cause", rename_all = "snake_case")]
pub enum Obstacle {
    ChangedSince,
    /// Link has no copy of the earlier version.
    NotKept(NotKept),
    /// Link has no copy of what is there now, so removing that could not be undone.
    WouldBeLost(NotKept),
    NotEmpty,
    Failed(String),
}

impl Plan {
    /// Of the steps, and of the files that are left, so many fit in a chat's message.
    pub const LISTED: usize = 20;

    /// What no undo takes back.
    pub const BEYOND_UNDO: &str = "Undo covers only the files in Home. It cannot take back a change \
        in a shared folder, or anything that was sent, such as a message or a web request.";

    /// What it will do, as Markdown, for the user to agree to.
    pub fn preview(&self, listed: usize) -> String {
        let message = self.message.as_ref().map(|it| format!(" (`{it}`)"));
        match self.undoes {
            Some(turn) => format!(
                "Undoing turn {turn}{} will:\n\n{self:.listed$}\n{}",
                message.unwrap_or_default(),
                Self::BEYOND_UNDO
            ),
            None => format!("Restoring will:\n\n{self:.listed$}"),
        }
    }

    /// Whether it replaces or removes anything that is in Home now.
    pub fn overwrites(&self) -> bool {
        self.steps.iter().any(|step| step.from.is_some())
    }

    fn add(&mut self, path: HomePath, from: Option<Version>, change: Transition) {
        let to = change.before;
        self.steps.push(Step {
            path,
            action: match (&from, &to) {
                (None, _) => Action::Restore,
                (_, None) => Action::Remove,
                _ => Action::Revert,
            },
            is_folder: to
                .as_ref()
                .or(from.as_ref())
                .is_some_and(Version::is_folder),
            is_shared: change.is_shared,
            is_overtaken: from.is_some() && from != change.after,
            is_final: from.as_ref().and_then(Version::not_kept).is_some(),
            from,
            to,
        });
    }

    pub(super) fn leave(&mut self, path: HomePath, obstacle: Obstacle) {
        self.left.push(Left { path, obstacle });
    }
}

impl Versions {
    /// Takes back what `turn` changed, or else the last turn that changed a file. It leaves alone
    /// whatever has changed since.
    pub fn plan_undo(&self, journal: &Journal, turn: Option<i64>) -> Result<Plan> {
        let _scanned = self.scan()?;
        let turn = turn.map_or_else(|| self.last_turn(), Ok)?;
        let mut changes = self.transitions(turn)?;
        if changes.is_empty() {
            return Err(VersionsError::NoChanges(turn));
        }
        let message = journal.find(turn)?.and_then(|turn| turn.message);
        let mut plan = Plan {
            undoes: Some(turn),
            message: message.map(|text| escape(excerpt(&text, QUOTED_CHARS).as_ref())),
            steps: Vec::new(),
            left: Vec::new(),
        };
        self.leave_used_repositories(&mut changes, turn, &mut plan)?;
        for (path, change) in changes {
            let now = self.indexed(&path)?.map(|it| it.version);
            let not_kept = |version: &Option<Version>| version.as_ref()?.not_kept();
            match (not_kept(&change.before), not_kept(&now)) {
                _ if now == change.before => {}
                (Some(reason), _) => plan.leave(path, Obstacle::NotKept(reason)),
                _ if now != change.after => plan.leave(path, Obstacle::ChangedSince),
                (_, Some(reason)) => plan.leave(path, Obstacle::WouldBeLost(reason)),
                _ => plan.add(path, now, change),
            }
        }
        self.leave_full_folders(plan)
    }

    /// Brings back what was at or beneath `path` before `turn`, or else before its last change. It
    /// deletes no file that has been added since.
    pub fn plan_restore(
        &self,
        journal: &Journal,
        path: &HomePath,
        turn: Option<i64>,
    ) -> Result<Plan> {
        let _scanned = self.scan()?;
        let no_version = || VersionsError::NoVersion(path.to_string());
        let first_scan = match turn {
            Some(turn) => self.first_scan_from(journal, turn)?,
            None => self.first_scan_of_last_change(path)?,
        };
        let mut changes = self.transitions_since(path, first_scan.ok_or_else(no_version)?)?;
        changes.retain(|_, change| change.before.is_some());
        if changes.is_empty() {
            return Err(no_version());
        }
        let mut plan = Plan {
            undoes: None,
            message: None,
            steps: Vec::new(),
            left: Vec::new(),
        };
        let mut of_turn = turn.map(|turn| self.transitions(turn)).transpose()?;
        for (path, mut change) in changes {
            if let Some(of_turn) = &mut of_turn {
                let left_by_turn = of_turn.remove(&path).map(|it| it.after);
                change.after = left_by_turn.unwrap_or_else(|| change.before.clone());
            }
            let now = self.indexed(&path)?.map(|it| it.version);
            // The owner named the file, so it does not matter who changed it.
            change.is_shared = false;
            match change.before.as_ref().and_then(Version::not_kept) {
                _ if now == change.before => {}
                Some(reason) => plan.leave(path, Obstacle::NotKept(reason)),
                None => plan.add(path, now, change),
            }
        }
        self.leave_full_folders(plan)
    }

    fn last_turn(&self) -> Result<i64> {
        let sql = "SELECT turn FROM causes GROUP BY turn ORDER BY max(scan) DESC, turn DESC";
        for turn in self.database.query(sql, [], |row| row.get(0))? {
            // It may have put everything back itself.
            if !self.transitions(turn)?.is_empty() {
                return Ok(turn);
            }
        }
        Err(VersionsError::NothingToUndo)
    }

    fn first_scan_from(&self, journal: &Journal, turn: i64) -> Result<Option<i64>> {
        if let Some(scan) = self.number("SELECT min(scan) FROM causes WHERE turn = ?", [turn])? {
            return Ok(Some(scan));
        }
        // It changed nothing, so all that counts is when it was.
        let at = journal
            .find(turn)?
            .ok_or(VersionsError::NoSuchTurn(turn))?
            .at;
        self.number(
            "SELECT min(id) FROM scans WHERE at_ms >= ?",
            [at.as_millisecond()],
        )
    }

    /// Where the turn begins that last replaced or deleted something at or beneath `path`.
    fn first_scan_of_last_change(&self, path: &HomePath) -> Result<Option<i64>> {
        let sql =
            format!("SELECT max(scan) FROM changes WHERE {AT_OR_BENEATH} AND before NOT NULL");
        let Some(last) = self.number(&sql, [path])? else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT min(scan) FROM changes JOIN causes USING (scan) WHERE {AT_OR_BENEATH}
            AND before NOT NULL AND turn IN (SELECT turn FROM causes WHERE scan = ?2)"
        );
        Ok(self.number(&sql, params![path, last])?.or(Some(last)))
    }

    /// Leaves whole each `.git` that has changed since: a later commit needs the turn's objects.
    fn leave_used_repositories(
        &self,
        changes: &mut BTreeMap<HomePath, Transition>,
        turn: i64,
        plan: &mut Plan,
    ) -> Result<()> {
        let last_scan = self.number("SELECT max(scan) FROM causes WHERE turn = ?", [turn])?;
        let repositories = HashSet::<_>::from_iter(changes.keys().filter_map(HomePath::repository));
        for repository in repositories {
            let since = self.transitions_since(&repository, last_scan.unwrap_or_default() + 1)?;
            if since.values().any(|it| it.before != it.after) {
                changes.retain(|path, _| path.repository().as_ref() != Some(&repository));
                plan.leave(repository, Obstacle::ChangedSince);
            }
        }
        Ok(())
    }

    /// Leaves each folder that would go although it holds something that stays.
    fn leave_full_folders(&self, mut plan: Plan) -> Result<Plan> {
        let mut removed = HashSet::new();
        for step in std::mem::take(&mut plan.steps).into_iter().rev() {
            if step.removes_folder() {
                let sql = "SELECT name FROM entries WHERE folder = ?";
                let names: Vec<String> =
                    self.database.query(sql, [&step.path], |row| row.get(0))?;
                if names
                    .iter()
                    .any(|it| !removed.contains(&step.path.join(it)))
                {
                    plan.leave(step.path, Obstacle::NotEmpty);
                    continue;
                }
            }
            removed.extend(step.to.is_none().then(|| step.path.clone()));
            plan.steps.push(step);
        }
        plan.steps.reverse();
        plan.left.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(plan)
    }
}

impl Step {
    pub(super) fn removes_folder(&self) -> bool {
        let is_folder = |it: &Option<Version>| it.as_ref().is_some_and(Version::is_folder);
        is_folder(&self.from) && !is_folder(&self.to)
    }
}

/// One line for each file, indented so that Markdown takes them for a block of code. A precision
/// is the most lines.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut steps = Vec::from_iter(&self.steps);
        // What the owner most needs to see must not be among the lines that are cut.
        steps.sort_by_key(|it| {
            (
                !it.is_final,
                !it.is_overtaken,
                !it.is_shared,
                it.path.repository().is_some(),
            )
        });
        list(f, &steps)?;
        list(f, &self.left)
    }
}

fn list(f: &mut fmt::Formatter<'_>, lines: &[impl fmt::Display]) -> fmt::Result {
    let listed = f.precision().unwrap_or(Plan::LISTED);
    (lines.iter().take(listed)).try_for_each(|line| writeln!(f, "    {line}"))?;
    match lines.len().saturating_sub(listed) {
        0 => Ok(()),
        more => writeln!(f, "    and {more} more"),
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.is_folder { "/" } else { "" };
        write!(f, "{:7} {}{slash}", self.action, self.path)?;
        if self.is_final {
            f.write_str(" (Link has no copy of what is there now, so that is lost for good)")?;
        } else if self.is_overtaken {
            f.write_str(" (it has changed since that turn, and that change goes too)")?;
        } else if self.is_shared {
            f.write_str(" (this turn may not be what changed it)")?;
        }
        Ok(())
    }
}

impl fmt::Display for Left {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "leave   {} ({})", self.path, self.obstacle)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ChangedSince => f.write_str("it has changed since"),
            Self::NotKept(reason) => write!(f, "Link has no earlier copy: {reason}"),
            Self::WouldBeLost(reason) => write!(f, "Link could not bring it back again: {reason}"),
            Self::NotEmpty => f.write_str("it holds other files"),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}
