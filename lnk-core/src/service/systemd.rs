//! A systemd user unit.

use std::io;
use std::path::PathBuf;

use link_plugin::files;

use super::{Job, Manager, Service, ServiceError, run};
use crate::layout::Layout;

pub struct Systemd;

impl Manager for Systemd {
    fn file(&self, layout: &Layout, label: &str) -> PathBuf {
        layout
            .secrets
            .with_file_name("systemd")
            .join(format!("user/{label}.service"))
    }

    fn render(&self, job: &Job) -> String {
        // The colon stops systemd from expanding `$` in the command.
        let command =
            Vec::from_iter(job.command.iter().enumerate().map(|(place, word)| {
                quote(&format!("{}{word}", if place == 0 { ":" } else { "" }))
            }));
        let env: String = job
            .env
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
            .collect();
        format!(
            "[Unit]\nDescription=Link agent ({})\nStartLimitIntervalSec=1h\nStartLimitBurst=10\n\n\
             [Service]\nType=exec\nExecStart={}\n{env}Restart=on-failure\nRestartSec=30\nKillMode=mixed\n\n\
             [Install]\nWantedBy=default.target\n",
            job.label,
            command.join(" "),
        )
    }

    fn enable(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", &unit(service)])?;
        let lingers = run("loginctl", &["--no-ask-password", "enable-linger"]).is_ok();
        Ok((!lingers).then(|| {
            "For it to run with nobody logged in, run `sudo loginctl enable-linger $USER`.".into()
        }))
    }

    fn start(&self, service: &Service) -> Result<(), ServiceError> {
        // A start by hand is not held to the limit on restarts.
        systemctl(&["reset-failed", &unit(service)]).ok();
        systemctl(&["start", &unit(service)])
    }

    fn remove(
        &self,
        service: &Service,
        remove_file: &dyn Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        systemctl(&["disable", "--now", &unit(service)]).ok();
        files::remove(
            &service
                .file
                .with_file_name("default.target.wants")
                .join(unit(service)),
        )?;
        remove_file()?;
        systemctl(&["daemon-reload"]).ok();
        Ok(())
    }
}

fn unit(service: &Service) -> String {
    format!("{}.service", service.label)
}

fn systemctl(args: &[&str]) -> Result<(), ServiceError> {
    run("systemctl", &[&["--user"], args].concat())
}

fn quote(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('%', "%%")
    )
}
