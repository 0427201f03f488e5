//! Passing connections from a port of this machine to a server in the harness's sandbox.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::sync::unblock;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::harness::HarnessHandle;

/// More wait in the backlog.
const MAX_CONNECTIONS: usize = 128;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot listen on port {port} of this machine")]
#[diagnostic(code(conflict), help("choose another with --as PORT"))]
pub struct ListenError {
    port: u16,
    source: io::Error,
}

pub async fn listen(port: u16) -> Result<TcpListener, ListenError> {
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    bound.map_err(|source| ListenError { port, source })
}

/// Dropping it ends its connections.
pub async fn forward(listener: TcpListener, harness: &HarnessHandle, port: u16) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let Ok((mut near, _)) = accepted else {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // For each connection anew, since the harness may have restarted.
        let Ok(run) = harness.phase().run() else {
            continue;
        };
        connections.spawn(async move {
            let mut far = connect(run, port).await.inspect_err(|error| {
                tracing::info!("no server answers on the agent's port {port}: {error}");
            })?;
            near.set_nodelay(true)?;
            copy_bidirectional(&mut near, &mut far).await
        });
    }
}

async fn connect(run: Arc<crate::run::Run>, port: u16) -> io::Result<TcpStream> {
    let socket = unblock(move || run.plugin.sandboxed.process.socket()).await?;
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    TcpSocket::from_std_stream(socket).connect(address).await
}
