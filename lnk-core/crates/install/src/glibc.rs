//! Whether this machine's C library can run a runtime.
//!
//! A release of `lnk` is static, so that it runs says nothing about that. The machine is asked.

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::path::Path;
use std::process::Stdio;

use link_plugin::manifest::Runtime;
use tokio::process::Command;

use crate::InstallError;
use crate::pins::Pins;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version(u32, u32);

impl Version {
    /// Reads the `MAJOR.MINOR` that `text` begins with.
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Without this, the runtime would fail to start with "No such file or directory".
pub(crate) fn require_loader(pins: &Pins) -> Result<(), InstallError> {
    // Conda's packages, Node and Python are built for glibc. Another archive may be static.
    let is_for_glibc = matches!(pins.runtime, Some(Runtime::Conda(_))) || pins.packages.is_some();
    match loader() {
        Some(loader) if is_for_glibc && !loader.exists() => Err(InstallError::NoGlibc {
            what: pins.name.to_owned(),
            loader,
        }),
        _ => Ok(()),
    }
}

/// Also refuses a glibc that is older than a package asks for. One that does not tell is tried.
pub(crate) async fn require(pins: &Pins<'_>) -> Result<(), InstallError> {
    require_loader(pins)?;
    let Some(Runtime::Conda(packages)) = pins.runtime else {
        return Ok(());
    };
    let needed = (packages.iter().flat_map(|package| &package.depends))
        .filter_map(|dependency| Version::parse(dependency.strip_prefix("__glibc >=")?))
        .max();
    match needed.zip(installed().await) {
        Some((needed, found)) if found < needed => Err(InstallError::OldGlibc {
            what: pins.name.to_owned(),
            needed: needed.to_string(),
            found: found.to_string(),
        }),
        _ => Ok(()),
    }
}

/// The path that every program for glibc names, whatever the distribution.
fn loader() -> Option<&'static Path> {
    match (OS, ARCH) {
        ("linux", "x86_64") => Some(Path::new("/lib64/ld-linux-x86-64.so.2")),
        ("linux", "aarch64") => Some(Path::new("/lib/ld-linux-aarch64.so.1")),
        _ => None,
    }
}

/// The library prints its version when it is run. A small container has no `ldd` or `getconf`.
async fn installed() -> Option<Version> {
    let mut command = Command::new(loader()?);
    command.arg("libc.so.6").env_clear().stdin(Stdio::null());
    version_in(&String::from_utf8_lossy(
        &command.output().await.ok()?.stdout,
    ))
}

fn version_in(banner: &str) -> Option<Version> {
    Version::parse(banner.split_once("release version ")?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_and_compared_as_numbers() {
        let debian = "GNU C Library (Debian GLIBC 2.36-9+deb12u14) stable release version 2.36.";
        let centos = "GNU C Library (GNU libc) stable release version 2.17, by Roland McGrath";
        assert_eq!(version_in(debian), Some(Version(2, 36)));
        assert_eq!(version_in(centos), Some(Version(2, 17)));
        assert_eq!(version_in("musl libc (x86_64)\nVersion 1.2.5"), None);
        assert!(Version::parse("2.9") < Version::parse("2.28,<3.0.a0"));
    }
}
