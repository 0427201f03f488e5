//! What is done to the agent while it works.

use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::Plan;
use super::disk::Disk;
use super::traffic::Traffic;
use crate::support::{World, eventually};

/// The disk stays full until this many messages have failed, or for `LONGEST_FULL`.
const FAILURES_WHILE_FULL: usize = 10;
const LONGEST_FULL: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    KillSupervisor,
    KillPlugin,
    KillHarness,
    FillDisk,
    Switch,
}

impl Fault {
    pub fn schedule(plan: &Plan, has_disk: bool, random: &mut StdRng) -> Vec<Self> {
        let mut kinds = vec![Self::KillSupervisor, Self::KillPlugin, Self::KillHarness];
        kinds.extend(has_disk.then_some(Self::FillDisk));
        kinds.extend(plan.is_fake().then_some(Self::Switch));
        let mut faults = kinds.repeat(plan.rounds);
        faults
            .chunks_mut(kinds.len())
            .for_each(|round| round.shuffle(random));
        // The last supervisor lives through the last rounds, so that what it leaks adds up.
        let last_rounds = plan.rounds * 3 / 4 * kinds.len();
        faults[last_rounds..].sort_by_key(|fault| *fault != Self::KillSupervisor);
        faults
    }

    /// Returns once the agent can answer again.
    pub fn strike(
        self,
        world: &World,
        disk: Option<&Disk>,
        traffic: &Traffic,
        random: &mut StdRng,
    ) {
        thread::sleep(Duration::from_millis(random.random_range(0..100)));
        match self {
            Self::KillSupervisor => {
                let doomed = [supervisor(world), plugin(world)];
                kill(doomed[0], Signal::SIGKILL).unwrap();
                wait_until_gone(world, &doomed);
            }
            Self::KillPlugin | Self::KillHarness => {
                let plugin = plugin(world);
                let victim = match self {
                    Self::KillPlugin => plugin,
                    _ => first_child(world, plugin),
                };
                kill(victim, Signal::SIGKILL).unwrap();
                wait_until_gone(world, &[plugin, victim]);
            }
            Self::FillDisk => disk.unwrap().while_full(|| {
                let (enough, began) = (traffic.failures() + FAILURES_WHILE_FULL, Instant::now());
                eventually("the full disk is felt", || {
                    traffic.failures() >= enough || began.elapsed() > LONGEST_FULL
                });
            }),
            Self::Switch => {
                let is_on_fake = world.status()["harness"] == "fake";
                world.switch(if is_on_fake { "other" } else { "fake" }).ok();
            }
        }
        // As a service manager would, after a kill of the supervisor.
        eventually("it starts", || world.lnk("agent start").succeeds());
    }
}

pub fn supervisor(world: &World) -> Pid {
    Pid::from_raw(world.status()["pid"].as_i64().unwrap().try_into().unwrap())
}

/// The plugin that has a harness running.
fn plugin(world: &World) -> Pid {
    let (prefix, mut found) = (world.bin().join("lnk-"), None);
    eventually("a plugin serves", || {
        found = world.processes().into_iter().find_map(|(pid, line)| {
            let serves = line.starts_with(prefix.to_str().unwrap()) && line.contains(" serve ");
            (serves && children(world, pid).next().is_some()).then_some(pid)
        });
        found.is_some()
    });
    found.unwrap()
}

fn first_child(world: &World, parent: Pid) -> Pid {
    children(world, parent).min().unwrap()
}

fn children(world: &World, parent: Pid) -> impl Iterator<Item = Pid> {
    let pids = world.processes().into_iter().map(|(pid, _)| pid);
    pids.filter(move |pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status"));
        status.is_ok_and(|status| status.contains(&format!("PPid:\t{parent}\n")))
    })
}

fn wait_until_gone(world: &World, pids: &[Pid]) {
    eventually("the killed are gone", || {
        world.processes().iter().all(|(pid, _)| !pids.contains(pid))
    });
}
