//! The part of a start that may need the user or the network: model, key, folder and install.

use lnk_agent::config::Config;
use lnk_agent::model::ModelName;
use lnk_agent::{Agent, AgentError, Layout, Name, contract};
use lnk_harness::plugin::Harness;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::update::{self, Releases};
use lnk_models::selection::{self, Limits, ModelError, Selection, Selector};
use lnk_supervisor::Mode;

use crate::{Cause, Context, models};

pub(super) struct Prepared {
    pub agent: Agent,
    /// The model that it had, if it has another now.
    pub replaced: Option<ModelName>,
}

/// Why an agent is not on the release that this `lnk` pins.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the agent stays on {old} rather than {pinned}: {reason}")]
#[diagnostic(code(failed), help("`lnk agent harness update` tries it again"))]
pub struct HeldBack {
    old: String,
    pinned: String,
    reason: String,
}

impl HeldBack {
    pub(crate) fn of(
        layout: &Layout,
        agent: &Agent,
        harness: &Harness,
    ) -> Result<Option<Self>, Cause> {
        let (releases, pinned) = (Releases::of(agent, harness.name()), harness.pinned(layout)?);
        let held = releases.other_than(&pinned).zip(releases.held(&pinned)?);
        Ok(held.map(|(old, held)| Self {
            old: update::release_name(harness.name(), &old),
            pinned: harness.label(),
            reason: held.reason,
        }))
    }
}

/// The model that the user means by the name that they have typed, if any.
pub(super) async fn resolve(
    Context { layout, name, .. }: Context<'_>,
    typed: Option<ModelName>,
) -> Result<Option<ModelName>, Cause> {
    let Some(typed) = typed else { return Ok(None) };
    let agent = Agent::named(layout, name);
    Ok(Some(selection::resolve(layout, &agent, typed).await?))
}

/// `next` is the harness to install, if not the agent's own.
pub(super) async fn prepare(
    context: Context<'_>,
    mode: Mode,
    chosen: Option<ModelName>,
    next: Option<&Name>,
) -> Result<Prepared, Cause> {
    let agent = Agent::named(context.layout, context.name);
    let config = agent.exists().then(|| agent.config()).transpose()?;
    let checked = Checked::new(context, mode, config, chosen, next).await?;
    checked.carry_out(context).await
}

/// A start whose contract, harness, models and keys are in order. Nothing has been changed yet.
pub(super) struct Checked {
    sandboxer: Sandboxer,
    /// The agent's own harness and model.
    harness: Name,
    kept: Option<ModelName>,
    /// Those that it is to run on.
    offered: Harness,
    model: ModelName,
    selection: Selection,
    /// The other models that its settings name.
    further: Vec<Selection>,
}

impl Checked {
    /// `config` is `None` for an agent that has yet to be made.
    pub async fn new(
        context: Context<'_>,
        mode: Mode,
        config: Option<Config>,
        chosen: Option<ModelName>,
        next: Option<&Name>,
    ) -> Result<Self, Cause> {
        let Context { layout, name, ui } = context;
        let sandboxer = Sandboxer::probe(layout)?;
        let agent = Agent::named(layout, name);
        if let Some(config) = &config {
            contract::load(&agent, config.contract.as_deref())?;
        }
        let limits = config.as_ref().map(Limits::from).unwrap_or_default();
        let (harness, kept) = config
            .clone()
            .map_or((Name::default_harness(), None), |config| {
                (config.harness, config.model)
            });

        let model = match chosen.or_else(|| kept.clone()) {
            Some(model) => model,
            None => {
                selection::default_model(layout, &agent)?.unwrap_or_else(selection::usual_model)
            }
        };
        let is_kept = kept.as_ref() == Some(&model);
        let offered = Harness::find(layout, &sandboxer, next.unwrap_or(&harness)).await?;
        let selector = Selector {
            layout,
            agent: &agent,
            harness: &offered.manifest,
            limits,
        };
        let selection = match models::select(context, &selector, &model).await {
            // Nobody is there to start it again, and the supervisor waits for the server.
            Err(ModelError::Local(error))
                if mode == Mode::Foreground && (is_kept || error.is_transient()) =>
            {
                ui.warn(&format!("{error}; the agent keeps trying"));
                Selection::unchecked(&model)
            }
            selection => selection?,
        };
        let further = match &config {
            Some(config) => models::select_stored(context, &selector, config, mode).await?,
            None => Vec::new(),
        };
        Ok(Self {
            sandboxer,
            harness,
            kept,
            offered,
            model,
            selection,
            further,
        })
    }

    /// Installs the harness and the programs, and saves the model and its key.
    pub async fn carry_out(self, context: Context<'_>) -> Result<Prepared, Cause> {
        let agent = Agent::named(context.layout, context.name);
        install(context, &self.sandboxer, &agent, &self.offered).await?;

        let mut replaced = None;
        if agent.exists() {
            for selection in self.further.iter().chain([&self.selection]) {
                models::save(context, &agent, selection)?;
            }
            // A switch changes the model only if it succeeds.
            let is_switch = self.offered.name() != self.harness.as_str();
            if (self.kept.as_ref()).is_none_or(|kept| *kept != self.model && !is_switch) {
                agent.config_file().set("model", &self.model.to_string())?;
                replaced = self.kept;
            }
        } else {
            make(context, &agent, &self.harness, Some(&self.model))?;
            models::equip(context, &agent, Some(&self.selection))?;
        }
        crate::programs::install_missing(context, &self.sandboxer, &agent).await?;
        Ok(Prepared { agent, replaced })
    }
}

pub(super) fn make(
    Context { name, ui, .. }: Context<'_>,
    agent: &Agent,
    harness: &Name,
    model: Option<&ModelName>,
) -> Result<(), AgentError> {
    agent.create(harness, model)?;
    let folder = agent.folder().display();
    ui.note(&format!("Made the agent {name} in {folder}"));
    Ok(())
}

/// A start makes the agent that it does not find, even if another was meant.
pub(super) fn warn_if_misspelt(context: Context<'_>) {
    if let Err(AgentError::Misspelt { typed, meant }) = context.agent() {
        let warning = format!("{typed} will be a new agent; did you mean `--agent {meant}`?");
        context.ui.warn(&warning);
    }
}

/// An agent that has a working release starts on that, if the pinned one cannot be had.
async fn install(
    Context { layout, ui, .. }: Context<'_>,
    sandboxer: &Sandboxer,
    agent: &Agent,
    harness: &Harness,
) -> Result<(), Cause> {
    if HeldBack::of(layout, agent, harness)?.is_none()
        && let Err(error) = harness.ensure_installed(sandboxer, ui).await
    {
        let cause = Cause::from(error);
        if harness.in_force(layout, agent)?.is_none() {
            return Err(cause);
        }
        ui.warn(&format!("the agent keeps the release that it has: {cause}"));
    }
    Ok(())
}
