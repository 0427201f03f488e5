//! A tool's own sandbox. It shares no writable folder with the harness, which could otherwise plant
//! code where the tool's secrets are.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lnk_agent::config::{Config, Share};
use lnk_agent::{Agent, Name};
use lnk_harness::sandbox::{Launch, SandboxError, SandboxedProcess, Sandboxer, Services, Streams};
use lnk_net::egress::{Asker, Rules};
use sandbox_profiles::Policy;

pub struct ToolSandbox {
    pub sandboxer: Sandboxer,
    pub agent: Agent,
    pub config: Config,
    pub asker: Asker,
    pub name: Name,
    pub command: Vec<String>,
    pub read: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
}

impl ToolSandbox {
    pub fn spawn(&self) -> Result<SandboxedProcess, SandboxError> {
        let home = self.agent.tool_home(&self.name);
        let wanted = Vec::from_iter(self.read.iter().map(|path| Share {
            path: path.clone(),
            read_only: true,
        }));
        let read = Share::granted(&self.sandboxer.layout, &wanted)?
            .into_iter()
            .map(|share| share.path)
            .collect();
        let mut words = self.command.iter().map(std::ffi::OsString::from);
        let program: PathBuf = words.next().unwrap_or_default().into();
        let launch = Launch {
            // A script finds its interpreter beside it, as `npx` does `node`.
            path: program
                .parent()
                .filter(|folder| folder.is_absolute())
                .map(Into::into)
                .into_iter()
                .collect(),
            program: program.into(),
            args: words.collect(),
            env: self
                .env
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            cwd: home.clone(),
            home,
            streams: Streams::Piped,
            policy: Policy {
                read,
                ..Policy::default()
            },
        };
        let rules = Rules::new(&self.agent, Some(&self.config), Some(self.asker.clone()));
        self.sandboxer.launch(launch, rules, Services::default())
    }
}
