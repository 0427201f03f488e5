//! The `[limits]` table.

use std::fmt;
use std::sync::LazyLock;

use bytesize::{ByteSize, GIB, MIB};
use serde::{Deserialize, Serialize};

/// What one sandbox may use of the machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table, with keys such as limits.memory"
)]
pub struct Limits {
    pub memory: MemoryLimit,
    pub processes: ProcessLimit,
}

impl Limits {
    /// The keys of the limits that are higher than `other`'s.
    pub fn higher_than(&self, other: &Self) -> Vec<&'static str> {
        let memory = (self.memory > other.memory).then_some("memory");
        let processes = (self.processes > other.processes).then_some("processes");
        memory.into_iter().chain(processes).collect()
    }
}

/// In bytes, and written as `4GiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct MemoryLimit(pub u64);

impl Default for MemoryLimit {
    fn default() -> Self {
        static OF_MACHINE: LazyLock<u64> = LazyLock::new(|| {
            sysinfo::System::new().map_or(0, |mut system| {
                system.refresh_memory();
                system.total_memory()
            })
        });
        Self((*OF_MACHINE / 2 / MIB * MIB).max(3 * GIB))
    }
}

impl TryFrom<toml::Value> for MemoryLimit {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value.as_str().map(str::parse) {
            Some(Ok(ByteSize(bytes))) if bytes >= 64 * MIB => Ok(Self(bytes / MIB * MIB)),
            _ => Err(format!(
                "{value} is not an amount of memory of at least 64MiB, such as 4GiB"
            )),
        }
    }
}

impl From<MemoryLimit> for String {
    fn from(limit: MemoryLimit) -> Self {
        limit.to_string()
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % GIB {
            0 => write!(f, "{}GiB", self.0 / GIB),
            _ => write!(f, "{}MiB", self.0 / MIB),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct ProcessLimit(pub u32);

impl Default for ProcessLimit {
    fn default() -> Self {
        Self(512)
    }
}

impl TryFrom<u32> for ProcessLimit {
    type Error = &'static str;

    fn try_from(count: u32) -> Result<Self, Self::Error> {
        match count {
            16.. => Ok(Self(count)),
            _ => Err("a harness and its commands need at least 16 processes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_of_memory_reads_back_as_it_is_shown() {
        for (written, shown) in [("4GiB", "4GiB"), ("1.5 GiB", "1536MiB"), ("1gb", "953MiB")] {
            let limit = MemoryLimit::try_from(toml::Value::from(written)).unwrap();
            assert_eq!(limit.to_string(), shown);
            assert_eq!(MemoryLimit::try_from(toml::Value::from(shown)), Ok(limit));
        }
        for mistake in ["", "4", "much", "-1GiB", "1MiB"] {
            assert!(MemoryLimit::try_from(toml::Value::from(mistake)).is_err());
        }
    }
}
