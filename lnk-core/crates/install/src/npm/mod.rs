//! Packages from an npm lock, installed by the release's own npm.

mod lock;
mod settings;

use link_plugin::manifest::Packages;
use tokio::process::Command;

pub(super) use self::lock::Lock;
use self::lock::Platform;
use super::staging::Staging;
use super::user_env::UserEnv;
use super::{InstallError, tool};

/// Run through the release's `node`, so that no shebang gets to choose another.
const NPM_CLI: &str = "lib/node_modules/npm/bin/npm-cli.js";

pub(super) async fn install(
    package_json: &str,
    lock_json: &str,
    staging: &Staging,
    user: &UserEnv,
) -> Result<(), InstallError> {
    let lock = Lock::parse(lock_json)?;
    let app = staging.app();
    let mut npm = npm_in_project(package_json, staging, user)?;
    npm.arg("ci");
    fs_err::write(app.join("package-lock.json"), lock_json)?;
    let output = tool::run("npm", npm, staging).await?;

    // npm reports success after failing to write a file, or to fetch an optional package.
    if String::from_utf8_lossy(&output.stderr).contains("TAR_ENTRY_ERROR") {
        return Err(tool::failure("npm", &output));
    }
    let missing: Vec<_> = lock
        .folders_for(&Platform::current())
        .into_iter()
        .filter(|folder| !app.join(folder).join("package.json").is_file())
        .map(str::to_owned)
        .collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(InstallError::Incomplete(missing))
    }
}

pub(super) async fn lock(
    package_json: &str,
    staging: &Staging,
    user: &UserEnv,
) -> Result<Packages, InstallError> {
    let mut npm = npm_in_project(package_json, staging, user)?;
    // To read a Git dependency npm would run its `prepare` script.
    npm.args([
        "install",
        "--package-lock-only",
        "--omit-lockfile-registry-resolved",
        "--allow-git=none",
    ]);
    tool::run("npm", npm, staging).await?;
    let lock = fs_err::read_to_string(staging.app().join("package-lock.json"))?;
    let lock = without_workspaces(lock);
    Lock::parse(&lock)?;
    Ok(Packages::Npm {
        package_json: package_json.into(),
        lock,
    })
}

/// npm copies each package's `workspaces` into the lock. They name folders of its makers' own
/// repository, and a lock that names any folder is refused.
fn without_workspaces(lock: String) -> String {
    let mut parsed: serde_json::Value = serde_json::from_str(&lock).unwrap_or_default();
    let packages = parsed.get_mut("packages").and_then(|it| it.as_object_mut());
    let removed = (packages.into_iter().flat_map(|all| all.values_mut()))
        .filter_map(|package| package.as_object_mut()?.shift_remove("workspaces"));
    match removed.count() {
        0 => lock,
        _ => format!("{parsed:#}\n"),
    }
}

fn npm_in_project(
    package_json: &str,
    staging: &Staging,
    user: &UserEnv,
) -> Result<Command, InstallError> {
    let (app, runtime) = (staging.app(), staging.runtime());
    fs_err::create_dir(&app)?;
    fs_err::write(app.join("package.json"), package_json)?;
    // npm reads this as the user's file, because scratch is its home.
    fs_err::write(staging.scratch().join(".npmrc"), settings::npmrc(user)?)?;

    let mut npm = tool::command(&runtime.join("bin/node"), staging, user);
    npm.arg(runtime.join(NPM_CLI))
        .args(["--ignore-scripts", "--loglevel=warn"])
        .args(["--no-audit", "--no-fund", "--no-update-notifier"])
        .envs(user.select(settings::is_network_variable))
        .env("NODE_USE_SYSTEM_CA", "1")
        .current_dir(&app);
    Ok(npm)
}
