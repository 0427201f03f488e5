//! Runs the staged runtime's package manager, apart from the user's home and variables.

use std::io;
use std::path::Path;
use std::process::{Output, Stdio};

use tokio::process::{Child, Command};

use super::InstallError;
use super::staging::Staging;
use super::user_env::UserEnv;

const PROXY_VARIABLES: [&str; 4] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
const REPORTED_LINES: usize = 15;
/// npm's stack frames, and its pointer to a log that goes with the staging folder.
const NOISE: [&str; 2] = ["npm error     at ", "A complete log"];

/// Lower-case text by which npm, uv and pip tell of a cause.
const WRONG_HASH_SIGNS: [&str; 3] = ["eintegrity", "hash mismatch", "do not match the hashes"];
const NETWORK_SIGNS: [&str; 9] = [
    "eai_again",
    "econn",
    "enetunreach",
    "enotfound",
    "etimedout",
    "request to http",
    "failed to fetch",
    "failed to download",
    "connection broken",
];

/// A command that sees the release's own programs, a scratch home, and the way to the network.
pub(super) fn command(program: &Path, staging: &Staging, user: &UserEnv) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", staging.runtime().join("bin"))
        .env("HOME", staging.scratch())
        .env("TMPDIR", staging.scratch())
        .envs(user.select(|name| PROXY_VARIABLES.contains(&name.to_uppercase().as_str())))
        .current_dir(staging.scratch());
    // A runtime brings its own list of authorities, which lacks any that this machine added.
    let system = openssl_probe::probe();
    command.envs(system.cert_dir.first().map(|dir| ("SSL_CERT_DIR", dir)));
    if let Some(bundle) = system.cert_file {
        command
            .env("SSL_CERT_FILE", &bundle)
            .env("NODE_EXTRA_CA_CERTS", bundle);
    }
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"] {
        command.envs(user.path(name).map(|path| (name, path)));
    }
    command
}

/// Runs `command` to a successful end. It cannot outlive this future, or this process.
pub(super) async fn run(
    tool: &'static str,
    command: Command,
    staging: &Staging,
) -> Result<Output, InstallError> {
    let output = output(tool, command, staging).await?;
    if output.status.success() {
        Ok(output)
    } else {
        Err(failure(tool, &output))
    }
}

/// The same, however it ends.
pub(super) async fn output(
    tool: &'static str,
    command: Command,
    staging: &Staging,
) -> Result<Output, InstallError> {
    run_tethered(command, staging).await.map_err(|error| {
        let source = error.into();
        InstallError::Tool { tool, source }
    })
}

async fn run_tethered(mut command: Command, staging: &Staging) -> io::Result<Output> {
    let tether = spawn_tether()?;
    let group = tether.id().and_then(|id| i32::try_from(id).ok());
    command
        .process_group(group.ok_or(io::ErrorKind::NotFound)?)
        // With the lock as its stdin, no later install can begin until the tool is gone.
        .stdin(staging.share_lock()?)
        .kill_on_drop(true)
        .output()
        .await
}

/// Leads a new process group, and kills that group when its stdin closes: when the `Child` is
/// dropped or this process dies, even by SIGKILL. macOS has no parent-death signal to do that.
fn spawn_tether() -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "read -r _; kill -s KILL 0"])
        .env_clear()
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// Names the cause where the tool's words give it away, and keeps the last of those words.
pub(super) fn failure(tool: &'static str, output: &Output) -> InstallError {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<_> = stderr
        .lines()
        .filter(|line| !line.trim().is_empty() && !NOISE.iter().any(|noise| line.contains(noise)))
        .collect();
    let report = match &lines[lines.len().saturating_sub(REPORTED_LINES)..] {
        [] => output.status.to_string(),
        last => last.join("\n"),
    };

    let lower_case = stderr.to_lowercase();
    let tells_of = |signs: &[&str]| signs.iter().any(|sign| lower_case.contains(sign));
    let source = report.into();
    if tells_of(&WRONG_HASH_SIGNS) {
        let what = format!("a package that {tool} downloaded");
        InstallError::WrongHash { what, source }
    } else if tells_of(&NETWORK_SIGNS) {
        let what = format!("the packages with {tool}");
        InstallError::Download { what, source }
    } else {
        InstallError::Tool { tool, source }
    }
}
