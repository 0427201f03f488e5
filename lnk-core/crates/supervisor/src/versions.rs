//! Scanning Home before and after each turn, so that the turn can be undone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lnk_agent::sync::{Shared, unblock};
use lnk_agent::versions::{Versions, VersionsError};
use lnk_agent::{Agent, Code, Report};
use tokio_util::sync::CancellationToken;

use crate::outbound::Outbound;

pub struct HomeVersions {
    agent: Agent,
    outbound: Arc<Outbound>,
    /// Opened at first use, and again after a failure to.
    versions: Shared<Option<Arc<Versions>>>,
    /// The turns that are over but still count as running, after a kill or a failed scan. `None`
    /// until the store has been asked.
    unended: Shared<Option<Vec<i64>>>,
    is_failing: AtomicBool,
}

/// The scans of one turn.
pub struct TurnScans {
    /// Cancelled once the first is over. Until then the agent must not act.
    pub scanned: CancellationToken,
    home: Arc<HomeVersions>,
    turn: i64,
    stage: Arc<Shared<Stage>>,
}

#[derive(PartialEq, Eq)]
enum Stage {
    Scanning,
    Begun,
    Ended,
}

impl HomeVersions {
    /// Begins the first scan, which nothing but a turn waits for.
    pub fn start(agent: &Agent, outbound: &Arc<Outbound>) -> Arc<Self> {
        let home = Arc::new(Self {
            agent: agent.clone(),
            outbound: Arc::clone(outbound),
            versions: Shared::default(),
            unended: Shared::default(),
            is_failing: AtomicBool::new(false),
        });
        let own = Arc::clone(&home);
        tokio::task::spawn_blocking(move || own.attempt(|versions| versions.scan()?.save()));
        home
    }

    /// It may wait for the disk.
    pub fn open(&self) -> Result<Arc<Versions>, VersionsError> {
        let mut opened = self.versions.lock();
        Ok(Arc::clone(match &mut *opened {
            Some(versions) => versions,
            none => none.insert(Arc::new(Versions::open(&self.agent)?)),
        }))
    }

    /// Scans on another thread, while the harness and the model are already at work.
    pub fn begin_turn(self: &Arc<Self>, turn: i64) -> TurnScans {
        let scans = TurnScans {
            scanned: CancellationToken::new(),
            home: Arc::clone(self),
            turn,
            stage: Arc::new(Shared::new(Stage::Scanning)),
        };
        let (home, stage) = (Arc::clone(self), Arc::clone(&scans.stage));
        let over = scans.scanned.clone().drop_guard();
        tokio::task::spawn_blocking(move || {
            let _over = over;
            home.attempt(|versions| {
                let (scanned, mut stage) = (versions.scan()?, stage.lock());
                if *stage == Stage::Scanning {
                    *stage = Stage::Begun;
                    scanned.begin_turn(turn)?;
                }
                Ok(())
            });
        });
        scans
    }

    fn end_turn(&self, turn: i64) {
        if !self.attempt(|versions| versions.end_turn(turn)) {
            self.unended.lock().get_or_insert_default().push(turn);
        }
    }

    fn end_unended(&self, versions: &Versions) -> Result<(), VersionsError> {
        let mut unended = self.unended.lock();
        let turns = match &mut *unended {
            Some(turns) => turns,
            none => none.insert(versions.running_turns()?),
        };
        versions.end_turns_late(turns).map(|()| turns.clear())
    }

    /// Returns whether it worked. A failure does not stop the agent. The owner is told of it, once while it lasts.
    fn attempt(&self, work: impl FnOnce(&Versions) -> Result<(), VersionsError>) -> bool {
        let outcome = self.open().and_then(|versions| {
            self.end_unended(&versions)?;
            work(&versions)
        });
        let has_failed = outcome.is_err();
        let was_failing = self.is_failing.swap(has_failed, Ordering::Relaxed);
        if let (Err(error), false) = (outcome, was_failing) {
            let cause = self.outbound.storage.explain(Report::from(error));
            tracing::warn!("versions: {}", cause.message);
            // The owner hears of these two anyway, and no turn runs while they last.
            if cause.code != Code::DiskFull && !self.agent.has_moved() {
                self.outbound.notify_owner(&format!(
                    "Link cannot keep versions of Home's files, so what the agent does now cannot \
                     be undone: {}",
                    self.outbound.worded(&cause)
                ));
            }
        }
        !has_failed
    }
}

impl TurnScans {
    /// Records what the turn changed.
    pub async fn end(self) {
        if let Some(end) = self.take_end() {
            unblock(end).await;
        }
    }

    /// `None` if the turn ends before its first scan has, and so has not acted.
    fn take_end(&self) -> Option<impl FnOnce() + Send + use<>> {
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Ended);
        let (home, turn) = (Arc::clone(&self.home), self.turn);
        (stage == Stage::Begun).then_some(move || home.end_turn(turn))
    }
}

/// After a panic, later changes must not count as this turn's.
impl Drop for TurnScans {
    fn drop(&mut self) {
        self.take_end().into_iter().for_each(|end| end());
    }
}
