//! Holds a sandbox to its [`Limits`], from outside, by ending the command that exceeds one.

mod command;
mod disk;

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::time::Duration;

use nix::sys::statvfs::fstatvfs;

use self::command::Command;
use self::disk::{Disk, Space};
use crate::platform::{self, Cgroup};
use crate::process::Process;
use crate::{Limits, Tier};

/// In bytes a second, about the fastest that a program fills memory or a disk's cache.
const FASTEST_GROWTH: f64 = 4e9;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What has run out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is a field of `Limits`")]
pub enum Resource {
    Memory,
    Processes,
    Disk,
}

/// What the watchdog has done, or seen done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breach {
    /// It ended a command, whose largest process had given itself this name.
    Command(Resource, String),
    /// It ended the whole sandbox, since the spared processes alone were over the limit.
    Sandbox(Resource),
    /// The kernel ended a process for lack of memory.
    OutOfMemory,
    /// The disk was full, so it gave up the space that it had set aside.
    DiskFull,
}

/// Call [`check`](Self::check) until the launcher exits, and not after: its id may be reused.
#[derive(Debug)]
pub struct Watchdog {
    launcher: u32,
    tier: Tier,
    limits: Limits,
    /// The private `/tmp` and `/dev/shm`, whose files are memory.
    scratch: Vec<OwnedFd>,
    cgroup: Option<Cgroup>,
    kernel_kills: u64,
    disk: Disk,
    spared: HashSet<u32>,
    /// The processes at the last check.
    seen: HashSet<u32>,
    pause: Duration,
}

impl Watchdog {
    /// The shortest time between two checks.
    pub const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

    pub(crate) fn new(
        launcher: u32,
        tier: Tier,
        limits: Limits,
        scratch: Vec<OwnedFd>,
        cgroup: Option<Cgroup>,
    ) -> Self {
        Self {
            disk: Disk::new(limits.disk.clone()),
            launcher,
            tier,
            limits,
            scratch,
            cgroup,
            kernel_kills: 0,
            spared: HashSet::new(),
            seen: HashSet::new(),
            pause: Self::SHORTEST_PAUSE,
        }
    }

    /// Takes the processes that now run for a server's, and later ones for its commands.
    pub fn spare_running(&mut self) {
        self.spared = self.processes().iter().map(|it| it.id).collect();
    }

    /// How long the next check can wait: the nearer a limit, the shorter.
    pub fn pause(&self) -> Duration {
        self.pause
    }

    /// Looks at the sandbox once, and ends what it must.
    pub fn check(&mut self) -> Vec<Breach> {
        let mut processes = self.processes();
        self.note(&processes);
        let scratch = self.scratch_bytes();
        if memory_of(&processes, scratch) > self.limits.memory {
            self.count_shared_pages_once(&mut processes);
        }

        let mut breaches = Vec::from_iter(self.kernel_breach());
        let (memory, count) = (self.limits.memory, self.limits.processes.into());
        let bytes = |these: &[Process]| memory_of(these, 0);
        let all_bytes = |these: &[Process]| memory_of(these, scratch);
        let number = |these: &[Process]| these.len() as u64;
        let left = &mut processes;
        breaches.extend(self.hold(left, Resource::Memory, |it| all_bytes(it) > memory, bytes));
        breaches.extend(self.hold(left, Resource::Processes, |it| number(it) > count, number));
        breaches.extend(self.disk.check(Command::all(&processes, &self.spared)));

        let room = memory.saturating_sub(all_bytes(&processes));
        let pause = Duration::from_secs_f64(room.min(self.disk.free) as f64 / FASTEST_GROWTH);
        self.pause = match breaches.is_empty() {
            true => pause.clamp(Self::SHORTEST_PAUSE, LONGEST_PAUSE),
            false => Self::SHORTEST_PAUSE,
        };
        breaches
    }

    /// What the kernel has done since the last call. It may also be called after the exit.
    pub fn kernel_breach(&mut self) -> Option<Breach> {
        let kills = self.cgroup.as_ref()?.kills();
        (std::mem::replace(&mut self.kernel_kills, kills) < kills).then_some(Breach::OutOfMemory)
    }

    /// This takes a while. A process that ends meanwhile leaves its share of the pages to those
    /// that are read after it, so it must no longer count itself.
    fn count_shared_pages_once(&self, processes: &mut Vec<Process>) {
        for process in processes.iter_mut() {
            let exact = platform::proportional_memory(process.id);
            process.memory = exact.unwrap_or(process.memory);
        }
        let now = self.processes().into_iter().map(|it| (it.id, it.memory));
        let now = HashMap::<_, _>::from_iter(now);
        processes.retain(|process| now.contains_key(&process.id));
        for process in processes {
            // One that is ending is still listed, with no memory.
            process.memory.private = process.memory.private.min(now[&process.id].private);
        }
    }

    /// Ends commands, the largest first, until the rest are within a limit.
    fn hold(
        &self,
        processes: &mut Vec<Process>,
        resource: Resource,
        is_over: impl Fn(&[Process]) -> bool,
        size: impl Fn(&[Process]) -> u64,
    ) -> Option<Breach> {
        if !is_over(processes) {
            return None;
        }
        let mut spared = processes.clone();
        spared.retain(|process| self.spared.contains(&process.id));
        if is_over(&spared) {
            Command::of(std::mem::take(processes)).end();
            return Some(Breach::Sandbox(resource));
        }
        let mut commands = Command::all(processes, &self.spared);
        commands.sort_by_cached_key(|command| size(&command.processes));
        let breach = Breach::Command(resource, commands.last()?.name());
        while is_over(processes)
            && let Some(largest) = commands.pop()
        {
            let ended = largest.end();
            processes.retain(|process| !ended.contains(&process.id));
        }
        Some(breach)
    }

    /// All but the launcher, which in the full tier is two processes.
    fn processes(&self) -> Vec<Process> {
        let is_init = |it: &Process| self.tier == Tier::Full && it.parent == self.launcher;
        let mut processes = platform::processes_under(self.launcher);
        processes.retain(|process| process.id != self.launcher && !is_init(process));
        processes
    }

    fn note(&mut self, processes: &[Process]) {
        let running = HashSet::from_iter(processes.iter().map(|process| process.id));
        self.spared.retain(|id| running.contains(id));
        if !self.spared.is_empty() {
            let new = running.difference(&self.seen).copied();
            new.filter(|id| !self.spared.contains(id))
                .for_each(platform::make_expendable);
        }
        self.seen = running;
    }

    fn scratch_bytes(&self) -> u64 {
        let folders = self.scratch.iter().filter_map(|it| fstatvfs(it).ok());
        folders.map(Space::from).map(|it| it.total - it.free).sum()
    }
}

/// Shared memory is mostly files in the scratch folders, which are not to count twice.
fn memory_of(processes: &[Process], scratch: u64) -> u64 {
    let private: u64 = processes.iter().map(|it| it.memory.private).sum();
    let shared: u64 = processes.iter().map(|it| it.memory.shared).sum();
    private + shared.max(scratch)
}
