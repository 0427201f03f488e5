//! Trying the sandbox's guarantees for real, on a scratch agent and servers of Link's own.

mod apparmor;
mod probe;

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::{env, fs, io, process};

use link_plugin::manifest::{HarnessManifest, ModelNeeds};
use lnk_agent::{Agent, FileId, Layout, Name, Settings};
use lnk_harness::HarnessSandbox;
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::{Sandboxer, Servers};
use lnk_net::egress::Rules;
use sandbox_profiles::Tier;
use serde::Serialize;
use tokio::io::AsyncReadExt;

use self::probe::Attempt;
pub use self::probe::probe;
use crate::{Cause, Context};

/// The hidden first argument that makes `lnk` the probe of a trial.
pub const PROBE: &str = "__trial";

#[derive(Debug, Serialize)]
pub struct Check {
    pub guarantee: &'static str,
    pub holds: bool,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub tier: Tier,
    pub why_not_full: Option<String>,
    /// A command that would give this machine the full tier, if Link knows one.
    pub to_get_full: Option<String>,
    pub checks: Vec<Check>,
    /// What this tier leaves open.
    pub gaps: Vec<&'static str>,
}

pub async fn diagnose(context: Context<'_>) -> Result<Diagnosis, Cause> {
    let sandboxer = Sandboxer::probe(context.layout)?;
    let sandbox = &sandboxer.sandbox;
    Ok(Diagnosis {
        tier: sandbox.tier(),
        why_not_full: sandbox.why_not_full().map(String::from),
        to_get_full: sandbox.why_not_full().and_then(|_| {
            apparmor::command(&crate::strays::system_root(), &context.layout.executable)
        }),
        checks: try_guarantees(context.layout, &sandboxer).await?,
        gaps: sandbox.gaps(),
    })
}

async fn try_guarantees(layout: &Layout, sandboxer: &Sandboxer) -> Result<Vec<Check>, Cause> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    let agent = Agent::named(
        &Layout {
            root: root.clone(),
            ..layout.clone()
        },
        &Name::default_agent(),
    );
    agent.create(&Name::default_harness(), None)?;
    let rules = Rules::new(layout, Some(Settings::open(&agent)?), None);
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
            Attempt::List(layout.user_home.clone(), FileId::at(&layout.user_home)),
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
    let sandbox = HarnessSandbox::new(sandboxer, &agent, &harness, None, &[]);
    let mut sandboxed = sandbox.start(
        harness.plugin.clone().into(),
        vec![PROBE.into(), attempts.into()],
        Servers::proxy(rules),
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
        bundled_skills: None,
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
