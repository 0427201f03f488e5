//! An agent's sandbox: the one policy under which its harness, `exec` and `doctor` all run.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use link_plugin::setup::var;
use lnk_agent::config::{ProgramFolder, Share};
use lnk_agent::{Agent, untrusted};
use sandbox_profiles::{Launcher, Policy};

use crate::plugin::Harness;
use crate::sandbox::{
    Launch, SandboxError, SandboxedProcess, Sandboxer, Servers, TMP, listen, port,
};
use crate::{link_script, programs, shell};

pub struct HarnessSandbox<'a> {
    sandboxer: &'a Sandboxer,
    agent: &'a Agent,
    pub(crate) harness: &'a Harness,
    release: Option<PathBuf>,
    shares: &'a [Share],
    /// `None` where none of the agent's commands is run.
    program_folders: Option<&'a [ProgramFolder]>,
}

impl<'a> HarnessSandbox<'a> {
    /// `release` is `None` while the harness is not installed.
    pub fn new(
        sandboxer: &'a Sandboxer,
        agent: &'a Agent,
        harness: &'a Harness,
        release: Option<PathBuf>,
        shares: &'a [Share],
    ) -> Self {
        Self {
            sandboxer,
            agent,
            harness,
            release,
            shares,
            program_folders: None,
        }
    }

    /// Adds the agent's programs, and these folders of the owner's.
    pub fn with_programs(mut self, folders: &'a [ProgramFolder]) -> Self {
        self.program_folders = Some(folders);
        self
    }

    /// Starts a program whose streams are pipes.
    pub fn start(
        &self,
        program: OsString,
        args: Vec<OsString>,
        servers: Servers,
    ) -> Result<SandboxedProcess, SandboxError> {
        let launcher = self.sandboxer.launcher(Stdio::piped)?;
        self.launch(launcher, program, args, servers)
    }

    fn launch(
        &self,
        launcher: Launcher,
        program: OsString,
        args: Vec<OsString>,
        servers: Servers,
    ) -> Result<SandboxedProcess, SandboxError> {
        self.agent.make_folders()?;
        let mut policy = self.policy()?;
        let mut env = vec![(var::FILES.into(), self.agent.files().into())];
        env.extend(
            self.release
                .clone()
                .map(|release| (var::RELEASE.into(), release.into())),
        );
        env.extend(
            policy
                .own_ports
                .iter()
                .map(|port| (var::PORT.into(), port.to_string().into())),
        );

        let description = self.harness.description.clone();
        env.extend(description.map(|file| (var::DESCRIPTION.into(), file.into())));

        let mut path = Vec::from_iter(
            self.release
                .iter()
                .map(|release| release.join("runtime/bin")),
        );
        if let Some(folders) = self.program_folders {
            let (layout, agent) = (&self.sandboxer.layout, self.agent);
            policy
                .read
                .extend(programs::readable(layout, agent, folders)?);
            path.splice(..0, programs::search_path(layout, agent, folders));
        }
        shell::add_local(self.agent, self.harness, &mut policy, &mut path)?;
        if servers.gateway.is_some() {
            let executable = &self.sandboxer.layout.executable;
            let commands = link_script::install(self.agent, executable)?;
            policy.read.extend([commands.clone(), executable.clone()]);
            path.insert(0, commands);
            shell::add_wrappers(self.agent, executable, &mut policy, &mut path)?;
            env.push((var::COMMANDS.into(), shell::joined(&path)));
        }
        let launch = Launch {
            launcher,
            program,
            args,
            env,
            path,
            home: self.home(),
            cwd: self.agent.files(),
            policy,
        };
        self.sandboxer.launch(launch, servers)
    }

    /// Runs the user's command with what the agent's shell has, some of which only the plugin knows.
    pub fn start_command(
        &self,
        launcher: Launcher,
        program: OsString,
        args: Vec<OsString>,
        servers: Servers,
    ) -> Result<SandboxedProcess, SandboxError> {
        let (program, args) = if self.harness.executes {
            let words = vec![
                "exec".into(),
                "--".into(),
                self.harness.name().into(),
                program,
            ];
            (self.harness.plugin.clone().into(), [words, args].concat())
        } else {
            (program, args)
        };
        self.launch(launcher, program, args, servers)
    }

    /// Empties the temporary folder, where it is not a fresh one each time anyway.
    pub fn clear_tmp(&self) -> io::Result<()> {
        untrusted::remove_tree(&self.home().join(TMP))
    }

    /// The harness's folder in the machine's own `/tmp`, where the tier has no private one.
    pub fn shared_tmp_folder(&self) -> Option<PathBuf> {
        let is_shared = !self.sandboxer.sandbox.tier().has_private_tmp();
        self.tmp_folder()
            .filter(|_| is_shared)
            .map(|name| Path::new("/tmp").join(name))
    }

    fn tmp_folder(&self) -> Option<String> {
        let name = self.harness.manifest.grants.tmp_folder.as_ref()?;
        Some(name.replace("{uid}", &nix::unistd::getuid().to_string()))
    }

    fn home(&self) -> PathBuf {
        self.agent.harness_home(self.harness.name())
    }

    fn policy(&self) -> Result<Policy, SandboxError> {
        let agent = self.agent;
        let own_port = self
            .harness
            .manifest
            .grants
            .port
            .then(|| port(&listen()?))
            .transpose()?;
        let mut policy = Policy {
            read: vec![
                self.harness.plugin.clone(),
                agent.skills(),
                agent.memory(),
                agent.conversations(),
            ],
            write: vec![agent.files()],
            tmp_folder: self.tmp_folder(),
            own_ports: own_port.into_iter().collect(),
            ..Policy::default()
        };
        policy.read.extend(self.release.clone());
        let description = self.harness.description.as_deref();
        policy
            .read
            .extend(description.and_then(Path::parent).map(PathBuf::from));
        for share in Share::granted(&self.sandboxer.layout, self.shares)? {
            if share.read_only {
                &mut policy.read
            } else {
                &mut policy.write
            }
            .push(share.path);
        }
        Ok(policy)
    }
}
