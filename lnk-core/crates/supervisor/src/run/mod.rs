//! One life of a harness: from starting its plugin in the sandbox to the end of its last process.

mod background;
mod form;
mod inbox;
mod link_call;
mod news;
mod permission;
mod plan;
mod revocation;
mod turn;
mod updates;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use link_plugin::setup::{Configure, Opened, Terms, Thread};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Report, Settings};
use lnk_harness::context::overrides;
use lnk_harness::sandbox::{Sandboxer, Servers};
use lnk_harness::update::Releases;
use lnk_harness::{Connection, HarnessSandbox, switch};
use lnk_models::relay::{Delegations, RunningTurns};

use self::background::Background;
pub use self::form::{Field, Form, Kind as FieldKind};
use self::inbox::Inbox;
pub use self::link_call::LinkCall;
pub use self::news::{News, Origin, Task};
pub use self::permission::Permission;
pub use self::plan::Plan;
use self::revocation::Revocation;
pub use self::turn::{Ask, Ended, Recap};
pub use self::updates::{MAX_ANSWER_BYTES, Request, Update, Updates};

pub struct Run {
    pub plan: Plan,
    pub settings: Settings,
    pub revocation: Revocation,
    pub plugin: Connection,
    pub inbox: Inbox,
    pub background: Arc<Background>,
    /// The revision of the agent's and the harness's files when they were last made to agree.
    pub synced: Shared<Option<String>>,
    agent: Agent,
    turns: RunningTurns,
    /// Dry turns share one thread, so they take turns.
    dry_turn: tokio::sync::Mutex<()>,
    last_active: Shared<Instant>,
    /// The processes that it has when it is doing nothing.
    resting: Shared<HashSet<u32>>,
    tmp_folder: Option<PathBuf>,
    sessions: Shared<HashMap<String, Opened>>,
}

impl Run {
    /// `turns` and `delegations` are those of the relay among `servers`.
    pub async fn start(
        sandboxer: &Sandboxer,
        agent: &Agent,
        settings: &Settings,
        plan: Plan,
        servers: Servers,
        turns: RunningTurns,
        delegations: Delegations,
    ) -> Result<Self, Report> {
        let (harness, release) = (&plan.harness, Some(plan.release.clone()));
        let sandboxer = &sandboxer.for_agent(agent, &plan.config);
        let sandbox = HarnessSandbox::new(sandboxer, agent, harness, release, &plan.config.shares)
            .with_programs(&plan.config.program_folders);
        switch::note_if_new(agent, harness)?;
        Releases::of(agent, harness.name())
            .link(&plan.release)
            .and_then(|()| sandbox.clear_tmp())
            .and_then(|()| agent.sweep())
            .map_err(Report::io)?;
        let background = Arc::new(Background::new(delegations));
        let inbox = Inbox::new(Arc::clone(&background));
        let receiver = inbox.clone();
        let receive = move |message| receiver.receive(message);
        Ok(Self {
            plugin: Connection::start(&sandbox, servers, receive).await?,
            tmp_folder: sandbox.shared_tmp_folder(),
            last_active: Shared::new(Instant::now()),
            resting: Shared::default(),
            agent: agent.clone(),
            settings: settings.clone(),
            revocation: Revocation::new(plan.config.clone()),
            dry_turn: tokio::sync::Mutex::default(),
            synced: Shared::default(),
            sessions: Shared::default(),
            plan,
            inbox,
            background,
            turns,
        })
    }

    /// Takes the processes that it now has for those of a harness that is doing nothing.
    pub fn mark_ready(&self) {
        *self.resting.lock() = self.processes().unwrap_or_default();
        self.plugin.sandboxed.process.spare_running();
        self.mark_active();
    }

    pub fn mark_active(&self) {
        *self.last_active.lock() = Instant::now();
    }

    /// Whether no turn has ended for `span`, and none of the agent's commands and tasks is still running.
    pub fn is_idle(&self, span: Duration) -> bool {
        let is_at_rest = |now: HashSet<u32>| now.is_subset(&self.resting.lock());
        self.last_active.lock().elapsed() >= span
            && self.background.is_idle(span)
            && self.processes().is_some_and(is_at_rest)
    }

    /// `None` on macOS, where a command that has left its parent cannot be found.
    fn processes(&self) -> Option<HashSet<u32>> {
        let processes = sandbox_profiles::processes_under(self.plugin.sandboxed.process.id);
        cfg!(target_os = "linux").then(|| processes.iter().map(|it| it.id).collect())
    }

    pub async fn configure(&self) -> Result<(), Report> {
        let setup = Configure {
            agent: self.agent.name().to_string(),
            model: self.plan.target.model.clone(),
            tools: self
                .plan
                .config
                .tools
                .keys()
                .map(ToString::to_string)
                .collect(),
        };
        let configured = self.plugin.request(&setup).await?;
        overrides::tell(&self.agent, &configured.overridden).map_err(Report::io)
    }

    /// Ends the chat's background tasks, and returns how many there were.
    pub fn stop_tasks(&self, chat: &ChatKey) -> usize {
        let requests = self.background.stop(chat);
        // Each is sent at once. The task's own update says what came of it.
        requests
            .iter()
            .for_each(|it| drop(tokio::spawn(self.plugin.peer.call(it))));
        requests.len()
    }

    /// Something may clean `/tmp`, and a sandbox cannot make its folder there again.
    pub fn has_lost_tmp_folder(&self) -> bool {
        self.tmp_folder
            .as_ref()
            .is_some_and(|folder| !folder.exists())
    }

    /// The session that continues `thread` in this run.
    pub async fn session(&self, thread: &Thread) -> Result<Opened, Report> {
        if let Some(opened) = self
            .sessions
            .lock()
            .get(&thread.name)
            .filter(|_| !thread.scratch)
        {
            let terms = Terms {
                blank: false,
                ..opened.terms
            };
            return Ok(Opened {
                terms,
                ..opened.clone()
            });
        }
        let opened = Opened::from(
            self.plugin
                .request(&thread.request(self.agent.files()))
                .await?,
        );
        if !opened.terms.one_turn {
            self.sessions
                .lock()
                .insert(thread.name.clone(), opened.clone());
        }
        Ok(opened)
    }
}
