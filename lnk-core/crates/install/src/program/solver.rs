//! Choosing the conda packages that a program needs. A pinned micromamba does that, and only that.

use std::convert::Infallible;
use std::path::PathBuf;

use link_plugin::manifest::CondaPackage;
use lnk_agent::config::Program;
use serde::Deserialize;
use serde_json::json;

use crate::pins::{Pins, for_this_platform};
use crate::progress::Progress;
use crate::staging::{InstallLock, Staging};
use crate::user_env::UserEnv;
use crate::{InstallError, Installer, conda, tool};

/// One lock for all programs, so that a mistyped name leaves no file behind.
pub(super) const INSTALL_LOCK: &str = "program";
/// In the Store: the channel's index, which is large and seldom changes much.
pub(super) const INDEX_CACHE: &str = ".conda-index";
const SOLVER: &str = "micromamba";

/// What `micromamba create --json` prints.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    actions: Actions,
    log_history: Vec<LogLine>,
    solver_problems: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Actions {
    #[serde(default, rename = "LINK")]
    link: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct LogLine {
    message: String,
}

/// The program's package and all its dependencies, by name.
pub(super) async fn solve(
    installer: &Installer<'_>,
    program: &Program,
) -> Result<Vec<CondaPackage>, InstallError> {
    let (root, solver) = (&installer.store.root, install(installer).await?);
    let progress = Progress::new(installer.ui, program.to_string());
    let lock = InstallLock::acquire(root, INSTALL_LOCK, &progress).await?;
    // It is never committed.
    let staging = Staging::create(lock, root).await?;
    progress.step("choosing its packages");

    let user = UserEnv::of_this_process();
    // In a file, since a mirror's address can hold a password. JSON is also YAML.
    let settings = staging.scratch().join("condarc");
    let mut values = json!({"channels": [conda::channel(&user, root)?.base_url.url()]});
    if let Some(bundle) = (user.path("SSL_CERT_FILE")).or(openssl_probe::probe().cert_file) {
        values["ssl_verify"] = json!(bundle);
    }
    fs_err::write(&settings, values.to_string())?;

    let version = program.version.as_ref().map(|it| format!("={it}"));
    let mut command = tool::command(&solver, &staging, &user);
    command
        .args(["create", "--dry-run", "--yes", "--json", "--rc-file"])
        .arg(settings)
        .arg("--root-prefix")
        .arg(root.join(INDEX_CACHE))
        .arg("--prefix")
        .arg(staging.runtime())
        .arg(format!("{}{}", program.name, version.unwrap_or_default()))
        // A sandbox has no graphics card, whatever the machine has.
        .env("CONDA_OVERRIDE_CUDA", "");
    let output = tool::output(SOLVER, command, &staging).await?;
    let outcome: Outcome = serde_json::from_slice(&output.stdout).unwrap_or_default();
    if !output.status.success() {
        return Err(outcome.failure().unwrap_or(tool::failure(SOLVER, &output)));
    }
    let packages = outcome.actions.link.into_iter().map(package);
    let mut packages = packages.collect::<Result<Vec<_>, _>>()?;
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(packages)
}

impl Outcome {
    fn failure(&self) -> Option<InstallError> {
        let last = self.log_history.last()?;
        if self.solver_problems.is_empty() {
            return Some(InstallError::Download {
                what: "conda-forge's index".into(),
                source: last.message.as_str().into(),
            });
        }
        let messages = self.log_history.iter().map(|line| &line.message);
        Some(InstallError::Tool {
            tool: SOLVER,
            source: messages.max_by_key(|it| it.len())?.as_str().into(),
        })
    }
}

fn package(mut record: serde_json::Value) -> Result<CondaPackage, InstallError> {
    if record.is_object() && record["depends"].is_null() {
        record["depends"] = json!([]);
    }
    serde_json::from_value(record).map_err(|error| InstallError::InvalidLock(error.to_string()))
}

/// Returns the solver's executable.
async fn install(installer: &Installer<'_>) -> Result<PathBuf, InstallError> {
    let runtimes = serde_json::from_str(include_str!("micromamba.json"));
    let runtime = for_this_platform(SOLVER, runtimes.expect("the committed pins are valid"))?;
    let pins = Pins {
        name: SOLVER,
        release: "2",
        runtime: Some(&runtime),
        packages: None,
    };
    let folder = installer.store.root.join(pins.folder_name());
    if !fs_err::exists(&folder)? {
        let finish = async |_: &_| Ok::<_, Infallible>(());
        installer.build(SOLVER, &pins, &folder, finish).await?;
    }
    Ok(folder.join("runtime/bin").join(SOLVER))
}
