//! The `link` command as it runs inside the sandbox: it only hands its arguments to the supervisor.
//!
//! It is a command rather than an MCP server because a harness may distrust, and withhold, memory
//! that the model writes after any MCP call.

use std::env;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::ExitCode;

use link_plugin::setup::var;

pub fn main() -> ExitCode {
    let args = Vec::from_iter(
        env::args_os()
            .skip(2)
            .map(|arg| arg.to_string_lossy().into_owned()),
    );
    match ask(&args) {
        Ok(printed) => writeln!(io::stdout(), "{}", printed.trim_end())
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Err(error) => {
            eprintln!("error: {}", error.to_string().trim_end());
            ExitCode::FAILURE
        }
    }
}

fn ask(args: &[String]) -> io::Result<String> {
    let variable = |name| {
        env::var(name).map_err(|_| {
            io::Error::other(format!("{name} is not set; `link` is for the agent to run"))
        })
    };
    let (door, token) = (variable(var::DOOR)?, variable(var::DOOR_TOKEN)?);
    let mut stream = TcpStream::connect(door.trim_start_matches("http://"))?;
    let body = serde_json::to_string(args)?;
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
