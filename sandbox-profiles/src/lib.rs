//! Runs a command so that it can reach only what a [`Policy`] grants.
//!
//! [`Sandbox::probe`] finds the best [`Tier`] that this machine can enforce. Confining a process takes
//! steps that are not sound between `fork` and `exec` in a threaded program, so they run in a
//! [`Launcher`]: a fresh process that calls [`launcher_main`] and takes its orders over a private socket.
//!
//! ```text
//! caller ──socket── launcher ── (full tier: pid 1 of new namespaces) ── command
//! ```
//!
//! The socket stays open as the [`Lifeline`]. When it closes, everything inside is killed.
//! On Linux the launcher also makes the calls that Landlock and seccomp cannot judge.
//! A [`Watchdog`], which the caller runs, holds the sandbox to its [`Limits`].

#![allow(unsafe_code, reason = "the one crate that makes raw system calls")]
#![warn(missing_docs)]

mod environment;
mod error;
mod grants;
#[cfg(all(feature = "imitate", target_os = "linux"))]
pub mod imitate;
mod launcher;
mod lifeline;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod policy;
mod process;
mod proxy;
mod route;
mod sandbox;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod spawn;
mod tier;
mod watchdog;
mod wire;

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;

pub use environment::environment_of;
pub use error::{Error, Failure, Step};
pub use launcher::launcher_main;
pub use lifeline::Lifeline;
pub use limits::{DELEGATION_VARIABLE, Limits};
pub use platform::processes_under;
pub use policy::Policy;
pub use process::Process;
pub use proxy::Proxy;
pub use sandbox::Sandbox;
pub use spawn::{Command, Confined, Launcher};
pub use tier::Tier;
pub use watchdog::{Breach, Resource, Watchdog};
