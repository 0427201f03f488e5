//! How the `openclaw` program is run.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use link_plugin::files;
use link_plugin::setup::{Place, var};
use tokio::process::Command;

use crate::release;

/// What Link replaces, and what would fork outside its supervision or phone home.
const SWITCHES: [(&str, &str); 10] = [
    ("DO_NOT_TRACK", "1"),
    ("OPENCLAW_CHILD_OOM_SCORE_ADJ", "0"),
    (READ_ONLY_SETTINGS, "1"),
    ("OPENCLAW_DISABLE_BONJOUR", "1"),
    ("OPENCLAW_EXEC_SHELL_SNAPSHOT", "0"),
    ("OPENCLAW_NO_AUTO_UPDATE", "1"),
    ("OPENCLAW_NO_RESPAWN", "1"),
    ("OPENCLAW_OFFLINE", "1"),
    ("OPENCLAW_PACKAGED_COMPILE_CACHE_RESPAWNED", "1"),
    ("OPENCLAW_SKIP_CHANNELS", "1"),
];
pub const GATEWAY_TOKEN: &str = "OPENCLAW_GATEWAY_TOKEN";
pub const READ_ONLY_SETTINGS: &str = "OPENCLAW_CONFIG_READONLY";

/// V8 sizes a young generation by the machine's memory, for each of OpenClaw's many threads. These
/// save 300 MB and cost no time that could be measured.
const GATEWAY_HEAP: &str = "--max-semi-space-size=8";
const BRIDGE_HEAP: &str = "--max-semi-space-size=2";

/// The bridge's modules, its entry first.
const BRIDGE: [(&str, &str); 4] = [
    ("bridge.mjs", include_str!("../js/bridge.mjs")),
    ("media.mjs", include_str!("../js/media.mjs")),
    ("questions.mjs", include_str!("../js/questions.mjs")),
    ("session.mjs", include_str!("../js/session.mjs")),
];

/// The folders in its home that OpenClaw puts last on the `PATH`, once they exist.
const HOME_COMMANDS: [&str; 6] = [
    ".local/bin",
    ".npm-global/bin",
    ".local/share/pnpm/bin",
    ".local/share/pnpm",
    ".bun/bin",
    ".yarn/bin",
];

/// What the agent's shell inherits from the gateway, and what the gateway adds to its `PATH`.
pub fn shell_environment(place: &Place) -> io::Result<Vec<(String, OsString)>> {
    // The gateway writes such a script for the agent, but only once it has started.
    let commands = place.records().join("bin");
    let script = commands.join("openclaw");
    let entry = command_line(Path::new(&format!("${}", var::RELEASE)));
    files::write(
        &script,
        format!("#!/bin/sh\nexec node \"{}\" \"$@\"\n", entry.display()),
    )?;
    fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;

    let mut path = commands.into_os_string();
    let last = HOME_COMMANDS.map(|folder| place.home.join(folder).into_os_string());
    for folders in env::var_os("PATH").into_iter().chain(last) {
        path.extend([":".into(), folders]);
    }
    let gateway = Program::new(place).command();
    let inherited = gateway
        .as_std()
        .get_envs()
        .filter_map(|(name, value)| Some((name.to_str()?.into(), value?.into())));
    Ok(inherited.chain([("PATH".into(), path)]).collect())
}

pub fn state_folder(place: &Place) -> PathBuf {
    place.home.join(".openclaw")
}

/// The program, with no agent behind it.
pub fn bare(release: &Path) -> Command {
    let mut command = node(release);
    command.arg(command_line(release));
    command
}

fn node(release: &Path) -> Command {
    let mut command = Command::new(release.join("runtime/bin/node"));
    command.envs(SWITCHES).kill_on_drop(true);
    command
}

fn command_line(release: &Path) -> PathBuf {
    release::package(release).join("openclaw.mjs")
}

pub struct Program {
    place: Place,
    gateway_token: String,
}

impl Program {
    pub fn new(place: &Place) -> Self {
        // Shaped like the tokens that Link keeps out of its log.
        let gateway_token = format!("lnk-{}", hex::encode(rand::random::<[u8; 20]>()));
        Self {
            place: place.clone(),
            gateway_token,
        }
    }

    pub fn command(&self) -> Command {
        self.for_agent(bare(&self.place.release))
    }

    pub fn gateway(&self) -> Command {
        let release = &self.place.release;
        let mut command = self.for_agent(node(release));
        command.arg(GATEWAY_HEAP).arg(command_line(release));
        command.args(["gateway", "run"]);
        command
    }

    /// `openclaw acp`, with the plugin's additions.
    pub fn bridge(&self) -> io::Result<Command> {
        let release = &self.place.release;
        let mut command = self.for_agent(node(release));
        let server = release::acp_server(release)
            .ok_or_else(|| io::Error::other("cannot find the ACP server in OpenClaw's release"))?;
        let folder = self.place.records().join("bridge");
        for (name, source) in BRIDGE {
            files::write(&folder.join(name), source)?;
        }
        command.arg(BRIDGE_HEAP).arg(folder.join(BRIDGE[0].0));
        command.arg(server);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(command)
    }

    fn for_agent(&self, mut command: Command) -> Command {
        command
            // Not the agent's Home, where a project's `.env` would configure OpenClaw.
            .current_dir(&self.place.home)
            .env("NODE_COMPILE_CACHE", self.place.home.join(".cache/node"))
            .env(GATEWAY_TOKEN, &self.gateway_token)
            .envs(
                self.place
                    .port
                    .map(|port| ("OPENCLAW_GATEWAY_PORT", port.to_string())),
            )
            .envs(env::var_os("HTTP_PROXY").map(|proxy| ("OPENCLAW_PROXY_URL", proxy)));
        command
    }
}
