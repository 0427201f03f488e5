//! `lnk agent schedule`.

use lnk_agent::schedule::command;
use lnk_agent::schedule::command::{Add, Author, Listed};
use lnk_agent::{Name, Report};
use lnk_supervisor::Lock;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Have the agent told something at set times
    Add(Box<Add>),
    /// List the schedules, with their next and last runs
    List,
    /// Remove a schedule
    Remove { name: Name },
    /// Run a schedule now, and print its answer
    Run { name: Name },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let agent = call.agent()?;
    match command {
        Command::Add(add) => {
            let added = add.apply(&agent, Author::User)?;
            if !Lock::is_held(&agent).map_err(Report::plain)? {
                call.console.note(
                    &call
                        .console
                        .for_agent("Schedules run only while the agent does: `lnk agent start`."),
                );
            }
            call.console.result(
                &added,
                format!("{} next runs {}.", added.name, added.next_shown()),
            )
        }
        Command::List => {
            let listed = command::list(&agent)?;
            call.console.result(
                &listed,
                table(
                    [Listed::HEADING.map(String::from)]
                        .into_iter()
                        .chain(listed.iter().map(Listed::row)),
                ),
            )
        }
        Command::Remove { name } => {
            command::remove(&agent, &name, Author::User)?;
            call.console
                .result(&json!({"removed": name}), format!("Removed {name}."))
        }
        Command::Run { name } => {
            let client = Client::ask(&agent, Request::RunSchedule { name }).await?;
            let Reply::Outcome(outcome) = client.finish(call.console.steps()).await? else {
                return Err(ClientError::Unexpected.into());
            };
            outcome.error.map_or_else(
                || {
                    call.console
                        .result(&json!({"answer": outcome.answer}), &outcome.answer)
                },
                Err,
            )
        }
    }
}
