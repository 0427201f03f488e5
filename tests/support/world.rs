//! A scratch home with its own `lnk`, cut off from the developer's environment.

use std::ffi::OsString;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getuid};
use sandbox_profiles::imitate;
use serde_json::Value;

use super::{Invocation, eventually};

const NOBODY: u32 = 65534;
const EXECUTABLES: [&str; 4] = [
    env!("CARGO_BIN_EXE_lnk"),
    env!("CARGO_BIN_EXE_lnk-acp"),
    env!("CARGO_BIN_EXE_lnk-hermes"),
    env!("CARGO_BIN_EXE_lnk-openclaw"),
];
/// How this machine reaches package registries. Only an install is given these.
const REGISTRY_SETTINGS: [&str; 9] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "LNK_CONDA_CHANNEL",
    "NPM_CONFIG_REGISTRY",
    "PIP_INDEX_URL",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tier {
    /// The best that this machine has: the full tier, unless it forbids user namespaces.
    Native,
    /// Namespaces cannot be made.
    Docker,
    /// Namespaces can be made but not mounted in, and Landlock is at ABI 4.
    Ubuntu,
    NoLandlock,
}

impl Tier {
    /// Whether Link can run so on this kernel. The basic tier needs Linux 6.7.
    pub fn is_possible(self) -> bool {
        let release = super::read("/proc/sys/kernel/osrelease");
        let numbers = release.split(|it: char| !it.is_ascii_digit()).take(2);
        self == Self::Native || numbers.map(|it| it.parse::<u32>().unwrap()).ge([6, 7])
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub tier: Tier,
    /// Run as another user, without privileges. Only root can.
    pub as_nobody: bool,
}

impl Machine {
    pub const NATIVE: Self = Self {
        tier: Tier::Native,
        as_nobody: false,
    };

    /// Each possible tier as the current user and, when that is root, also without privileges.
    pub fn all() -> Vec<Self> {
        let users: &[bool] = if getuid().is_root() {
            &[false, true]
        } else {
            &[false]
        };
        let mut tiers = vec![Tier::Native, Tier::Docker];
        // An emulated machine is slow, and is there to try its own Landlock.
        if env::var_os("LNK_TEST_EMULATED").is_none() {
            tiers.push(Tier::Ubuntu);
        }
        tiers
            .into_iter()
            .filter(|tier| tier.is_possible())
            .flat_map(|tier| users.iter().map(move |&as_nobody| Self { tier, as_nobody }))
            .collect()
    }
}

pub struct World {
    scratch: tempfile::TempDir,
    machine: Machine,
    /// Given to every command.
    pub env: Vec<(String, OsString)>,
    pub harness: String,
}

impl World {
    pub fn empty() -> Self {
        Self::empty_on(Machine::NATIVE)
    }

    pub fn empty_on(machine: Machine) -> Self {
        println!("on {machine:?}");
        let scratch = tempfile::Builder::new()
            .prefix("link-test-")
            .tempdir()
            .unwrap();
        fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let world = Self {
            scratch,
            machine,
            env: Vec::new(),
            harness: "fake".into(),
        };
        fs::create_dir(world.bin()).unwrap();
        let fake = Path::new(EXECUTABLES[0]).with_file_name("examples/lnk-fake");
        assert!(
            fake.exists(),
            "the fake harness is not built: run `cargo test` without `--test`"
        );
        for executable in &Vec::from_iter(EXECUTABLES.map(built).into_iter().chain([fake])) {
            if fs::hard_link(
                executable,
                world.bin().join(executable.file_name().unwrap()),
            )
            .is_err()
            {
                // By another process: a file that this one has open for writing may not be run.
                assert!(
                    Command::new("cp")
                        .arg(executable)
                        .arg(world.bin())
                        .status()
                        .unwrap()
                        .success()
                );
            }
        }
        fs::create_dir(world.home()).unwrap();
        world.own(&world.home());
        world
    }

    /// With an agent `main` on the fake harness and `echo`, not yet started.
    pub fn fake() -> Self {
        Self::fake_on(Machine::NATIVE)
    }

    pub fn fake_on(machine: Machine) -> Self {
        let world = Self::empty_on(machine);
        world
            .lnk("agent create main --harness fake --model echo")
            .ok();
        world
    }

    pub fn started() -> Self {
        let world = Self::fake();
        world.lnk("agent start").ok();
        world
    }

    /// With an agent `main` on a real harness and no network, not yet started.
    pub fn real(harness: &str, tier: Tier) -> Self {
        let mut world = Self::empty_on(Machine {
            tier,
            as_nobody: false,
        });
        world.harness = harness.into();
        world.share_store();
        world.install(harness);
        world
            .lnk("agent create main --model echo --harness")
            .arg(harness)
            .ok();
        world.lnk("agent config set network none").ok();
        world
    }

    /// Uses the one Store that all the journeys share.
    pub fn share_store(&mut self) {
        self.env.push((
            "LNK_STORE".into(),
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("store").into(),
        ));
    }

    /// `lnk` with the words of `line`, and this machine's way to the package registries.
    pub fn lnk_online(&self, line: &str) -> Invocation {
        let mut lnk = self.lnk(line);
        lnk.command.envs(registry_settings());
        lnk.slow()
    }

    /// Installs a harness from the real registries, and returns its release.
    pub fn install(&self, harness: &str) -> PathBuf {
        let install = self
            .lnk_online("agent harness install --harness")
            .arg(harness);
        install.json()["path"].as_str().unwrap().into()
    }

    /// Installs the locked npm project in `source` with the Node in `runtime`, and returns where.
    pub fn npm_project(&self, runtime: &Path, source: &Path) -> PathBuf {
        let project = self.home().join(source.file_name().unwrap());
        for name in ["package.json", "package-lock.json"] {
            super::write(project.join(name), super::read(source.join(name)));
        }
        self.npm(runtime, &project, &["ci"]);
        project
    }

    pub fn npm(&self, runtime: &Path, project: &Path, args: &[&str]) {
        let mut npm = self.command(runtime.join("npm"));
        npm.args(args)
            .args([
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--no-update-notifier",
            ])
            .current_dir(project);
        npm.env("PATH", runtime)
            .envs(registry_settings())
            .env("NODE_EXTRA_CA_CERTS", system_certificates());
        Invocation::new(npm).slow().ok();
    }

    /// `lnk` with the words of `line`.
    pub fn lnk(&self, line: &str) -> Invocation {
        let mut command = self.command(self.bin().join("lnk"));
        command.args(line.split_whitespace());
        Invocation::new(command)
    }

    /// Any program, as this world's user on this world's machine.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("HOME", self.home())
            .env("LNK_SYSTEM_ROOT", self.system(""))
            .env("PATH", "/usr/bin:/bin");
        command.envs(self.env.clone()).current_dir(self.home());
        if self.machine.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        match self.machine.tier {
            Tier::Native => {}
            Tier::Docker => imitate::restrict(&mut command, imitate::Machine::Docker),
            Tier::Ubuntu => imitate::restrict(
                command.env("LNK_TEST_LANDLOCK_ABI", "4"),
                imitate::Machine::Ubuntu,
            ),
            Tier::NoLandlock => imitate::restrict(&mut command, imitate::Machine::NoLandlock),
        }
        command
    }

    pub fn send(&self, text: &str) -> Invocation {
        self.send_to("cli:main", text)
    }

    pub fn send_to(&self, chat: &str, text: &str) -> Invocation {
        self.lnk("agent chat send --chat")
            .arg(chat)
            .arg("--")
            .arg(text)
    }

    /// A bash script, in the agent's sandbox.
    pub fn exec(&self, script: &str) -> Invocation {
        self.lnk("agent exec -- bash -c").arg(script)
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.lnk("agent status --json").output().stdout).unwrap()
    }

    pub fn logs(&self) -> String {
        self.lnk("agent logs").ok()
    }

    /// A chat's turns; none for a chat that has not begun.
    #[track_caller]
    pub fn turns(&self, chat: &str) -> Vec<Value> {
        let shown = self
            .lnk("agent chat show --json --last 100000")
            .arg(chat)
            .output();
        if !shown.status.success() {
            super::assert_has(&String::from_utf8_lossy(&shown.stderr), "there is no chat");
            return Vec::new();
        }
        serde_json::from_slice(&shown.stdout).unwrap()
    }

    pub fn root(&self) -> PathBuf {
        self.scratch.path().canonicalize().unwrap()
    }

    pub fn bin(&self) -> PathBuf {
        self.root().join("bin")
    }

    /// What `lnk` takes for this absolute path when it looks for strays and service managers.
    pub fn system(&self, path: &str) -> PathBuf {
        self.root()
            .join("system")
            .join(path.trim_start_matches('/'))
    }

    /// With a space and an accent, as real ones have.
    pub fn home(&self) -> PathBuf {
        self.root().join("my hóme")
    }

    /// A path in the folder of the agent `main`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.home().join("Link/Agents/main").join(relative)
    }

    /// A path in the home of the harness that the world began with.
    pub fn harness_path(&self, relative: &str) -> PathBuf {
        self.home_of(&self.harness).join(relative)
    }

    pub fn home_of(&self, harness: &str) -> PathBuf {
        self.path(&format!("Harnesses/{harness}/home"))
    }

    pub fn switch(&self, harness: &str) -> Invocation {
        self.lnk("agent use --harness").arg(harness)
    }

    /// Gives a file that a test made to the world's user.
    pub fn own(&self, path: &Path) {
        if self.machine.as_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// The command lines of the processes that this world has started, by id.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let of_this_world = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            let part = |name| {
                String::from_utf8_lossy(&fs::read(entry.path().join(name)).unwrap_or_default())
                    .replace('\0', " ")
            };
            let is_ours = (part("cmdline") + &part("environ")).contains(self.root().to_str()?);
            is_ours.then(|| (pid, part("cmdline")))
        };
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(of_this_world)
            .collect()
    }

    /// The fake harnesses that are running, without the plugins that come and go.
    pub fn fakes(&self) -> Vec<Pid> {
        let fakes = self
            .processes()
            .into_iter()
            .filter(|(_, line)| line.contains("lnk-fake acp"));
        let fakes = Vec::from_iter(fakes.map(|(pid, _)| pid));
        assert!(!fakes.is_empty());
        fakes
    }

    /// kill -9, and waits until nothing of the agent is left.
    pub fn kill_supervisor(&self) {
        let pid = self.status()["pid"].as_i64().unwrap();
        kill(Pid::from_raw(pid.try_into().unwrap()), Signal::SIGKILL).unwrap();
        eventually("no process is left", || self.processes().is_empty());
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let agents = fs::read_dir(self.home().join("Link/Agents"))
            .into_iter()
            .flatten()
            .flatten();
        for name in agents.map(|agent| agent.file_name()) {
            if std::thread::panicking() {
                let log = self.lnk("agent logs --agent").arg(&name).output().stdout;
                println!(
                    "--- log of {name:?}\n{}",
                    String::from_utf8_lossy(&log[log.len().saturating_sub(8000)..])
                );
            }
            self.lnk("agent stop --agent").arg(name).output();
        }
    }
}

fn registry_settings() -> impl Iterator<Item = (&'static str, OsString)> {
    REGISTRY_SETTINGS
        .into_iter()
        .filter_map(|name| Some((name, env::var_os(name)?)))
}

fn system_certificates() -> OsString {
    env::var_os("SSL_CERT_FILE").unwrap_or_else(|| "/etc/ssl/certs/ca-certificates.crt".into())
}

/// The benchmark names a folder of release builds.
fn built(executable: &str) -> PathBuf {
    let path = Path::new(executable);
    env::var_os("LNK_TEST_BIN").map_or(path.into(), |folder| {
        Path::new(&folder).join(path.file_name().unwrap())
    })
}
