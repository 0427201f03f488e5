//! The supervisor as `lnk agent start` leaves it behind.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::RawFd;
use std::process::ExitCode;

use lnk_agent::{Agent, Code, Layout, Name, Report};
use lnk_supervisor as supervisor;
use lnk_supervisor::{Lock, Mode};
use nix::unistd;

pub fn run(name: Option<OsString>, mode: Option<OsString>) -> ExitCode {
    unistd::setsid().ok();
    close_inherited();
    let outcome = super::block_on(async {
        let layout = Layout::from_env()?;
        let [name, mode] = [name, mode].map(|it| it.unwrap_or_default().display().to_string());
        let agent = Agent::open(&layout, &name.parse::<Name>()?)?;
        let invalid = |error| Report::plain(error).with_code(Code::Invalid);
        let mode = mode.parse::<Mode>().map_err(invalid)?;
        // `start` reads stdout to its end: nothing means that all is well.
        let listening = || drop(File::create("/dev/null").map(unistd::dup2_stdout));
        let lock = Lock::claim(&agent).await?;
        supervisor::supervise(layout, agent, lock, mode, None, listening).await?;
        Ok(ExitCode::SUCCESS)
    });
    outcome.unwrap_or_else(|report| {
        println!("{}", serde_json::json!(report));
        ExitCode::FAILURE
    })
}

/// A script that waits for a pipe to close must not end up waiting for the agent.
fn close_inherited() {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        unistd::close(descriptor).ok();
    }
}
