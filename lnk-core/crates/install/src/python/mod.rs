//! Wheels from a hash-locked `requirements.txt`, installed by the release's own uv or pip.

mod settings;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use link_plugin::manifest::Packages;
use regex::Regex;
use tokio::process::Command;

use self::settings::PipSettings;
use super::staging::Staging;
use super::user_env::UserEnv;
use super::{InstallError, tool};

const PYTHON: &str = "bin/python3";
const UV: &str = "bin/uv";

/// `name==version`, an optional marker, then hashes.
static PINNED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\w[\w.\[\],-]*==[\w.!+]+(\s*;[^-]+)?(\s+--hash=sha256:[0-9a-f]{64})+$")
        .expect("the pattern is valid")
});

pub(super) async fn install(
    requirements: &str,
    staging: &Staging,
    user: &UserEnv,
) -> Result<(), InstallError> {
    check_pinned(requirements)?;
    // A bare name, because uv splits some path arguments at spaces.
    let file_name = "requirements.txt";
    fs_err::write(staging.scratch().join(file_name), requirements)?;

    let settings = PipSettings::read(staging, user).await?;
    let (name, mut command) = if staging.runtime().join(UV).is_file() {
        let mut uv = uv_pip(&staging.runtime(), "install", &settings, staging, user)?;
        // The release is read-only when it runs, so this is Python's one chance to save bytecode.
        uv.arg("--compile-bytecode");
        ("uv", uv)
    } else {
        ("pip", pip_install(&settings, staging, user))
    };
    command
        .args(["--require-hashes", "--only-binary=:all:", "--no-deps"])
        .args(["-r", file_name, "--target"])
        .arg(staging.app())
        .envs(netrc(user));
    tool::run(name, command, staging).await?;

    // uv leaves its lock behind, writable by everyone.
    let uv_lock = staging.app().join(".lock");
    if uv_lock.exists() {
        fs_err::remove_file(uv_lock)?;
    }
    let launchers = staging.app().join("bin");
    Ok(repoint_launchers(
        &launchers,
        &staging.runtime(),
        &staging.final_runtime(),
    )?)
}

pub(super) async fn lock(
    wanted: &str,
    staging: &Staging,
    user: &UserEnv,
) -> Result<Packages, InstallError> {
    let mut prefix = staging.runtime();
    if !prefix.join(UV).is_file() {
        // Even told to take only wheels, pip builds a dependency that is named by its address.
        install(include_str!("uv.txt"), staging, user).await?;
        prefix = staging.app();
    }
    let file_name = "wanted.txt";
    fs_err::write(staging.scratch().join(file_name), wanted)?;
    let settings = PipSettings::read(staging, user).await?;
    let mut uv = uv_pip(&prefix, "compile", &settings, staging, user)?;
    uv.args([
        file_name,
        "--generate-hashes",
        "--only-binary=:all:",
        "--no-header",
        "--no-annotate",
    ])
    .envs(netrc(user));
    let output = tool::run("uv", uv, staging).await?;
    let requirements = String::from_utf8_lossy(&output.stdout).into_owned();
    check_pinned(&requirements)?;
    Ok(Packages::Python { requirements })
}

/// The version at which locked `requirements` hold a package.
pub(super) fn version_in(requirements: &str, name: &str) -> Option<String> {
    let mut pins = requirements.lines().filter_map(|it| it.split_once("=="));
    let (_, rest) = pins.find(|(package, _)| is_same_name(package, name))?;
    rest.split_whitespace().next().map(String::from)
}

/// PyPI tells neither case nor `-`, `_` and `.` apart.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let normal = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    normal(one) == normal(other)
}

fn netrc(user: &UserEnv) -> Option<(&'static str, PathBuf)> {
    Some((
        "NETRC",
        user.path("NETRC").or_else(|| user.in_home(".netrc"))?,
    ))
}

/// A requirements file can also hold options and addresses, which could bring in a source build.
fn check_pinned(requirements: &str) -> Result<(), InstallError> {
    let joined = requirements.replace("\\\n", " ");
    let loose = joined
        .lines()
        .map(str::trim)
        .find(|line| !(line.is_empty() || line.starts_with('#') || PINNED.is_match(line)));
    match loose {
        None => Ok(()),
        Some(line) => Err(InstallError::InvalidPins(format!(
            "{line:?} is not an exact version with hashes"
        ))),
    }
}

/// `uv pip COMMAND`, with the uv that is installed under `prefix`.
fn uv_pip(
    prefix: &Path,
    command: &str,
    settings: &PipSettings,
    staging: &Staging,
    user: &UserEnv,
) -> Result<Command, InstallError> {
    let config = staging.scratch().join("uv.toml");
    fs_err::write(&config, settings::uv_toml(settings, user)?)?;

    let mut uv = tool::command(&prefix.join(UV), staging, user);
    uv.args(["pip", command, "--system-certs"])
        .arg("--config-file")
        .arg(config)
        .arg("--python")
        .arg(staging.runtime().join(PYTHON))
        .envs(settings.uv_variables())
        .envs(user.select(settings::is_uv_network_variable));
    Ok(uv)
}

fn pip_install(settings: &PipSettings, staging: &Staging, user: &UserEnv) -> Command {
    let mut pip = pip(staging, user);
    pip.args(["install", "--compile", "--no-input", "--no-cache-dir"])
        .args(["--disable-pip-version-check", "--root-user-action=ignore"])
        // This value turns off every settings file, the machine's too.
        .env("PIP_CONFIG_FILE", "/dev/null")
        .envs(settings.pip_variables());
    pip
}

fn pip(staging: &Staging, user: &UserEnv) -> Command {
    let mut pip = tool::command(&staging.runtime().join(PYTHON), staging, user);
    pip.args(["-I", "-X", "utf8", "-m", "pip"]);
    pip
}

/// Launcher scripts name the Python that installed them, which is about to move.
fn repoint_launchers(launchers: &Path, from: &Path, to: &Path) -> io::Result<()> {
    if !launchers.is_dir() {
        return Ok(());
    }
    let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
    for entry in fs_err::read_dir(launchers)? {
        let entry = entry?;
        if entry.file_type()?.is_file()
            && let Ok(script) = String::from_utf8(fs_err::read(entry.path())?)
        {
            fs_err::write(entry.path(), script.replace(&*from, &to))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_exact_versions_with_hashes() {
        let hash = format!("--hash=sha256:{}", "a".repeat(64));
        let locked =
            format!("a-b==1.0 ; os_name != 'nt' \\\n    {hash} \\\n    {hash}\n    # via c\n");
        assert!(check_pinned(&locked).is_ok());

        for loose in [
            "a==1.0".to_owned(),
            "--no-binary :all:".to_owned(),
            format!("a>=1.0 {hash}"),
            format!("a @ file:///a.tar.gz {hash}"),
            format!("a==1.0 ; os_name != 'nt' --no-binary=a {hash}"),
        ] {
            assert!(check_pinned(&loose).is_err(), "{loose}");
        }
    }
}
