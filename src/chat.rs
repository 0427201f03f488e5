//! `lnk agent chat`.

use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use lnk_agent::journal::{Journal, Turn};
use lnk_agent::text::local_time;
use lnk_agent::{Agent, ChatKey, Report, journal};
use lnk_supervisor::client::{Client, ClientError};
use lnk_supervisor::protocol::{Choice, Progress, Reply, Request};
use lnk_supervisor::{Lock, MAX_MESSAGE_BYTES, MessageError};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::console::table;
use super::{Invocation, Outcome};

/// As a shell reports Ctrl-C.
const INTERRUPTED: u8 = 130;
/// As for any other mistake in the arguments.
const USAGE: u8 = 2;
const MOST_NOTICES: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Which chat; each is its own conversation
    #[arg(long, global = true, value_name = "KEY", default_value_t = ChatKey::main())]
    chat: ChatKey,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send one message, and print the answer
    Send {
        /// The message, or `-` to read it from stdin
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// List the chats
    List,
    /// Print a chat's latest turns
    Show {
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
        None => converse(call, &call.agent()?, &args.chat).await,
        Some(Command::Send { text }) => {
            let text = if text == ["-"] {
                read_stdin()?
            } else {
                text.join(" ")
            };
            send(call, &call.agent()?, &args.chat, text).await
        }
        Some(Command::List) => list(call, &call.agent()?),
        Some(Command::Show { key, last }) => {
            show(call, &call.agent()?, &key.unwrap_or(args.chat), last)
        }
        Some(Command::Unknown(words)) => {
            let error =
                Report::new("`chat` takes no message itself, only `send`, `list` or `show`");
            let words = shell_words::join(words);
            call.console.error(&error.hint(format!(
                "to send that, run `lnk agent chat send {words}`; to talk, run `lnk agent chat`"
            )));
            Ok(USAGE.into())
        }
    }
}

async fn send(call: &Invocation, agent: &Agent, chat: &ChatKey, text: String) -> Outcome {
    let mut steps = call.console.steps();
    let (outcome, interrupted) = take_turn(call, agent, chat, text, move |progress| {
        match progress {
            Progress::Step(step) => steps(&step),
            Progress::Question { text, choices } if call.console.can_ask() => {
                // A spinner would draw over the answer.
                steps = call.console.steps();
                call.console.note(&Choice::ask(&text, &choices));
            }
            Progress::Question { text: question, .. } => call.console.note(&format!(
                "{question}\nThere is no terminal to ask, so Link takes that as a no."
            )),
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
            Ok(if interrupted {
                INTERRUPTED.into()
            } else {
                ExitCode::FAILURE
            })
        }
    }
}

async fn converse(call: &Invocation, agent: &Agent, chat: &ChatKey) -> Outcome {
    let console = &call.console;
    if !Lock::is_held(agent).map_err(Report::plain)? {
        return Err(ClientError::NotRunning.into());
    }
    if console.can_ask() {
        console.note(&format!(
            "Talking to {} in {chat}. Ctrl-C cancels a turn; Ctrl-D or /exit leaves.",
            agent.name()
        ));
    }
    let mut editor = DefaultEditor::new().map_err(Report::plain)?;
    let mut exit = ExitCode::SUCCESS;
    loop {
        let line = match editor.readline(if console.can_ask() { "> " } else { "" }) {
            Ok(line) if line.trim().is_empty() => continue,
            Ok(line) if matches!(line.trim(), "/exit" | "/quit") => return Ok(exit),
            Ok(line) => line,
            // As in a shell, Ctrl-C drops what was typed.
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(exit),
            Err(error) => return Err(Report::plain(error)),
        };
        editor.add_history_entry(&line).ok();
        let (mut mid_line, mut streamed) = (false, false);
        let (outcome, interrupted) = take_turn(call, agent, chat, line, |progress| {
            streamed |= matches!(progress, Progress::Text(_));
            let aside = match progress {
                _ if console.json => return console.print(&format!("{}\n", json!(progress))),
                Progress::Text(text) => {
                    let text = if mid_line {
                        &text
                    } else {
                        text.trim_start_matches('\n')
                    };
                    mid_line = true;
                    return console.print(text);
                }
                Progress::Tool(title) => format!("[{title}]"),
                Progress::Step(step) => format!("{step}..."),
                Progress::Question { text, choices } => Choice::ask(&text, &choices),
            };
            console.print(if std::mem::take(&mut mid_line) {
                "\n"
            } else {
                ""
            })?;
            console.note(&aside);
            Ok(())
        })
        .await?;
        console.print(if mid_line { "\n" } else { "" })?;
        // Link's own answers come whole.
        if !streamed && !outcome.answer.is_empty() {
            let as_json = json!(Progress::Text(outcome.answer.clone())).to_string();
            console.print(&format!(
                "{}\n",
                if console.json {
                    &as_json
                } else {
                    &outcome.answer
                }
            ))?;
        }
        if let Some(error) = outcome.error {
            console.error(&error);
            exit = if interrupted { exit } else { ExitCode::FAILURE };
        }
    }
}

/// Returns the outcome, and whether Ctrl-C asked for it. A second Ctrl-C stops waiting.
async fn take_turn(
    call: &Invocation,
    agent: &Agent,
    chat: &ChatKey,
    text: String,
    mut show: impl FnMut(Progress) -> Result<(), Report>,
) -> Result<(journal::Outcome, bool), Report> {
    show_notices(call, agent, chat)?;
    let mut interrupts = signal(SignalKind::interrupt()).map_err(Report::plain)?;
    let mut client = Client::ask(
        agent,
        Request::Send {
            chat: chat.clone(),
            text,
        },
    )
    .await?;
    let (mut interrupted, mut questions) = (false, 0);
    loop {
        tokio::select! {
            reply = client.next() => match reply {
                Ok(Reply::Progress(progress)) => {
                    questions += usize::from(matches!(progress, Progress::Question { .. }));
                    show(progress)?;
                }
                Ok(Reply::Outcome(outcome)) => return Ok((outcome, interrupted)),
                Ok(_) => return Err(ClientError::Unexpected.into()),
                Err(error) => return Ok((journal::Outcome::failed(error), interrupted)),
            },
            line = call.console.typed_line(), if questions > 0 => {
                questions -= 1;
                client.send(Request::Answer(line)).await;
            }
            _ = interrupts.recv() => {
                if std::mem::replace(&mut interrupted, true) {
                    return Ok((journal::Outcome::cancelled(), true));
                }
                client.send(Request::Cancel).await;
            }
        }
    }
}

/// What Link has said in the chat since its last message, when no terminal was there to show it.
fn show_notices(call: &Invocation, agent: &Agent, chat: &ChatKey) -> Result<(), Report> {
    let turns = Journal::open(agent)?.latest(chat, MOST_NOTICES)?;
    for notice in turns
        .rsplit(|turn| turn.message.is_some())
        .next()
        .unwrap_or_default()
    {
        call.console.note(&format!(
            "[{}] {}",
            local_time(notice.at),
            notice.outcome.answer
        ));
    }
    Ok(())
}

fn read_stdin() -> Result<String, Report> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(Report::plain)?;
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err(MessageError::TooLarge.into());
    }
    let text =
        link_plugin::files::decode(bytes, Path::new("the message")).map_err(Report::plain)?;
    Ok(text.trim_end().to_owned())
}

fn list(call: &Invocation, agent: &Agent) -> Outcome {
    let chats = Journal::open(agent)?.chats()?;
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

fn show(call: &Invocation, agent: &Agent, chat: &ChatKey, last: u32) -> Outcome {
    let mut turns = Journal::open(agent)?.latest(chat, last.saturating_add(1))?;
    if turns.is_empty() {
        return Err(Report::new(format!("there is no chat {chat}"))
            .hint("`lnk agent chat list` shows the chats"));
    }
    if turns.len() > last as usize {
        turns.remove(0);
        let file = agent.conversations().join(chat.file_name());
        call.console.note(&format!(
            "These are the last {last} turns; {} has them all.",
            file.display()
        ));
    }
    call.console.result(
        &turns,
        turns.iter().map(Turn::to_markdown).collect::<String>(),
    )
}
