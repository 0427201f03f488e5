//! Link's plugin for Hermes.

mod layout;
mod manifest;
mod memory;
mod python;
mod settings;
mod soul;
mod state;
mod stray;
mod struck;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use link_plugin::asp::{Capabilities, Imported, Kind, State};
use link_plugin::imposed::Setting;
use link_plugin::manifest::HarnessManifest;
use link_plugin::process::RunError;
use link_plugin::setup::{Configure, Opened, Place, Thread};
use link_plugin::stray::Stray;
use link_plugin::{Agent, AgentError, Harness, runtime};
use tokio::process::Child;

pub fn main() -> ExitCode {
    link_plugin::run::<Hermes>(env!("CARGO_PKG_VERSION"))
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("the plugin's pins are damaged")]
    Pins,
    #[error("cannot read {}", path.display())]
    Settings {
        path: PathBuf,
        source: Box<serde_saphyr::Error>,
    },
    #[error("Hermes's Python gave a malformed answer")]
    Answer(#[from] serde_json::Error),
}

struct Hermes {
    place: Place,
}

impl Harness for Hermes {
    type Error = Error;

    fn manifests() -> Result<Vec<HarnessManifest>, Error> {
        Ok(vec![manifest::manifest()?])
    }

    async fn finish_install(release: &Path) -> Result<(), Error> {
        Ok(runtime::compile_python_library(release).await?)
    }

    fn new(place: Place) -> Result<Self, Error> {
        Ok(Self { place })
    }

    fn environment(place: &Place) -> Result<Vec<(String, OsString)>, Error> {
        Ok(python::environment(place))
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn capabilities(&self) -> Capabilities {
        let import = vec![
            Kind::Sessions,
            Kind::Persona,
            Kind::Instructions,
            Kind::Skills,
            Kind::Memory,
        ];
        Capabilities {
            export: [&import[..], &[Kind::Tools]].concat(),
            import,
        }
    }

    async fn configure(&self, setup: Configure) -> Result<(), Error> {
        settings::apply(&self.place, &setup.model, &setup.tools)
    }

    fn imposed(&self, setup: &Configure) -> Result<Vec<Setting>, Error> {
        settings::imposed(&self.place, &setup.model)
    }

    fn revision(&self) -> Option<String> {
        state::revision(self.place())
    }

    async fn export(&self, kinds: &[Kind], _: &Agent) -> Result<State, Error> {
        Ok(state::export(&self.place, kinds).await)
    }

    async fn import(&self, state: State) -> Result<Imported, Error> {
        state::import(&self.place, state).await
    }

    fn read_stray(&self, folder: &Path) -> Result<Stray, Error> {
        Ok(stray::read(folder)?)
    }

    async fn launch(&self) -> Result<Child, Error> {
        let mut server = python::module(&self.place, "server")?;
        server.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(python::spawn(&mut server)?)
    }

    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<Opened, Error> {
        // The launcher finds the thread's session, and replays none of it.
        let request = thread.request(self.place.files.clone());
        let opened = agent.peer(self).await?.call(&request).await;
        Ok(opened.map_err(AgentError::from)?.session_id.into())
    }
}

/// With no release, as when Hermes is broken.
#[cfg(test)]
fn scratch_place(root: &Path) -> Place {
    Place {
        harness: manifest::NAME.into(),
        home: root.join("home"),
        release: root.join("release"),
        files: root.join("files"),
        port: None,
    }
}
