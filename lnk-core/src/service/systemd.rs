//! A systemd user unit.

use std::io;
use std::path::PathBuf;

use directories::BaseDirs;
use link_plugin::files;
use lnk_agent::Layout;
use sandbox_profiles::DELEGATION_VARIABLE;

use super::{Job, Manager, Service, ServiceError, run};

/// By default systemd gives up for good after a few failed starts.
const NO_START_LIMIT: &str = "StartLimitIntervalSec=0\n";
const EARLIER_START_LIMIT: &str = "StartLimitIntervalSec=1h\nStartLimitBurst=10\n";
/// By default it also stops the whole agent when the kernel kills one command for its memory.
const OOM_POLICY: &str = "OOMPolicy=continue\n";

pub struct Systemd;

impl Manager for Systemd {
    fn file(&self, layout: &Layout, label: &str) -> PathBuf {
        BaseDirs::new()
            .map_or_else(
                || layout.user_home.join(".config"),
                |base| base.config_dir().into(),
            )
            .join(format!("systemd/user/{label}.service"))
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
            "[Unit]\nDescription=Link agent ({})\n{NO_START_LIMIT}\n\
             [Service]\n{OOM_POLICY}Type=exec\nExecStart={}\n{env}Restart=on-failure\nRestartSec=30\nKillMode=mixed\n\
             Delegate=yes\nEnvironment={DELEGATION_VARIABLE}=1\n\n\
             [Install]\nWantedBy=default.target\n",
            job.label,
            command.join(" "),
        )
    }

    fn upgrade(&self, text: &str) -> String {
        text.replace(
            &format!("{EARLIER_START_LIMIT}\n[Service]\n"),
            &format!("{NO_START_LIMIT}\n[Service]\n{OOM_POLICY}"),
        )
    }

    fn reload(&self) -> Result<(), ServiceError> {
        systemctl(&["daemon-reload"])
    }

    fn enable(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        self.reload()?;
        systemctl(&["enable", &unit(service)])?;
        let lingers = run("loginctl", &["--no-ask-password", "enable-linger"]).is_ok();
        Ok((!lingers).then(|| {
            "For it to run with nobody logged in, run `sudo loginctl enable-linger $USER`.".into()
        }))
    }

    fn start(&self, service: &Service) -> Result<(), ServiceError> {
        // A unit that Link 0.1.0 wrote may have used up its starts.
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
        self.reload().ok();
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
