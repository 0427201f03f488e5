//! The owner's `/model`, which shows the agent's models or changes its own.

use std::sync::Arc;

use lnk_agent::keys::KeyError;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, Report, Settings};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::relay::Outages;
use lnk_models::selection::{Limits, ModelError, Selector, resolve};

use crate::harness::HarnessHandle;

pub struct ModelCommand {
    pub agent: Agent,
    pub settings: Settings,
    pub sandboxer: Sandboxer,
    pub harness: Arc<HarnessHandle>,
    pub outages: Arc<Outages>,
    /// Held during a change, so that one that is taken back cannot undo the next.
    pub changing: tokio::sync::Mutex<()>,
}

impl ModelCommand {
    pub fn show(&self) -> String {
        let config = self.settings.current();
        let mut lines = Vec::from_iter(config.model.iter().map(|it| format!("Model: {it}")));
        let fallback = Vec::from_iter(config.fallback.iter().map(ToString::to_string));
        lines.extend((!fallback.is_empty()).then(|| format!("Fallback: {}", fallback.join(", "))));
        let light = config.light_model.as_ref();
        lines.extend(light.map(|it| format!("Light model: {it}")));
        lines.extend(config.models().filter_map(|it| self.outages.describe(it)));
        lines.push("To change the model, write /model PROVIDER/ID".into());
        lines.join("\n")
    }

    /// Returns once the agent runs on the model, with what to tell the owner.
    pub async fn change(&self, typed: &str) -> Result<String, Report> {
        let _changing = self.changing.lock().await;
        let (layout, agent) = (&self.sandboxer.layout, &self.agent);
        let model = resolve(layout, agent, typed.parse::<ModelName>()?).await?;
        let config = self.settings.current();
        let harness = Harness::find(layout, &self.sandboxer, &config.harness).await?;
        let selector = Selector {
            layout,
            agent,
            harness: &harness.manifest,
            limits: Limits::from(&*config),
        };
        let selection = selector.select(&model, None).await.map_err(for_chat)?;
        selection.save(layout, agent)?;
        let file = agent.config_file();
        file.set("model", &model.to_string())?;
        if let Err(report) = self.harness.refresh().await {
            if let Some(old) = &config.model {
                file.set("model", &old.to_string())?;
                self.harness.refresh().await.ok();
            }
            return Err(report);
        }
        let remarks = selection.remarks.iter().map(|it| format!("\n{it}"));
        let budget = lnk_models::spend::describe_budget(layout, agent, &self.settings.current());
        let remarks = String::from_iter(remarks);
        Ok(format!("The model is now {model}. {budget}{remarks}"))
    }
}

/// A key is never to be typed in a chat, whose service keeps it.
fn for_chat(error: ModelError) -> Report {
    let ModelError::Key(KeyError::Missing(profile)) = &error else {
        return error.into();
    };
    let (variable, name) = (profile.key_variable(), &profile.name);
    let hint = format!("on the agent's machine, set {variable} and run `lnk provider add {name}`");
    Report::from(error).hint(hint)
}
