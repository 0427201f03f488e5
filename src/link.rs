//! The `link` command as it runs inside the sandbox: it parses its arguments, and sends the request
//! to the supervisor.
//!
//! It is a command rather than an MCP server because a harness may distrust, and withhold, memory
//! that the model writes after any MCP call.

use std::env;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use link_plugin::setup::var;
use lnk_agent::Name;
use lnk_tools::LinkRequest;

use crate::schedule::AddArgs;
use crate::{link_browser, link_web};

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
    /// Print the text of a PDF, Word, Excel, PowerPoint or audio file in your working folder
    Read {
        file: PathBuf,
    },
    /// Ask the owner for a program, a skill or a secret
    #[command(subcommand)]
    Need(crate::need::Command),
    /// Find the past turns, in any chat, that hold all of these words
    Search {
        #[arg(required = true, num_args = 1..=LinkRequest::MAX_WORDS)]
        words: Vec<String>,
    },
    Browser(link_browser::Args),
    /// Search the web, or read a page
    #[command(subcommand)]
    Web(link_web::Command),
}

#[derive(clap::Subcommand)]
enum Schedule {
    Add(Box<AddArgs>),
    List,
    Remove { name: Name },
}

impl Command {
    /// What it prints, or why it failed.
    fn run(self) -> Result<String, String> {
        let request = match self {
            Self::Schedule(Schedule::Add(add)) => LinkRequest::AddSchedule(Box::new((*add).into())),
            Self::Schedule(Schedule::List) => LinkRequest::ListSchedules,
            Self::Schedule(Schedule::Remove { name }) => LinkRequest::RemoveSchedule { name },
            Self::Send { file: files, text } => LinkRequest::Send { files, text },
            Self::Read { file } => LinkRequest::Read {
                path: path::absolute(&file)
                    .unwrap_or(file)
                    .to_string_lossy()
                    .into(),
            },
            Self::Need(need) => LinkRequest::Need(need.into()),
            Self::Search { words } => LinkRequest::Search { words },
            Self::Browser(args) => LinkRequest::Browser(args.into()),
            Self::Web(link_web::Command::Search { words }) => LinkRequest::WebSearch {
                query: words.join(" "),
            },
            Self::Web(link_web::Command::Read(args)) => return link_web::read(&args),
        };
        post(&request).map_err(|error| error.to_string())
    }
}

pub fn main() -> ExitCode {
    let args = env::args_os().skip(2);
    let args = args.map(|arg| arg.to_string_lossy().into_owned());
    let printed = match Command::try_parse_from(["link".into()].into_iter().chain(args)) {
        Ok(command) => command.run(),
        Err(help) if !help.use_stderr() => Ok(help.to_string()),
        Err(error) => Err(error.to_string().trim_start_matches("error: ").into()),
    };
    match printed {
        Ok(printed) => writeln!(io::stdout(), "{}", printed.trim_end())
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Err(error) => {
            eprintln!("error: {}", error.trim_end());
            ExitCode::FAILURE
        }
    }
}

fn post(request: &LinkRequest) -> io::Result<String> {
    let variable = |name| {
        env::var(name).map_err(|_| {
            io::Error::other(format!("{name} is not set; `link` is for the agent to run"))
        })
    };
    let (gateway, token) = (variable(var::DOOR)?, variable(var::DOOR_TOKEN)?);
    let mut stream = TcpStream::connect(gateway.trim_start_matches("http://"))?;
    let body = serde_json::to_string(request)?;
    let head = format!(
        "POST /link HTTP/1.0\r\nAuthorization: Bearer {token}\r\nContent-Length: {}",
        body.len()
    );
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (head, printed) = reply.split_once("\r\n\r\n").unwrap_or_default();
    if head.split(' ').nth(1) == Some("200") {
        Ok(printed.into())
    } else {
        Err(io::Error::other(printed))
    }
}
