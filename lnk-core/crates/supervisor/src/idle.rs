//! Whether a harness is doing anything, and so whether it may sleep.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::keeper::Order;
use super::run::Run;
use super::{Phase, Supervisor};

impl Supervisor {
    /// Whether nothing has happened for `span`, and none of the agent's commands is still running.
    pub fn is_idle(&self, run: &Run, span: Duration) -> bool {
        let is_quiet = !self.queues.lock().is_busy() && run.last_active.lock().elapsed() >= span;
        let is_at_rest = || {
            run.processes()
                .is_some_and(|now| now.is_subset(&run.resting.lock()))
        };
        is_quiet && is_at_rest()
    }

    /// Has a harness that sleeps or has failed started now.
    pub fn wake(&self) {
        let step = match self.phase() {
            Phase::Asleep => "waking up",
            Phase::Failed { .. } => "trying again to start",
            _ => return,
        };
        self.enter(Phase::Starting(step.into()));
        self.orders.send(Order::Wake).ok();
    }
}

impl Run {
    /// The ids of the processes in its sandbox. `None` where there is no `/proc` to tell by.
    pub fn processes(&self) -> Option<HashSet<u32>> {
        let mut children = HashMap::<u32, Vec<u32>>::new();
        for entry in std::fs::read_dir("/proc").ok()?.flatten() {
            let family = || {
                let (pid, stat) = (
                    entry.file_name().to_str()?.parse().ok()?,
                    std::fs::read(entry.path().join("stat")).ok()?,
                );
                // The name before the last bracket is the process's own to choose.
                let stat = String::from_utf8_lossy(&stat);
                let mut fields = stat.rsplit_once(") ")?.1.split(' ');
                Some((
                    pid,
                    fields
                        .next()
                        .filter(|state| *state != "Z")
                        .and(fields.next())?
                        .parse()
                        .ok()?,
                ))
            };
            family()
                .into_iter()
                .for_each(|(pid, parent)| children.entry(parent).or_default().push(pid));
        }
        let (mut found, mut unvisited) = (HashSet::new(), vec![self.plugin.sandboxed.process.id]);
        while let Some(pid) = unvisited.pop() {
            found.insert(pid);
            unvisited.extend(children.remove(&pid).unwrap_or_default());
        }
        Some(found)
    }
}
