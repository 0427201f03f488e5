//! The last step of a program's install. Whatever it runs has a sandbox with no network, which can
//! write only the program's own folder.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::Duration;

use link_plugin::skills::children;
use lnk_agent::config::{Program, Registry};
use lnk_agent::ui::Ui;
use lnk_harness::sandbox::{SandboxError, Sandboxer};
use sandbox_profiles::Policy;

use crate::bundle::compile_python_library;

const SCRIPT_TIME: Duration = Duration::from_secs(600);
/// Runs the install scripts of the package `$2`, in the folder `$1`. With Node's headers at hand,
/// a native module builds without a download.
const NPM_REBUILD: &str = r#"cd "$1/app" && PATH="$1/runtime/bin:$PATH" npm_config_nodedir="$1/runtime" \
    exec node "$1/runtime/lib/node_modules/npm/bin/npm-cli.js" rebuild --offline --loglevel=error -- "$2""#;
const NPM_NOISE: [&str; 4] = ["code ", "path ", "command ", "A complete log"];
/// Has the program's Python find its packages, so that its children inherit no `PYTHONPATH`.
const SITE_HOOK: &str =
    "import os, site, sys; site.addsitedir(os.path.join(os.path.dirname(sys.prefix), 'app'))\n";

#[derive(Debug, thiserror::Error)]
pub(super) enum FinishError {
    #[error("its install script, which Link runs without a network, said: {0}")]
    Script(String),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl FinishError {
    /// Leaves out npm's own words, which name files that go with the failed install.
    fn of_script(error: SandboxError) -> Self {
        let SandboxError::Failed { stderr, .. } = &error else {
            return error.into();
        };
        let lines = stderr.split("npm error ");
        let own = lines.filter(|line| !NPM_NOISE.iter().any(|noise| line.starts_with(noise)));
        Self::Script(String::from_iter(own).trim().into())
    }
}

/// `scripted` are the npm packages that have an install script.
pub(super) async fn run(
    sandboxer: &Sandboxer,
    ui: &dyn Ui,
    program: &Program,
    scripted: &[String],
    staged: &Path,
) -> Result<(), FinishError> {
    match program.registry {
        Registry::Conda => {}
        Registry::Npm => {
            // Most such scripts only speed a package up, or build a part that it can do without.
            for name in scripted.iter().filter(|name| **name != program.name) {
                if run_npm_script(sandboxer, name, staged).await.is_err() {
                    ui.warn(&format!(
                        "the install script of {name} failed, so {program} may lack a feature"
                    ));
                }
            }
            if scripted.contains(&program.name) {
                let own = run_npm_script(sandboxer, &program.name, staged).await;
                own.map_err(FinishError::of_script)?;
            }
        }
        Registry::Pypi => {
            compile_python_library(sandboxer, staged).await?;
            let libraries = children(&staged.join("runtime/lib"))?.into_values();
            let sites = libraries.map(|library| library.join("site-packages"));
            for site in sites.filter(|site| site.is_dir()) {
                fs_err::write(site.join("app.pth"), SITE_HOOK)?;
            }
        }
    }
    Ok(())
}

async fn run_npm_script(
    sandboxer: &Sandboxer,
    package: &str,
    staged: &Path,
) -> Result<(), SandboxError> {
    let home = tempfile::Builder::new()
        .prefix(".home")
        .tempdir_in(staged)?;
    let policy = Policy {
        write: vec![staged.into()],
        ..Policy::default()
    };
    let [flag, script, name, package] = ["-c", NPM_REBUILD, "sh", package].map(OsStr::new);
    let args = [flag, script, name, staged.as_os_str(), package];
    let shell = Path::new("/bin/sh");
    let ran = sandboxer.output(policy, shell, &args, home.path(), SCRIPT_TIME);
    ran.await.map(drop)
}
