//! `lnk agent skill`.

use lnk_core::skills::{self, Listed};
use lnk_core::text::table;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Copy a skill to the agent, and offer to install the programs that it needs
    Add {
        /// A folder, a git URL (with #FOLDER if it has several skills), or clawhub:NAME
        source: String,
    },
    /// List the skills, and what each lacks
    List,
    /// Show how a skill's source has changed, and take the change
    Update {
        /// By default, every skill that was added from a source
        name: Option<String>,
    },
    /// Move a skill from the agent to Saved/
    Remove {
        /// As `skill list` shows it
        name: String,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::Add { source } => {
            let skill = skills::add(context, &source).await?;
            let mut text = format!("Added {}: {}", skill.name, state(call, &skill));
            if !skill.lacks.variables.is_empty() {
                text += &console.for_agent(
                    "\nGive it a key with `lnk agent secret add NAME --host HOST`, and any other \
                     variable with `lnk agent config set env.NAME VALUE`.",
                );
            }
            console.result(&skill, text)
        }
        Command::List => {
            let all = skills::list(context).await?;
            let row = |skill: &Listed| [skill.name.clone(), origin(skill), state(call, skill)];
            console.result(&all, table(all.iter().map(row)))
        }
        Command::Update { name } => {
            let all = skills::update(context, name.as_deref()).await?;
            let unchanged = all.iter().filter(|it| !it.updated);
            let lines = unchanged.map(|it| format!("{} is up to date\n", it.name));
            console.result(&all, String::from_iter(lines))
        }
        Command::Remove { name } => {
            let removed = skills::remove(context, &name)?;
            let saved = removed.saved.as_ref();
            let saved = saved.map(|it| format!("; its files are in {}", it.display()));
            console.result(
                &removed,
                format!("Removed {name}{}", saved.unwrap_or_default()),
            )
        }
    }
}

fn origin(skill: &Listed) -> String {
    match (&skill.bundled_with, &skill.pin) {
        (Some(harness), _) => harness.clone(),
        (None, Some(pin)) if skill.edited => format!("{} (edited)", pin.source),
        (None, Some(pin)) => pin.source.to_string(),
        (None, None) => "Skills/".into(),
    }
}

fn state(call: &Invocation, skill: &Listed) -> String {
    if skill.install.is_empty() {
        return skill.state();
    }
    let packages = Vec::from_iter(skill.install.iter().map(ToString::to_string));
    let command = format!("`lnk agent program add {}`", shell_words::join(packages));
    format!(
        "{}; run {}",
        skill.state(),
        call.console.for_agent(&command)
    )
}
