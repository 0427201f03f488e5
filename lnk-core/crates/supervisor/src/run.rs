//! One life of a harness: from starting its plugin in the sandbox to the end of its last process.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use link_plugin::acp::schema::SessionId;
use link_plugin::setup::{Configure, Opened, Thread};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, Report, Settings};
use lnk_harness::context::overrides;
use lnk_harness::sandbox::Services;
use lnk_harness::update::Releases;
use lnk_harness::{Connection, HarnessSandbox, switch};
use lnk_models::relay::{CallPolicy, Relay, RunningTurns, Upstream};
use lnk_net::egress::Asker;
use lnk_net::http::Token;
use lnk_tools::ToolGateway;

use super::Supervisor;
use super::inbox::Inbox;
use super::plan::Plan;
use super::revocation::Revocation;

pub struct Run {
    pub plan: Plan,
    pub agent: Agent,
    pub settings: Settings,
    pub revocation: Revocation,
    pub plugin: Connection,
    pub inbox: Inbox,
    pub witnesses: RunningTurns,
    /// Dry turns share one thread, so they take turns.
    pub dry_turn: tokio::sync::Mutex<()>,
    /// The revision of the agent's and the harness's files when they were last made to agree.
    pub synced: Shared<Option<String>>,
    pub last_active: Shared<Instant>,
    /// The processes that it has when it is doing nothing.
    pub resting: Shared<HashSet<u32>>,
    tmp_folder: Option<PathBuf>,
    sessions: Shared<HashMap<String, SessionId>>,
}

impl Run {
    pub async fn spawn(supervisor: &Arc<Supervisor>, plan: Plan) -> Result<Self, Report> {
        let Supervisor {
            agent, sandboxer, ..
        } = &**supervisor;
        let witnesses = RunningTurns::default();
        let upstream = plan.source.clone().map(Upstream::new);
        let relay = Relay {
            token: Token::random(),
            model: plan.model.clone(),
            upstream: upstream.transpose()?.map(Arc::new),
            governor: CallPolicy::new(
                agent,
                &supervisor.settings,
                &supervisor.meter,
                plan.model_name.clone(),
            ),
            witnesses: witnesses.clone(),
            journal: Arc::clone(&supervisor.journal),
            calls: Arc::clone(&supervisor.model_calls),
        };
        let (asked, commanded) = (Arc::clone(supervisor), Arc::clone(supervisor));
        let asker: Asker = Arc::new(move |host| Box::pin(Arc::clone(&asked).ask_about_host(host)));
        let link = Box::new(move |args| commanded.link_command(args));
        let door = ToolGateway::new(
            sandboxer,
            agent,
            &plan.config,
            Token::random(),
            link,
            &asker,
        )?;
        let harness = &plan.harness;
        let cell = HarnessSandbox {
            sandboxer,
            agent,
            harness,
            release: Some(plan.release.clone()),
            config: Some(&plan.config),
            asker: Some(asker),
        };
        switch::note_if_new(agent, harness)?;
        Releases::of(agent, harness.name())
            .link(&plan.release)
            .and_then(|()| cell.clear_tmp())
            .and_then(|()| agent.sweep())
            .map_err(Report::plain)?;
        let inbox = Inbox::default();
        let receiver = inbox.clone();
        Ok(Self {
            plugin: Connection::spawn(
                &cell,
                Services {
                    relay: Some(Box::new(relay)),
                    door: Some(Box::new(door)),
                },
                move |message| receiver.receive(message),
            )
            .await?,
            tmp_folder: cell.shared_tmp_folder(),
            last_active: Shared::new(Instant::now()),
            resting: Shared::default(),
            agent: agent.clone(),
            settings: supervisor.settings.clone(),
            revocation: Revocation::new(plan.config.clone()),
            dry_turn: tokio::sync::Mutex::default(),
            synced: Shared::default(),
            sessions: Shared::default(),
            plan,
            inbox,
            witnesses,
        })
    }

    pub async fn configure(&self) -> Result<(), Report> {
        let setup = Configure {
            agent: self.agent.name().to_string(),
            model: self.plan.model.clone(),
            tools: self
                .plan
                .config
                .tools
                .keys()
                .map(ToString::to_string)
                .collect(),
        };
        let configured = self.plugin.call(&setup).await?;
        overrides::tell(&self.agent, &configured.overridden).map_err(Report::plain)
    }

    /// Something may clean `/tmp`, and a sandbox cannot make its folder there again.
    pub fn has_lost_tmp_folder(&self) -> bool {
        self.tmp_folder
            .as_ref()
            .is_some_and(|folder| !folder.exists())
    }

    /// The session that continues `thread` in this run.
    pub async fn session(&self, thread: &Thread) -> Result<Opened, Report> {
        if let Some(session) = self
            .sessions
            .lock()
            .get(&thread.name)
            .filter(|_| !thread.scratch)
        {
            return Ok(session.clone().into());
        }
        let opened = Opened::from(
            self.plugin
                .call(&thread.request(self.agent.files()))
                .await?,
        );
        if !opened.terms.one_turn {
            self.sessions
                .lock()
                .insert(thread.name.clone(), opened.session.clone());
        }
        Ok(opened)
    }
}
