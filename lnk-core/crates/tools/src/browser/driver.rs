//! One life of the browser: Playwright and Chromium in a sandbox of their own, joined by pipes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::activity::Recorder;
use lnk_agent::config::Network;
use lnk_agent::secrets::SecretStore;
use lnk_agent::sync::unblock;
use lnk_agent::text::{excerpt, redact};
use lnk_agent::ui::Ui;
use lnk_agent::{Agent, Settings};
use lnk_harness::sandbox::{Launch, SandboxedProcess, Sandboxer, Servers};
use lnk_net::egress::{Asker, Rules};
use sandbox_profiles::Policy;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::chromium;
use super::error::BrowserError;
use super::transfers::{Download, MAX_FILE_BYTES, Transfers};
use crate::rpc::Client;
use crate::{Bundle, stdio};

macro_rules! scripts {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("driver/", $name)))),*] };
}

const SCRIPTS: [(&str, &str); 10] = scripts!(
    "main.cjs",
    "activity.cjs",
    "cookies.cjs",
    "downloads.cjs",
    "owner.cjs",
    "render.cjs",
    "steps.cjs",
    "tab.cjs",
    "tabs.cjs",
    "wait.cjs"
);
/// Longer than any limit of the driver's own, so only a driver that hangs reaches it.
const CALL_TIME: Duration = Duration::from_secs(150);
const STOP_TIME: Duration = Duration::from_secs(5);
const MAX_MESSAGE_CHARS: usize = 500;

/// Whose browser it is, and what that may reach.
#[derive(Clone)]
pub struct BrowserSandbox {
    pub sandboxer: Sandboxer,
    pub agent: Agent,
    pub settings: Settings,
    pub asker: Asker,
    pub activity: Recorder,
}

impl BrowserSandbox {
    /// Returns the folder of Node and Playwright.
    pub async fn install(&self, ui: &dyn Ui) -> Result<PathBuf, BrowserError> {
        if self.settings.current().network == Network::None {
            return Err(BrowserError::NoNetwork);
        }
        let package = include_str!("pins/package.json");
        let bundle = Bundle::node("browser", package, include_str!("pins/package-lock.json"));
        Ok(bundle.install(&self.sandboxer, ui).await?)
    }

    fn launch(&self, bundle: &Path, executables: &[PathBuf]) -> Result<Launched, BrowserError> {
        self.agent.check_present()?;
        let folder = self.agent.private().join("browser");
        let lock = lock(&folder)?;
        let scripts = folder.join("driver");
        for (name, text) in SCRIPTS {
            self.agent.write(&scripts.join(name), text)?;
        }
        // Node would look in the user's own `node_modules` before any folder in `NODE_PATH`.
        let packages = scripts.join("node_modules");
        link_plugin::files::remove(&packages)?;
        fs_err::os::unix::fs::symlink(bundle.join("app/node_modules"), packages)?;
        let transfers = Transfers::new(folder.join("transfers"), self.agent.files())?;
        // Cookies are credentials, so they stay out of the agent's folder and its copies.
        let home = SecretStore::of(&self.sandboxer.layout, &self.agent)?.section("browser");
        home.make_folder()?;
        let home = home.folder();

        let installations = executables
            .iter()
            .filter_map(|it| chromium::installation(it));
        let launch = Launch {
            program: bundle.join("runtime/bin/node").into(),
            args: vec![scripts.join("main.cjs").into()],
            env: vec![("NODE_COMPILE_CACHE".into(), home.join("compiled").into())],
            path: Vec::new(),
            home: home.into(),
            cwd: home.into(),
            launcher: self.sandboxer.launcher(Stdio::piped)?,
            policy: Policy {
                read: installations.chain([bundle.into(), scripts]).collect(),
                write: vec![transfers.folder().into()],
                ..Policy::default()
            },
        };
        let rules = Rules::new(
            &self.sandboxer.layout,
            Some(self.settings.clone()),
            Some(self.asker.clone()),
        )
        .recorded_in(&self.activity);
        let config = self.settings.current();
        let sandboxer = self.sandboxer.for_agent(&self.agent, &config);
        Ok(Launched {
            sandboxed: sandboxer.launch(launch, Servers::proxy(rules))?,
            profile: home.join("profile"),
            transfers,
            lock,
        })
    }
}

/// The supervisor and a sign-in take turns with the profile. The kernel frees this after a kill.
fn lock(folder: &Path) -> Result<File, BrowserError> {
    fs_err::create_dir_all(folder)?;
    let file = fs_err::File::create(folder.join("lock"))?.into_file();
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(BrowserError::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

struct Launched {
    sandboxed: SandboxedProcess,
    profile: PathBuf,
    transfers: Transfers,
    lock: File,
}

/// Dropping it kills the browser.
pub struct Driver {
    client: Client,
    sandboxed: SandboxedProcess,
    pub transfers: Transfers,
    lock: File,
}

impl Driver {
    /// `bundle` is what [`BrowserSandbox::install`] returned.
    pub async fn start(sandbox: &BrowserSandbox, bundle: &Path) -> Result<Arc<Self>, BrowserError> {
        let executables = chromium::executables(&sandbox.sandboxer.layout);
        let command = chromium::install_command(bundle);
        if executables.is_empty() {
            return Err(BrowserError::NoChromium { command });
        }
        let (sandbox, bundle, tried) = (sandbox.clone(), bundle.to_owned(), executables.clone());
        let Launched {
            mut sandboxed,
            profile,
            transfers,
            lock,
        } = unblock(move || sandbox.launch(&bundle, &tried)).await?;
        let (stdin, stdout, stderr) = sandboxed.process.take_pipes()?;
        tokio::spawn(stdio::read_lines(stderr, |line| {
            tracing::info!("browser: {}", excerpt(&redact(line), MAX_MESSAGE_CHARS));
        }));
        let options = json!({
            "executables": executables,
            "profile": profile,
            "transfers": transfers.folder(),
            "maxFileBytes": MAX_FILE_BYTES,
        });
        let driver = Self {
            client: stdio::client(stdin, stdout, ()),
            sandboxed,
            transfers,
            lock,
        };
        match driver.call("start", options).await {
            Ok(()) => Ok(Arc::new(driver)),
            Err(BrowserError::Step(cause)) => Err(BrowserError::Start { cause, command }),
            Err(BrowserError::Stopped) => Err(BrowserError::DriverFailed),
            Err(error) => Err(error),
        }
    }

    pub fn is_running(&self) -> bool {
        self.client.why_closed().is_none()
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> Result<T, BrowserError> {
        match timeout(CALL_TIME, self.client.call(method, params)).await {
            Ok(Ok(result)) => Ok(serde_json::from_value(result).map_err(io::Error::from)?),
            Ok(Err(error)) if error.message.contains("ERR_TUNNEL_CONNECTION_FAILED") => {
                Err(BrowserError::Unreachable)
            }
            Ok(Err(error)) if self.is_running() => Err(BrowserError::Step(excerpt(
                &redact(&error.message),
                MAX_MESSAGE_CHARS,
            ))),
            Ok(Err(_)) | Err(_) => {
                self.sandboxed.process.end(Duration::ZERO).await;
                Err(BrowserError::Stopped)
            }
        }
    }

    /// Lets Chromium write its profile, saves the last downloads, and leaves no process.
    pub async fn stop(&self) {
        let left = timeout(STOP_TIME, self.call::<Vec<Download>>("stop", json!({}))).await;
        self.sandboxed.process.end(Duration::ZERO).await;
        let left = left.ok().and_then(Result::ok).unwrap_or_default();
        let transfers = self.transfers.clone();
        unblock(move || {
            for download in &left {
                tracing::info!("browser: {}", transfers.deliver(download));
            }
            transfers.clear().ok();
        })
        .await;
        self.lock.unlock().ok();
    }
}
