//! A harness as people run it without Link: the same release, its own defaults, and only a model set.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use link_plugin::acp::Peer;
use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::support::provider::KEY;
use crate::support::{Provider, RUNTIME, World, eventually, write};

pub const MODEL: &str = "claude-sonnet-5";

pub struct Bare {
    pub world: World,
    pub provider: Provider,
    harness: String,
    release: PathBuf,
    port: u16,
}

pub struct Chat {
    peer: Peer,
    opening: Value,
    session: Value,
    _processes: Vec<Child>,
}

impl Bare {
    pub fn new(harness: &str, release: &Path) -> Self {
        let (world, provider) = (World::empty(), Provider::start());
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let openclaw = json!({
            "gateway": {"mode": "local", "port": port, "auth": {"mode": "token", "token": "made-up-token"}},
            "agents": {"defaults": {"model": {"primary": format!("anthropic/{MODEL}")}}},
            "models": {"providers": {"anthropic": {"baseUrl": provider.url, "apiKey": KEY, "api": "anthropic-messages"}}},
        });
        let hermes = json!({"model": {
            "provider": "custom", "default": MODEL, "base_url": format!("{}/anthropic", provider.url),
            "api_key": KEY, "api_mode": "anthropic_messages", "context_length": 200_000,
        }});
        write(
            world.home().join(".openclaw/openclaw.json"),
            openclaw.to_string(),
        );
        write(world.home().join(".hermes/config.yaml"), hermes.to_string());
        Self {
            world,
            provider,
            harness: harness.into(),
            release: release.into(),
            port,
        }
    }

    /// Returns once a session is open.
    pub fn launch(&self) -> Chat {
        let _inside = RUNTIME.enter();
        let mut processes = Vec::new();
        let mut server = if self.harness == "openclaw" {
            processes.push(
                self.openclaw(&["gateway", "run"])
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            eventually("the gateway is ready", || self.is_ready().unwrap_or(false));
            self.openclaw(&["acp"])
        } else {
            let mut python = self.command("python3");
            python
                .env("PYTHONPATH", self.release.join("app"))
                .args(["-c", "from acp_adapter.entry import main; main()"]);
            python
        };
        let mut server = server
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let peer = {
            let _runtime = RUNTIME.enter();
            Peer::connect(
                server.stdout.take().unwrap(),
                server.stdin.take().unwrap(),
                drop,
            )
        };
        processes.push(server);
        let call = |method: &str, params| {
            RUNTIME
                .block_on(peer.forward(method.into(), params))
                .unwrap()
        };
        call(
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": {}}),
        );
        let opening = json!({"cwd": self.world.home(), "mcpServers": []});
        let session = call("session/new", opening.clone())["sessionId"].take();
        Chat {
            opening,
            peer,
            session,
            _processes: processes,
        }
    }

    /// Asks first, so that it saves its caches as it would for a user.
    pub fn stop(&self, chat: Chat) {
        for (pid, _) in self.world.processes() {
            kill(pid, Signal::SIGTERM).ok();
        }
        eventually("it has ended", || self.world.processes().is_empty());
        drop(chat);
    }

    fn command(&self, program: &str) -> Command {
        let runtime = self.release.join("runtime/bin");
        let mut command = Command::from(self.world.command(runtime.join(program)));
        command
            .env("PATH", format!("{}:/usr/bin:/bin", runtime.display()))
            .stderr(Stdio::null())
            .kill_on_drop(true);
        command
    }

    fn openclaw(&self, args: &[&str]) -> Command {
        let mut node = self.command("node");
        node.arg(self.release.join("app/node_modules/openclaw/openclaw.mjs"))
            .args(args);
        node
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut status) = (TcpStream::connect(("127.0.0.1", self.port))?, [0; 12]);
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")?;
        stream
            .read_exact(&mut status)
            .map(|()| status.ends_with(b"200"))
    }
}

impl Chat {
    pub fn send(&self, text: &str) {
        self.send_in(&self.session, text);
    }

    /// In a session of its own, as a cron job runs.
    pub fn send_apart(&self, text: &str) {
        let opened = self
            .peer
            .forward("session/new".into(), self.opening.clone());
        self.send_in(&RUNTIME.block_on(opened).unwrap()["sessionId"], text);
    }

    fn send_in(&self, session: &Value, text: &str) {
        let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        let reply = RUNTIME
            .block_on(self.peer.forward("session/prompt".into(), prompt))
            .unwrap();
        assert_eq!(reply["stopReason"], "end_turn");
    }
}
