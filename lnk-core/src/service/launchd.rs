//! A launchd agent.

use std::io;
use std::path::PathBuf;

use super::{Job, Manager, Service, ServiceError, run};
use crate::layout::Layout;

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
        let env: String = job
            .env
            .iter()
            .map(|(name, value)| format!("<key>{name}</key>{}", string(value)))
            .collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key>{}
<key>ProgramArguments</key><array>{command}</array>
<key>EnvironmentVariables</key><dict>{env}</dict>
<key>RunAtLoad</key><true/>
<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
<key>ThrottleInterval</key><integer>300</integer>
</dict></plist>
"#,
            string(&job.label)
        )
    }

    fn enable(&self, service: &Service) -> Result<Option<String>, ServiceError> {
        run("launchctl", &["enable", &target(service)])?;
        Ok(Some("On a Mac it runs once you have logged in.".into()))
    }

    fn start(&self, service: &Service) -> Result<(), ServiceError> {
        // Loading starts it; one that is loaded already needs a kick.
        let loaded = run(
            "launchctl",
            &["bootstrap", &domain(), &service.file.to_string_lossy()],
        );
        loaded.or_else(|_| run("launchctl", &["kickstart", &target(service)]))
    }

    fn remove(
        &self,
        service: &Service,
        remove_file: &dyn Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        run("launchctl", &["bootout", &target(service)]).ok();
        remove_file()
    }
}

fn domain() -> String {
    format!("gui/{}", nix::unistd::getuid())
}

fn target(service: &Service) -> String {
    format!("{}/{}", domain(), service.label)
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
        };
        assert!(
            Launchd
                .render(&job)
                .contains("<array><string>/a &amp; b/&lt;/string&gt;</string></array>")
        );
    }
}
