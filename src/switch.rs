//! `lnk agent use`.

use lnk_agent::Name;
use lnk_agent::model::ModelName;
use lnk_agent::text::count;
use lnk_core::lifecycle::{self, Used};
use lnk_core::text::table;
use lnk_harness::context::{FileReach, Reach};
use lnk_harness::switch::Switched;
use lnk_supervisor::protocol::Target;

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
    match lifecycle::use_harness(call.context(), Target { harness, model }).await? {
        Used::Started(started) => start::show(call, &started),
        Used::Switched(switched) => {
            let text = call.console.for_agent(&report(&switched));
            call.console.result(&switched, text)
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
    let files = |stems: &[&str]| {
        let is_meant = |file: &&FileReach| stems.iter().any(|stem| file.name.starts_with(stem));
        let files = context.files.iter().filter(is_meant);
        match Vec::from_iter(files.map(|file| format!("{} {}", file.name, file.reach))) {
            described if described.is_empty() => "none".to_owned(),
            described => described.join(", "),
        }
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
        ("persona", files(&["Persona", "Owner"])),
        ("instructions", files(&["Instructions"])),
        (
            "skills",
            format!("{offered} of {} offered", context.skills.len()),
        ),
        (
            "chats",
            format!("{} continued, {how}", count(*chats, "chat")),
        ),
    ];
    rows.extend(remarks.kept_both.iter().map(|it| ("kept both", it.clone())));
    let not_carried = [context.shortfalls(), remarks.not_carried.clone()].concat();
    rows.extend(not_carried.into_iter().map(|it| ("not carried", it)));
    let rows = rows
        .into_iter()
        .map(|(label, text)| [format!("  {label}"), text]);
    format!("Switched from {from} to {to}.\n{}", table(rows))
}
