//! A tool's own sandbox. It shares no writable folder with the harness, which could otherwise plant
//! code where the tool's secrets are.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use lnk_agent::activity::Recorder;
use lnk_agent::config::Share;
use lnk_agent::{Agent, Name, Settings};
use lnk_harness::sandbox::{Launch, SandboxError, SandboxedProcess, Sandboxer, Servers};
use lnk_net::egress::{Asker, Rules};
use sandbox_profiles::Policy;

use crate::Secrets;

pub struct ToolSandbox {
    pub sandboxer: Sandboxer,
    pub agent: Agent,
    pub settings: Settings,
    pub asker: Asker,
    pub activity: Recorder,
    pub name: Name,
    pub command: Vec<String>,
    pub read: Vec<PathBuf>,
    pub secrets: Arc<Secrets>,
}

impl ToolSandbox {
    pub fn start(&self) -> Result<SandboxedProcess, SandboxError> {
        self.agent.check_present()?;
        let home = self.agent.tool_home(&self.name);
        let wanted = Vec::from_iter(self.read.iter().map(|path| Share {
            path: path.clone(),
            read_only: true,
        }));
        let granted = Share::granted(&self.sandboxer.layout, &wanted)?;
        let mut words = self.command.iter().map(OsString::from);
        let program = PathBuf::from(words.next().unwrap_or_default());
        // A script finds its interpreter beside it, as `npx` does `node`.
        let beside = program.parent().filter(|folder| folder.is_absolute());
        let env = self.secrets.values.iter();
        let launch = Launch {
            path: Vec::from_iter(beside.map(PathBuf::from)),
            program: program.into(),
            args: words.collect(),
            env: Vec::from_iter(env.map(|(name, value)| (name.into(), value.into()))),
            cwd: home.clone(),
            home,
            launcher: self.sandboxer.launcher(Stdio::piped)?,
            policy: Policy {
                read: granted.into_iter().map(|share| share.path).collect(),
                ..Policy::default()
            },
        };
        let rules = Rules::new(
            &self.sandboxer.layout,
            Some(self.settings.clone()),
            Some(self.asker.clone()),
        )
        .recorded_in(&self.activity);
        let sandboxer = self
            .sandboxer
            .for_agent(&self.agent, &self.settings.current());
        sandboxer.launch(launch, Servers::proxy(rules))
    }
}
