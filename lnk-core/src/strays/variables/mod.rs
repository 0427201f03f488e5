//! Offering to turn a stray's `.env` into the agent's secrets and variables.

mod classify;
mod dotenv;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use link_plugin::files;
use lnk_agent::config::{Config, Service, VariableName};
use lnk_agent::model::{Profile, Providers};
use lnk_agent::secrets::SecretValue;
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, untrusted};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::path;
use crate::text::{row, section};
use crate::{Cause, Context, secrets, settings};

const FILE: &str = ".env";
const MAX_FILE_BYTES: usize = 1_000_000;

/// What was taken from a `.env`.
#[derive(Debug, Default, Serialize)]
pub struct Taken {
    pub secrets: Vec<VariableName>,
    pub variables: Vec<VariableName>,
}

#[derive(Default)]
struct Proposal {
    secrets: Vec<(VariableName, SecretValue)>,
    variables: Vec<(VariableName, String)>,
    /// The rest, a line for each.
    left: Vec<String>,
}

/// Takes nothing without the user's yes. `left` lists what the adoption leaves behind.
pub(super) async fn offer(
    context: Context<'_>,
    sandboxer: &Sandboxer,
    agent: &Agent,
    folder: &Path,
    left: &mut Vec<String>,
) -> Result<Taken, Cause> {
    let entries = match read(folder) {
        Ok(entries) => entries,
        Err(error) => {
            let is_absent = error.kind() == io::ErrorKind::NotFound;
            left.extend((!is_absent).then(|| format!("the variables in {FILE}: {error}")));
            return Ok(Taken::default());
        }
    };
    // Of every harness, since the agent may move to any.
    let harnesses = Harness::all(context.layout, sandboxer).await?;
    let footprints = harnesses
        .iter()
        .flatten()
        .flatten()
        .map(|it| &it.manifest.footprint);
    let patterns = Vec::from_iter(footprints.flat_map(|it| &it.setting_variables));
    let is_setting = |name: &str| patterns.iter().any(|pattern| path::matches(pattern, name));
    let mut proposal = Proposal::new(&entries, &agent.config()?, is_setting);
    left.append(&mut proposal.left);
    if proposal.secrets.is_empty() && proposal.variables.is_empty() {
        return Ok(Taken::default());
    }

    let heading = format!("{} has these for the agent", folder.join(FILE).display());
    context
        .ui
        .note(section(&heading, proposal.rows()).trim_end());
    if context.ui.confirm("Give them to the agent?").await.is_err() {
        left.push(format!(
            "the secrets and variables in {FILE}, which `lnk agent harness adopt --yes` takes"
        ));
        return Ok(Taken::default());
    }
    let mut taken = Taken::default();
    for (name, value) in proposal.secrets {
        secrets::save(context.layout, agent, &name, &value)?;
        taken.secrets.push(name);
    }
    for (name, value) in proposal.variables {
        agent.config_file().set(&format!("env.{name}"), &value)?;
        taken.variables.push(name);
    }
    settings::apply(context, agent).await;
    Ok(taken)
}

pub(super) fn read(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let bytes = untrusted::read_beneath(folder, FILE.as_ref(), MAX_FILE_BYTES)?;
    Ok(dotenv::parse(&files::decode(bytes, FILE.as_ref())?))
}

impl Proposal {
    /// Replaces nothing that the agent has in `config`.
    fn new(
        entries: &BTreeMap<String, String>,
        config: &Config,
        is_setting: impl Fn(&str) -> bool,
    ) -> Self {
        let (mut proposal, mut settings) = (Self::default(), Vec::new());
        for (name, value) in entries
            .iter()
            .filter(|(name, _)| !config.has_variable(name))
        {
            match name.parse::<VariableName>() {
                Ok(_) if is_setting(name) || is_links_job(name) => settings.push(name.as_str()),
                Ok(name) if classify::is_secret(name.as_str(), value) => {
                    proposal.add_secret(name, value, entries);
                }
                Ok(name) => proposal.variables.push((name, value.clone())),
                Err(error) => proposal.left.push(format!("a variable in {FILE}: {error}")),
            }
        }
        if !settings.is_empty() {
            proposal.left.push(format!(
                "{} in {FILE}, which set up the harness, its model or its chats",
                excerpt(&settings.join(", "), 1000)
            ));
        }
        proposal
    }

    fn add_secret(&mut self, name: VariableName, value: &str, entries: &BTreeMap<String, String>) {
        let Some(secret) = classify::destination(name.as_str(), entries) else {
            return self.left.push(format!(
                "{name} in {FILE}, which looks like a secret; \
                 `lnk agent secret add {name} --host HOST` adds it"
            ));
        };
        match SecretValue::new(&name, secret, value) {
            Ok(value) => self.secrets.push((name, value)),
            Err(error) => self.left.push(format!("{name} in {FILE}: {error}")),
        }
    }

    fn rows(&self) -> Vec<[String; 2]> {
        let secrets = self.secrets.iter().map(|(name, value)| {
            let hosts = Vec::from_iter(value.given_for.hosts.iter().map(ToString::to_string));
            row("secret", format!("{name}, for {}", hosts.join(", ")))
        });
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| row("variable", format!("{name}={}", excerpt(value, 80))));
        secrets.chain(variables).collect()
    }
}

/// Whether it belongs to a provider or a chat service, which Link calls on the agent's behalf.
fn is_links_job(name: &str) -> bool {
    let of_provider = |profile: &Profile| {
        let mut keys = profile.key_variables.iter().chain(&profile.token_variable);
        keys.any(|key| key == name) || profile.url_variable() == name
    };
    let of_service = |service: Service| name.starts_with(&format!("{service}_").to_uppercase());
    Providers::built_in().iter().any(|it| of_provider(it)) || Service::iter().any(of_service)
}
