//! Carrying the agent's state out of harnesses and into them, over ASP.
//!
//! A start, a switch, the end of a turn and a memory command all do the same two things: *collect*
//! what a harness holds of its own, and *deliver* to it what the agent has from elsewhere. Both can
//! be repeated, which is what makes a kill between any two steps harmless.

mod adopt;
pub mod chats;
mod guide;
mod state;
pub mod transcripts;

use std::sync::Arc;

use link_plugin::asp::{Export, Import, Kind, Omission, State};
use lnk_agent::config::Config;
use lnk_agent::journal::Journal;
use lnk_agent::memory::{Memory, Mirror};
use lnk_agent::{Agent, Layout, Name, Report, checkpoint, untrusted};
use serde::{Deserialize, Serialize};

pub use self::adopt::Adopted;
pub use self::state::{revision, unreadable_skills};
use crate::context::ContextReport;
use crate::plugin::Harness;
use crate::sandbox::{Sandboxer, Services};
use crate::update::Releases;
use crate::{Connection, HarnessSandbox};

/// What came of a switch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Switched {
    pub from: Name,
    pub to: Name,
    /// Judged by the new harness's dry turn.
    pub context: ContextReport,
    pub chats: usize,
    /// Whether the chats went in as real turns, rather than wait for a recap.
    pub chats_as_turns: bool,
    pub remarks: Remarks,
}

/// What the user should know of a carry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Remarks {
    pub kept_both: Vec<String>,
    pub not_carried: Vec<String>,
}

impl Remarks {
    pub fn note(&mut self, harness: &str, omissions: Vec<Omission>) {
        let line = |omission: Omission| {
            format!(
                "{} ({harness}): {}",
                omission.kind,
                lnk_agent::text::excerpt(&omission.reason, 400)
            )
        };
        self.not_carried
            .extend(omissions.into_iter().take(200).map(line));
    }
}

pub struct StateSync<'a> {
    pub layout: &'a Layout,
    pub sandboxer: &'a Sandboxer,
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
    ) -> Result<Self, Report> {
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
    pub fn check_first_start(&self) -> std::io::Result<()> {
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
    pub async fn collect(&mut self, from: &Connection, cause: &str) -> Result<(), Report> {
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
            exported
                .map_or(Ok(()), |exported| mirror.absorb(kind, exported))
                .map_err(Report::plain)?;
        }
        self.memory
            .strike(harness, &struck.unwrap_or_default())
            .map_err(Report::plain)?;
        Ok(self.memory.history.record(cause)?)
    }

    /// Gives a harness what the agent has from elsewhere. It must just have been collected from,
    /// and no turn may be running.
    pub async fn deliver(&mut self, to: &Connection) -> Result<(), Report> {
        state::convert_skills(self.agent());
        let mirror = Mirror::of(self.agent(), to.harness.name());
        let declined = || mirror.declined(Kind::Memory).map_err(Report::plain);
        let before = declined()?;
        self.import(to).await?;
        // What it has declined as its own, it gets as the owner's.
        if declined()? != before {
            self.import(to).await?;
        }
        Ok(())
    }

    async fn import(&mut self, to: &Connection) -> Result<(), Report> {
        let harness = to.harness.name();
        let mirror = Mirror::of(self.agent(), harness);
        let mut pending = Vec::new();
        for kind in Mirror::KINDS {
            pending.push((kind, mirror.pending(kind).map_err(Report::plain)?));
        }
        let config = self
            .config
            .clone()
            .or_else(|| self.agent().config().ok().map(Arc::new));
        let state = state::for_harness(self.agent(), config.as_deref(), harness, &pending)
            .map_err(Report::plain)?;
        let imported = to.call(&Import { state }).await?;
        self.remarks.note(harness, imported.not_taken);

        pending.retain(|(kind, documents)| imported.taken.contains(kind) && !documents.is_empty());
        if pending.is_empty() {
            return Ok(());
        }
        for (kind, documents) in pending {
            mirror.delivered(kind, documents).map_err(Report::plain)?;
        }
        // The harness may lay the text out in its own way.
        self.collect(to, &format!("taken up by {harness}")).await
    }

    /// Takes everything from the harnesses that the agent has run on, but for `next`. One that
    /// cannot be reached is named, and stands as it was after its last turn.
    pub async fn leave_all_but(&mut self, next: &str) -> Result<(), Report> {
        for name in self
            .harnesses()?
            .iter()
            .filter(|name| name.as_str() != next)
        {
            if let Err(error) = self.leave(name).await {
                self.remarks.not_carried.push(format!(
                    "whatever changed in {name} after its last turn: {}",
                    error.message
                ));
            }
            let mut adopted = Adopted::open(self.agent())?;
            if let Err(error) = adopted.take_documents(name.as_str(), &mut self.remarks) {
                self.remarks.not_carried.push(format!(
                    "{name}'s persona and instructions: {}",
                    link_plugin::describe(&error)
                ));
            }
            checkpoint("left");
        }
        Ok(self.memory.history.record("carried from another harness")?)
    }

    /// Takes everything from a harness whose home is about to be deleted.
    pub async fn leave_for_good(&mut self, name: &Name) -> Result<(), Report> {
        self.leave(name).await?;
        Adopted::open(self.agent())?.take_documents(name.as_str(), &mut self.remarks)?;
        Ok(self.memory.history.record(&format!("saved from {name}"))?)
    }

    /// Collects from every harness. Returns the plugins of those that are not `running`.
    pub async fn collect_all(
        &mut self,
        running: Option<&Connection>,
    ) -> Result<Vec<Connection>, Report> {
        let mut visits = Vec::new();
        for name in self.harnesses()? {
            let cause = format!("found in {name}");
            if let Some(running) = running.filter(|running| running.harness.name() == name.as_str())
            {
                self.collect(running, &cause).await?;
                continue;
            }
            let collected = async {
                let visit = self.visit(&name).await?;
                self.collect(&visit, &cause).await.map(|()| visit)
            };
            match collected.await {
                Ok(visit) => visits.push(visit),
                Err(error) => self
                    .remarks
                    .not_carried
                    .push(format!("{name} cannot be reached: {}", error.message)),
            }
        }
        Ok(visits)
    }

    /// Makes every harness agree with the agent's folder, so that a forgotten fact is in none.
    pub async fn deliver_all(&mut self, running: Option<&Connection>) -> Result<(), Report> {
        let visits = self.collect_all(running).await?;
        for connection in running.into_iter().chain(&visits) {
            self.deliver(connection).await?;
        }
        Ok(())
    }

    pub async fn deliver_all_but(&mut self, busy: &Name) -> Result<(), Report> {
        for name in self.harnesses()?.iter().filter(|name| *name != busy) {
            if let Err(error) = self.deliver_to(name).await {
                self.remarks
                    .not_carried
                    .push(format!("{name} cannot be reached: {}", error.message));
            }
        }
        Ok(())
    }

    /// Makes one harness that is not running agree with the agent's folder.
    pub async fn deliver_to(&mut self, name: &Name) -> Result<(), Report> {
        let visit = self.visit(name).await?;
        self.collect(&visit, &format!("found in {name}")).await?;
        self.deliver(&visit).await?;
        visit.end().await;
        Ok(())
    }

    async fn leave(&mut self, name: &Name) -> Result<(), Report> {
        let visit = self.visit(name).await?;
        self.collect(&visit, &format!("found in {name}")).await?;
        checkpoint("collected");
        let state = self.export(&visit, &[Kind::Skills, Kind::Tools]).await?;
        visit.end().await;
        let servers = state.tools.into_iter().flatten().map(|tool| Omission {
            kind: Kind::Tools,
            reason: format!("the MCP server {} is set up in {name} only", tool.name),
        });
        self.remarks.note(name.as_str(), servers.collect());
        let skills = state.skills.unwrap_or_default().own;
        Ok(Adopted::open(self.agent())?.take_skills(name.as_str(), &skills, &mut self.remarks)?)
    }

    fn harnesses(&self) -> Result<Vec<Name>, Report> {
        let mut names = self
            .agent()
            .names_in(&self.agent().harnesses())
            .map_err(Report::plain)?;
        // A home that an update has in hand may yet be thrown away.
        names.retain(|name| {
            self.agent().harness_home(name.as_str()).is_dir()
                && !Releases::of(self.agent(), name.as_str()).is_moving()
        });
        Ok(names)
    }

    /// A harness's plugin, with no model and no network. The harness itself is not started.
    async fn visit(&mut self, name: &Name) -> Result<Connection, Report> {
        let harness = Harness::find(self.layout, self.sandboxer, name).await?;
        note_if_new(self.agent(), &harness)?;
        let release = harness
            .in_force(self.layout, self.agent())
            .unwrap_or_default();
        let cell = HarnessSandbox {
            sandboxer: self.sandboxer,
            agent: self.agent(),
            harness: &harness,
            release,
            config: None,
            asker: None,
        };
        Connection::spawn(&cell, Services::default(), drop).await
    }

    async fn export(&mut self, from: &Connection, wanted: &[Kind]) -> Result<State, Report> {
        let offered = &from.capabilities().await?.export;
        let kinds = Vec::from_iter(wanted.iter().copied().filter(|kind| offered.contains(kind)));
        let mut state = from.call(&Export { kinds }).await?.state;
        let given = state.counts();
        let failed = state
            .omissions
            .iter()
            .filter(|it| !given.contains_key(&it.kind));
        let reasons = failed.map(|omission| lnk_agent::text::excerpt(&omission.reason, 400));
        self.unreadable.extend(reasons.take(wanted.len()));
        self.remarks
            .note(from.harness.name(), std::mem::take(&mut state.omissions));
        Ok(state)
    }
}

/// A home that is new, or was deleted, has been told nothing: it is to be given everything, and
/// its emptiness is not the harness having forgotten.
pub fn note_if_new(agent: &Agent, harness: &Harness) -> Result<(), Report> {
    let home = agent.harness_home(harness.name());
    let records = home.join(".lnk");
    let state = harness
        .manifest
        .state_folder
        .as_ref()
        .filter(|name| !name.contains('/'))
        .map(|name| home.join(name));
    if [Some(&records), state.as_ref()]
        .iter()
        .flatten()
        .any(|path| path.symlink_metadata().is_err())
    {
        Journal::open(agent)?.forget_seen(harness.name())?;
        Mirror::of(agent, harness.name())
            .forget_base()
            .map_err(Report::plain)?;
        // The plugin's records are of a state that is gone.
        let was_reset = state.is_some() && records.join("model.json").symlink_metadata().is_ok();
        let cleared = if was_reset {
            untrusted::remove_tree(&records)
        } else {
            Ok(())
        };
        cleared
            .and_then(|()| fs_err::create_dir_all(home))
            .and_then(|()| untrusted::make_folder(&records))
            .map_err(Report::plain)?;
    }
    Ok(())
}
