//! The fake harness's plugin.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;

use link_plugin::acp::schema::SessionId;
use link_plugin::asp::{Capabilities, Imported, Kind, State};
use link_plugin::manifest::{Dialect, Grants, HarnessManifest, Install, ModelNeeds};
use link_plugin::setup::{Configure, Opened, Place, Thread};
use link_plugin::{Agent, AgentError, Harness, files};
use tokio::process::{Child, Command};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
}

/// A test moves the pin by appending `@` and three characters to a copy of this executable.
fn pinned_release() -> String {
    let (file, mut tail) = (
        std::fs::File::open(std::env::current_exe().unwrap()).unwrap(),
        [0; 4],
    );
    file.read_exact_at(&mut tail, file.metadata().unwrap().len() - 4)
        .unwrap();
    String::from_utf8_lossy(tail.strip_prefix(b"@").unwrap_or(b"1.0")).into()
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
        let manifest = |name: &str, title: &str, min_window| HarnessManifest {
            name: name.into(),
            title: title.into(),
            release: pinned_release(),
            state_folder: Some("sessions".into()),
            bundled_skills: None,
            disposable: vec!["logs".into()],
            install: Install::default(),
            grants: Grants {
                port: true,
                ..Grants::default()
            },
            footprint: crate::stray::footprint(name),
            model: ModelNeeds {
                dialects: dialects.clone(),
                min_window,
            },
        };
        // Under the name of one API, such as `lnk-openai-chat`, it speaks only that.
        let program = std::env::current_exe()?;
        let program = program.file_name().unwrap().to_string_lossy();
        let name = program.trim_start_matches("lnk-");
        if let Ok(dialect) = serde_json::from_value(name.into()) {
            let mut only = manifest(name, name, 1000);
            only.model.dialects = vec![dialect];
            return Ok(vec![only]);
        }
        Ok(vec![
            manifest("fake", "Fake", 1000),
            manifest("other", "Other", 64_000),
        ])
    }

    async fn finish_install(release: &Path) -> Result<(), Error> {
        Ok(std::fs::write(release.join("finished"), "")?)
    }

    fn new(place: Place) -> Result<Self, Error> {
        // Not every sandbox that it serves in has a home to write.
        std::fs::create_dir(place.home.join("sessions")).ok();
        Ok(Self(place))
    }

    fn place(&self) -> &Place {
        &self.0
    }

    fn capabilities(&self) -> Capabilities {
        let mut import = vec![
            Kind::Persona,
            Kind::Instructions,
            Kind::Skills,
            Kind::Memory,
        ];
        let export = [&import[..], &[Kind::Sessions, Kind::Tools]].concat();
        import.extend((self.0.harness == "other").then_some(Kind::Sessions));
        Capabilities { export, import }
    }

    async fn configure(&self, _: Configure) -> Result<(), Error> {
        Ok(())
    }

    fn revision(&self) -> Option<String> {
        crate::state::revision(&self.0)
    }

    async fn export(&self, kinds: &[Kind], agent: &Agent) -> Result<State, Error> {
        if kinds.contains(&Kind::Sessions) {
            agent.peer(self).await?;
        }
        Ok(crate::state::export(&self.0, kinds)?)
    }

    async fn import(&self, state: State) -> Result<Imported, Error> {
        Ok(crate::state::import(&self.0, state)?)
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

    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<Opened, Error> {
        agent.peer(self).await?;
        let session = hex::encode(&thread.name);
        if thread.scratch {
            files::remove(&self.0.home.join("sessions").join(&session))?;
        }
        Ok(SessionId::from(session).into())
    }

    async fn stop(&self) {
        if self.0.home.join("stubborn").exists() {
            std::future::pending::<()>().await;
        }
    }
}
