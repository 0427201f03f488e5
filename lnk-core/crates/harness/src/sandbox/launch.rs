//! A command in a sandbox, with a home of its own and the servers that it can reach.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use lnk_agent::scratch::Scratch;
use lnk_agent::untrusted;
use lnk_net::egress::{self, Rules};
use lnk_net::http::{Server, Token};
use sandbox_profiles::{Command, Launcher, Policy};
use tokio::task::JoinSet;

use super::ports::{Ports, listen, port};
use super::variables::Variables;
use super::{Process, SYSTEM_PATH, SandboxError, Sandboxer};

/// In the home, where the tier has no private `/tmp`.
pub const TMP: &str = ".tmp";

pub struct Launch {
    pub launcher: Launcher,
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Beside what every sandbox has. Nothing comes from Link's own environment.
    pub env: Vec<(OsString, OsString)>,
    /// Searched before the system's folders.
    pub path: Vec<PathBuf>,
    pub home: PathBuf,
    pub cwd: PathBuf,
    /// Beside its home.
    pub policy: Policy,
}

/// All that a sandbox can reach over the network.
pub struct Servers {
    pub proxy: Rules,
    pub relay: Option<(Box<dyn Server>, TcpListener)>,
    pub gateway: Option<Box<dyn Server>>,
    /// The owner's variables, with the secrets that the proxy puts in.
    pub variables: Variables,
}

impl Servers {
    /// Only a proxy.
    pub fn proxy(rules: Rules) -> Self {
        Self {
            proxy: rules,
            relay: None,
            gateway: None,
            variables: Variables::default(),
        }
    }
}

pub struct SandboxedProcess {
    pub process: Process,
    pub ports: Ports,
    _servers: JoinSet<()>,
    _certificates: Option<Scratch>,
}

impl SandboxedProcess {
    /// A command that can reach no server.
    pub(crate) fn unserved(process: Process) -> Self {
        Self {
            process,
            ports: Ports::default(),
            _servers: JoinSet::new(),
            _certificates: None,
        }
    }
}

impl Sandboxer {
    pub fn launch(
        &self,
        launch: Launch,
        servers: Servers,
    ) -> Result<SandboxedProcess, SandboxError> {
        let Servers {
            proxy,
            relay,
            gateway,
            variables,
        } = servers;
        let Launch {
            launcher,
            program,
            args,
            env: own_env,
            path,
            home,
            cwd,
            mut policy,
        } = launch;
        let proxy_listener = listen()?;
        let (relay, relay_listener) = relay.unzip();
        let gateway_listener = gateway.as_ref().map(|_| listen()).transpose()?;
        let ports = Ports {
            proxy: port(&proxy_listener)?,
            relay: relay_listener.as_ref().map(port).transpose()?,
            tools: gateway_listener.as_ref().map(port).transpose()?,
            harness: policy.own_ports.first().copied(),
        };

        let given = variables.prepare(&self.layout)?;
        policy
            .read
            .extend(given.folder.iter().map(|it| it.path().into()));
        let proxy_token = Token::random();
        let proxy_url = egress::url(ports.proxy, &proxy_token);
        let mut env = self.environment(&home, path, &proxy_url)?;
        for (server, port) in [
            relay.as_ref().zip(ports.relay),
            gateway.as_ref().zip(ports.tools),
        ]
        .into_iter()
        .flatten()
        {
            env.extend(
                server
                    .environment(port)
                    .into_iter()
                    .map(|(name, value)| (name, value.into())),
            );
        }
        let command = Command {
            program,
            args,
            env: env
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .chain(given.env)
                .chain(own_env)
                .collect(),
            cwd,
            services: [proxy_listener]
                .into_iter()
                .chain(relay_listener)
                .chain(gateway_listener)
                .collect(),
        };
        policy.write.push(home);
        policy.proxy = super::proxy_at(&proxy_url);
        let (process, listeners) = self.spawn(launcher, policy, command)?;

        let (mut listeners, mut servers) = (listeners.into_iter(), JoinSet::new());
        listeners.next().map(|listener| {
            servers.spawn(egress::serve(
                listener,
                proxy,
                proxy_token,
                given.interceptor,
            ))
        });
        for (server, listener) in relay.into_iter().chain(gateway).zip(listeners) {
            servers.spawn(server.serve(listener));
        }
        Ok(SandboxedProcess {
            process,
            ports,
            _servers: servers,
            _certificates: given.folder,
        })
    }

    /// Also makes the folders that it names.
    fn environment(
        &self,
        home: &Path,
        first_on_path: Vec<PathBuf>,
        proxy: &str,
    ) -> io::Result<Vec<(&'static str, OsString)>> {
        fs_err::create_dir_all(home)?;
        let tmp: PathBuf = if self.sandbox.tier().has_private_tmp() {
            "/tmp".into()
        } else {
            untrusted::make_folder(&home.join(TMP)).map(|()| home.join(TMP))?
        };
        let mut path = OsString::new();
        first_on_path
            .iter()
            .for_each(|folder| path.extend([folder.as_os_str(), ":".as_ref()]));
        path.push(SYSTEM_PATH);
        let shell = ["/bin/bash", "/bin/sh"]
            .into_iter()
            .find(|shell| Path::new(shell).exists());

        let mut env = vec![
            ("HOME", home.into()),
            ("PATH", path),
            ("TMPDIR", tmp.clone().into()),
            ("NODE_USE_ENV_PROXY", "1".into()),
        ];
        if cfg!(target_os = "macos") {
            env.extend([
                ("LANG", "en_US.UTF-8".into()),
                // zsh's here-documents, and the cache of Xcode's stubs, do not follow `TMPDIR`.
                ("TMPPREFIX", tmp.join("zsh").into()),
                ("xcrun_db", tmp.join("xcrun_db").into()),
                // The system's own check of certificates is out of reach.
                ("SSL_CERT_FILE", "/etc/ssl/cert.pem".into()),
            ]);
        } else {
            env.push(("LANG", "C.UTF-8".into()));
        }
        let zone = self.terms.as_ref().and_then(|terms| terms.zone.clone());
        env.extend(zone.map(|zone| ("TZ", zone.into())));
        env.extend(shell.map(|shell| ("SHELL", shell.into())));
        env.extend(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                .map(|name| (name, proxy.into())),
        );
        env.extend(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1,localhost,::1".into())));
        Ok(env)
    }
}
