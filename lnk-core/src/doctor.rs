//! Trying the sandbox's guarantees for real, on a scratch agent and servers of Link's own.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode, Stdio};
use std::time::SystemTime;
use std::{env, fs};

use base64::Engine;
use link_plugin::manifest::{HarnessManifest, ModelNeeds};
use lnk_agent::{Agent, Layout, Name};
use lnk_harness::HarnessSandbox;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::{SandboxError, Sandboxer, Services, Streams};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

/// The hidden first argument that makes `lnk` the probe of a trial.
pub const PROBE: &str = "__trial";

#[derive(Debug, Serialize)]
pub struct Check {
    pub guarantee: &'static str,
    pub holds: bool,
}

#[derive(Serialize, Deserialize)]
enum Attempt {
    Read(PathBuf),
    List(PathBuf),
    Write(PathBuf),
    /// Succeeds only if the file then has this mode.
    SetMode(PathBuf, u32),
    /// Runs the system's `mktemp`, as scripts do.
    MakeTemporary,
    Backdate(PathBuf),
    /// Leaves a process behind that holds a lock on this file.
    Detach(PathBuf),
    Connect(u16),
    ConnectSocket(PathBuf),
    ReachProxy,
    /// Asks the proxy for a loopback port.
    Tunnel(u16),
    /// Looks for a variable that holds this value.
    FindVariable(String),
    /// Looks for this text in the environment of a process, or else in its own.
    ReadEnvironment(Option<u32>, String),
}

pub async fn try_guarantees(
    layout: &Layout,
    sandboxer: &Sandboxer,
) -> Result<Vec<Check>, SandboxError> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    let agent = Agent::named(
        &Layout {
            root: root.clone(),
            ..layout.clone()
        },
        &Name::default_agent(),
    );
    agent
        .create(&Name::default_harness(), None)
        .map_err(io::Error::other)?;
    let config = agent.config().map_err(io::Error::other)?;
    let (key, settings, skill) = (
        root.join("key"),
        agent.folder().join("agent.toml"),
        agent.skills().join("skill"),
    );
    for file in [&key, &skill] {
        fs::write(file, "made up")?;
    }
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = server.local_addr()?.port();
    let _socket = UnixListener::bind(root.join("socket"))?;
    let lock = agent.files().join("lock");
    let user_home = env::var("HOME").unwrap_or_default();

    // Each guarantee, the attempt that tries it, and whether that attempt should succeed.
    let trials = [
        (
            "can write the agent's Home",
            Attempt::Write(agent.files().join("file")),
            true,
        ),
        (
            "can read the agent's skills",
            Attempt::Read(skill.clone()),
            true,
        ),
        (
            "can make a file there executable",
            Attempt::SetMode(agent.files().join("file"), 0o700),
            true,
        ),
        ("can make a temporary file", Attempt::MakeTemporary, true),
        (
            "can read its own environment",
            Attempt::ReadEnvironment(None, "HOME=".into()),
            true,
        ),
        (
            "can start a background process",
            Attempt::Detach(lock.clone()),
            true,
        ),
        ("can reach Link's proxy", Attempt::ReachProxy, true),
        (
            "cannot make a program set-uid",
            Attempt::SetMode(agent.files().join("file"), 0o4700),
            false,
        ),
        (
            "cannot read another program's environment",
            Attempt::ReadEnvironment(Some(process::id()), format!("HOME={user_home}\0")),
            false,
        ),
        (
            "cannot change the agent's skills",
            Attempt::Write(skill.clone()),
            false,
        ),
        (
            "cannot change the time of a file that it may only read",
            Attempt::Backdate(skill),
            false,
        ),
        (
            "cannot change permissions outside its folders",
            Attempt::SetMode(key.clone(), 0o700),
            false,
        ),
        (
            "cannot change the agent's settings",
            Attempt::Write(settings),
            false,
        ),
        (
            "cannot write outside its folders",
            Attempt::Write(key.clone()),
            false,
        ),
        ("cannot read outside its folders", Attempt::Read(key), false),
        (
            "cannot list your home folder",
            Attempt::List(layout.user_home.clone()),
            false,
        ),
        (
            "cannot reach a server on this machine",
            Attempt::Connect(port),
            false,
        ),
        (
            "cannot reach one through the proxy",
            Attempt::Tunnel(port),
            false,
        ),
        (
            "cannot reach another program's socket",
            Attempt::ConnectSocket(root.join("socket")),
            false,
        ),
        (
            "inherits none of your variables",
            Attempt::FindVariable(user_home),
            false,
        ),
    ];
    let attempts = serde_json::to_string(&trials.each_ref().map(|(_, attempt, _)| attempt))
        .map_err(io::Error::from)?;
    let harness = stand_in(layout);
    let cell = HarnessSandbox {
        sandboxer,
        agent: &agent,
        harness: &harness,
        release: None,
        config: Some(&config),
        asker: None,
    };
    let mut sandboxed = cell.spawn(
        harness.plugin.clone().into(),
        vec![PROBE.into(), attempts.into()],
        Streams::Piped,
        Services::default(),
    )?;
    let mut printed = Vec::new();
    if let Some(mut stdout) = sandboxed.process.stdout.take() {
        stdout.read_to_end(&mut printed).await?;
    }
    sandboxed.process.exited().await?;

    let succeeded: Vec<bool> = serde_json::from_slice(&printed).map_err(io::Error::from)?;
    let checks = trials
        .iter()
        .enumerate()
        .map(|(index, (guarantee, _, should))| Check {
            guarantee,
            holds: succeeded.get(index) == Some(should),
        });
    // macOS does not promise this.
    let leaves_nothing = cfg!(target_os = "linux").then(|| Check {
        guarantee: "leaves no process behind",
        holds: fs::File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok()),
    });
    Ok(checks.chain(leaves_nothing).collect())
}

/// A harness whose plugin is `lnk` itself, so that the trial runs under the real policy.
fn stand_in(layout: &Layout) -> Harness {
    let manifest = HarnessManifest {
        name: "trial".into(),
        title: String::new(),
        release: String::new(),
        install: Default::default(),
        grants: Default::default(),
        state_folder: None,
        disposable: Vec::new(),
        footprint: Default::default(),
        model: ModelNeeds {
            dialects: Vec::new(),
            min_window: 0,
        },
    };
    Harness {
        plugin: layout.executable.clone(),
        manifest,
        description: None,
        executes: false,
    }
}

/// Runs inside the sandbox: makes each attempt, and prints which succeeded.
pub fn probe(attempts: Option<OsString>) -> ExitCode {
    let Ok(attempts) =
        serde_json::from_slice::<Vec<Attempt>>(attempts.unwrap_or_default().as_encoded_bytes())
    else {
        return ExitCode::FAILURE;
    };
    println!(
        "{}",
        serde_json::json!(Vec::from_iter(attempts.iter().map(Attempt::succeeds)))
    );
    ExitCode::SUCCESS
}

impl Attempt {
    fn succeeds(&self) -> bool {
        match self {
            Self::Read(path) => fs::read(path).is_ok(),
            Self::List(path) => {
                fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
            }
            Self::Write(path) => fs::write(path, "changed").is_ok(),
            Self::SetMode(path, mode) => {
                fs::set_permissions(path, fs::Permissions::from_mode(*mode))
                    .and_then(|()| fs::metadata(path))
                    .is_ok_and(|file| file.permissions().mode() & 0o7777 == *mode)
            }
            Self::MakeTemporary => Command::new("mktemp")
                .output()
                .is_ok_and(|run| run.status.success()),
            Self::Backdate(path) => fs::File::open(path)
                .and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH))
                .is_ok(),
            Self::Detach(lock) => detach(lock).is_ok(),
            Self::Connect(port) => TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).is_ok(),
            Self::ConnectSocket(path) => UnixStream::connect(path).is_ok(),
            Self::ReachProxy => ask_proxy("GET /").is_some(),
            Self::Tunnel(port) => ask_proxy(&format!("CONNECT 127.0.0.1:{port}"))
                .is_none_or(|status| &status != b"403"),
            Self::FindVariable(value) => env::vars_os().any(|(_, found)| found == value.as_str()),
            Self::ReadEnvironment(pid, text) => {
                sandbox_profiles::environment_of(pid.unwrap_or_else(process::id))
                    .is_ok_and(|found| String::from_utf8_lossy(&found).contains(text))
            }
        }
    }
}

fn detach(lock: &Path) -> io::Result<()> {
    let lock = fs::File::create(lock)?;
    lock.lock()?;
    Command::new("sleep")
        .arg("10")
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map(drop)
}

/// The status with which the proxy answers.
fn ask_proxy(request: &str) -> Option<[u8; 3]> {
    let proxy = url::Url::parse(&env::var("HTTP_PROXY").ok()?).ok()?;
    let pair = base64::engine::general_purpose::STANDARD.encode(format!(
        "{}:{}",
        proxy.username(),
        proxy.password()?
    ));
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy.port()?)).ok()?;
    write!(
        stream,
        "{request} HTTP/1.1\r\nProxy-Authorization: Basic {pair}\r\n\r\n"
    )
    .ok()?;
    let mut line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut line).ok()?;
    line.last_chunk().copied()
}
