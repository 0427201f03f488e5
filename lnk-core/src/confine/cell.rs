//! An agent's sandbox: the one policy under which its harness, `exec` and `doctor` all run.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;

use fs_err as fs;
use link_plugin::setup::var;
use sandbox_profiles::{Command, Policy};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::{ConfineError, Confiner, Process, SYSTEM_PATH};
use crate::agent::{Agent, Network, untrusted};
use crate::egress;
use crate::http::Token;
use crate::plugin::Harness;
use crate::relay::Relay;

pub struct Cell<'a> {
    pub confiner: &'a Confiner,
    pub agent: &'a Agent,
    pub harness: &'a Harness,
    /// `None` while the harness is not installed.
    pub release: Option<PathBuf>,
    pub network: Network,
}

#[derive(Clone, Copy)]
pub enum Streams {
    Piped,
    Inherited,
}

/// The loopback ports of one start. In the full tier they exist only inside the sandbox.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ports {
    pub proxy: u16,
    pub relay: Option<u16>,
    pub harness: Option<u16>,
}

/// A command in a cell, with the services that it can reach.
pub struct Inmate {
    pub process: Process,
    pub ports: Ports,
    _services: JoinSet<()>,
}

impl Inmate {
    /// A command that can reach no service.
    pub(super) fn unserved(process: Process) -> Self {
        Self {
            process,
            ports: Ports::default(),
            _services: JoinSet::new(),
        }
    }
}

impl Cell<'_> {
    pub fn spawn(
        &self,
        program: OsString,
        args: Vec<OsString>,
        streams: Streams,
        relay: Option<Relay>,
    ) -> Result<Inmate, ConfineError> {
        self.make_folders()?;
        let proxy_listener = listen()?;
        let relay_listener = relay.as_ref().map(|_| listen()).transpose()?;
        let ports = Ports {
            proxy: port(&proxy_listener)?,
            relay: relay_listener.as_ref().map(port).transpose()?,
            harness: self
                .harness
                .manifest
                .grants
                .port
                .then(|| port(&listen()?))
                .transpose()?,
        };
        let proxy_token = Token::random();
        let mut env = self.environment(&egress::url(ports.proxy, &proxy_token));
        env.extend(
            ports
                .harness
                .map(|port| (var::PORT, port.to_string().into())),
        );
        if let Some((relay, port)) = relay.as_ref().zip(ports.relay) {
            env.extend([
                (var::MODEL_URL, relay.url(port).into()),
                (var::TOKEN, relay.token.expose().into()),
            ]);
        }

        let stream = || match streams {
            Streams::Piped => Stdio::piped(),
            Streams::Inherited => Stdio::inherit(),
        };
        let command = Command {
            program,
            args,
            env: env
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            cwd: self.agent.files(),
            stdin: stream(),
            stdout: stream(),
            stderr: stream(),
            services: [proxy_listener].into_iter().chain(relay_listener).collect(),
        };
        let (process, listeners) = self.confiner.spawn(self.policy(ports), command)?;

        let (mut listeners, mut services) = (listeners.into_iter(), JoinSet::new());
        if let Some(listener) = listeners.next() {
            services.spawn(egress::serve(listener, self.network, proxy_token));
        }
        if let Some((relay, listener)) = relay.zip(listeners.next()) {
            services.spawn(relay.serve(listener));
        }
        Ok(Inmate {
            process,
            ports,
            _services: services,
        })
    }

    /// Empties the temporary folder, where it is not a fresh one each time anyway.
    pub fn clear_tmp(&self) -> io::Result<()> {
        untrusted::remove_tree(&self.home_tmp())
    }

    fn home(&self) -> PathBuf {
        self.agent.harness_home(self.harness.name())
    }

    fn home_tmp(&self) -> PathBuf {
        self.home().join(".tmp")
    }

    fn has_private_tmp(&self) -> bool {
        self.confiner.sandbox.tier().has_private_tmp()
    }

    fn make_folders(&self) -> io::Result<()> {
        self.agent.make_folders()?;
        fs::create_dir_all(self.home())?;
        if self.has_private_tmp() {
            Ok(())
        } else {
            untrusted::make_folder(&self.home_tmp())
        }
    }

    fn policy(&self, ports: Ports) -> Policy {
        let uid = nix::unistd::getuid().to_string();
        Policy {
            read: [
                self.harness.plugin.clone(),
                self.agent.skills(),
                self.agent.memory(),
                self.agent.conversations(),
            ]
            .into_iter()
            .chain(self.release.clone())
            .collect(),
            write: vec![self.home(), self.agent.files()],
            tmp_folder: self
                .harness
                .manifest
                .grants
                .tmp_folder
                .as_ref()
                .map(|name| name.replace("{uid}", &uid)),
            own_ports: ports.harness.into_iter().collect(),
            ..Policy::default()
        }
    }

    /// Everything that a command inside finds set. Nothing comes from Link's own environment.
    fn environment(&self, proxy: &str) -> Vec<(&'static str, OsString)> {
        let mut path = OsString::new();
        if let Some(release) = &self.release {
            path.extend([release.join("runtime/bin").as_os_str(), ":".as_ref()]);
        }
        path.push(SYSTEM_PATH);
        let shell = ["/bin/bash", "/bin/sh"]
            .into_iter()
            .find(|shell| std::path::Path::new(shell).exists());

        let mut env = vec![
            ("HOME", self.home().into()),
            ("PATH", path),
            (
                "TMPDIR",
                if self.has_private_tmp() {
                    "/tmp".into()
                } else {
                    self.home_tmp().into()
                },
            ),
            (
                "LANG",
                if cfg!(target_os = "macos") {
                    "en_US.UTF-8"
                } else {
                    "C.UTF-8"
                }
                .into(),
            ),
            ("NODE_USE_ENV_PROXY", "1".into()),
            (var::FILES, self.agent.files().into()),
        ];
        env.extend(shell.map(|shell| ("SHELL", shell.into())));
        env.extend(
            self.release
                .clone()
                .map(|release| (var::RELEASE, release.into())),
        );
        env.extend(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                .map(|name| (name, proxy.into())),
        );
        env.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1,localhost,::1".into())));
        env
    }
}

fn listen() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

fn port(listener: &TcpListener) -> io::Result<u16> {
    Ok(listener.local_addr()?.port())
}
