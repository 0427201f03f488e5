//! An agent that exists for one check, driven through the operations that a user's commands call.

use std::os::unix::fs::symlink;

use link_plugin::files;
use link_plugin::manifest::Dialect;
use lnk_agent::keys::Credential;
use lnk_agent::model::Providers;
use lnk_agent::scratch::Scratch;
use lnk_agent::secrets::SecretStore;
use lnk_agent::ui::Unattended;
use lnk_agent::{Agent, ChatKey, Layout, Name, Report};
use lnk_harness::plugin::Harness;
use lnk_supervisor::client;
use lnk_supervisor::protocol::{Progress, Status};

use super::CheckError;
use super::stand_in::{ANSWER, Behaviour, StandIn};
use crate::chat::{self, RunningTurn, Update};
use crate::{Cause, Context, lifecycle};

/// Why something does not work.
pub type Verdict<T = ()> = Result<T, String>;

pub struct Trial {
    layout: Layout,
    pub agent: Agent,
    pub model: StandIn,
    _root: Scratch,
}

impl Trial {
    /// Under a root of its own, with the user's Store and plugins. That root lies among the user's
    /// agents, so that the agent is confined just as they are.
    pub async fn create(users: &Layout, harness: &Harness) -> Result<Self, CheckError> {
        let served_in = |dialect: Dialect| {
            let mut profiles = Providers::built_in().iter();
            let profile = profiles.find(|it| dialect == it.api.into())?;
            Some((dialect, &profile.name, profile.default_model()?))
        };
        let mut dialects = harness.manifest.model.dialects.iter().copied();
        let served = dialects.find_map(served_in);
        let (dialect, provider, model_name) =
            served.ok_or_else(|| CheckError::NoModelApi(harness.label()))?;
        let model = StandIn::start(dialect).await?;

        let root = Scratch::new_in(&users.agents())?;
        let layout = Layout {
            root: root.path().into(),
            ..users.clone()
        };
        symlink(users.plugins(), layout.plugins())?;
        let name = |name: &str| name.parse::<Name>().map_err(Cause::of);
        let agent = Agent::named(&layout, &name("check")?);
        agent.create(&name(harness.name())?, Some(&model_name))?;
        agent.config_file().set("network", "none")?;
        let credential = Credential::at(model.url.clone(), "made-up");
        SecretStore::create(&layout, &agent)?.write(&provider.secret_name(), &credential)?;
        Ok(Self {
            layout,
            agent,
            model,
            _root: root,
        })
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            layout: &self.layout,
            name: self.agent.name(),
            ui: &Unattended,
        }
    }

    /// Not `lifecycle::start`, which would take the user's key and address from the environment.
    pub async fn start(&self) -> Verdict<Status> {
        let started = lifecycle::bring_up(self.context(), &self.agent).await;
        started.map_err(reason)
    }

    pub async fn remove(self) -> Result<(), Cause> {
        client::stop(&self.agent).await?;
        Ok(SecretStore::of(&self.layout, &self.agent)?.clear()?)
    }

    pub fn write(&self, name: &str, text: &str) -> Verdict {
        let written = files::write(&self.agent.folder().join(name), text);
        written.map(drop).map_err(|error| error.to_string())
    }

    /// Returns the requests that the model got, if its answer came back alone.
    pub async fn send(&self, chat: &str, text: &str) -> Verdict<Vec<String>> {
        self.model.take_requests();
        match answer_of(&mut self.begin(chat, text).await?).await? {
            answer if answer == ANSWER => Ok(self.model.take_requests()),
            answer => Err(format!(
                "the model said {ANSWER:?}, and the chat got {answer:?}"
            )),
        }
    }

    /// Sends a message, and cancels it once the model has it.
    pub async fn send_and_cancel(&self, chat: &str, text: &str) -> Verdict {
        self.model.set(Behaviour::Stalls);
        let stalled = async {
            let mut turn = self.begin(chat, text).await?;
            tokio::select! {
                () = self.model.has_stalled() => Ok(turn),
                ended = answer_of(&mut turn) => ended.and(Err("it did not call the model".into())),
            }
        };
        let stalled = stalled.await;
        self.model.set(Behaviour::Answers);
        let mut turn = stalled?;
        turn.cancel().await;
        answer_of(&mut turn).await.ok();
        Ok(())
    }

    async fn begin(&self, chat: &str, text: &str) -> Verdict<RunningTurn> {
        let chat: ChatKey = chat.parse().map_err(reason)?;
        let sent = chat::send(self.context(), chat::SendOptions::new(&chat, text)).await;
        sent.map_err(reason)
    }
}

pub fn reason(error: impl Into<Report>) -> String {
    error.into().message
}

async fn answer_of(turn: &mut RunningTurn) -> Verdict<String> {
    loop {
        match turn.next().await {
            Update::Ended(outcome) => {
                return outcome.error.map(reason).map_or(Ok(outcome.answer), Err);
            }
            Update::Progress(Progress::Question { .. }) => turn.answer(String::new()).await,
            Update::Progress(_) => {}
        }
    }
}
