//! What a sandbox may use of the machine, and the ceilings that follow from that.

use std::path::PathBuf;

/// Set to `1`, it says that the caller's cgroup is delegated to it. A unit needs it beside
/// `Delegate=yes`, because neither a user's systemd nor one before version 251 marks the cgroup.
pub const DELEGATION_VARIABLE: &str = "LNK_CGROUP_DELEGATED";

/// What everything in a sandbox may use together. A [`Watchdog`](crate::Watchdog) enforces it.
#[derive(Debug, Clone)]
pub struct Limits {
    /// In bytes, a private `/tmp` and `/dev/shm` included.
    pub memory: u64,
    /// Threads do not count.
    pub processes: u32,
    /// A folder that the command cannot write, on the disk that it must not fill.
    pub disk: PathBuf,
}

/// What the kernel enforces where it can. It cannot tell one command from another, so these lie
/// above the limits, and hold only what grows faster than the watchdog looks.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Ceilings {
    pub memory: u64,
    /// Processes and their threads.
    pub tasks: u64,
    /// Ending a command frees no file, so full scratch folders must leave room to run `rm`.
    pub tmp: u64,
    pub shm: u64,
}

impl Limits {
    pub(crate) fn ceilings(&self) -> Ceilings {
        /// What a few runtimes' thread pools take on a large machine.
        const THREADS: u64 = 1024;
        Ceilings {
            memory: self.memory.saturating_add(self.memory / 8),
            tasks: u64::from(self.processes) * 4 + THREADS,
            tmp: self.memory / 4,
            shm: self.memory / 8,
        }
    }
}
