//! Keeps room on a disk. A quota takes root, so this ends a command that writes when little is
//! left, and sets some space aside against one that is too fast for that.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use nix::sys::statvfs::{Statvfs, statvfs};

use super::command::Command;
use super::{Breach, Resource};
use crate::platform;
use crate::process::Process;

const MIB: u64 = 1 << 20;
/// What is kept free; on a small disk, a quarter of it.
const FLOOR: u64 = 1024 * MIB;
/// What a command may write below the floor, so that the disk can still be tidied.
const ALLOWANCE: u64 = 8 * MIB;
const RESERVE: u64 = 32 * MIB;
/// A smaller disk fills between two checks, and has no space to set aside.
const SMALLEST_DISK: u64 = 256 * MIB;

/// In bytes.
pub(super) struct Space {
    pub total: u64,
    pub free: u64,
}

impl From<Statvfs> for Space {
    #[allow(clippy::useless_conversion, reason = "macOS counts in 32 bits")]
    fn from(disk: Statvfs) -> Self {
        let bytes = |blocks| u64::from(blocks).saturating_mul(disk.fragment_size().into());
        Self {
            total: bytes(disk.blocks()),
            free: bytes(disk.blocks_available()),
        }
    }
}

#[derive(Debug)]
pub(super) struct Disk {
    folder: PathBuf,
    /// At the last check.
    pub free: u64,
    /// A file without a name, so that it goes however this process ends.
    reserve: Option<File>,
    shortage: Option<Shortage>,
}

/// How things stood when the disk was found below its floor.
#[derive(Debug)]
struct Shortage {
    free: u64,
    written: HashMap<u32, u64>,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            free: u64::MAX,
            reserve: None,
            shortage: None,
        }
    }

    pub fn check(&mut self, commands: Vec<Command>) -> Option<Breach> {
        let space = statvfs(&self.folder).ok().map(Space::from);
        let Space { total, free } = space.filter(|it| it.total >= SMALLEST_DISK)?;
        self.free = free;
        if self.reserve.is_none() && free > 4 * RESERVE {
            self.reserve = platform::set_aside(&self.folder, RESERVE).ok();
        }
        if free >= FLOOR.min(total / 4) {
            self.shortage = None;
            return None;
        }

        let shortage = self
            .shortage
            .get_or_insert_with(|| Shortage::new(free, &commands));
        shortage.free = shortage.free.max(free);
        let breach = shortage.culprit(free, &commands).map(|culprit| {
            culprit.end();
            Breach::Command(Resource::Disk, culprit.name())
        });
        // Not while the command may still be writing.
        if breach.is_some() {
            *shortage = Shortage::new(free, &commands);
            return breach;
        }
        let released = self.reserve.take_if(|_| free < ALLOWANCE);
        released.map(|_| Breach::DiskFull)
    }
}

impl Shortage {
    fn new(free: u64, commands: &[Command]) -> Self {
        let processes = commands.iter().flat_map(|command| &command.processes);
        let written = processes.filter_map(|it| Some((it.id, platform::bytes_written(it.id)?)));
        Self {
            free,
            written: written.collect(),
        }
    }

    /// A count of bytes written includes pipes and other disks, so this one must have shrunk too.
    fn culprit<'a>(&self, free: u64, commands: &'a [Command]) -> Option<&'a Command> {
        if self.free - free < ALLOWANCE {
            return None;
        }
        let since = |process: &Process| {
            let before = self.written.get(&process.id).copied().unwrap_or(0);
            platform::bytes_written(process.id).map_or(0, |now| now.saturating_sub(before))
        };
        let totals = commands
            .iter()
            .map(|command| (command.processes.iter().map(since).sum::<u64>(), command));
        let (written, command) = totals.max_by_key(|(written, _)| *written)?;
        (written >= ALLOWANCE).then_some(command)
    }
}
