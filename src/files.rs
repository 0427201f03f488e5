//! `lnk agent undo` and `lnk agent files`.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::HumanBytes;
use lnk_agent::text::local_time;
use lnk_agent::ui::Ui;
use lnk_agent::versions::{Applied, LogEntry, Obstacle, UnkeptFile};
use lnk_core::files::{self, Log, LogOptions};

use super::{Invocation, Outcome};

const SHOWN_UNKEPT: usize = 20;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show what changed in Home, newest first, and what Link has no copy of
    Log {
        /// Only this file or folder, as in notes/todo.md
        path: Option<PathBuf>,
        /// How many changes
        #[arg(long, default_value_t = 50)]
        last: u32,
        /// Show the lines that changed
        #[arg(long)]
        diff: bool,
    },
    /// Bring back a file or a folder as it was before its last change
    Restore {
        /// As in notes/todo.md
        path: PathBuf,
        /// As it was before this turn instead
        #[arg(long)]
        turn: Option<i64>,
    },
}

pub async fn run(call: &Invocation, command: Command) -> Outcome {
    match command {
        Command::Log { path, last, diff } => {
            let options = LogOptions {
                last,
                with_diffs: diff,
            };
            show_log(
                call,
                &files::log(call.context(), path.as_deref(), options).await?,
            )
        }
        Command::Restore { path, turn } => {
            show_applied(call, &files::restore(call.context(), &path, turn).await?)
        }
    }
}

pub async fn undo(call: &Invocation, turn: Option<i64>) -> Outcome {
    show_applied(call, &files::undo(call.context(), turn).await?)
}

fn show_applied(call: &Invocation, applied: &Applied) -> Outcome {
    let (done, mut advice) = (&applied.done, String::new());
    let has_later_change = done
        .left
        .iter()
        .any(|it| it.obstacle == Obstacle::ChangedSince);
    if let Some(turn) = done.undoes.filter(|_| has_later_change) {
        advice +=
            &format!("\n`lnk agent files restore PATH --turn {turn}` replaces a later change.");
    }
    advice.extend(
        applied
            .turn
            .map(|id| format!("\n`lnk agent undo {id}` takes this back.")),
    );
    let text = format!("{applied}{}", call.console.for_agent(&advice));
    call.console.result(applied, text)?;
    Ok(ExitCode::from(u8::from(applied.has_failed())))
}

fn show_log(call: &Invocation, log: &Log) -> Outcome {
    let mut text = String::new();
    for change in &log.changes {
        text += &describe(&change.entry);
        // Indented, so that no line of a file can pass for one of the log's.
        let diff = change
            .diff
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        text.extend(diff.lines().map(|line| format!("    {line}\n")));
    }
    if log.changes.is_empty() {
        call.console.note("Link has seen no change there.");
    }
    if !log.not_kept.is_empty() {
        text += "\nLink has no copy of these, so it could not bring them back:\n";
    }
    for UnkeptFile { path, size, reason } in log.not_kept.iter().take(SHOWN_UNKEPT) {
        let size = size.map(|size| format!("{}, ", HumanBytes(size)));
        text += &format!("    {path} ({}{reason})\n", size.unwrap_or_default());
    }
    if let more @ 1.. = log.not_kept.len().saturating_sub(SHOWN_UNKEPT) {
        text += &format!("    and {more} more, which --json lists\n");
    }
    call.console.result(log, text)
}

fn describe(entry: &LogEntry) -> String {
    let turns = Vec::from_iter(entry.turns.iter().map(ToString::to_string)).join(" or ");
    let cause = match (turns.is_empty(), entry.is_undo) {
        (true, _) => "outside any turn".into(),
        (false, true) => format!("turn {turns} (undo)"),
        (false, false) => format!("turn {turns}"),
    };
    let (at, change) = (local_time(entry.at), &entry.change);
    let slash = if change.is_folder { "/" } else { "" };
    let not_kept = change
        .not_kept
        .map(|reason| format!(" (no copy: {reason})"));
    let (kind, path, not_kept) = (change.kind, &change.path, not_kept.unwrap_or_default());
    format!("{at}  {cause:16}  {kind:8}  {path}{slash}{not_kept}\n")
}
