//! The running agent as an ACP agent for editors. A session is one of its chats.

mod prompt;
mod question;
mod tools;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use link_plugin::acp::{Incoming, Peer, SESSION_CANCEL, SESSION_UPDATE};
use lnk_agent::config::Share;
use lnk_agent::journal::Journal;
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, ChatKey, ChatKind, Layout, Name, Report};
use lnk_supervisor::client::Client;
use lnk_supervisor::protocol::{Reply, Request, SlashCommand};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::tools::Offer;
use crate::error::causes;
use crate::{Cause, Context, lifecycle};

const FLUSH_TIME: Duration = Duration::from_secs(1);

/// How many of a chat's latest turns a load shows.
const REPLAYED_TURNS: u32 = 200;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum EditorError {
    #[error("there is no chat {0}")]
    #[diagnostic(code(not_found))]
    NoChat(ChatKey),
    #[error("the session {0} is not open")]
    #[diagnostic(code(conflict))]
    NotOpen(ChatKey),
    #[error("{folder} is not shared with the agent")]
    #[diagnostic(code(denied), help("run `lnk agent share add '{}' --agent {agent}`", folder.replace('\'', r"'\''")))]
    NotShared { folder: String, agent: Name },
    #[error("only text can be sent from an editor; put other files in a folder that the agent has")]
    #[diagnostic(code(unsupported))]
    NotText,
    #[error(transparent)]
    #[diagnostic(code(invalid))]
    BadServer(serde_json::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Below(Cause),
}
causes!(EditorError);

/// A refusal as an editor shows it: one message, with its hint.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(Report);

struct Session {
    /// The editor's folder, until the agent has been told of it.
    untold_folder: Option<PathBuf>,
    cancel: CancellationToken,
}

struct Server {
    layout: Layout,
    agent: Agent,
    editor: Peer,
    sessions: Shared<HashMap<ChatKey, Session>>,
    /// The editor's MCP servers, by its names for them.
    offers: Shared<BTreeMap<String, Offer>>,
}

/// Returns when the editor hangs up. Its user may never see a terminal, so a stopped agent is started.
pub async fn serve(
    context: Context<'_>,
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
) -> Result<(), Cause> {
    let agent = context.agent()?;
    lifecycle::ensure_supervisor(context, &agent).await?;
    let (sender, mut messages) = mpsc::unbounded_channel();
    let editor = Peer::connect(input, output, move |message| drop(sender.send(message)));
    let server = Arc::new(Server {
        layout: context.layout.clone(),
        agent,
        editor,
        sessions: Shared::default(),
        offers: Shared::default(),
    });
    while let Some(Incoming {
        method,
        params,
        responder,
    }) = messages.recv().await
    {
        let Some(responder) = responder else {
            if method == SESSION_CANCEL {
                server.cancel(&params);
            }
            continue;
        };
        let answer = match method.as_str() {
            "initialize" => Ok(greeting()),
            "session/new" => server.begin(&params),
            "session/list" => server.list(&params),
            "session/load" => server.load(&params),
            "session/prompt" => {
                let prompted = Arc::clone(&server).prompt(&params);
                let server = Arc::clone(&server);
                tokio::spawn(async move {
                    responder.respond(prompted.await.map_err(|error| Refusal(error.into())));
                    // The harness may have started since, or have been replaced.
                    server.announce_commands(session_of(&params).ok()).await;
                });
                continue;
            }
            _ => {
                responder.method_not_found();
                continue;
            }
        };
        let opened = answer
            .as_ref()
            .ok()
            .and_then(|answer| session_of(answer).or_else(|_| session_of(&params)).ok());
        responder.respond(answer.map_err(|error| Refusal(error.into())));
        // Only now: an editor ignores an update for a session that it does not know yet.
        tokio::spawn(Arc::clone(&server).announce_commands(opened));
    }
    // A running turn is not waited for.
    tokio::time::timeout(FLUSH_TIME, server.editor.flushed())
        .await
        .ok();
    Ok(())
}

fn greeting() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": "lnk", "title": "Link", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {"loadSession": true, "promptCapabilities": {"embeddedContext": true}, "sessionCapabilities": {"list": {}}},
        "authMethods": [],
    })
}

impl Server {
    fn begin(&self, params: &Value) -> Result<Value, EditorError> {
        let chat = ChatKey::new_editor();
        self.open(chat.clone(), params)?;
        Ok(json!({"sessionId": chat}))
    }

    fn list(&self, params: &Value) -> Result<Value, EditorError> {
        let journal = Journal::open(&self.agent)?;
        // A chat belongs to no folder, so each is offered in whichever is asked about.
        let folder = params["cwd"]
            .as_str()
            .map_or_else(|| self.agent.files(), PathBuf::from);
        let mut sessions = Vec::new();
        for chat in journal.chats()? {
            let message = journal
                .latest(&chat.key, 1)?
                .pop()
                .and_then(|turn| turn.message)
                .unwrap_or_default();
            let title = format!("{}: {}", chat.key, excerpt(&message, 60));
            sessions.push(json!({"sessionId": chat.key, "cwd": folder, "title": title, "updatedAt": chat.last_at}));
        }
        Ok(json!({"sessions": sessions}))
    }

    fn load(&self, params: &Value) -> Result<Value, EditorError> {
        let chat = session_of(params)?;
        let turns = Journal::open(&self.agent)?.latest(&chat, REPLAYED_TURNS)?;
        // One that an editor began is not in the journal until its first message.
        if turns.is_empty() && !matches!(chat.kind(), ChatKind::Editor) {
            return Err(EditorError::NoChat(chat));
        }
        self.open(chat.clone(), params)?;
        for turn in turns {
            let answer = turn.outcome.error.map_or(turn.outcome.answer, |error| {
                format!("Not answered: {}", error.message)
            });
            turn.message
                .iter()
                .for_each(|message| self.send_text(&chat, "user_message_chunk", message));
            self.send_text(&chat, "agent_message_chunk", &answer);
        }
        Ok(json!({}))
    }

    fn open(&self, chat: ChatKey, params: &Value) -> Result<(), EditorError> {
        let asked = Path::new(params["cwd"].as_str().unwrap_or_default());
        let shares = Share::granted(&self.layout, &self.agent.config()?.shares)?;
        let is_open_to_agent = |folder: &PathBuf| {
            folder.starts_with(self.agent.files())
                || shares.iter().any(|share| folder.starts_with(&share.path))
        };
        let Some(folder) = asked.canonicalize().ok().filter(is_open_to_agent) else {
            return Err(EditorError::NotShared {
                folder: asked.display().to_string(),
                agent: self.agent.name().clone(),
            });
        };
        self.note_offers(params);
        let untold_folder = Some(folder).filter(|folder| *folder != self.agent.files());
        self.sessions.lock().insert(
            chat,
            Session {
                untold_folder,
                cancel: CancellationToken::new(),
            },
        );
        Ok(())
    }

    /// Zed refuses to send a command that it has not been told of.
    async fn announce_commands(self: Arc<Self>, chat: Option<ChatKey>) {
        let Some(chat) = chat else { return };
        let reply = async {
            Client::ask(&self.agent, Request::Commands)
                .await?
                .next()
                .await
        };
        // What is wrong with the agent is shown at the next prompt.
        let Ok(Reply::Commands(commands)) = reply.await else {
            return;
        };
        let commands = commands.into_iter().map(|SlashCommand { name, description, hint }| {
            json!({"name": name, "description": description, "input": hint.map(|hint| json!({"hint": hint}))})
        });
        let commands = Vec::from_iter(commands);
        self.update(
            &chat,
            json!({"sessionUpdate": "available_commands_update", "availableCommands": commands}),
        );
    }

    fn cancel(&self, params: &Value) {
        let mut sessions = self.sessions.lock();
        if let Some(session) = session_of(params)
            .ok()
            .and_then(|chat| sessions.get_mut(&chat))
        {
            std::mem::take(&mut session.cancel).cancel();
        }
    }

    fn send_text(&self, chat: &ChatKey, kind: &str, text: &str) {
        self.update(
            chat,
            json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}}),
        );
    }

    fn show_step(&self, chat: &ChatKey, step: &str) {
        self.send_text(chat, "agent_thought_chunk", &format!("{step}\n"));
    }

    fn update(&self, chat: &ChatKey, update: Value) {
        self.editor
            .notify(SESSION_UPDATE, json!({"sessionId": chat, "update": update}));
    }
}

fn session_of(params: &Value) -> Result<ChatKey, Cause> {
    params["sessionId"]
        .as_str()
        .unwrap_or_default()
        .parse()
        .map_err(Cause::of)
}

fn fresh_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}
