//! The fake harness's plugin.

use std::io;
use std::path::Path;
use std::process::Stdio;

use link_plugin::acp::schema::SessionId;
use link_plugin::asp::{Capabilities, Imported, Kind, State};
use link_plugin::manifest::{Dialect, Grants, HarnessManifest, Install, ModelNeeds};
use link_plugin::setup::{Configure, Place, Thread};
use link_plugin::{Agent, AgentError, Harness, files};
use tokio::process::{Child, Command};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
}

pub struct Fake(Place);

impl Harness for Fake {
    type Error = Error;

    fn manifests() -> Result<Vec<HarnessManifest>, Error> {
        let dialects = vec![
            Dialect::OpenaiChat,
            Dialect::AnthropicMessages,
            Dialect::OpenaiResponses,
        ];
        Ok(vec![HarnessManifest {
            name: "fake".into(),
            title: "Fake".into(),
            release: "1.0".into(),
            install: Install::default(),
            grants: Grants {
                port: true,
                ..Grants::default()
            },
            model: ModelNeeds {
                dialects,
                min_window: 1000,
            },
        }])
    }

    async fn finish_install(release: &Path) -> Result<(), Error> {
        Ok(std::fs::write(release.join("finished"), "")?)
    }

    fn new(place: Place) -> Result<Self, Error> {
        Ok(Self(place))
    }

    fn place(&self) -> &Place {
        &self.0
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            export: Vec::new(),
            import: vec![Kind::Persona, Kind::Instructions, Kind::Skills],
        }
    }

    async fn configure(&self, _: Configure) -> Result<(), Error> {
        Ok(())
    }

    async fn export(&self, _: &[Kind], _: &Agent) -> Result<State, Error> {
        Ok(State::default())
    }

    async fn import(&self, state: State) -> Result<Imported, Error> {
        let documents = [state.persona, state.instructions]
            .into_iter()
            .flatten()
            .flatten();
        files::write(
            &self.0.home.join("PROMPT.md"),
            Vec::from_iter(documents.map(|document| document.text)).join("\n"),
        )?;
        Ok(Imported::default())
    }

    async fn launch(&self) -> Result<Child, Error> {
        let script = self.0.home.join("on-start");
        if script.exists()
            && !Command::new("bash")
                .arg(script)
                .stdin(Stdio::null())
                .stdout(io::stderr())
                .status()
                .await?
                .success()
        {
            std::process::exit(1);
        }
        let mut command = Command::new(std::env::current_exe()?);
        Ok(command
            .arg("acp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?)
    }

    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<SessionId, Error> {
        agent.peer(self).await?;
        let session = hex::encode(&thread.name);
        if thread.scratch {
            files::remove(&self.0.home.join("sessions").join(&session))?;
        }
        Ok(session.into())
    }

    async fn stop(&self) {
        if self.0.home.join("stubborn").exists() {
            std::future::pending::<()>().await;
        }
    }
}
