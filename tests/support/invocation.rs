//! One run of a command, and what it must come to.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

#[must_use]
pub struct Invocation {
    pub command: Command,
    deadline: Duration,
}

pub struct Running {
    child: Child,
    line: String,
    deadline: Duration,
}

impl Invocation {
    pub fn new(mut command: Command) -> Self {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let deadline = super::patience();
        Self { command, deadline }
    }

    /// For a command that downloads, which may take longer than any other.
    pub fn slow(mut self) -> Self {
        self.deadline = Duration::from_secs(900);
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref())
            .and_then(|()| file.rewind())
            .unwrap();
        self.command.stdin(file);
        self
    }

    pub fn spawn(mut self) -> Running {
        let line = format!("{:?}", Vec::from_iter(self.command.get_args()));
        Running {
            child: self.command.spawn().unwrap(),
            line,
            deadline: self.deadline,
        }
    }

    pub fn output(self) -> Output {
        self.spawn().output()
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.spawn().ok()
    }

    #[track_caller]
    #[must_use = "any error would pass: check the cause"]
    pub fn fails(self) -> String {
        self.spawn().fails()
    }

    /// Fails, and names `cause`.
    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        super::assert_has(&self.fails(), cause);
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.arg("--json").ok()).unwrap()
    }

    pub fn succeeds(self) -> bool {
        self.output().status.success()
    }
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    /// A command that is still running at its deadline is killed, and fails the test.
    #[track_caller]
    pub fn output(self) -> Output {
        let pid = Pid::from_raw(self.child.id().cast_signed());
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send(self.child.wait_with_output().unwrap()));
        ended.recv_timeout(self.deadline).unwrap_or_else(|_| {
            kill(pid, Signal::SIGKILL).ok();
            assert!(
                std::thread::panicking(),
                "{} did not end within {:?}",
                self.line,
                self.deadline
            );
            ended.recv().unwrap()
        })
    }

    /// Its stdout, having succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        self.expect(true).0
    }

    /// Its stderr, having failed.
    #[track_caller]
    #[must_use = "any error would pass: check the cause"]
    pub fn fails(self) -> String {
        self.expect(false).1
    }

    #[track_caller]
    fn expect(self, success: bool) -> (String, String) {
        let line = self.line.clone();
        let output = self.output();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(
            output.status.success(),
            success,
            "{line} ended with {}\n{stdout}\n{stderr}",
            output.status
        );
        (stdout, stderr)
    }
}
