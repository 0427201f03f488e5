//! `lnk agent memory`.

use link_plugin::markdown;
use lnk_agent::memory::{Change, Edit, FileChange, Memory};
use lnk_agent::text::{count, excerpt, local_time};
use lnk_agent::{Agent, Report, memory};
use lnk_harness::context::Captured;
use lnk_harness::sandbox::Sandboxer;
use lnk_harness::switch::{Remarks, StateSync};
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use serde_json::json;

use super::{Invocation, Outcome};

/// How many entries of one file `log` shows for a change.
const SHOWN_ENTRIES: usize = 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the agent a note, which it keeps on every harness
    Add {
        #[arg(required = true, allow_hyphen_values = true)]
        text: String,
    },
    /// Print all that the agent remembers, by source
    List,
    /// Remove the entries that contain TEXT from every source, asking first if there are several
    Forget {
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
    Undo { id: i64 },
    /// Put memory and persona back as change ID left them, asking first if that undoes several
    Restore { id: i64 },
    /// Read the notes that a harness withholds from the model, and release them
    Review,
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    let (agent, sandboxer) = (call.agent()?, Sandboxer::probe(&call.layout)?);
    let mut carrier = StateSync::open(&call.layout, &sandboxer, &agent).await?;
    carrier.collect_all(None).await?;
    warn(call, &carrier.remarks);
    for problem in memory::problems(&agent).map_err(Report::plain)? {
        call.console.note(&format!("warning: {problem}"));
    }
    let StateSync { memory, .. } = carrier;

    let (value, text) = match command {
        Command::List => return list(call, &agent),
        Command::Log { last } => return log(call, &memory.history.log(last)?),
        Command::Add { text } => {
            let added = memory.add(&text)?;
            drop(memory);
            let text = if added {
                "Noted."
            } else {
                "That is already noted."
            };
            (json!({"added": added}), text.to_owned())
        }
        Command::Forget { text } => {
            let edit = memory.plan_forget(&text)?;
            let removed = Vec::from_iter(
                edit.files
                    .iter()
                    .flat_map(|change| change.removed.iter().map(|entry| (&change.file, entry))),
            );
            let question = format!("Forget all {} of these?", removed.len());
            let change = apply(call, memory, &edit, &question).await?;
            let mut text = String::from_iter(
                removed
                    .iter()
                    .map(|(file, entry)| format!("Forgot from {file}: {}\n", shown(entry))),
            );
            text += &way_back(call, change);
            let entries = removed
                .iter()
                .map(|(file, entry)| json!({"file": file, "entry": entry}));
            (
                json!({"forgotten": Vec::from_iter(entries), "change": change}),
                text,
            )
        }
        Command::Undo { id } => {
            let edit = memory.plan_undo(id)?;
            let change = apply(call, memory, &edit, "Undo this?").await?;
            let text = match &*edit.files {
                [] => format!("Nothing is left of change {id} to undo."),
                files => format!("Undid change {id}:\n{}", describe(files, SHOWN_ENTRIES)),
            };
            (
                json!({"undone": id, "files": edit.files, "change": change}),
                text,
            )
        }
        Command::Restore { id } => {
            let edit = memory.plan_restore(id)?;
            let question = format!(
                "Change {} like this? To take back one change alone, use `undo` instead.",
                count(edit.files.len(), "file")
            );
            let change = apply(call, memory, &edit, &question).await?;
            let text = format!(
                "Memory and persona are as change {id} left them.\n{}{}",
                describe(&edit.files, SHOWN_ENTRIES),
                way_back(call, change)
            );
            (
                json!({"restored": id, "files": edit.files, "change": change}),
                text,
            )
        }
        Command::Review => {
            // The agent goes on while the owner reads.
            drop(memory);
            let released = review(call, &agent).await?;
            let text = if released.is_empty() {
                "Nothing is withheld.".into()
            } else {
                format!("Released {}.", released.join(", "))
            };
            (json!({"released": released}), text)
        }
    };
    deliver(call, &sandboxer, &agent).await?;
    call.console.result(&value, text)
}

/// Makes an edit. One that needs confirmation is shown whole first.
async fn apply(
    call: &Invocation,
    mut memory: Memory<'_>,
    edit: &Edit,
    question: &str,
) -> Result<Option<i64>, Report> {
    let agent = memory.agent;
    if edit.needs_confirmation && !call.console.yes {
        // The agent goes on while the owner reads.
        drop(memory);
        call.console
            .note(describe(&edit.files, usize::MAX).trim_end());
        call.console.confirm(question)?;
        memory = Memory::open(agent).await?;
    }
    let change = memory.apply(edit)?;
    Captured::discard(agent).map_err(Report::plain)?;
    Ok(change)
}

fn way_back(call: &Invocation, change: Option<i64>) -> String {
    let text = change.map(|id| format!("`lnk agent memory undo {id}` takes this back."));
    call.console.for_agent(&text.unwrap_or_default())
}

/// Each file, with at most `limit` of the entries that go and of those that come.
fn describe(files: &[FileChange], limit: usize) -> String {
    let mut text = String::new();
    for file in files {
        text += &format!("  {}\n", file.file.trim_start_matches(".lnk/mirror/"));
        for (sign, entries) in [('-', &file.removed), ('+', &file.added)] {
            let lines = entries.iter().take(limit);
            text.extend(lines.map(|entry| format!("    {sign} {}\n", shown(entry))));
            if entries.len() > limit {
                text += &format!("    {sign} and {} more\n", entries.len() - limit);
            }
        }
    }
    text
}

fn shown(entry: &str) -> String {
    excerpt(markdown::bare(entry), 200)
}

/// Passes a change on to every harness: through the supervisor if one runs, to wait for its turns.
pub async fn deliver(
    call: &Invocation,
    sandboxer: &Sandboxer,
    agent: &Agent,
) -> Result<(), Report> {
    let remarks = match Client::try_ask(agent, Request::Deliver).await? {
        Some(client) => match client.finish(call.console.steps()).await? {
            Reply::Delivered(remarks) => remarks,
            _ => return Err(ClientError::Unexpected.into()),
        },
        None => {
            let mut carrier = StateSync::open(&call.layout, sandboxer, agent).await?;
            carrier.deliver_all(None).await?;
            carrier.remarks
        }
    };
    warn(call, &remarks);
    Ok(())
}

fn warn(call: &Invocation, remarks: &Remarks) {
    remarks
        .not_carried
        .iter()
        .for_each(|remark| call.console.note(&format!("warning: {remark}")));
}

fn list(call: &Invocation, agent: &Agent) -> Outcome {
    let (mut listed, mut text) = (Vec::new(), String::new());
    for note in memory::notes(agent).map_err(Report::plain)? {
        let (file, entries) = (memory::place(&note), markdown::entries(&note.text));
        text += &format!(
            "{file}{}\n",
            if note.untrusted {
                " (withheld from the model)"
            } else {
                ""
            }
        );
        text.extend(
            entries
                .iter()
                .map(|entry| format!("  {}\n", entry.replace('\n', "\n  "))),
        );
        listed.extend(entries.iter().map(|entry| json!({"source": note.source, "file": file, "entry": entry, "withheld": note.untrusted})));
    }
    if listed.is_empty() {
        call.console.note("The agent remembers nothing yet.");
    }
    call.console.result(&listed, text)
}

fn log(call: &Invocation, changes: &[Change]) -> Outcome {
    let mut text = String::new();
    for change in changes {
        text += &format!(
            "{}  {}  {}\n",
            change.id,
            local_time(change.at),
            change.cause
        );
        text += &describe(&change.files, SHOWN_ENTRIES);
    }
    call.console.result(&changes, text)
}

/// Shows each withheld note, asks, and returns those that were released.
async fn review(call: &Invocation, agent: &Agent) -> Result<Vec<String>, Report> {
    let mut withheld = memory::notes(agent).map_err(Report::plain)?;
    withheld.retain(|note| note.untrusted);
    if withheld.is_empty() {
        return Ok(Vec::new());
    }
    for note in &withheld {
        call.console.note(&format!(
            "--- {}\n{}\n",
            memory::place(note),
            note.text.trim_end()
        ));
    }
    call.console.note(
        &call
            .console
            .for_agent("Remove what does not belong with `lnk agent memory forget TEXT` first."),
    );
    call.console.confirm("Let the model see all of this?")?;
    let memory = Memory::open(agent).await?;
    withheld.iter().try_for_each(|note| memory.release(note))?;
    Ok(withheld.iter().map(memory::place).collect())
}
