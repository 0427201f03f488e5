//! Link's plugin for any ACP agent that a TOML manifest describes.

mod briefing;
mod recipe;
mod sessions;
mod settings;
mod shipped;
mod state;
mod template;
mod threads;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::{env, io};

use link_plugin::asp::{Capabilities, Imported, Kind, State};
use link_plugin::imposed::{self, Setting};
use link_plugin::manifest::{Description, HarnessManifest};
use link_plugin::process::{self, RunError};
use link_plugin::setup::{Configure, Opened, Place, Thread, var};
use link_plugin::{Agent, AgentError, Harness, carry, files, runtime};
use serde_json::{Map, Value, json};
use tokio::process::{Child, Command};

use crate::recipe::Recipe;
use crate::sessions::{Client, Sessions};
use crate::shipped::Shipped;
use crate::state::Home;
use crate::template::Values;

pub fn main() -> ExitCode {
    link_plugin::run::<AcpHarness>(env!("CARGO_PKG_VERSION"))
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Recipe(#[from] recipe::Error),
    #[error(transparent)]
    Template(#[from] template::Unknown),
    #[error("this plugin has no harness named {0}")]
    NoSuchHarness(String),
    #[error("Link has not said which model to use")]
    NoModel,
    #[error("cannot run {program}")]
    Spawn { program: String, source: io::Error },
    #[error("the harness answered session/new without a sessionId")]
    NoSession,
}

struct AcpHarness {
    place: Place,
    recipe: Recipe,
    origin: Origin,
    sessions: Sessions,
    /// The MCP servers that Link fronts, as `session/new` takes them.
    mcp_servers: RefCell<Vec<Value>>,
}

enum Origin {
    Shipped(&'static Shipped),
    /// The user's, with the folder that holds its files.
    Added(PathBuf),
}

impl AcpHarness {
    fn home(&self) -> Home<'_> {
        Home {
            recipe: &self.recipe,
            place: &self.place,
        }
    }

    fn here(&self) -> PathBuf {
        match &self.origin {
            Origin::Shipped(_) => self.place.records().join("files"),
            Origin::Added(folder) => folder.clone(),
        }
    }

    fn values(&self) -> Result<Values, Error> {
        let model = self.place.model()?.ok_or(Error::NoModel)?;
        Ok(Values::new(&self.recipe, &self.place, &self.here(), &model))
    }

    /// Each settings file, with Link's keys in it.
    fn settings(&self) -> Result<Vec<(&str, Value)>, Error> {
        let (values, files) = (self.values()?, self.recipe.settings.iter());
        files
            .map(|(file, keys)| Ok((file.as_str(), values.fill(&json!(keys))?)))
            .collect()
    }
}

impl Harness for AcpHarness {
    type Error = Error;

    const DESCRIBES: &[&str] = &["toml"];
    // Whatever such a harness does, it does inside the sandbox.
    const APPROVES_ALL: bool = true;

    fn manifests() -> Result<Vec<HarnessManifest>, Error> {
        shipped::ALL
            .iter()
            .map(|shipped| Ok(shipped.harness()?))
            .collect()
    }

    fn describe(file: &Path) -> Result<Description, Error> {
        Ok(Recipe::read(file)?.describe())
    }

    async fn finish_install(release: &Path) -> Result<(), Error> {
        if release.join("runtime/bin/python3").exists() {
            runtime::compile_python_library(release).await?;
            let mut python = runtime::python_command(release);
            python.args(["-c", include_str!("../python/find_packages.py")]);
            process::run("Python", &mut python).await?;
        }
        Ok(())
    }

    fn new(place: Place) -> Result<Self, Error> {
        let (recipe, origin) = if let Some(file) = env::var_os(var::DESCRIPTION).map(PathBuf::from)
        {
            (
                Recipe::read(&file)?,
                Origin::Added(file.parent().unwrap_or(&file).into()),
            )
        } else {
            let shipped = shipped::ALL
                .iter()
                .find(|shipped| shipped.name == place.harness);
            let shipped = shipped.ok_or_else(|| Error::NoSuchHarness(place.harness.clone()))?;
            (shipped.recipe()?, Origin::Shipped(shipped))
        };
        Ok(Self {
            place,
            recipe,
            origin,
            sessions: Sessions::default(),
            mcp_servers: RefCell::default(),
        })
    }

    /// Before the first start there is no model, so a variable with a `{{name}}` in it is left out.
    fn environment(place: &Place) -> Result<Vec<(String, OsString)>, Error> {
        let harness = Self::new(place.clone())?;
        let values = match harness.values() {
            Err(Error::NoModel) => None,
            values => Some(values?),
        };
        let mut environment = Vec::new();
        for (name, template) in &harness.recipe.env {
            match &values {
                Some(values) => environment.push((name.clone(), values.text(template)?.into())),
                None if template.contains("{{") => {}
                None => environment.push((name.clone(), template.into())),
            }
        }
        Ok(environment)
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn capabilities(&self) -> Capabilities {
        let import = vec![
            Kind::Persona,
            Kind::Instructions,
            Kind::Skills,
            Kind::Memory,
        ];
        Capabilities {
            export: [&import[..], &[Kind::Sessions, Kind::Tools]].concat(),
            import,
        }
    }

    async fn configure(&self, setup: Configure) -> Result<(), Error> {
        self.mcp_servers
            .replace(setup.tools.iter().map(|name| mcp_server(name)).collect());
        if let Origin::Shipped(shipped) = self.origin {
            for (name, text) in shipped.files {
                files::write(&self.here().join(name), text)?;
            }
        }
        for (file, keys) in self.settings()? {
            settings::apply(&self.place.home.join(file), &keys)?;
        }
        Ok(())
    }

    fn imposed(&self, _: &Configure) -> Result<Vec<Setting>, Error> {
        let mut all = Vec::new();
        for (file, keys) in self.settings()? {
            let found = settings::read(&self.place.home.join(file))?;
            all.extend(imposed::settings(file, &keys, &found, |key| {
                self.recipe.topic_of(key)
            }));
        }
        Ok(all)
    }

    fn revision(&self) -> Option<String> {
        self.home().revision()
    }

    async fn export(&self, kinds: &[Kind], agent: &Agent) -> Result<State, Error> {
        let give = async |kind, state: &mut State| {
            if kind == Kind::Sessions {
                let client = Client {
                    harness: self,
                    agent,
                };
                state.sessions = Some(client.export(&mut state.omissions).await?);
            }
            Ok::<_, Error>(self.home().give(kind, state)?)
        };
        Ok(carry::export(kinds, give).await)
    }

    async fn import(&self, state: State) -> Result<Imported, Error> {
        Ok(self.home().take(&state)?)
    }

    async fn launch(&self) -> Result<Child, Error> {
        let values = self.values()?;
        let mut words = self.recipe.command.iter().map(|word| values.text(word));
        let program = words.next().transpose()?.unwrap_or_default();
        // On the `PATH`, the agent's own Node or Python comes before the pinned one.
        let pinned = self.place.release.join("runtime/bin").join(&program);
        let mut command = match pinned.is_file() {
            true => Command::new(pinned),
            false => Command::new(&program),
        };
        for word in words {
            command.arg(word?);
        }
        for (name, value) in &self.recipe.env {
            command.env(name, values.text(value)?);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
            .spawn()
            .map_err(|source| Error::Spawn { program, source })
    }

    fn client_capabilities(&self) -> Map<String, Value> {
        self.recipe.client.clone()
    }

    async fn open(&self, thread: &Thread, agent: &Agent) -> Result<Opened, Error> {
        Client {
            harness: self,
            agent,
        }
        .open(thread)
        .await
    }

    async fn prompt(&self, params: Value, agent: &Agent) -> Result<Value, Error> {
        Client {
            harness: self,
            agent,
        }
        .prompt(params)
        .await
    }
}

fn mcp_server(name: &str) -> Value {
    let [door, token] = [var::DOOR, var::DOOR_TOKEN].map(|name| env::var(name).unwrap_or_default());
    json!({
        "type": "http", "name": name, "url": format!("{door}/tools/{name}"),
        "headers": [{"name": "Authorization", "value": format!("Bearer {token}")}],
    })
}
