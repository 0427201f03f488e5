//! What a harness sends unasked, sorted by session.

use std::collections::HashMap;
use std::sync::Arc;

use link_plugin::acp::schema::RequestPermissionRequest;
use link_plugin::acp::{ELICITATION, Incoming, Method, SESSION_UPDATE};
use link_plugin::background::{REPORT, WAKE};
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use serde_json::Value;

use super::background::Background;
use super::form::Form;
use super::news::News;
use super::permission::Permission;
use super::updates::{self, Request, Sender, Update, Updates};
use crate::protocol::SlashCommand;

const MAX_TITLE_CHARS: usize = 200;

#[derive(Clone)]
pub struct Inbox {
    routes: Arc<Shared<Routes>>,
    background: Arc<Background>,
}

#[derive(Default)]
struct Routes {
    turns: HashMap<String, Route>,
    commands: Vec<SlashCommand>,
}

struct Route {
    sender: Sender,
    /// The id of the message that the last text was part of.
    message: Option<String>,
}

impl Inbox {
    pub fn new(background: Arc<Background>) -> Self {
        let routes = Arc::default();
        Self { routes, background }
    }

    /// The session's updates from now on, until the receiver is dropped.
    pub fn listen(&self, session: String) -> Updates {
        let (sender, receiver) = updates::channel();
        let turns = &mut self.routes.lock().turns;
        turns.retain(|_, route| !route.sender.is_closed());
        turns.insert(
            session,
            Route {
                sender,
                message: None,
            },
        );
        receiver
    }

    /// Whether `text` calls one of the commands that the harness has announced, such as `/status`.
    pub fn is_command(&self, text: &str) -> bool {
        let name = text
            .strip_prefix('/')
            .and_then(|rest| rest.split(char::is_whitespace).next());
        name.is_some_and(|name| self.routes.lock().commands.iter().any(|it| it.name == name))
    }

    pub fn commands(&self) -> Vec<SlashCommand> {
        self.routes.lock().commands.clone()
    }

    pub fn receive(&self, message: Incoming) {
        let params = &message.params;
        let ask = |request| {
            self.routes
                .lock()
                .pass(params, Update::Request(Box::new(request)))
        };
        match (message.method.as_str(), message.responder) {
            (SESSION_UPDATE, None) => self.route(params),
            (REPORT, None) => self.background.receive(params, News::Report),
            (WAKE, None) => self.background.receive(params, News::Wake),
            (RequestPermissionRequest::NAME, Some(responder)) => {
                ask(Request::Permission(Permission::new(
                    params.clone(),
                    responder,
                )));
            }
            (ELICITATION, Some(responder)) => {
                if let Some(form) = Form::new(params, responder) {
                    ask(Request::Form(form));
                }
            }
            (_, Some(responder)) => responder.method_not_found(),
            (_, None) => {}
        }
    }

    fn route(&self, params: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.background
            .observe(&text(&params["sessionId"]), &params["update"]);
        let (update, mut routes) = (&params["update"], self.routes.lock());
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
    fn pass(&mut self, params: &Value, mut update: Update) {
        let session = params["sessionId"].as_str().unwrap_or_default();
        let Some(route) = self.turns.get_mut(session) else {
            return;
        };
        // A turn can have several messages, as when a sub-agent reports in it.
        if let (Update::Text(text), Some(id)) =
            (&mut update, params["update"]["messageId"].as_str())
            && route
                .message
                .replace(id.into())
                .is_some_and(|last| last != id)
        {
            text.insert_str(0, "\n\n");
        }
        route.sender.send(update);
    }
}
