//! One life of a harness: from starting its plugin in the sandbox to the end of its last process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use link_plugin::acp::schema::SessionId;
use link_plugin::setup::{Configure, Thread};

use super::Supervisor;
use super::inbox::Inbox;
use super::plan::Plan;
use crate::agent::Agent;
use crate::confine::Cell;
use crate::http::Token;
use crate::plugin::Connection;
use crate::relay::{Governor, Relay, Upstream, Witnesses};
use crate::report::Report;
use crate::switch;
use crate::sync::Shared;
use crate::update::Releases;

pub struct Run {
    pub plan: Plan,
    pub agent: Agent,
    pub plugin: Connection,
    pub inbox: Inbox,
    pub witnesses: Witnesses,
    /// Dry turns share one thread, so they take turns.
    pub dry_turn: tokio::sync::Mutex<()>,
    /// The user's last edit that the harness has been given.
    pub delivered_edit: Shared<Option<SystemTime>>,
    sessions: Shared<HashMap<String, SessionId>>,
}

impl Run {
    pub async fn spawn(supervisor: &Supervisor, plan: Plan) -> Result<Self, Report> {
        let Supervisor {
            agent, confiner, ..
        } = supervisor;
        let witnesses = Witnesses::default();
        let upstream = plan.source.clone().map(Upstream::new);
        let relay = Relay {
            token: Token::random(),
            model: plan.model.clone(),
            upstream: upstream.transpose()?.map(Arc::new),
            governor: Governor::new(agent, &supervisor.meter, plan.model_name.clone()),
            witnesses: witnesses.clone(),
            journal: Arc::clone(&supervisor.journal),
            calls: Arc::clone(&supervisor.model_calls),
        };
        let harness = &plan.harness;
        let cell = Cell {
            confiner,
            agent,
            harness,
            release: Some(plan.release.clone()),
            network: plan.config.network,
        };
        switch::note_if_new(agent, harness)?;
        Releases::of(agent, harness.name())
            .link(&plan.release)
            .and_then(|()| cell.clear_tmp())
            .map_err(Report::plain)?;
        let inbox = Inbox::default();
        let receiver = inbox.clone();
        Ok(Self {
            plugin: Connection::spawn(&cell, Some(relay), move |message| receiver.receive(message))
                .await?,
            agent: agent.clone(),
            dry_turn: tokio::sync::Mutex::default(),
            delivered_edit: Shared::default(),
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
        };
        self.plugin.call(&setup).await.map(drop)
    }

    /// The session that continues `thread` in this run.
    pub async fn session(&self, thread: &Thread) -> Result<SessionId, Report> {
        if let Some(session) = self
            .sessions
            .lock()
            .get(&thread.name)
            .filter(|_| !thread.scratch)
        {
            return Ok(session.clone());
        }
        let session = self
            .plugin
            .call(&thread.request(self.agent.files()))
            .await?
            .session_id;
        self.sessions
            .lock()
            .insert(thread.name.clone(), session.clone());
        Ok(session)
    }
}
