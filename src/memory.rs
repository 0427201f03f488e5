//! `lnk agent memory`.

use lnk_agent::text::local_time;
use lnk_agent::{Code, Report};
use lnk_core::memory::{self, describe, shorten};

use super::{Invocation, Outcome};

/// How many entries of one file are shown for a change.
const SHOWN_ENTRIES: usize = 10;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give the agent a note, which it keeps on every harness
    Add {
        /// What to remember
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// More words of the note, if it is not in quotes
        #[arg(hide = true)]
        rest: Vec<String>,
    },
    /// Print all that the agent remembers, by source
    List {
        /// Only the entries that contain all of these
        words: Vec<String>,
    },
    /// Replace the whole entry that contains OLD with NEW, in every source; an empty NEW removes that entry alone
    Edit {
        /// Some words of the entry
        #[arg(allow_hyphen_values = true)]
        old: String,
        /// The whole new entry
        #[arg(allow_hyphen_values = true)]
        new: String,
    },
    /// Remove the entries that contain TEXT from every source, asking first if there are several
    #[command(alias = "remove")]
    Forget {
        /// Some words of the entries
        #[arg(required = true, allow_hyphen_values = true)]
        text: String,
    },
    /// Show what changed in memory and persona, newest first
    Log {
        /// How many changes
        #[arg(long, default_value_t = 20)]
        last: u32,
    },
    /// Take back change ID alone, and keep the later ones
    Undo {
        /// The change's number in `memory log`
        id: i64,
    },
    /// Put memory and persona back as change ID left them, asking first if that undoes several
    Restore {
        /// The change's number in `memory log`
        id: i64,
    },
    /// Read the notes that a harness withholds from the model, and release them
    Review,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (context, console) = (call.context(), &call.console);
    let way_back = |change: Option<i64>| {
        let text = change.map(|id| format!("`lnk agent memory undo {id}` takes this back."));
        console.for_agent(&text.unwrap_or_default())
    };
    match command {
        Command::List { words } => list(call, &words.join(" ")).await,
        Command::Edit { old, new } => {
            let done = memory::edit(context, &old, &new).await?;
            let text = match &*done.files {
                [] => "The entry says that already.".into(),
                files => format!("Changed:\n{}", describe(files, SHOWN_ENTRIES)),
            };
            console.result(&done, text + &way_back(done.change))
        }
        Command::Log { last } => {
            let changes = memory::log(context, last).await?;
            let text = changes.iter().map(|change| {
                let (at, files) = (
                    local_time(change.at),
                    describe(&change.files, SHOWN_ENTRIES),
                );
                format!("{}  {at}  {}\n{files}", change.id, change.cause)
            });
            console.result(&changes, String::from_iter(text))
        }
        Command::Add { text, rest } if text.starts_with("--") && !rest.is_empty() => {
            let unknown = Report::new(format!("there is no option {text}; put a note in quotes"));
            Err(unknown.with_code(Code::Invalid))
        }
        Command::Add { text, rest } => {
            match memory::add(context, &[vec![text], rest].concat().join(" ")).await? {
                done if done.added => console.result(&done, "Noted."),
                done => console.result(&done, "That is already noted."),
            }
        }
        Command::Forget { text } => {
            let done = memory::forget(context, &text).await?;
            let lines = done.forgotten.iter();
            let lines =
                lines.map(|it| format!("Forgot from {}: {}\n", it.file, shorten(&it.entry)));
            console.result(&done, String::from_iter(lines) + &way_back(done.change))
        }
        Command::Undo { id } => {
            let done = memory::undo(context, id).await?;
            let text = match &*done.files {
                [] => format!("Nothing is left of change {id} to undo."),
                files => format!("Undid change {id}:\n{}", describe(files, SHOWN_ENTRIES)),
            };
            console.result(&done, text)
        }
        Command::Restore { id } => {
            let done = memory::restore(context, id).await?;
            let changes = describe(&done.files, SHOWN_ENTRIES) + &way_back(done.change);
            let text = format!("Memory and persona are as change {id} left them.\n{changes}");
            console.result(&done, text)
        }
        Command::Review => match memory::review(context).await? {
            done if done.released.is_empty() => console.result(&done, "Nothing is withheld."),
            done => console.result(&done, format!("Released {}.", done.released.join(", "))),
        },
    }
}

async fn list(call: &Invocation, search: &str) -> Outcome {
    let listing = memory::list(call.context(), search).await?;
    let (mut text, mut entries) = (String::new(), listing.entries.iter());
    for file in &listing.files {
        text += &file.name;
        text.extend(file.withheld.then_some(" (withheld from the model)"));
        text += "\n";
        for entry in entries.by_ref().take(file.entries) {
            text += &format!("  {}\n", entry.entry.replace('\n', "\n  "));
        }
    }
    if listing.entries.is_empty() {
        call.context().ui.note(match search {
            "" => "The agent remembers nothing yet.",
            _ => "No entry has all of those words.",
        });
    }
    call.console.result(&listing, text)
}
