//! A launchd agent.

use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use link_plugin::files;
use lnk_agent::Layout;

use super::{Job, Manager, Service, ServiceError, run};

/// - launchd holds back any start, also one by hand, for `ThrottleInterval` after the last.
/// - Without a `ProcessType` it slows the job's CPU and disk.
/// - `Background` is the only session that there is while nobody is logged in at the screen.
const POLICY: &str = "<key>ThrottleInterval</key><integer>10</integer>
<key>ProcessType</key><string>Interactive</string>
<key>LimitLoadToSessionType</key><array><string>Aqua</string><string>Background</string></array>";
const EARLIER_POLICY: &str = "<key>ThrottleInterval</key><integer>300</integer>";

/// `bootout` returns before the job is gone, and until then `bootstrap` fails.
const BOOTSTRAP_TRIES: u32 = 20;
const BOOTSTRAP_PAUSE: Duration = Duration::from_millis(250);

pub struct Launchd;

impl Manager for Launchd {
    fn file(&self, layout: &Layout, label: &str) -> PathBuf {
        layout
            .user_home
            .join(format!("Library/LaunchAgents/{label}.plist"))
    }

    fn render(&self, job: &Job) -> String {
        let string = |text: &String| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
            )
        };
        let command: String = job.command.iter().map(string).collect();
        // launchd never shortens the file of errors, so the agent's log is kept out of it.
        let env: String = job
            .env
            .iter()
            .chain([&("LNK_QUIET_STDERR", "1".into())])
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)))
            .collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key>{}
<key>ProgramArguments</key><array>{command}</array>
<key>EnvironmentVariables</key><dict>{env}</dict>
<key>StandardErrorPath</key>{}
<key>RunAtLoad</key><true/>
<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
{POLICY}
</dict></plist>
"#,
            string(&job.label),
            string(&job.errors),
        )
    }

    fn upgrade(&self, text: &str) -> String {
        text.replace(EARLIER_POLICY, POLICY)
    }

    fn enable(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        launchctl(&["enable", &format!("{}/{}", domain(), service.label)])?;
        Ok(Some(
            "After a reboot it runs once you have logged in. It lacks your terminal's privacy grants: \
             for a model on your network, or a share in Documents, Desktop or Downloads, allow lnk \
             in System Settings, under Privacy & Security."
                .into(),
        ))
    }

    /// launchd reads the file only when it loads the job, and a job that is new is not held back.
    fn start(&self, service: &Service) -> Result<(), ServiceError> {
        unload(service);
        files::remove(&service.errors)?;
        let (domain, file) = (domain(), service.file.to_string_lossy());
        let bootstrap = || launchctl(&["bootstrap", &domain, &file]);
        for _ in 1..BOOTSTRAP_TRIES {
            if bootstrap().is_ok() {
                return Ok(());
            }
            thread::sleep(BOOTSTRAP_PAUSE);
        }
        bootstrap()
    }

    fn remove(
        &self,
        service: &Service,
        remove_file: &dyn Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        unload(service);
        remove_file()
    }
}

/// That of a login at the screen, and the one that a login over SSH has too.
fn domains() -> [String; 2] {
    ["gui", "user"].map(|kind| format!("{kind}/{}", nix::unistd::getuid()))
}

fn domain() -> String {
    let [gui, user] = domains();
    if launchctl(&["print", &gui]).is_ok() {
        gui
    } else {
        user
    }
}

/// It fails where the job is not loaded, which is as good.
fn unload(service: &Service) {
    for domain in domains() {
        launchctl(&["bootout", &format!("{domain}/{}", service.label)]).ok();
    }
}

fn launchctl(args: &[&str]) -> Result<(), ServiceError> {
    run("launchctl", args)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_in_the_plist() {
        let job = Job {
            label: "lnk-main".into(),
            command: vec!["/a & b/</string>".into()],
            env: Vec::new(),
            errors: String::new(),
        };
        assert!(
            Launchd
                .render(&job)
                .contains("<array><string>/a &amp; b/&lt;/string&gt;</string></array>")
        );
    }
}
