//! Link's plugin for OpenClaw.

mod doctor;
mod gateway;
mod guard;
mod jobs;
mod jsonc;
mod manifest;
mod memory;
mod program;
mod provider;
mod refresh;
mod release;
mod sessions;
mod settings;
mod shell;
mod stray;
mod stray_model;
mod tools;
mod unusable;
mod workspace;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use link_plugin::asp::{
    Capabilities, Imported, Kind, Omission, RelativeName, Skill, Skills, State,
};
use link_plugin::imposed::Setting;
use link_plugin::manifest::HarnessManifest;
use link_plugin::process::{self, RunError};
use link_plugin::setup::{Configure, Opened, Place, Thread};
use link_plugin::stray::Stray;
use link_plugin::{Agent, AgentError, Harness, carry};
use tokio::process::Child;

use crate::gateway::Gateway;
use crate::program::Program;
use crate::settings::Settings;
use crate::tools::Tools;
use crate::workspace::Workspace;

pub fn main() -> ExitCode {
    link_plugin::run::<OpenClaw>(env!("CARGO_PKG_VERSION"))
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
    Pins(#[source] serde_json::Error),
    #[error("cannot read {}", path.display())]
    Settings { path: PathBuf, source: jsonc::Error },
    #[error("cannot use OpenClaw's record of where its memory came from")]
    Guard(#[from] rusqlite::Error),
    #[error("Link gave OpenClaw's gateway no port")]
    NoPort,
    #[error("another program is listening on port {0}, which was meant for OpenClaw's gateway")]
    Stranger(u16),
    #[error("OpenClaw's gateway ended ({status}): {last_words}")]
    GatewayExited {
        status: ExitStatus,
        last_words: String,
    },
    #[error("OpenClaw's gateway was not ready after five minutes")]
    GatewayTimeout,
}

struct OpenClaw {
    place: Place,
    program: Program,
    gateway: Gateway,
    settings: Settings,
    workspace: Workspace,
}

impl Harness for OpenClaw {
    type Error = Error;

    fn manifests() -> Result<Vec<HarnessManifest>, Error> {
        Ok(vec![manifest::manifest().map_err(Error::Pins)?])
    }

    async fn finish_install(release: &Path) -> Result<(), Error> {
        // The first run completes OpenClaw's own post-install step, without which a read-only
        // release does not start.
        Ok(process::run("OpenClaw", program::bare(release).arg("--version")).await?)
    }

    fn new(place: Place) -> Result<Self, Error> {
        Ok(Self {
            program: Program::new(&place),
            gateway: Gateway::new(place.port.ok_or(Error::NoPort)?),
            settings: Settings::new(&place),
            workspace: Workspace::new(&place),
            place,
        })
    }

    fn environment(place: &Place) -> Result<Vec<(String, OsString)>, Error> {
        Ok(program::shell_environment(place)?)
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            export: vec![
                Kind::Sessions,
                Kind::Persona,
                Kind::Instructions,
                Kind::Skills,
                Kind::Memory,
                Kind::Tools,
            ],
            import: vec![
                Kind::Persona,
                Kind::Instructions,
                Kind::Skills,
                Kind::Memory,
            ],
        }
    }

    async fn configure(&self, setup: Configure) -> Result<(), Error> {
        doctor::note_new_home(&self.place)?;
        self.settings.apply(&setup.model)?;
        self.workspace.seed(&setup.agent)?;
        if doctor::run_if_due(&self.place, &self.program).await? {
            self.settings.apply(&setup.model)?;
        }
        Tools::new(&self.place, &self.settings).set(&setup.tools)
    }

    fn imposed(&self, setup: &Configure) -> Result<Vec<Setting>, Error> {
        self.settings.imposed(&setup.model)
    }

    fn revision(&self) -> Option<String> {
        memory::revision(&self.workspace)
    }

    async fn export(&self, kinds: &[Kind], _: &Agent) -> Result<State, Error> {
        let mut state = State::default();
        let omissions = &mut state.omissions;
        for kind in kinds {
            match kind {
                Kind::Sessions => state.sessions = Some(sessions::export(&self.place)?),
                Kind::Persona => state.persona = Some(self.workspace.persona()?),
                Kind::Instructions => state.instructions = Some(self.workspace.instructions()?),
                Kind::Memory => state.memory = Some(memory::export(&self.workspace, omissions)?),
                Kind::Skills => {
                    let mut own = Vec::new();
                    for folder in self.workspace.skill_folders() {
                        for mut skill in carry::skills(&folder, omissions)? {
                            // The workspace's comes first, and is the one that OpenClaw uses.
                            if own.iter().any(|first: &Skill| first.name == skill.name) {
                                skill.name = RelativeName::new(format!("{}-managed", skill.name))
                                    .map_err(io::Error::other)?;
                            }
                            own.push(skill);
                        }
                    }
                    state.skills = Some(Skills { own, folder: None });
                }
                Kind::Tools => match Tools::new(&self.place, &self.settings).users_own() {
                    Ok(tools) => state.tools = Some(tools),
                    Err(error) => omissions.push(Omission {
                        kind: *kind,
                        reason: link_plugin::describe(&error),
                    }),
                },
            }
        }
        Ok(state)
    }

    async fn import(&self, state: State) -> Result<Imported, Error> {
        let mut imported = Imported::default();
        if state.sessions.is_some() {
            let reason = "OpenClaw has no way to take a conversation in".into();
            imported.not_taken.push(Omission {
                kind: Kind::Sessions,
                reason,
            });
        }
        // A home that OpenClaw has not made yet must stay new, or it would be taken for an old one.
        let Some(model) = self.place.model()? else {
            return Ok(imported);
        };
        let mut displaced = String::new();
        if let Some(carried) = &state.memory {
            displaced = memory::import(
                &self.workspace,
                carried,
                settings::file_cap(&model),
                &mut imported.not_taken,
            )?;
            imported.taken.push(Kind::Memory);
        }
        if let Some(persona) = &state.persona {
            self.workspace.set_persona(persona)?;
            imported.taken.push(Kind::Persona);
        }
        if let Some(instructions) = &state.instructions {
            self.workspace.set_instructions(instructions, &displaced)?;
            imported.taken.push(Kind::Instructions);
        }
        if let Some(skills) = &state.skills {
            self.settings.set_skills_folder(skills.folder.as_deref())?;
            let is_changed = refresh::note_changes(&self.place.home, skills.folder.as_deref())?;
            if is_changed && self.gateway.is_running() {
                tokio::time::sleep(refresh::NOTICE_TIME).await;
            }
            imported.taken.push(Kind::Skills);
        }
        Ok(imported)
    }

    fn read_stray(&self, folder: &Path) -> Result<Stray, Error> {
        stray::read(&self.place, folder)
    }

    async fn launch(&self) -> Result<Child, Error> {
        let (mut gateway, mut bridge) = (self.program.gateway(), self.program.bridge()?);
        gateway.envs(shell::install(&self.place)?);
        self.gateway.start(&mut gateway, &mut bridge).await
    }

    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<Opened, Error> {
        let request = sessions::request(thread, self.place.files.clone());
        let opened = agent.peer(self).await?.call(&request).await;
        Ok(opened.map_err(AgentError::from)?.session_id.into())
    }

    async fn broken(&self) -> Error {
        self.gateway.exited().await
    }

    async fn stop(&self) {
        self.gateway.stop().await;
    }
}

#[cfg(test)]
fn scratch_place(root: &Path) -> Place {
    Place {
        harness: manifest::NAME.into(),
        home: root.join("home"),
        release: root.join("release"),
        files: root.join("files"),
        port: Some(1),
    }
}
