//! A running process, as seen from outside its sandbox.

/// A process that has not ended.
#[derive(Debug, Clone, Default)]
pub struct Process {
    /// Its id outside the sandbox.
    pub id: u32,
    pub(crate) parent: u32,
    pub(crate) group: u32,
    /// Of its own choosing.
    pub(crate) name: String,
    pub(crate) memory: Memory,
}

/// In bytes. Files that are mapped from a disk do not count, since the kernel can drop them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Memory {
    pub private: u64,
    pub shared: u64,
}

impl Memory {
    pub fn total(self) -> u64 {
        self.private + self.shared
    }
}
