//! The agent's own `link` command, carried out on this side of the sandbox.

use clap::Parser;
use lnk_agent::schedule::command;
use lnk_agent::schedule::command::{Add, Author, Listed};
use lnk_agent::text::{excerpt, local_time};
use lnk_agent::{Name, Report};

use super::Supervisor;

const MOST_FOUND: u32 = 20;

/// Reach your owner, your schedules and your past chats
#[derive(Parser)]
#[command(name = "link")]
enum Command {
    /// Have a message sent to you later; your answer to it goes to the owner
    #[command(subcommand)]
    Schedule(Schedule),
    /// Send the owner a message, or files from your working folder, right now
    Send {
        #[arg(long)]
        file: Vec<String>,
        #[arg(required_unless_present = "file", allow_hyphen_values = true)]
        text: Option<String>,
    },
    /// Find the past turns, in any chat, that hold all of these words
    Search {
        #[arg(required = true, num_args = 1..=20)]
        words: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
enum Schedule {
    Add(Box<Add>),
    List,
    Remove { name: Name },
}

impl Supervisor {
    /// What the command prints.
    pub fn link_command(&self, args: Vec<String>) -> Result<String, Report> {
        let command = match Command::try_parse_from(["link".to_owned()].into_iter().chain(args)) {
            Ok(command) => command,
            Err(help) if !help.use_stderr() => return Ok(help.to_string()),
            Err(error) => return Err(Report::new(error.to_string().trim_start_matches("error: "))),
        };
        match command {
            Command::Schedule(Schedule::Add(add)) => {
                let added = add.apply(&self.agent, Author::Agent)?;
                tracing::info!("the agent added the schedule {}", added.name);
                Ok(format!(
                    "Scheduled {}; it next runs {}.",
                    added.name,
                    added.next_shown()
                ))
            }
            Command::Schedule(Schedule::List) => {
                let rows = command::list(&self.agent)?
                    .iter()
                    .map(Listed::row)
                    .collect::<Vec<_>>();
                let lines = [Listed::HEADING.map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .map(|row| row.join(" | "));
                Ok(Vec::from_iter(lines).join("\n"))
            }
            Command::Schedule(Schedule::Remove { name }) => {
                command::remove(&self.agent, &name, Author::Agent)
                    .map(|()| format!("Removed {name}."))
            }
            Command::Send { file, text } => {
                let paths = Vec::from_iter(file.iter().map(String::as_str));
                self.say_unasked(&self.owner_chat(), &text.unwrap_or_default(), &paths)
                    .map(|()| "Sent.".into())
            }
            Command::Search { words } => {
                let words = Vec::from_iter(words.iter().flat_map(|word| word.split_whitespace()));
                let found = self
                    .journal
                    .search(&words, MOST_FOUND)?
                    .into_iter()
                    .map(|turn| {
                        let (message, answer) = (
                            excerpt(&turn.message.unwrap_or_default(), 500),
                            excerpt(&turn.outcome.answer, 500),
                        );
                        format!(
                            "{} in {}\nUser: {message}\nYou: {answer}\n\n",
                            local_time(turn.at),
                            turn.chat
                        )
                    });
                Ok(Some(found.collect::<String>())
                    .filter(|text| !text.is_empty())
                    .unwrap_or_else(|| "Nothing found.".into()))
            }
        }
    }
}
