//! The ways a machine can confine a command, and what each leaves open.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a machine confines a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Linux: namespaces, Landlock and seccomp.
    Full,
    /// Linux where namespaces are forbidden: Landlock and seccomp.
    Basic,
    /// macOS: `sandbox-exec`.
    Seatbelt,
}

impl Tier {
    /// Whether the command gets an empty `/tmp` of its own.
    pub fn has_private_tmp(self) -> bool {
        self == Self::Full
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::Basic => "basic",
            Self::Seatbelt => "seatbelt",
        })
    }
}

/// A tier and the Landlock ABI behind it, which is 0 on macOS. Every rule follows from this.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mode {
    pub tier: Tier,
    pub abi: u8,
    /// Whether the launcher makes some of the command's calls. The basic tier cannot do without.
    pub brokered: bool,
}

impl Mode {
    /// Whether Landlock stops signals and abstract Unix sockets at the sandbox's edge.
    pub fn has_scopes(self) -> bool {
        self.abi >= 6
    }

    /// Whether Landlock refuses connections to Unix sockets that were bound outside.
    pub fn guards_unix_sockets(self) -> bool {
        self.abi >= 9
    }

    /// Whether the launcher can take a program's own connections to the proxy.
    pub fn forwards(self) -> bool {
        self.tier == Tier::Full && self.brokered
    }

    pub fn gaps(self) -> Vec<&'static str> {
        let full = self.tier == Tier::Full;
        let basic = self.tier == Tier::Basic;
        let seatbelt = self.tier == Tier::Seatbelt;
        [
            (
                full && !self.brokered,
                "A command can create a set-uid file with openat2, as this machine does not let the launcher judge that call.",
            ),
            (
                seatbelt || full && !self.guards_unix_sockets(),
                "A Unix socket that another program keeps in a granted folder can be reached.",
            ),
            (
                basic,
                "Programs on this machine can connect to a port that a command listens on.",
            ),
            (
                basic,
                "Names, sizes and times of files outside the sandbox can be learned, though not their contents.",
            ),
            (
                basic,
                "Other processes and their command lines are visible, and yours can be given a lower priority.",
            ),
            (
                basic && !self.has_scopes(),
                "Your other processes can be signalled, though not the one that cleans up this sandbox.",
            ),
            (
                basic,
                "Background processes survive if the sandbox's launcher is killed from outside.",
            ),
            (
                seatbelt,
                "A process that leaves its process group can outlive the sandbox, still confined.",
            ),
            (
                seatbelt,
                "Listening may not be limited to the permitted ports.",
            ),
            (
                seatbelt,
                "The names of other processes, and of files that change outside the sandbox, can be learned.",
            ),
            (
                !full,
                "A granted folder under /tmp is shared with every sandbox that asks for the same name.",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, gap)| applies.then_some(gap))
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mentions(tier: Tier, abi: u8, word: &str) -> bool {
        let gaps = Mode {
            tier,
            abi,
            brokered: true,
        }
        .gaps();
        gaps.iter().any(|gap| gap.contains(word))
    }

    #[test]
    fn gaps_close_with_the_abi_that_closes_them() {
        assert!(mentions(Tier::Basic, 5, "signalled"));
        assert!(!mentions(Tier::Basic, 6, "signalled"));
        assert!(mentions(Tier::Full, 8, "Unix socket"));
        assert!(!mentions(Tier::Full, 9, "Unix socket"));
    }

    #[test]
    fn a_tier_is_shown_as_it_is_stored() {
        for tier in [Tier::Full, Tier::Basic, Tier::Seatbelt] {
            assert_eq!(serde_json::to_value(tier).unwrap(), tier.to_string());
        }
    }
}
