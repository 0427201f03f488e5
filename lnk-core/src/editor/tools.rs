//! The editor's own MCP servers. Each becomes a tool of the agent, once the user has agreed: a
//! tool stays, and serves every chat.

use std::collections::btree_map::Entry;

use lnk_agent::{ChatKey, Name, Report};
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::{Choice, Request};
use lnk_tools::Secrets;
use serde::Deserialize;
use serde_json::Value;

use super::{EditorError, Server};
use crate::Cause;

pub(super) enum Offer {
    /// As the editor described it.
    Waiting(Value),
    Decided,
}

/// The only kind that an editor may name, as Link announces no other.
#[derive(Deserialize)]
struct StdioServer {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

impl Server {
    /// Takes the servers of a session that opens. The user is asked at the next prompt.
    pub(super) fn note_offers(&self, params: &Value) {
        let mut offers = self.offers.lock();
        for server in params["mcpServers"].as_array().into_iter().flatten() {
            if let Entry::Vacant(new) =
                offers.entry(server["name"].as_str().unwrap_or_default().into())
            {
                new.insert(Offer::Waiting(server.clone()));
            }
        }
    }

    pub(super) async fn decide_offers(&self, chat: &ChatKey) {
        while let Some((name, server)) = self.next_offer() {
            if let Err(error) = self.offer(chat, &name, server).await {
                let error = Report::from(error);
                let text =
                    format!("The agent does not have your editor's MCP server {name}: {error}\n\n");
                self.send_text(chat, "agent_message_chunk", &text);
            }
        }
    }

    fn next_offer(&self) -> Option<(String, Value)> {
        let mut offers = self.offers.lock();
        offers.iter_mut().find_map(
            |(name, offer)| match std::mem::replace(offer, Offer::Decided) {
                Offer::Waiting(server) => Some((name.clone(), server)),
                Offer::Decided => None,
            },
        )
    }

    async fn offer(&self, chat: &ChatKey, name: &str, server: Value) -> Result<(), EditorError> {
        let name: Name = name
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
            .parse()
            .map_err(Cause::of)?;
        if self.agent.config()?.tools.contains_key(&name) {
            return Ok(());
        }
        let StdioServer { command, args, env } =
            serde_json::from_value(server).map_err(EditorError::BadServer)?;
        let tool =
            lnk_tools::command_tool(&self.layout, [vec![command], args].concat(), Vec::new())?;
        let mut question = format!(
            "Give the agent your editor's MCP server {name}, in every chat? It runs `{tool}` in a sandbox of its own."
        );
        question.extend(
            tool.reads()
                .iter()
                .map(|path| format!(" It may read {}.", path.display())),
        );
        let choices = [(1, "always"), (2, "no")].map(|(number, word)| Choice {
            number,
            word: word.into(),
        });
        if self.ask(chat, question, choices.into()).await != "1" {
            return Ok(());
        }
        let secrets = Secrets {
            values: env
                .into_iter()
                .map(|variable| (variable.name, variable.value))
                .collect(),
            url: None,
        };
        lnk_tools::add(&tool, &self.layout, &self.agent, &name, &secrets)?;
        let ready = Client::ask(&self.agent, Request::Ready).await?;
        ready.status(|step| self.show_step(chat, step)).await?;
        Ok(())
    }
}
