//! The system's own service manager, which brings an agent back after a reboot.

mod launchd;
mod systemd;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use link_plugin::files;
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, Layout};
use lnk_supervisor::client;
use sha2::{Digest, Sha256};

use crate::{Cause, Context};

/// What the supervisor needs of the user's environment, which a service does not get by itself.
const KEPT_VARIABLES: [&str; 20] = [
    "PATH",
    "XDG_CONFIG_HOME",
    "TZ",
    "OLLAMA_HOST",
    "JAVA_HOME",
    "LNK_BROWSER",
    "LNK_CONDA_CHANNEL",
    "HF_ENDPOINT",
    "CLAWHUB_REGISTRY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ServiceError {
    #[error("`{command}` failed: {reason}")]
    #[diagnostic(
        code(failed),
        help(
            "after `su` or `sudo`, log in as this user instead, such as over SSH; where there is no service manager for users, have another run `lnk agent start --foreground`"
        )
    )]
    Manager { command: String, reason: String },
    #[error("{0:?} holds a control character, which a service cannot be given")]
    #[diagnostic(code(invalid))]
    Unwritable(String),
    #[error(transparent)]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

/// Leaves the agent stopped, and without a service.
pub async fn remove(context: Context<'_>, agent: &Agent) -> Result<(), Cause> {
    let service = Service::of(context.layout, agent);
    service.remove().map_err(Cause::of)?;
    client::stop(agent).await?;
    Ok(())
}

/// What a service runs.
struct Job {
    label: String,
    command: Vec<String>,
    env: Vec<(&'static str, String)>,
    /// The file for its standard error, where the manager keeps no journal.
    errors: String,
}

trait Manager {
    fn file(&self, layout: &Layout, label: &str) -> PathBuf;
    fn render(&self, job: &Job) -> String;
    /// What Link 0.1.0 rendered, with today's rules for restarting.
    fn upgrade(&self, text: &str) -> String;
    /// Has the manager take up a file that has changed.
    fn reload(&self) -> Result<(), ServiceError> {
        Ok(())
    }
    /// Returns what the user must still do for it to run with nobody logged in, if anything.
    fn enable(&self, service: &Service) -> Result<Option<String>, ServiceError>;
    fn start(&self, service: &Service) -> Result<(), ServiceError>;
    /// Whatever state it is in. The file is gone by the time that `remove_file` returns.
    fn remove(&self, service: &Service, remove_file: &dyn Fn() -> io::Result<()>)
    -> io::Result<()>;
}

pub struct Service {
    manager: &'static dyn Manager,
    label: String,
    pub file: PathBuf,
    errors: PathBuf,
}

impl Service {
    pub fn of(layout: &Layout, agent: &Agent) -> Self {
        let is_imitated = cfg!(debug_assertions) && env::var_os("LNK_TEST_LAUNCHD").is_some();
        let manager: &dyn Manager = if cfg!(target_os = "macos") || is_imitated {
            &launchd::Launchd
        } else {
            &systemd::Systemd
        };
        let mut label = format!("lnk-{}", agent.name());
        if layout.root != layout.user_home.join("Link") {
            label += &format!(
                "-{}",
                hex::encode(&Sha256::digest(layout.root.as_os_str().as_encoded_bytes())[..4])
            );
        }
        Self {
            manager,
            file: manager.file(layout, &label),
            errors: agent.private().join("service.log"),
            label,
        }
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    /// Returns what the user must still do, if anything.
    pub fn install(&self, layout: &Layout, agent: &Agent) -> Result<Option<String>, ServiceError> {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let words = [
            &text(&layout.executable),
            "agent",
            "start",
            "--foreground",
            "--agent",
            agent.name().as_str(),
        ]
        .map(String::from);
        let kept = KEPT_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, env::var(name).ok()?)));
        let env = [
            ("LNK_HOME", text(&layout.root)),
            ("LNK_STORE", text(&layout.store)),
        ]
        .into_iter()
        .chain(kept)
        .collect();
        let job = Job {
            label: self.label.clone(),
            command: words.into(),
            env,
            errors: text(&self.errors),
        };
        if let Some(bad) = job
            .command
            .iter()
            .chain(job.env.iter().map(|(_, value)| value))
            .find(|text| text.contains(char::is_control))
        {
            return Err(ServiceError::Unwritable(bad.clone()));
        }
        files::write(&self.file, self.manager.render(&job))?;
        self.manager
            .enable(self)
            .or_else(|error| self.remove().and(Err(error)))
    }

    pub fn start(&self) -> Result<(), ServiceError> {
        if let Some(text) = files::read_text(&self.file)?
            && files::write(&self.file, self.manager.upgrade(&text))?
        {
            self.manager.reload()?;
        }
        self.manager.start(self)
    }

    fn remove(&self) -> Result<(), ServiceError> {
        if self.is_installed() {
            self.manager.remove(self, &|| files::remove(&self.file))?;
        }
        Ok(())
    }
}

fn run(program: &str, args: &[impl AsRef<OsStr>]) -> Result<(), ServiceError> {
    let reason = match Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .output()
    {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => excerpt(&String::from_utf8_lossy(&output.stderr), 400),
        Err(error) => error.to_string(),
    };
    let words = args
        .iter()
        .map(|arg| format!(" {}", arg.as_ref().display()));
    Err(ServiceError::Manager {
        command: program.to_owned() + &words.collect::<String>(),
        reason,
    })
}
