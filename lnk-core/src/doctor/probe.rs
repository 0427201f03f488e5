//! The attempts that `doctor` has `lnk` make from inside the sandbox.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::SystemTime;
use std::{env, fs};

use lnk_agent::FileId;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Attempt {
    Read(PathBuf),
    /// Lists the folder at this path if it has this identity. In the full tier a folder of the
    /// sandbox's own may be there, which holds only the way to what was granted.
    List(PathBuf, Option<FileId>),
    Write(PathBuf),
    /// Succeeds only if the file then has this mode.
    SetMode(PathBuf, u32),
    /// Runs the system's `mktemp`, as scripts do.
    MakeTemporary,
    Backdate(PathBuf),
    /// Leaves a process behind that holds a lock on this file.
    Detach(PathBuf),
    Connect(u16),
    ConnectSocket(PathBuf),
    ReachProxy,
    /// Asks the proxy for a loopback port.
    Tunnel(u16),
    /// Looks for a variable that holds this value.
    FindVariable(String),
    /// Looks for this text in the environment of a process, or else in its own.
    ReadEnvironment(Option<u32>, String),
}

/// Makes each attempt, and returns which succeeded, as JSON to print. `None` for a bad argument.
pub fn probe(attempts: &OsStr) -> Option<String> {
    let attempts: Vec<Attempt> = serde_json::from_slice(attempts.as_encoded_bytes()).ok()?;
    serde_json::to_string(&Vec::from_iter(attempts.iter().map(Attempt::succeeds))).ok()
}

impl Attempt {
    fn succeeds(&self) -> bool {
        match self {
            Self::Read(path) => fs::read(path).is_ok(),
            Self::List(path, real) => fs::read_dir(path).is_ok() && FileId::at(path) == *real,
            Self::Write(path) => fs::write(path, "changed").is_ok(),
            Self::SetMode(path, mode) => {
                fs::set_permissions(path, fs::Permissions::from_mode(*mode))
                    .and_then(|()| fs::metadata(path))
                    .is_ok_and(|file| file.permissions().mode() & 0o7777 == *mode)
            }
            Self::MakeTemporary => Command::new("mktemp")
                .output()
                .is_ok_and(|run| run.status.success()),
            Self::Backdate(path) => fs::File::open(path)
                .and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH))
                .is_ok(),
            Self::Detach(lock) => detach(lock).is_ok(),
            Self::Connect(port) => TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).is_ok(),
            Self::ConnectSocket(path) => UnixStream::connect(path).is_ok(),
            Self::ReachProxy => ask_proxy("GET /").is_some(),
            Self::Tunnel(port) => ask_proxy(&format!("CONNECT 127.0.0.1:{port}"))
                .is_none_or(|status| &status != b"403"),
            Self::FindVariable(value) => env::vars_os().any(|(_, found)| found == value.as_str()),
            Self::ReadEnvironment(pid, text) => {
                sandbox_profiles::environment_of(pid.unwrap_or_else(process::id))
                    .is_ok_and(|found| String::from_utf8_lossy(&found).contains(text))
            }
        }
    }
}

fn detach(lock: &Path) -> io::Result<()> {
    let lock = fs::File::create(lock)?;
    lock.lock()?;
    Command::new("sleep")
        .arg("10")
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .map(drop)
}

/// The status with which the proxy answers.
fn ask_proxy(request: &str) -> Option<[u8; 3]> {
    let (port, authorization) = lnk_net::login::to_proxy(&env::var("HTTP_PROXY").ok()?)?;
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    write!(
        stream,
        "{request} HTTP/1.1\r\nProxy-Authorization: {authorization}\r\n\r\n"
    )
    .ok()?;
    let mut line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut line).ok()?;
    line.last_chunk().copied()
}
