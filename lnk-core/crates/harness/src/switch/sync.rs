//! Collecting from harnesses and delivering to them, under the lock on the agent's memory.

use std::io;
use std::sync::Arc;

use link_plugin::asp::{Export, Import, Imported, Kind, Omission, Reimport, State};
use link_plugin::describe;
use lnk_agent::config::Config;
use lnk_agent::memory::{Memory, Mirror};
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, Layout, Name, checkpoint};
use lnk_net::egress::Rules;

use super::state::{self, Pending};
use super::{Adopted, MAX_REASON, Remarks, SyncError, note_if_new};
use crate::plugin::Harness;
use crate::sandbox::{Sandboxer, Servers};
use crate::update::Releases;
use crate::{Connection, HarnessSandbox};

pub struct StateSync<'a> {
    layout: &'a Layout,
    sandboxer: &'a Sandboxer,
    pub memory: Memory<'a>,
    pub remarks: Remarks,
    /// The causes, where a harness could not read its own files.
    pub unreadable: Vec<String>,
    /// The settings in force. Without them `agent.toml` is read.
    pub config: Option<Arc<Config>>,
}

impl<'a> StateSync<'a> {
    pub async fn open(
        layout: &'a Layout,
        sandboxer: &'a Sandboxer,
        agent: &'a Agent,
    ) -> Result<Self, SyncError> {
        Ok(Self {
            layout,
            sandboxer,
            memory: Memory::open(agent).await?,
            remarks: Remarks::default(),
            unreadable: Vec::new(),
            config: None,
        })
    }

    fn agent(&self) -> &'a Agent {
        self.memory.agent
    }

    /// An agent that has never run has no last good text, so it does not start without its persona
    /// and instructions.
    pub fn check_first_start(&self) -> io::Result<()> {
        let agent = self.agent();
        if !agent.private().join("mirror").exists() {
            for kind in Mirror::DOCUMENT_KINDS {
                for name in agent.document_names(kind)? {
                    agent.document(&name)?;
                }
            }
        }
        Ok(())
    }

    /// Brings the copy of a harness's memory, persona and instructions up to date.
    pub async fn collect(&mut self, from: &Connection, cause: &str) -> Result<(), SyncError> {
        let harness = from.harness.name();
        let state = self.export(from, &Mirror::KINDS).await?;
        let (notes, struck) = state
            .memory
            .map(|memory| (memory.notes, memory.forget))
            .unzip();
        let mirror = Mirror::of(self.agent(), harness);
        for (kind, exported) in
            Mirror::KINDS
                .into_iter()
                .zip([state.persona, state.instructions, notes])
        {
            exported.map_or(Ok(()), |exported| mirror.absorb(kind, exported))?;
        }
        self.memory.strike(harness, &struck.unwrap_or_default())?;
        Ok(self.memory.history.record(cause)?)
    }

    /// Gives a harness what the agent has from elsewhere. It must just have been collected from,
    /// and no turn may be running.
    pub async fn deliver(&mut self, to: &Connection) -> Result<(), SyncError> {
        state::convert_skills(self.agent());
        lnk_agent::local::copy_skills(self.agent())?;
        let mirror = Mirror::of(self.agent(), to.harness.name());
        let declined = || mirror.declined(Kind::Memory);
        let before = declined()?;
        self.import(to).await?;
        // What it has declined as its own, it gets as the owner's.
        if declined()? != before {
            self.import(to).await?;
        }
        Ok(())
    }

    async fn import(&mut self, to: &Connection) -> Result<(), SyncError> {
        let harness = to.harness.name();
        let mirror = Mirror::of(self.agent(), harness);
        let mut pending = Vec::new();
        for kind in Mirror::KINDS {
            pending.push((kind, mirror.pending(kind)?));
        }
        let imported = self.send(to, &pending).await?;
        self.remarks.note(harness, imported.not_taken);

        pending.retain(|(kind, documents)| imported.taken.contains(kind) && !documents.is_empty());
        if pending.is_empty() {
            return Ok(());
        }
        for (kind, documents) in pending {
            mirror.delivered(kind, documents)?;
        }
        // The harness may lay the text out in its own way.
        self.collect(to, &format!("taken up by {harness}")).await
    }

    /// A turn can remove or displace what Link put in, so every change calls for an import. If
    /// nothing from elsewhere has changed, the plugin repeats its last one, and no note is read.
    async fn send(&mut self, to: &Connection, pending: &Pending) -> Result<Imported, SyncError> {
        let (agent, harness) = (self.agent(), to.harness.name());
        let read = || agent.config().ok().map(Arc::new);
        let config = self.config.clone().or_else(read);
        let revision = state::foreign_revision(agent, config.as_deref(), harness, pending);
        let last = to.repeatable.lock().take();
        let imported = if revision.is_some() && revision == last {
            to.request(&Reimport {}).await?
        } else {
            let sandbox = &self.sandboxer.sandbox;
            let state = state::for_harness(agent, sandbox, config.as_deref(), harness, pending)?;
            to.request(&Import { state }).await?
        };
        *to.repeatable.lock() = revision.filter(|_| imported.repeatable);
        Ok(imported)
    }

    /// Takes everything from the harnesses that the agent has run on. One that cannot be reached
    /// is named, and stands as it was after its last turn.
    pub async fn leave_all(&mut self) -> Result<(), SyncError> {
        self.leave_each(None).await
    }

    /// The same, but for the harness that is about to run.
    pub async fn leave_others(&mut self, next: &Name) -> Result<(), SyncError> {
        self.leave_each(Some(next)).await
    }

    async fn leave_each(&mut self, except: Option<&Name>) -> Result<(), SyncError> {
        for name in self
            .harnesses()?
            .iter()
            .filter(|name| Some(*name) != except)
        {
            if let Err(error) = self.leave(name).await {
                self.remarks.not_carried.push(format!(
                    "whatever changed in {name} after its last turn: {}",
                    describe(&error)
                ));
            }
            let mut adopted = Adopted::open(self.agent())?;
            if let Err(error) = adopted.take_documents(name.as_str(), &mut self.remarks) {
                self.remarks.not_carried.push(format!(
                    "{name}'s persona and instructions: {}",
                    describe(&error)
                ));
            }
            checkpoint("left");
        }
        Ok(self.memory.history.record("carried from another harness")?)
    }

    /// Takes everything from a harness whose home is about to be deleted.
    pub async fn leave_for_good(&mut self, name: &Name) -> Result<(), SyncError> {
        self.leave(name).await?;
        Adopted::open(self.agent())?.take_documents(name.as_str(), &mut self.remarks)?;
        Ok(self.memory.history.record(&format!("saved from {name}"))?)
    }

    /// Collects from every harness. Returns the plugins of those that are not `running`.
    pub async fn collect_all(
        &mut self,
        running: Option<&Connection>,
    ) -> Result<Vec<Connection>, SyncError> {
        let mut plugins = Vec::new();
        for name in self.harnesses()? {
            let cause = format!("found in {name}");
            if let Some(running) = running.filter(|running| running.harness.name() == name.as_str())
            {
                self.collect(running, &cause).await?;
                continue;
            }
            let collected = async {
                let plugin = self.open_plugin(&name).await?;
                self.collect(&plugin, &cause).await.map(|()| plugin)
            };
            match collected.await {
                Ok(plugin) => plugins.push(plugin),
                Err(error) => self.note_unreachable(&name, &error),
            }
        }
        Ok(plugins)
    }

    /// Makes every harness agree with the agent's folder, so that a forgotten fact is in none.
    pub async fn deliver_all(&mut self, running: Option<&Connection>) -> Result<(), SyncError> {
        let plugins = self.collect_all(running).await?;
        for connection in running.into_iter().chain(&plugins) {
            self.deliver(connection).await?;
        }
        Ok(())
    }

    pub async fn deliver_all_but(&mut self, busy: &Name) -> Result<(), SyncError> {
        for name in self.harnesses()?.iter().filter(|name| *name != busy) {
            if let Err(error) = self.deliver_to(name).await {
                self.note_unreachable(name, &error);
            }
        }
        Ok(())
    }

    /// Makes one harness that is not running agree with the agent's folder.
    pub async fn deliver_to(&mut self, name: &Name) -> Result<(), SyncError> {
        let plugin = self.open_plugin(name).await?;
        self.collect(&plugin, &format!("found in {name}")).await?;
        self.deliver(&plugin).await?;
        plugin.end().await;
        Ok(())
    }

    fn note_unreachable(&mut self, name: &Name, error: &SyncError) {
        let remark = format!("{name} cannot be reached: {}", describe(error));
        self.remarks.not_carried.push(remark);
    }

    async fn leave(&mut self, name: &Name) -> Result<(), SyncError> {
        let plugin = self.open_plugin(name).await?;
        self.collect(&plugin, &format!("found in {name}")).await?;
        checkpoint("collected");
        let state = self.export(&plugin, &[Kind::Skills, Kind::Tools]).await?;
        plugin.end().await;
        let servers = state.tools.into_iter().flatten().map(|tool| Omission {
            kind: Kind::Tools,
            reason: format!("the MCP server {} is set up in {name} only", tool.name),
        });
        self.remarks.note(name.as_str(), servers.collect());
        let skills = state.skills.unwrap_or_default().own;
        Ok(Adopted::open(self.agent())?.take_skills(name.as_str(), &skills, &mut self.remarks)?)
    }

    fn harnesses(&self) -> io::Result<Vec<Name>> {
        let mut names = self.agent().names_in(&self.agent().harnesses())?;
        // A home that an update has in hand may yet be thrown away.
        names.retain(|name| {
            self.agent().harness_home(name.as_str()).is_dir()
                && !Releases::of(self.agent(), name.as_str()).is_moving()
        });
        Ok(names)
    }

    /// A harness's plugin, with no model and no network. The harness itself is not started.
    async fn open_plugin(&self, name: &Name) -> Result<Connection, SyncError> {
        let harness = Harness::find(self.layout, self.sandboxer, name).await?;
        note_if_new(self.agent(), &harness)?;
        let release = harness
            .in_force(self.layout, self.agent())
            .unwrap_or_default();
        let sandbox = HarnessSandbox::new(self.sandboxer, self.agent(), &harness, release, &[]);
        let servers = Servers::proxy(Rules::new(self.layout, None, None));
        Ok(Connection::start(&sandbox, servers, drop).await?)
    }

    async fn export(&mut self, from: &Connection, wanted: &[Kind]) -> Result<State, SyncError> {
        let offered = &from.capabilities().await?.export;
        let kinds = Vec::from_iter(wanted.iter().copied().filter(|kind| offered.contains(kind)));
        let mut state = from.request(&Export { kinds }).await?.state;
        let given = state.counts();
        let failed = state
            .omissions
            .iter()
            .filter(|it| !given.contains_key(&it.kind));
        let reasons = failed.map(|omission| excerpt(&omission.reason, MAX_REASON));
        self.unreadable.extend(reasons.take(wanted.len()));
        self.remarks
            .note(from.harness.name(), std::mem::take(&mut state.omissions));
        Ok(state)
    }
}
