//! The transport to a tool that is a command: one process in a sandbox of its own.

use std::io;
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use link_plugin::acp::MAX_LINE_BYTES;
use lnk_agent::text::excerpt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use crate::error::ToolError;
use crate::rpc::Client;
use crate::sandbox::ToolSandbox;

pub async fn connect(tool: Arc<ToolSandbox>) -> Result<Client, ToolError> {
    // Starting a sandbox blocks, and this runs on the event loop.
    let starting = Arc::clone(&tool);
    let started = tokio::task::spawn_blocking(move || starting.start()).await;
    let mut sandboxed = started.map_err(io::Error::from)??;
    let (stdin, stdout, stderr) = sandboxed.process.take_pipes()?;
    tokio::spawn(read_lines(stderr, move |line| {
        let text = tool.secrets.scrub(line);
        tracing::info!("tool {}: {}", tool.name, excerpt(&text, 2000));
    }));
    Ok(client(stdin, stdout, sandboxed))
}

/// `sandbox` lives for as long as its output is read.
pub fn client(stdin: ChildStdin, stdout: ChildStdout, sandbox: impl Send + 'static) -> Client {
    let broken = |error: LinesCodecError| ToolError::from(io::Error::other(error));
    let incoming = FramedRead::new(stdout, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let incoming = incoming.map(move |line| {
        let _held = &sandbox;
        line.map_err(broken)
    });
    let outgoing = FramedWrite::new(stdin, LinesCodec::new());
    Client::over(incoming, SinkExt::<String>::sink_map_err(outgoing, broken))
}

pub async fn read_lines(stderr: ChildStderr, log: impl Fn(&str)) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr)
        .take(1 << 20)
        .read_until(b'\n', &mut line)
        .await
    {
        log(&String::from_utf8_lossy(&line));
        line.clear();
    }
}
