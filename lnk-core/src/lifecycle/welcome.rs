//! The questions of a newcomer's first start: the model, and the persona.

use lnk_agent::Agent;
use lnk_agent::model::{ModelName, Providers};
use lnk_agent::ui::Ui;

use crate::{Cause, Context};

const PERSONA_QUESTIONS: [(&str, &str); 2] = [
    ("Persona.md", "Who is your agent, and how should it talk?"),
    ("Owner.md", "What should it know about you?"),
];

/// Whether somebody is making their first agent by hand, and has not said how.
pub(super) fn is_wanted(Context { layout, ui, .. }: Context<'_>) -> Result<bool, Cause> {
    Ok(ui.can_ask() && !ui.assumes_yes() && Agent::all(layout)?.is_empty())
}

pub(super) async fn choose_model(ui: &dyn Ui) -> Result<ModelName, Cause> {
    let usual = Providers::built_in()
        .iter()
        .filter(|it| it.name.is_original());
    let hosted = Vec::from_iter(usual.filter_map(|it| it.default_model()));
    let described = Vec::from_iter(hosted.iter().map(|it| format!("{it}, with its API key")));
    let others = [
        "Another provider's model, or one on this machine",
        "None yet: try Link with echo, which repeats what you say",
    ];
    let choices = Vec::from_iter(described.iter().map(String::as_str).chain(others));
    let chosen = ui
        .choose("Which model should the agent use?", &choices)
        .await?;
    match chosen.checked_sub(hosted.len()) {
        None => Ok(hosted[chosen].clone()),
        Some(0) => ask_for_name(ui).await,
        Some(_) => Ok(ModelName::Echo),
    }
}

async fn ask_for_name(ui: &dyn Ui) -> Result<ModelName, Cause> {
    ui.note("`lnk provider list` shows the providers, and `lnk up models` your local models.");
    loop {
        let name = ui.line("The model, as PROVIDER/ID or a local name").await?;
        match name.trim().parse() {
            Ok(model) => return Ok(model),
            Err(error) => ui.note(&format!("{error}")),
        }
    }
}

/// Leaves alone what the user has already written, or brought from another install.
pub(super) async fn ask_for_persona(ui: &dyn Ui, agent: &Agent) -> Result<(), Cause> {
    for (file, question) in PERSONA_QUESTIONS {
        if agent.document(file)?.is_none() {
            let answer = ui.line(&format!("{question} (Enter skips)")).await?;
            if !answer.trim().is_empty() {
                let text = format!("{}{}\n", agent.text(file)?, answer.trim());
                agent.write(&agent.folder().join(file), text)?;
            }
        }
    }
    ui.note(&format!(
        "To change that later, edit Persona.md, Owner.md and Instructions.md in {}",
        agent.folder().display()
    ));
    Ok(())
}
