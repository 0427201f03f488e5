//! Carrying out a plan.

use std::collections::HashSet;
use std::fmt;
use std::io;

use serde::Serialize;

use super::path::{HomePath, unescape};
use super::plan::{Obstacle, Plan, Step};
use super::scan::Undo;
use super::store::{Result, Versions};
use super::version::{Stamp, Version};
use crate::ChatKey;
use crate::journal::{Journal, OutgoingMessage};
use crate::untrusted::Slot;

#[derive(Debug, Clone, Serialize)]
pub struct Applied {
    /// The undo's own turn, by which it can be undone. `None` if it changed nothing.
    pub turn: Option<i64>,
    /// The steps that were taken, and all that was left.
    #[serde(flatten)]
    pub done: Plan,
}

impl Applied {
    /// Whether a step was tried and failed, or none of those that were asked for could be taken.
    pub fn has_failed(&self) -> bool {
        let mut obstacles = self.done.left.iter().map(|it| &it.obstacle);
        obstacles.any(|it| self.done.steps.is_empty() || matches!(it, Obstacle::Failed(_)))
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = if self.done.left.is_empty() {
            ""
        } else {
            "part of "
        };
        match (self.done.undoes, self.done.steps.is_empty()) {
            (_, true) if self.done.left.is_empty() => {
                return writeln!(
                    f,
                    "Nothing was changed: the files are already as they were."
                );
            }
            (_, true) => f.write_str("Nothing was changed")?,
            (Some(turn), false) => write!(f, "Undid {part}turn {turn}")?,
            (None, false) => f.write_str("Restored from earlier versions")?,
        }
        write!(f, ":\n\n{}", self.done)
    }
}

impl Versions {
    /// Takes each step whose file is still as the plan found it. The changes become those of `turn`,
    /// or else of a new turn in the terminal's chat.
    pub fn apply(&self, plan: Plan, journal: &Journal, turn: Option<i64>) -> Result<Applied> {
        let scanned = self.scan()?;
        scanned.save()?;
        let mut applied = Applied {
            turn: None,
            done: self.take_steps(plan)?,
        };
        let Plan { undoes, steps, .. } = &applied.done;
        if steps.is_empty() {
            return Ok(applied);
        }
        let summary = applied.to_string();
        applied.turn = match turn {
            Some(turn) => Some(turn),
            None => {
                let asked = undoes.map_or("files restore".into(), |turn| format!("undo {turn}"));
                let message = OutgoingMessage {
                    chat: ChatKey::main(),
                    text: summary.clone(),
                    contents: Vec::new(),
                };
                journal.record_outgoing(&message, Some(&format!("lnk agent {asked}")), None)?
            }
        };
        // A step also makes the folders above its file.
        let touched = HashSet::<&str>::from_iter(steps.iter().flat_map(|step| {
            let path = step.path.as_str();
            (path.match_indices('/').map(|(end, _)| &path[..end])).chain([path])
        }));
        let is_touched = |path: &HomePath| touched.contains(path.as_str());
        let undo = applied.turn.map(|turn| Undo {
            turn,
            summary: &summary,
            touched: &is_touched,
        });
        self.update(undo.as_ref(), false)?;
        Ok(applied)
    }

    fn take_steps(&self, mut plan: Plan) -> Result<Plan> {
        let mut steps = Vec::new();
        for step in std::mem::take(&mut plan.steps) {
            let (stamp, now) = self
                .indexed(&step.path)?
                .map(|it| (it.stamp, it.version))
                .unzip();
            match now == step.from {
                true => steps.push((step, Ok(stamp))),
                false => plan.leave(step.path, Obstacle::ChangedSince),
            }
        }
        // What a folder holds goes before the folder, and comes after it. A folder's mode comes
        // last, since it may forbid the rest.
        for (step, state) in steps.iter_mut().rev() {
            *state = state.clone().and_then(|stamp| self.clear(step, stamp));
        }
        for (step, state) in &mut steps {
            *state = state
                .clone()
                .and_then(|stamp| self.put(step, stamp).map(|()| None));
        }
        for (step, state) in steps.iter_mut().rev() {
            *state = state
                .clone()
                .and_then(|_| self.set_mode(step).map(|()| None));
        }
        for (step, state) in steps {
            match state {
                Ok(_) => plan.steps.push(step),
                Err(obstacle) => plan.leave(step.path, obstacle),
            }
        }
        Ok(plan)
    }

    /// Removes what a rename cannot replace. Returns the stamp of what is there afterwards.
    fn clear(&self, step: &Step, stamp: Option<Stamp>) -> Attempt<Option<Stamp>> {
        let was_folder = step.from.as_ref().map(Version::is_folder);
        if was_folder.is_none() || was_folder == step.to.as_ref().map(Version::is_folder) {
            return Ok(stamp);
        }
        let slot = Slot::find(&self.agent.files(), &step.path.to_path())?;
        check_unchanged(&slot, stamp)?;
        slot.remove()?;
        Ok(None)
    }

    fn put(&self, step: &Step, stamp: Option<Stamp>) -> Attempt<()> {
        let Some(version) = &step.to else {
            return Ok(());
        };
        let slot = Slot::make(&self.agent.files(), &step.path.to_path())?;
        let staged = match version {
            Version::File { mode, chunks, .. } => {
                slot.stage_file(*mode, |file| self.read_chunks(chunks, file))?
            }
            Version::Link { target } => slot.stage_link(&unescape(target.as_bytes()))?,
            Version::Folder { .. } => return Ok(slot.open_up_folder()?),
            Version::Unkept { reason, .. } => return Err(Obstacle::NotKept(*reason)),
        };
        check_unchanged(&slot, stamp)?;
        Ok(staged.commit()?)
    }

    fn set_mode(&self, step: &Step) -> Attempt<()> {
        if let Some(Version::Folder { mode }) = step.to {
            Slot::find(&self.agent.files(), &step.path.to_path())?.set_folder_mode(mode)?;
        }
        Ok(())
    }
}

type Attempt<T> = std::result::Result<T, Obstacle>;

/// The last look before a file is replaced, since the agent may be at work.
fn check_unchanged(slot: &Slot, expected: Option<Stamp>) -> Attempt<()> {
    match (slot.metadata()?.as_ref().map(Stamp::of), expected) {
        (None, None) => Ok(()),
        (Some(found), Some(expected)) if found.has_same_contents(&expected) => Ok(()),
        _ => Err(Obstacle::ChangedSince),
    }
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => Self::NotEmpty,
            _ => Self::Failed(link_plugin::describe(&error)),
        }
    }
}
