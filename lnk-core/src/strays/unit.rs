//! Stopping the unit by which systemd or launchd runs a stray.

use std::process::{Output, Stdio};
use std::time::Duration;

use link_plugin::stray::Role;
use lnk_agent::text::excerpt;
use nix::unistd::getuid;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::found::{Fate, Found};
use super::{StrayError, as_root, path};

/// The service manager is the system's own, not whatever `PATH` leads to.
const FOLDERS: [&str; 3] = ["usr/bin", "bin", "run/current-system/sw/bin"];
/// A gateway may wait five minutes for a running turn.
const PATIENCE: Duration = Duration::from_secs(360);
const POLL: Duration = Duration::from_millis(250);
/// launchd returns before the service has gone, and kills it after twenty seconds.
const LAUNCHD_POLLS: u32 = 120;

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    SystemdUser,
    SystemdSystem,
    Launchd,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Stopped,
    Running,
    /// Its manager cannot be reached.
    Unknown,
}

pub struct Unit<'a> {
    found: &'a Found,
    manager: Manager,
    /// As its manager knows it.
    name: String,
}

impl<'a> Unit<'a> {
    pub fn of(found: &'a Found) -> Option<Self> {
        let file = found
            .path
            .file_name()?
            .to_str()
            .filter(|_| found.role == Role::Service)?;
        let (manager, name) = match file.strip_suffix(".plist") {
            Some(label) => (Manager::Launchd, format!("gui/{}/{label}", getuid())),
            None if found.path.parent()?.ends_with("system") => {
                (Manager::SystemdSystem, file.into())
            }
            None => (Manager::SystemdUser, file.into()),
        };
        Some(Self {
            found,
            manager,
            name,
        })
    }

    /// Returns once its manager says that it is not running. `is_idle` says that the harness
    /// has no process, so that a manager which cannot be reached has nothing to stop.
    pub async fn stop(&self, is_idle: bool) -> Result<(), StrayError> {
        let stopped = timeout(PATIENCE, self.try_stop(is_idle)).await;
        let stopped = stopped.unwrap_or_else(|_| Err("it did not stop in six minutes".into()));
        stopped.map_err(|cause| StrayError::Unit {
            unit: self.found.path.clone(),
            cause,
            command: self.stop_command(),
        })
    }

    /// Tells systemd that the unit's file is gone. If that fails, it finds out at the next login.
    pub async fn forget(&self) {
        if self.manager != Manager::Launchd && self.found.fate == Fate::Goes {
            // The links that enabled it are still there if systemd could not be reached.
            let units = self.found.path.with_file_name("");
            for link in path::inside(&units, &format!("*.wants/{}", self.name)) {
                if link.is_symlink() && !link.exists() {
                    std::fs::remove_file(link).ok();
                }
            }
            timeout(PATIENCE, self.run(&["daemon-reload"])).await.ok();
        }
    }

    /// Whether `systemctl` is installed on a machine that systemd does not run, as in a container.
    pub async fn is_manager_offline(&self) -> bool {
        if self.manager == Manager::Launchd {
            return false;
        }
        let answer = timeout(PATIENCE, self.run(&["is-system-running"])).await;
        matches!(answer, Ok(Ok(Some(output))) if output.stdout.trim_ascii() == b"offline")
    }

    pub fn stop_command(&self) -> String {
        let words = [self.program(), &self.stop_arguments()].concat();
        match self.manager {
            Manager::SystemdSystem => as_root(words),
            Manager::SystemdUser | Manager::Launchd => shell_words::join(words),
        }
    }

    async fn try_stop(&self, is_idle: bool) -> Result<(), String> {
        let mut complaint = String::new();
        if self.manager != Manager::SystemdSystem || self.found.fate == Fate::Goes {
            // It fails for a service that is not loaded, so what counts is the state afterwards.
            let output = self.run(&self.stop_arguments()).await?;
            complaint = output
                .map(|output| excerpt(&String::from_utf8_lossy(&output.stderr), 300))
                .unwrap_or_default();
        }
        let polls = if self.manager == Manager::Launchd {
            LAUNCHD_POLLS
        } else {
            1
        };
        for _ in 0..polls {
            match self.state().await? {
                State::Stopped => return Ok(()),
                State::Unknown if is_idle || self.is_manager_offline().await => return Ok(()),
                State::Unknown | State::Running => sleep(POLL).await,
            }
        }
        Err(if complaint.is_empty() {
            "its manager does not say that it has stopped".into()
        } else {
            complaint
        })
    }

    async fn state(&self) -> Result<State, String> {
        if self.manager == Manager::Launchd {
            return Ok(match self.run(&["print", &self.name]).await? {
                Some(printed) if printed.status.success() => State::Running,
                _ => State::Stopped,
            });
        }
        // Not the exit status, which is the same for a unit that waits to be restarted.
        let answer = self.run(&["is-active", "--", &self.name]).await?;
        Ok(match answer.as_ref().map(|it| it.stdout.trim_ascii()) {
            None | Some(b"inactive" | b"failed" | b"unknown") => State::Stopped,
            Some(b"") => State::Unknown,
            Some(_) => State::Running,
        })
    }

    fn program(&self) -> &'static [&'static str] {
        match self.manager {
            Manager::SystemdUser => &["systemctl", "--user"],
            Manager::SystemdSystem => &["systemctl"],
            Manager::Launchd => &["launchctl"],
        }
    }

    fn stop_arguments(&self) -> Vec<&str> {
        match self.manager {
            Manager::Launchd => vec!["bootout", &self.name],
            _ => vec!["disable", "--now", "--", &self.name],
        }
    }

    /// `None` on a machine without that manager, where nothing can be running the service.
    async fn run(&self, arguments: &[&str]) -> Result<Option<Output>, String> {
        let (name, options) = (self.program()[0], &self.program()[1..]);
        let programs = FOLDERS.map(|folder| path::system_root().join(folder).join(name));
        let Some(program) = programs.iter().find(|program| program.exists()) else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command
            .args(options)
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
            .output()
            .await
            .map(Some)
            .map_err(|error| format!("{name}: {error}"))
    }
}
