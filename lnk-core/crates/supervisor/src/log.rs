//! The agent's log: bounded, and free of secrets and terminal commands.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use lnk_agent::Agent;
use lnk_agent::text::redact;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// There are two files of this size at most.
const FILE_BYTES: usize = 2 << 20;

pub fn path(agent: &Agent) -> PathBuf {
    agent.private().join("logs/agent.log")
}

pub fn older_path(agent: &Agent) -> PathBuf {
    path(agent).with_extension("log.1")
}

pub fn init(agent: &Agent, also_stderr: bool) -> io::Result<()> {
    fs_err::create_dir_all(agent.private().join("logs"))?;
    // For a service manager that keeps stderr in a file which nothing bounds.
    let also_stderr = also_stderr && std::env::var_os("LNK_QUIET_STDERR").is_none();
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let file = FileRotate::new(
        path(agent),
        AppendCount::new(1),
        limit,
        Compression::None,
        None,
    );
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(Mutex::new(Sink { file, also_stderr }));
    let own = Targets::new().with_target("lnk", Level::INFO);
    tracing_subscriber::registry()
        .with(lines.with_filter(own))
        .try_init()
        .map_err(io::Error::other)?;
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

struct Sink {
    file: FileRotate<AppendCount>,
    also_stderr: bool,
}

impl Write for Sink {
    /// Gets one whole event at a time. A full disk loses the line, not the agent.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = redact(&String::from_utf8_lossy(event));
        self.file.write_all(line.as_bytes()).ok();
        if self.also_stderr {
            io::stderr().write_all(line.as_bytes()).ok();
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
