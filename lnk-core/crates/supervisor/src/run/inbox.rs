//! What a harness sends unasked, sorted by session.

use std::collections::HashMap;
use std::sync::Arc;

use link_plugin::acp::schema::RequestPermissionRequest;
use link_plugin::acp::{Incoming, Method, SESSION_UPDATE};
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use serde_json::Value;

use super::permission::Permission;
use super::updates::{self, Sender, Update, Updates};
use crate::protocol::SlashCommand;

const MAX_TITLE_CHARS: usize = 200;

#[derive(Default, Clone)]
pub struct Inbox(Arc<Shared<Routes>>);

#[derive(Default)]
struct Routes {
    turns: HashMap<String, Sender>,
    commands: Vec<SlashCommand>,
}

impl Inbox {
    /// The session's updates from now on, until the receiver is dropped.
    pub fn listen(&self, session: String) -> Updates {
        let (sender, receiver) = updates::channel();
        let turns = &mut self.0.lock().turns;
        turns.retain(|_, sender| !sender.is_closed());
        turns.insert(session, sender);
        receiver
    }

    /// Whether `text` calls one of the commands that the harness has announced, such as `/status`.
    pub fn is_command(&self, text: &str) -> bool {
        let name = text
            .strip_prefix('/')
            .and_then(|rest| rest.split(char::is_whitespace).next());
        name.is_some_and(|name| self.0.lock().commands.iter().any(|it| it.name == name))
    }

    pub fn commands(&self) -> Vec<SlashCommand> {
        self.0.lock().commands.clone()
    }

    pub fn receive(&self, message: Incoming) {
        match (message.method.as_str(), message.responder) {
            (SESSION_UPDATE, None) => self.route(&message.params),
            (RequestPermissionRequest::NAME, Some(responder)) => {
                let permission = Box::new(Permission::new(message.params.clone(), responder));
                self.0
                    .lock()
                    .pass(&message.params, Update::Permission(permission));
            }
            (_, Some(responder)) => responder.method_not_found(),
            (_, None) => {}
        }
    }

    fn route(&self, params: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (update, mut routes) = (&params["update"], self.0.lock());
        let update = match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => Update::Text(text(&update["content"]["text"])),
            Some("tool_call") => Update::Tool(excerpt(&text(&update["title"]), MAX_TITLE_CHARS)),
            Some("available_commands_update") => {
                let commands = update["availableCommands"].as_array().into_iter().flatten();
                routes.commands = commands
                    .map(|command| SlashCommand {
                        name: text(&command["name"]),
                        description: text(&command["description"]),
                        hint: command["input"]["hint"].as_str().map(String::from),
                    })
                    .collect();
                Update::Other
            }
            _ => Update::Other,
        };
        routes.pass(params, update);
    }
}

impl Routes {
    fn pass(&self, params: &Value, update: Update) {
        if let Some(turn) = params["sessionId"]
            .as_str()
            .and_then(|session| self.turns.get(session))
        {
            turn.send(update);
        }
    }
}
