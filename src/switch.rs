//! `lnk agent use`.

use lnk_agent::model::ModelName;
use lnk_agent::text::count;
use lnk_agent::{Name, Report};
use lnk_harness::context::{FileReach, Reach};
use lnk_harness::switch::Switched;
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request, Target};
use lnk_supervisor::{Lock, Mode, client};
use serde_json::json;

use super::console::table;
use super::{Invocation, Outcome, start};

#[derive(clap::Args)]
pub struct Args {
    /// The program to run the agent from now on
    #[arg(long)]
    harness: Name,
    /// The model to change to in the same step
    #[arg(long)]
    model: Option<ModelName>,
}

pub async fn run(call: &Invocation, Args { harness, model }: Args) -> Outcome {
    let from = call.agent()?.config()?.harness;
    let start::Prepared { agent, replaced } =
        start::prepare_for(Mode::ForSwitch, call, model.clone(), Some(&harness)).await?;
    if from == harness {
        let outcome = start::launch(call, &agent).await;
        return start::or_restore(call, &agent, replaced, outcome).await;
    }
    if !Lock::is_held(&agent).map_err(Report::plain)? {
        client::detach(&call.layout, &agent, Mode::ForSwitch).await?;
    }
    let client = Client::ask(&agent, Request::Switch(Target { harness, model })).await?;
    match client.finish(call.console.steps()).await {
        Ok(Reply::Switched(switched)) => call
            .console
            .result(&json!(switched), call.console.for_agent(&report(&switched))),
        Ok(_) => Err(ClientError::Unexpected.into()),
        Err(error) => {
            let now = agent.config()?.harness;
            Err(Report {
                message: format!("{}; the agent's harness is {now}", error.message),
                ..error
            })
        }
    }
}

fn report(switched: &Switched) -> String {
    let Switched {
        from,
        to,
        context,
        chats,
        chats_as_turns,
        remarks,
    } = switched;
    let is_persona = |file: &&FileReach| {
        ["Persona", "Owner"]
            .iter()
            .any(|stem| file.name.starts_with(stem))
    };
    let files = |files: Vec<&FileReach>| match Vec::from_iter(
        files
            .iter()
            .map(|file| format!("{} {}", file.name, file.reach)),
    ) {
        described if described.is_empty() => "none".to_owned(),
        described => described.join(", "),
    };
    let searchable: usize = context
        .memory
        .iter()
        .filter(|file| file.reach != Reach::Withheld)
        .map(|file| file.entries - file.entries_seen)
        .sum();
    let mut memory = format!(
        "the model sees {} of {} entries",
        context.memory_entries_seen, context.memory_entries
    );
    if searchable > 0 {
        memory += &format!(", and can search {searchable} more");
    }
    let offered = context.skills.iter().filter(|skill| skill.offered).count();
    let how = if *chats_as_turns {
        "as real turns"
    } else {
        "with a recap before the next message"
    };

    let mut rows = vec![
        ("memory", memory),
        (
            "persona",
            files(context.files.iter().filter(is_persona).collect()),
        ),
        (
            "instructions",
            files(
                context
                    .files
                    .iter()
                    .filter(|file| file.name.starts_with("Instructions"))
                    .collect(),
            ),
        ),
        (
            "skills",
            format!("{offered} of {} offered", context.skills.len()),
        ),
        (
            "chats",
            format!("{} continued, {how}", count(*chats, "chat")),
        ),
    ];
    rows.extend(
        remarks
            .kept_both
            .iter()
            .map(|remark| ("kept both", remark.clone())),
    );
    rows.extend(
        context
            .shortfalls()
            .into_iter()
            .chain(remarks.not_carried.clone())
            .map(|remark| ("not carried", remark)),
    );
    format!(
        "Switched from {from} to {to}.\n{}",
        table(
            rows.into_iter()
                .map(|(label, text)| [format!("  {label}"), text])
        )
    )
}
