//! Letting this machine reach a server that the agent has started.

use std::num::NonZeroU16;

use lnk_agent::ports::PortRegistry;
use lnk_supervisor::client::{self, Client, ClientError};
use lnk_supervisor::protocol::{Reply, Request};
use sandbox_profiles::Tier;
use serde::Serialize;

use crate::{Cause, Context};

pub struct OpenOptions {
    /// Where the agent's server listens.
    pub port: NonZeroU16,
    /// The port of this machine; by default the same.
    pub as_port: Option<NonZeroU16>,
}

/// The port stays open until this is dropped.
#[derive(Serialize)]
pub struct OpenPort {
    pub port: u16,
    pub address: String,
    /// `None` where the server can be reached as it is.
    #[serde(skip)]
    supervisor: Option<Client>,
}

pub async fn open(context: Context<'_>, options: OpenOptions) -> Result<OpenPort, Cause> {
    let agent = context.agent()?;
    let port = options.port.get();
    let outside = options.as_port.map_or(port, NonZeroU16::get);
    let live = client::status(&agent).await?.live;
    let shares_loopback = live.ok_or(ClientError::NotRunning)?.sandbox != Tier::Full;
    PortRegistry::of(context.layout).claim_for_agent(outside)?;
    let mut supervisor = None;
    if !shares_loopback || outside != port {
        let mut client = Client::ask(&agent, Request::OpenPort { port, outside }).await?;
        let Reply::PortOpen = client.next().await? else {
            return Err(ClientError::Unexpected.into());
        };
        supervisor = Some(client);
    }
    Ok(OpenPort {
        port,
        address: format!("127.0.0.1:{outside}"),
        supervisor,
    })
}

impl OpenPort {
    /// Whether the port closes when this is dropped.
    pub fn is_forwarded(&self) -> bool {
        self.supervisor.is_some()
    }

    /// Completes when the agent stops, or at once if nothing is forwarded.
    pub async fn closed(&mut self) {
        if let Some(supervisor) = &mut self.supervisor {
            supervisor.next().await.ok();
        }
    }
}
