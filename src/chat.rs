//! `lnk agent chat`.

mod input;
mod markdown;
mod session;
mod transcript;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Subcommand;
use lnk_agent::journal::{self, Turn};
use lnk_agent::text::closest;
use lnk_agent::text::local_time;
use lnk_agent::ui::Ui;
use lnk_agent::{ChatKey, Report};
use lnk_core::chat::{self, SendOptions, Update};
use lnk_core::text::table;
use lnk_supervisor::protocol::{Choice, Progress};
use lnk_supervisor::{MAX_MESSAGE_BYTES, MessageError};
use rustyline::error::ReadlineError;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::console::print_aside;
use super::{Invocation, Outcome, USAGE_ERROR};

/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum InputError {
    #[error("`chat` takes no message itself, only `send`, `list` or `show`")]
    #[diagnostic(
        code(invalid),
        help("to send that, run `lnk agent chat send {0}`; to talk, run `lnk agent chat`")
    )]
    WithoutSend(String),
    #[error("unrecognized subcommand '{typed}'")]
    #[diagnostic(code(invalid), help("did you mean `lnk agent chat {meant}`?"))]
    Misspelt { typed: String, meant: String },
    #[error(transparent)]
    #[diagnostic(code(io))]
    Terminal(ReadlineError),
}

#[derive(clap::Args)]
pub struct Args {
    /// Which chat; each is its own conversation
    #[arg(long, global = true, value_name = "KEY", default_value_t = ChatKey::main())]
    chat: ChatKey,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Send one message, and print the answer
    Send {
        /// Deliver the answer to this chat too, as in telegram:42
        #[arg(long, value_name = "KEY", value_parser = ChatKey::destination)]
        to: Option<ChatKey>,
        /// The message, or `-` to read it from stdin
        #[arg(required_unless_present = "file")]
        text: Vec<String>,
        /// A file to send with it, such as a PDF or a picture
        #[arg(long, value_name = "PATH")]
        file: Vec<PathBuf>,
    },
    /// List the chats
    List,
    /// Print a chat's latest turns
    Show {
        /// Which chat [default: that of --chat]
        key: Option<ChatKey>,
        /// How many turns
        #[arg(long, default_value_t = 100)]
        last: u32,
    },
    /// A message that was typed without `send`.
    #[command(external_subcommand)]
    Unknown(Vec<String>),
}

pub async fn run(call: &Invocation, args: Args) -> Outcome {
    match args.command {
        None => session::converse(call, &args.chat).await,
        Some(Command::Send { text, file, to }) => {
            let text = if text == ["-"] {
                read_stdin()?
            } else {
                text.join(" ")
            };
            let options = SendOptions {
                files: file,
                to,
                ..SendOptions::new(&args.chat, &text)
            };
            send(call, options).await
        }
        Some(Command::List) => list(call),
        Some(Command::Show { key, last }) => {
            let turns = chat::show(call.context(), &key.unwrap_or(args.chat), last)?;
            let text = String::from_iter(turns.iter().map(Turn::to_markdown));
            call.console.result(&turns, text)
        }
        Some(Command::Unknown(words)) => {
            let typed = words.first().cloned().unwrap_or_default();
            let chat = Command::augment_subcommands(clap::Command::default());
            let known = chat.get_subcommands().map(clap::Command::get_name);
            let error = match closest(&typed, known).map(String::from) {
                Some(meant) if words.len() == 1 => InputError::Misspelt { typed, meant },
                _ => InputError::WithoutSend(shell_words::join(words)),
            };
            call.console.error(&error.into());
            Ok(USAGE_ERROR.into())
        }
    }
}

async fn send(call: &Invocation, options: SendOptions) -> Outcome {
    let chat = options.chat.clone();
    chat::show_unseen(call.context(), &chat)?;
    let mut spinner = call.console.progress();
    let (outcome, interrupted) = take_turn(call, options, move |progress| {
        match progress {
            Progress::Step(step) => spinner.step(&step),
            Progress::Question { text, choices } if call.console.can_ask() => {
                // A spinner would draw over the answer.
                spinner = call.console.progress();
                print_aside(&Choice::ask(&text, &choices));
            }
            Progress::Question { text: question, .. } => print_aside(&format!(
                "{question}\nThere is no terminal to ask, so Link takes that as a no."
            )),
            Progress::Warning(text) => {
                spinner = call.console.progress();
                call.console.warn(&text);
            }
            Progress::Text(_) | Progress::Tool(_) => {}
        }
        Ok(())
    })
    .await?;
    match outcome.error {
        None => call.console.result(
            &json!({"chat": chat, "answer": outcome.answer}),
            &outcome.answer,
        ),
        Some(error) => {
            call.console.error(&error);
            Ok(ExitCode::from(if interrupted { INTERRUPTED } else { 1 }))
        }
    }
}

/// Returns the outcome, and whether Ctrl-C asked for it. A second Ctrl-C stops waiting.
async fn take_turn(
    call: &Invocation,
    options: SendOptions,
    mut show: impl FnMut(Progress) -> Result<(), Report>,
) -> Result<(journal::Outcome, bool), Report> {
    let mut interrupts = signal(SignalKind::interrupt()).map_err(Report::io)?;
    let mut turn = chat::send(call.context(), options).await?;
    let (mut interrupted, mut questions) = (false, 0);
    loop {
        tokio::select! {
            update = turn.next() => match update {
                Update::Progress(progress) => {
                    questions += usize::from(matches!(progress, Progress::Question { .. }));
                    show(progress)?;
                }
                Update::Ended(outcome) => return Ok((outcome, interrupted)),
            },
            line = call.console.typed_line(), if questions > 0 => {
                questions -= 1;
                turn.answer(line).await;
            }
            _ = interrupts.recv() => {
                if std::mem::replace(&mut interrupted, true) {
                    return Ok((journal::Outcome::cancelled(), true));
                }
                turn.cancel().await;
            }
        }
    }
}

fn read_stdin() -> Result<String, Report> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(Report::io)?;
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err(MessageError::TooLarge.into());
    }
    let text = link_plugin::files::decode(bytes, Path::new("the message")).map_err(Report::io)?;
    Ok(text.trim_end().to_owned())
}

fn list(call: &Invocation) -> Outcome {
    let chats = chat::list(call.context())?;
    let rows = chats.iter().map(|chat| {
        [
            chat.key.to_string(),
            chat.turns.to_string(),
            local_time(chat.last_at),
        ]
    });
    let heading = ["CHAT", "TURNS", "LAST"].map(String::from);
    call.console
        .result(&chats, table([heading].into_iter().chain(rows)))
}
