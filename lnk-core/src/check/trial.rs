//! An agent that exists for one check, driven through `lnk` as a user would drive it.

use std::process::{Output, Stdio};

use link_plugin::files;
use lnk_agent::keys::Credential;
use lnk_agent::model::Provider;
use lnk_agent::secrets::SecretStore;
use lnk_agent::{Agent, Layout, Name, Report};
use lnk_harness::plugin::Harness;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use strum::IntoEnumIterator;
use tokio::process::Command;

use super::stand_in::{ANSWER, Mood, StandIn};

/// Why something does not work.
pub type Verdict<T = ()> = Result<T, String>;

pub struct Trial<'a> {
    layout: &'a Layout,
    pub agent: Agent,
    pub model: StandIn,
}

impl<'a> Trial<'a> {
    /// Among the user's agents, so that it is confined just as they are.
    pub async fn create(layout: &'a Layout, harness: &Harness) -> Result<Self, Report> {
        let speaks =
            |dialect| Provider::iter().find(|provider| provider.profile().dialect == dialect);
        let provider = harness
            .manifest
            .model
            .dialects
            .iter()
            .copied()
            .find_map(speaks);
        let provider = provider
            .ok_or_else(|| Report::new(format!("{} speaks no model API", harness.label())))?;
        let model = StandIn::start(provider.profile().dialect)
            .await
            .map_err(Report::plain)?;

        let name = |name: &str| name.parse::<Name>().map_err(Report::plain);
        let agent = Agent::named(
            layout,
            &name(&format!("check-{:08x}", rand::random::<u32>()))?,
        );
        agent.create(&name(harness.name())?, Some(&provider.default_model()))?;
        agent.config_file().set("network", "none")?;
        let credential = Credential::at(model.url.clone(), "made-up");
        SecretStore::create(layout, &agent)?.write(&provider.to_string(), &credential)?;
        Ok(Self {
            layout,
            agent,
            model,
        })
    }

    pub fn write(&self, name: &str, text: &str) -> Verdict {
        files::write(&self.agent.folder().join(name), text)
            .map(drop)
            .map_err(|error| error.to_string())
    }

    /// Runs `lnk agent WORDS`, and returns its result.
    pub async fn lnk(&self, words: &[&str]) -> Verdict<Value> {
        result_of(self.command(words).output().await)
    }

    /// Returns the requests that the model got, if its answer came back alone.
    pub async fn send(&self, chat: &str, text: &str) -> Verdict<Vec<String>> {
        self.model.take_requests();
        match &self.lnk(&["chat", "send", "--chat", chat, text]).await?["answer"] {
            answer if answer == ANSWER => Ok(self.model.take_requests()),
            answer => Err(format!(
                "the model said {ANSWER:?}, and the chat got {answer}"
            )),
        }
    }

    /// Sends a message, and presses Ctrl-C once the model has it.
    pub async fn send_and_cancel(&self, chat: &str, text: &str) -> Verdict {
        self.model.set(Mood::Stalls);
        let child = self
            .command(&["chat", "send", "--chat", chat, text])
            .spawn();
        let mut child = child.map_err(|error| error.to_string())?;
        let reached_model = tokio::select! {
            () = self.model.has_stalled() => true,
            _ = child.wait() => false,
        };
        self.model.set(Mood::Answers);
        if let Some(pid) = child.id() {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGINT).ok();
        }
        let ended = result_of(child.wait_with_output().await);
        if reached_model {
            Ok(())
        } else {
            ended.and(Err("it did not call the model".into()))
        }
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.layout.executable);
        command
            .args([
                "--json",
                "--yes",
                "--agent",
                self.agent.name().as_str(),
                "agent",
            ])
            .args(words);
        // The user's real keys must not take the stand-in's place.
        for variable in Provider::key_variables() {
            command
                .env_remove(variable)
                .env_remove(format!("{variable}_FILE"));
        }
        for profile in Provider::iter().map(Provider::profile) {
            command.env_remove(profile.url_variable);
            for (variable, _) in profile.account {
                command.env_remove(variable);
            }
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        command
    }
}

fn result_of(output: std::io::Result<Output>) -> Verdict<Value> {
    let Output { status, stdout, .. } = output.map_err(|error| error.to_string())?;
    let result: Value = serde_json::from_slice(&stdout).unwrap_or_default();
    if status.success() {
        return Ok(result);
    }
    Err(result["error"]["message"]
        .as_str()
        .map_or_else(|| status.to_string(), str::to_owned))
}
