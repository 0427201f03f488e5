//! `lnk agent schedule`.

use lnk_agent::config::Span;
use lnk_agent::config::schedule::Hours;
use lnk_agent::model::ModelName;
use lnk_agent::schedule::command::{Add, Listed};
use lnk_agent::{ChatKey, Name};
use lnk_core::schedules;
use lnk_core::text::table;

use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have the agent told something at set times
    Add(Box<AddArgs>),
    /// List the schedules, with their next and last runs
    List,
    /// Keep a schedule from running
    Pause {
        /// As `schedule list` shows it
        name: Name,
    },
    /// Let a paused schedule run again
    Resume {
        /// As `schedule list` shows it
        name: Name,
    },
    /// Remove a schedule
    Remove {
        /// As `schedule list` shows it
        name: Name,
    },
    /// Run a schedule now, and print its answer
    Run {
        /// As `schedule list` shows it
        name: Name,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true))]
pub struct AddArgs {
    /// A name of your choice
    name: Name,
    /// Five fields, as in "0 9 * * 1-5"
    #[arg(long, value_name = "EXPR", group = "when")]
    cron: Option<String>,
    /// An interval, as in 30m or 2h
    #[arg(long, value_name = "SPAN", group = "when")]
    every: Option<Span>,
    /// Once: "2027-01-31 09:00", 09:00, "tomorrow 09:00" or 20m
    #[arg(long, value_name = "TIME", group = "when")]
    at: Option<String>,
    /// Run only in these hours, as in 08:00-22:00
    #[arg(long, value_name = "HH:MM-HH:MM", conflicts_with = "at")]
    between: Option<Hours>,
    /// The zone of its times [default: the agent's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// The chat that gets the answer [default: the owner's]
    #[arg(long, value_name = "KEY", value_parser = ChatKey::destination)]
    to: Option<ChatKey>,
    /// The model for its runs, or `light` for the agent's light model [default: the agent's]
    #[arg(long, value_name = "MODEL")]
    model: Option<ModelName>,
    /// What the agent is told each time
    text: String,
}

impl From<AddArgs> for Add {
    fn from(args: AddArgs) -> Self {
        Self {
            name: args.name,
            cron: args.cron,
            every: args.every,
            at: args.at,
            between: args.between,
            model: args.model,
            tz: args.tz,
            to: args.to,
            text: args.text,
        }
    }
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    match command {
        Command::Add(args) => {
            let added = schedules::add(context, (*args).into()).await?;
            let text = format!("{} next runs {}.", added.name, added.next_shown());
            console.result(&added, text)
        }
        Command::List => {
            let listed = schedules::list(context)?;
            let heading = [Listed::HEADING.map(String::from)].into_iter();
            console.result(
                &listed,
                table(heading.chain(listed.iter().map(Listed::row))),
            )
        }
        Command::Pause { name } => {
            let paused = schedules::set_paused(context, &name, true)?;
            console.result(&paused, format!("Paused {name}."))
        }
        Command::Resume { name } => {
            let resumed = schedules::set_paused(context, &name, false)?;
            console.result(
                &resumed,
                format!("{name} next runs {}.", resumed.next_shown()),
            )
        }
        Command::Remove { name } => {
            let done = schedules::remove(context, name)?;
            console.result(&done, format!("Removed {}.", done.removed))
        }
        Command::Run { name } => {
            let done = schedules::run(context, name).await?;
            console.result(&done, &done.answer)
        }
    }
}
