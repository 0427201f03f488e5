//! Giving a stopped agent the settings that a deployment declares, and the secrets that they need.

use lnk_agent::config::{Config, Declared, VariableName};
use lnk_agent::keys::Keys;
use lnk_agent::secrets::{self, SecretValue, SecretValues};
use lnk_agent::{Agent, notices};
use lnk_supervisor::Mode;

use super::prepare::{Checked, Prepared, make};
use crate::connections::{self, GivenBots};
use crate::{Cause, Context, models};

/// Makes the agent if need be, and prepares its start. The settings are saved only once they have
/// been checked. The caller holds the agent's lock.
pub(super) async fn apply(
    context: Context<'_>,
    agent: &Agent,
    declared: &Declared,
) -> Result<Prepared, Cause> {
    let wanted = declared.config();
    connections::check_ids(wanted).map_err(Cause::of)?;
    if !agent.exists() {
        context.harness(Some(&wanted.harness)).await?;
        make(context, agent, &wanted.harness, None)?;
        models::equip(context, agent, None)?;
    }
    let config = agent.config_file().preview_declared(declared)?;
    let checked = Checked::new(context, Mode::Foreground, Some(config.clone()), None, None).await?;
    // The store of secrets may be in memory, and so empty at each start.
    let secrets = read_secrets(wanted)?;
    let voice_key = models::check_voice(context, agent, &wanted.voice)?;
    let bots = GivenBots::check(context, agent, &config).await;
    let bots = bots.map_err(Cause::of)?;
    // The last that can refuse, and so the first to be saved.
    lnk_tools::web::search::save_key(context.layout, agent, wanted, context.ui).await?;
    if let Some(key) = voice_key {
        Keys::of(context.layout, agent).save(&key)?;
    }
    save_secrets(context, agent, secrets)?;
    bots.save(context, agent).map_err(Cause::of)?;

    let applied = agent.config_file().apply(declared)?;
    if !applied.changed.is_empty() {
        let keys = applied.changed.join(", ");
        context.ui.note(&format!("Applied the settings: {keys}"));
    }
    if !applied.overridden.is_empty() {
        let notice = format!(
            "The agent was started with the settings of its deployment, which undid the changes to: {}.",
            applied.overridden.join(", ")
        );
        notices::leave(&agent.private(), &notice)?;
    }
    checked.carry_out(context).await
}

/// Each with its value, if the environment has one.
type Secrets<'a> = Vec<(&'a VariableName, Option<SecretValue>)>;

/// Only for declared secrets, so that an edit of `agent.toml` cannot send a value elsewhere.
fn read_secrets(wanted: &Config) -> Result<Secrets<'_>, Cause> {
    let mut all = Vec::new();
    for (name, secret) in &wanted.secrets {
        let value = secrets::from_env(name.as_str())?;
        let value = value.map(|value| SecretValue::new(name, secret.clone(), &value));
        all.push((name, value.transpose()?));
    }
    Ok(all)
}

fn save_secrets(context: Context<'_>, agent: &Agent, secrets: Secrets<'_>) -> Result<(), Cause> {
    let values = SecretValues::of(context.layout, agent)?;
    for (name, value) in secrets {
        match value {
            Some(value) => values.save(name, &value)?,
            None if values.has(name) => {}
            None => {
                let warning = format!("the secret {name} has no value; set {name} or {name}_FILE");
                context.ui.warn(&warning);
            }
        }
    }
    Ok(())
}
