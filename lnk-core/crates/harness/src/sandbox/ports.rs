//! The loopback ports on which a sandbox is served.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use link_plugin::files;
use lnk_agent::Agent;
use serde::{Deserialize, Serialize};

/// In the agent's private folder.
const RELAY_PORT: &str = "relay-port";

/// The ports of one start. In the full tier they exist only inside the sandbox.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Ports {
    pub proxy: u16,
    pub relay: Option<u16>,
    pub tools: Option<u16>,
    pub harness: Option<u16>,
}

pub(crate) fn listen() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

/// On the last start's port, if that is free. A harness may take a new address for new settings,
/// which OpenClaw spends seconds checking.
pub fn listen_for_relay(agent: &Agent) -> io::Result<TcpListener> {
    let record = &agent.private().join(RELAY_PORT);
    if let Ok(Some(port)) = files::read_json::<Option<u16>>(record)
        && let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
    {
        return Ok(listener);
    }
    let listener = listen()?;
    // It only saves time, so a full disk is no reason not to start.
    agent.write(record, port(&listener)?.to_string()).ok();
    Ok(listener)
}

pub(crate) fn port(listener: &TcpListener) -> io::Result<u16> {
    Ok(listener.local_addr()?.port())
}
