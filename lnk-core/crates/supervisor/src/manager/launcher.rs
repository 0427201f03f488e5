//! Starting a harness with the relay, the proxy and the tool gateway that serve it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use lnk_agent::activity::Recorder;
use lnk_agent::config::Config;
use lnk_agent::journal::Journal;
use lnk_agent::{Agent, Report, Settings};
use lnk_harness::sandbox::{Sandboxer, Servers, Variables, listen_for_relay};
use lnk_models::relay::{CallPolicy, Delegations, Outages, Relay, Routes, RunningTurns};
use lnk_models::selection;
use lnk_models::spend::Meter;
use lnk_net::egress::{Asker, Rules};
use lnk_net::http::Token;
use lnk_tools::ToolGateway;

use crate::approvals::Approvals;
use crate::link::LinkCommand;
use crate::run::{Plan, Run};

pub struct Launcher {
    pub agent: Agent,
    pub settings: Settings,
    pub sandboxer: Sandboxer,
    pub journal: Arc<Journal>,
    pub meter: Arc<Meter>,
    pub outages: Arc<Outages>,
    pub model_calls: Arc<AtomicU64>,
    pub approvals: Arc<Approvals>,
    pub link: Arc<LinkCommand>,
    pub activity: Recorder,
}

impl Launcher {
    pub async fn plan(&self, config: &Config) -> Result<Plan, Report> {
        Plan::make(&self.sandboxer, &self.agent, config.clone()).await
    }

    pub async fn current_plan(&self) -> Result<Plan, Report> {
        self.plan(&*self.settings.settled().await).await
    }

    pub async fn launch(&self, plan: Plan) -> Result<Run, Report> {
        let Self {
            agent,
            settings,
            sandboxer,
            activity,
            ..
        } = self;
        let (turns, delegations) = (RunningTurns::default(), Delegations::default());
        let policy = CallPolicy::new(agent, settings, &self.meter, &plan.target);
        let finder = selection::finder(&sandboxer.layout, agent, &plan.harness.manifest);
        let relay = Relay {
            token: Token::random(),
            model: plan.target.model.clone(),
            routes: Routes::new(plan.target.clone(), &policy, finder, &self.outages)?,
            policy,
            prefixes: Default::default(),
            turns: turns.clone(),
            delegations: delegations.clone(),
            journal: Arc::clone(&self.journal),
            activity: activity.clone(),
            calls: Arc::clone(&self.model_calls),
        };
        let (approvals, link) = (Arc::clone(&self.approvals), Arc::clone(&self.link));
        let asker: Asker =
            Arc::new(move |host| Box::pin(Arc::clone(&approvals).ask_about_host(host)));
        let gateway = ToolGateway::for_link(move |request| Arc::clone(&link).run(request));
        let gateway =
            gateway.with_tools(sandboxer, agent, &plan.config, settings, &asker, activity)?;
        let relay_listener = listen_for_relay(agent).map_err(Report::io)?;
        let servers = Servers {
            proxy: Rules::new(&sandboxer.layout, Some(settings.clone()), Some(asker))
                .recorded_in(activity),
            relay: Some((Box::new(relay), relay_listener)),
            gateway: Some(Box::new(gateway)),
            variables: Variables::of(&sandboxer.layout, agent, &plan.config, settings, activity)?,
        };
        Run::start(
            sandboxer,
            agent,
            settings,
            plan,
            servers,
            turns,
            delegations,
        )
        .await
    }
}
