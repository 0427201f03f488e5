//! The calls that `HarnessSandbox::new` and `Servers` replace, until their callers have moved.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use link_plugin::acp::Incoming;
use lnk_agent::config::Config;
use lnk_agent::{Layout, Report, Settings};
use lnk_net::egress::{Asker, Rules};
use lnk_net::http::Server;

use crate::plugin::{AddError, Candidate, Draft, Harness, PluginError};
use crate::sandbox::{SandboxError, SandboxedProcess, Sandboxer, Servers, Streams};
use crate::switch::StateSync;
use crate::{Connection, HarnessSandbox};

#[derive(Default)]
pub struct Services {
    pub relay: Option<Box<dyn Server>>,
    pub door: Option<Box<dyn Server>>,
}

type Old<'a> = HarnessSandbox<'a, Option<&'a Config>, Option<Asker>>;

impl Old<'_> {
    fn current(&self) -> HarnessSandbox<'_> {
        let shares = self.config.map_or(&[][..], |config| &config.shares);
        HarnessSandbox::new(
            self.sandboxer,
            self.agent,
            self.harness,
            self.release.clone(),
            shares,
        )
    }

    fn servers(&self, Services { relay, door }: Services) -> Servers {
        let settings = self
            .config
            .map(|it| Settings::starting_with(self.agent, it.clone()));
        Servers {
            proxy: Rules::following(settings, self.asker.clone()),
            relay,
            gateway: door,
        }
    }

    pub fn spawn(
        &self,
        program: OsString,
        args: Vec<OsString>,
        streams: Streams,
        services: Services,
    ) -> Result<SandboxedProcess, SandboxError> {
        self.current()
            .start(program, args, streams, self.servers(services))
    }

    pub fn exec(
        &self,
        program: OsString,
        args: Vec<OsString>,
        door: impl Server + 'static,
    ) -> Result<SandboxedProcess, SandboxError> {
        let services = Services {
            relay: None,
            door: Some(Box::new(door)),
        };
        self.current()
            .start_command(program, args, self.servers(services))
    }

    pub fn clear_tmp(&self) -> io::Result<()> {
        self.current().clear_tmp()
    }

    pub fn shared_tmp_folder(&self) -> Option<PathBuf> {
        self.current().shared_tmp_folder()
    }
}

impl Connection {
    pub async fn call<M: link_plugin::acp::Method>(&self, request: &M) -> Result<M::Reply, Report> {
        Ok(self.request(request).await?)
    }

    pub async fn spawn(
        old: &Old<'_>,
        services: Services,
        receive: impl FnMut(Incoming) + Send + 'static,
    ) -> Result<Self, Report> {
        Ok(Self::start(&old.current(), old.servers(services), receive).await?)
    }
}

impl Harness {
    pub async fn install(&self, _: &Layout, sandboxer: &Sandboxer) -> Result<PathBuf, PluginError> {
        self.ensure_installed(sandboxer, &lnk_agent::ui::Unattended)
            .await
    }
}

impl Draft {
    pub async fn lock(self, layout: &Layout) -> Result<Candidate, AddError> {
        self.lock_packages(layout, &lnk_agent::ui::Unattended).await
    }
}

impl StateSync<'_> {
    pub async fn leave_all_but(&mut self, next: &str) -> Result<(), Report> {
        match next.parse() {
            Ok(next) => Ok(self.leave_others(&next).await?),
            Err(_) => Ok(self.leave_all().await?),
        }
    }
}
