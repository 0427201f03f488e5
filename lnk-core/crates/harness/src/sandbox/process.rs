//! A confined command, with everything that it starts.

use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use lnk_agent::sync::Shared;
use nix::sys::signal::Signal;
use sandbox_profiles::{Confined, Lifeline};
use tokio::net::TcpListener;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::watch::{Order, Terms, Watch};

/// A breach that is older than this is not why a command has just exited.
const RECENT: Duration = Duration::from_secs(5);

/// Dropping it kills everything inside.
pub struct Process {
    /// The launcher's, of which everything inside is a descendant.
    pub id: u32,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    lifeline: Shared<Option<Lifeline>>,
    status: watch::Receiver<Option<ExitStatus>>,
    watchdog: Option<mpsc::Sender<Order>>,
    breach: Arc<OnceLock<(String, Instant)>>,
}

impl Process {
    pub(super) fn adopt(
        confined: Confined,
        terms: Option<Terms>,
    ) -> io::Result<(Self, Vec<TcpListener>)> {
        let Confined {
            mut child,
            services,
            lifeline,
            watchdog,
        } = confined;
        let start = |(watchdog, terms)| Watch::start(watchdog, terms);
        let watch = watchdog.zip(terms).map(start).transpose()?;
        let breach = Arc::new(OnceLock::new());
        let (ended, status) = watch::channel(None);
        let process = Self {
            id: child.id(),
            stdin: child.stdin.take().map(ChildStdin::from_std).transpose()?,
            stdout: child.stdout.take().map(ChildStdout::from_std).transpose()?,
            stderr: child.stderr.take().map(ChildStderr::from_std).transpose()?,
            lifeline: Shared::new(Some(lifeline)),
            status,
            watchdog: watch.as_ref().map(|watch| watch.orders.clone()),
            breach: Arc::clone(&breach),
        };
        tokio::task::spawn_blocking(move || {
            let status = child.wait().ok();
            if let Some(last) = watch.and_then(Watch::stop) {
                breach.get_or_init(|| last);
            }
            ended.send(status)
        });
        let listeners = services.into_iter().map(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        Ok((process, listeners.collect::<io::Result<_>>()?))
    }

    pub fn take_pipes(&mut self) -> io::Result<(ChildStdin, ChildStdout, ChildStderr)> {
        let mut take = || Some((self.stdin.take()?, self.stdout.take()?, self.stderr.take()?));
        take().ok_or_else(|| io::Error::other("the sandbox has no pipes"))
    }

    /// Completes once the command and all its descendants are gone.
    pub async fn exited(&self) -> io::Result<ExitStatus> {
        let status = self
            .status
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|status| *status);
        status.ok_or_else(|| io::Error::other("lost track of the sandbox"))
    }

    /// From now on a limit ends only what starts later, unless these alone exceed it.
    pub fn spare_running(&self) {
        if let Some(watchdog) = &self.watchdog {
            watchdog.send(Order::SpareRunning).ok();
        }
    }

    /// Once it has exited: the last time that a limit ended something, in words.
    pub fn breach(&self) -> Option<&str> {
        self.breach.get().map(|(text, _)| text.as_str())
    }

    /// The same, if it has only just happened.
    pub fn recent_breach(&self) -> Option<&str> {
        let (text, at) = self.breach.get()?;
        (at.elapsed() < RECENT).then_some(text.as_str())
    }

    /// See [`Lifeline::socket`]. It blocks.
    pub fn socket(&self) -> io::Result<std::net::TcpStream> {
        let mut lifeline = self.lifeline.lock();
        lifeline.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.socket()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(lifeline) = &*self.lifeline.lock() {
            lifeline.signal(signal);
        }
    }

    /// Asks the command to end, and kills what is left after `grace`.
    pub async fn end(&self, grace: Duration) {
        self.signal(Signal::SIGTERM);
        if tokio::time::timeout(grace, self.exited()).await.is_err() {
            self.lifeline.lock().take();
            self.exited().await.ok();
        }
    }
}
