//! OpenClaw's gateway, which runs the agent. `openclaw acp` is only a bridge to it.

use std::io;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use link_plugin::process::Watched;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::Error;

const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(50);
/// Printed once the gateway holds its port. Unlike any answer on the port, no stranger can say it.
const LISTENING: &str = "http server listening";
/// The bridge connects once it has input. ACP ignores an empty line.
const PORT_IS_OPEN: &[u8] = b"\n";
const MAX_LINE_BYTES: u64 = 8 << 10;

#[derive(Default)]
struct Output {
    listening: bool,
    last_complaint: String,
}

pub struct Gateway {
    port: u16,
    process: Watched,
    output: watch::Sender<Output>,
}

impl Gateway {
    pub fn new(port: u16) -> Self {
        Self {
            port,
            process: Watched::default(),
            output: watch::Sender::default(),
        }
    }

    /// Starts the gateway unless this start already has, and returns the bridge once the gateway
    /// is ready.
    pub async fn start(&self, gateway: &mut Command, bridge: &mut Command) -> Result<Child, Error> {
        if !self.process.is_running() {
            if self.connect().await.is_ok() {
                return Err(Error::Stranger(self.port));
            }
            self.spawn(gateway)?;
        }
        let ready = async {
            // The bridge takes seconds to load, in which the gateway leaves a core idle.
            let mut bridge = bridge.spawn()?;
            while self.connect().await.is_err() {
                sleep(POLL).await;
            }
            if let Some(input) = &mut bridge.stdin {
                // A bridge that has ended is noticed when it is greeted.
                input.write_all(PORT_IS_OPEN).await.ok();
            }
            self.output
                .subscribe()
                .wait_for(|output| output.listening)
                .await
                .ok();
            while !self.is_ready().await.unwrap_or(false) {
                sleep(POLL).await;
            }
            Ok(bridge)
        };
        tokio::select! {
            error = self.exited() => Err(error),
            ready = timeout(PATIENCE, ready) => ready.map_err(|_| Error::GatewayTimeout)?,
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }

    pub async fn exited(&self) -> Error {
        match self.process.exited().await {
            Ok(status) => {
                // Its last lines may still be in the pipe, which its children can hold open.
                sleep(POLL).await;
                Error::GatewayExited {
                    status,
                    last_words: self.output.borrow().last_complaint.clone(),
                }
            }
            Err(error) => error.into(),
        }
    }

    pub async fn stop(&self) {
        self.process.terminate().await;
    }

    fn spawn(&self, command: &mut Command) -> io::Result<()> {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some((stdout, stderr)) = child.stdout.take().zip(child.stderr.take()) {
            tokio::spawn(follow(stdout, self.output.clone(), |output, line| {
                output.listening |= line.contains(LISTENING);
            }));
            tokio::spawn(follow(stderr, self.output.clone(), |output, line| {
                line.clone_into(&mut output.last_complaint);
            }));
        }
        self.process.watch(child);
        Ok(())
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await
    }

    /// The port opens, and `/healthz` passes, seconds before the gateway can take a prompt.
    async fn is_ready(&self) -> io::Result<bool> {
        const OK: &[u8; 12] = b"HTTP/1.1 200";
        let mut stream = self.connect().await?;
        stream
            .write_all(b"GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
            .await?;
        let mut status = [0; OK.len()];
        stream.read_exact(&mut status).await?;
        Ok(&status == OK)
    }
}

/// Passes a pipe's lines on to the log, taking note of each.
async fn follow(
    pipe: impl AsyncRead + Unpin,
    output: watch::Sender<Output>,
    note: fn(&mut Output, &str),
) -> io::Result<()> {
    let (mut pipe, mut bytes) = (BufReader::new(pipe), Vec::new());
    while (&mut pipe)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut bytes)
        .await?
        > 0
    {
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        if !line.is_empty() {
            eprintln!("{line}");
            output.send_modify(|output| note(output, &line));
        }
        bytes.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).env_clear().kill_on_drop(true);
        command
    }

    /// Answers every request with 200, as the gateway or a stranger might.
    async fn answer_all(listener: TcpListener) {
        while let Ok((mut stream, _)) = listener.accept().await {
            if stream.read(&mut [0; 256]).await.is_ok() {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok();
            }
        }
    }

    /// A port that is held but not yet listening, so that no other test can take it.
    fn reserved() -> (tokio::net::TcpSocket, u16) {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let port = socket.local_addr().unwrap().port();
        (socket, port)
    }

    async fn start_with_late_listener(script: &str) -> (Gateway, Result<Child, Error>) {
        let (socket, port) = reserved();
        let gateway = Gateway::new(port);
        let listen = async {
            while !gateway.process.is_running() {
                tokio::task::yield_now().await;
            }
            tokio::spawn(answer_all(socket.listen(8).unwrap()));
        };
        let (mut command, mut bridge) = (shell(script), shell("true"));
        let (started, ()) = tokio::join!(gateway.start(&mut command, &mut bridge), listen);
        (gateway, started)
    }

    #[tokio::test]
    async fn a_stranger_on_the_port_is_never_used() {
        let (socket, port) = reserved();
        tokio::spawn(answer_all(socket.listen(8).unwrap()));
        let started = Gateway::new(port)
            .start(&mut shell("true"), &mut shell("true"))
            .await;
        assert!(matches!(started, Err(Error::Stranger(_))));
    }

    #[tokio::test]
    async fn a_stranger_who_comes_during_the_start_is_not_taken_for_the_gateway() {
        let (_, started) =
            start_with_late_listener("/bin/sleep 0.5; echo port in use >&2; exit 1").await;
        let error = started.unwrap_err().to_string();
        assert!(error.contains("port in use"), "{error}");
    }

    #[tokio::test]
    async fn this_starts_gateway_is_used_again_and_not_started_twice() {
        let (gateway, first) =
            start_with_late_listener("echo http server listening; exec /bin/sleep 60").await;
        first.unwrap();
        let second = gateway
            .start(&mut Command::new("/no/such/gateway"), &mut shell("true"))
            .await;
        assert!(second.is_ok());
        gateway.stop().await;
    }
}
