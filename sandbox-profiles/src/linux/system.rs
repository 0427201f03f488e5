//! What every command gets of the machine. A path that a distribution lacks is skipped.

use crate::Tier;
use crate::grants::Access;

/// `/usr` comes first, since most of the rest are usually links into it.
const PROGRAMS: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
];

/// Named one by one, because root could read the passwords and host keys beside them.
const SETTINGS: &[&str] = &[
    "/etc/alternatives",
    "/etc/bash.bashrc",
    "/etc/bashrc",
    "/etc/debian_version",
    "/etc/fonts",
    // Git gives up if one of these exists and cannot be read.
    "/etc/gitattributes",
    "/etc/gitconfig",
    "/etc/group",
    "/etc/inputrc",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/profile",
    "/etc/profile.d",
    "/etc/protocols",
    "/etc/services",
    "/etc/terminfo",
    "/etc/timezone",
];

/// The full tier has its own.
const NAMES_AND_PROCESSES: &[&str] = &["/etc/hosts", "/etc/resolv.conf", "/proc"];

/// Not all of `/etc/ssl` or `/etc/pki`, which also hold private keys.
const CERTIFICATES: &[&str] = &[
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/var/lib/ca-certificates",
];

/// Runtimes size their heaps and thread pools by these.
const HARDWARE: &[&str] = &[
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];

/// No `/dev/pts` or `/dev/shm`: the host's hold the user's terminals and other programs' memory.
const DEVICES: &[&str] = &[
    "/dev/full",
    "/dev/null",
    "/dev/random",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];

pub(crate) fn system_paths(tier: Tier) -> impl Iterator<Item = (&'static str, Access)> {
    let hosts_own = match tier {
        Tier::Full => &[],
        _ => NAMES_AND_PROCESSES,
    };
    let readable = [PROGRAMS, SETTINGS, CERTIFICATES, HARDWARE, hosts_own].concat();
    let readable = readable.into_iter();
    let devices = DEVICES.iter().map(|&path| (path, Access::Device));
    readable.map(|path| (path, Access::Read)).chain(devices)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// Root could read these, even without its capabilities.
    #[test]
    fn the_systems_own_secrets_are_not_granted() {
        for secret in [
            "/etc/shadow",
            "/etc/ssh/ssh_host_rsa_key",
            "/etc/ssl/private",
        ] {
            let holds_it = |(path, _)| Path::new(secret).starts_with::<&str>(path);
            assert!(!system_paths(Tier::Basic).any(holds_it), "{secret}");
        }
    }
}
