//! Finding out how this machine can confine a command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use crate::tier::Mode;
use crate::{Error, Launcher, Tier, platform};

/// A way of confining commands that has been seen to work on this machine.
#[derive(Debug, Clone)]
pub struct Sandbox {
    program: PathBuf,
    args: Vec<OsString>,
    mode: Mode,
    why_not_full: Option<String>,
}

impl Sandbox {
    /// Picks the best tier by going through its whole setup in a throwaway process.
    ///
    /// Running `program` with `args` must end in a call of [`launcher_main`](crate::launcher_main).
    pub fn probe(program: PathBuf, args: Vec<OsString>) -> Result<Sandbox, Error> {
        let (mode, why_not_full) = platform::best_mode(|mode| {
            let streams = [Stdio::null(), Stdio::null(), Stdio::null()];
            Launcher::start(&program, &args, mode, streams)?.rehearse()
        })?;
        Ok(Self {
            program,
            args,
            mode,
            why_not_full: why_not_full.map(|failure| failure.to_string()),
        })
    }

    /// The best tier that the kernel could have, untried. If a command then fails with an error
    /// that [is about the tier](Error::is_about_tier), [`probe`](Self::probe) says what does work.
    pub fn presume(program: PathBuf, args: Vec<OsString>) -> Result<Sandbox, Error> {
        let (mode, _) = platform::best_mode(|_| Ok(()))?;
        Ok(Self {
            program,
            args,
            mode,
            why_not_full: None,
        })
    }

    /// The tier that every command gets. A later failure is an error, never a weaker tier.
    pub fn tier(&self) -> Tier {
        self.mode.tier
    }

    /// In the basic tier, the step of the full tier that failed.
    pub fn why_not_full(&self) -> Option<&str> {
        self.why_not_full.as_deref()
    }

    /// Whether a program that knows nothing of proxies reaches other hosts by [`Policy::proxy`](crate::Policy::proxy).
    pub fn forwards(&self) -> bool {
        self.mode.forwards()
    }

    /// One sentence for each thing that stays open on this machine.
    pub fn gaps(&self) -> Vec<&'static str> {
        self.mode.gaps()
    }

    /// Starts a launcher, whose command will have these as stdin, stdout and stderr. It takes some
    /// milliseconds to load, which the caller can spend on the policy.
    pub fn launcher(&self, streams: [Stdio; 3]) -> Result<Launcher, Error> {
        Launcher::start(&self.program, &self.args, self.mode, streams)
    }
}
