//! The harness's sessions: opened for a thread, and opened again when what they read has changed.
//!
//! Link asks for a thread's session before each turn. Beyond `session/new`, a method is used only
//! if the harness offers it.

use std::cell::RefCell;

use link_plugin::asp::{self, Kind, Omission};
use link_plugin::setup::{Opened, Terms, Thread};
use link_plugin::{Agent, carry, describe, files};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::threads::{Record, Told, digest};
use crate::{AcpHarness, Error, briefing, settings};

/// An open session may be a process of its own. Those of other chats are resumed when needed.
const MAX_IDLE: usize = 3;

#[derive(Default)]
pub struct Sessions {
    /// The least recently used first.
    live: RefCell<Vec<Live>>,
    opening: Mutex<()>,
}

#[derive(Clone)]
struct Live {
    /// Saved at each prompt.
    record: Record,
    scratch: bool,
    /// Of all that the harness read when it opened the session.
    fingerprint: String,
    /// What its next prompt must tell it, since it keeps its old system prompt.
    news: Vec<String>,
    blank: bool,
    busy: bool,
}

pub struct Client<'a> {
    pub harness: &'a AcpHarness,
    pub agent: &'a Agent,
}

impl Client<'_> {
    pub async fn open(&self, thread: &Thread) -> Result<Opened, Error> {
        let _only = self.harness.sessions.opening.lock().await;
        let briefing = self.briefing()?;
        let fingerprint =
            digest(&json!([briefing, self.harness.home().read_at_opening()]).to_string());
        let can_reopen = self.offers("resume").await? || self.can_load().await?;

        let mut live = match self.take(|live| live.record.thread == thread.name) {
            Some(live) if !thread.scratch && (live.fingerprint == fingerprint || !can_reopen) => {
                live
            }
            outdated => {
                if let Some(outdated) = outdated {
                    self.tidy("close", &outdated.record.session).await?;
                }
                let record = Record::find(&self.harness.place, &thread.name)
                    .filter(|_| can_reopen && !thread.scratch);
                let resumed = match record {
                    Some(record) => self.resume(record, &briefing).await?,
                    None => None,
                };
                let blank = resumed.is_none();
                let (session, news) = match resumed {
                    Some(resumed) => resumed,
                    None => (self.begin(thread, &briefing).await?, Vec::new()),
                };
                let told = if self.harness.recipe.session.keeps_prompt {
                    Told::of(&briefing)
                } else {
                    Told::default()
                };
                let record = Record {
                    thread: thread.name.clone(),
                    session,
                    told,
                };
                Live {
                    record,
                    scratch: thread.scratch,
                    fingerprint,
                    news,
                    blank,
                    busy: false,
                }
            }
        };
        live.busy = true;
        let opened = Opened {
            session: live.record.session.clone().into(),
            terms: Terms {
                blank: live.blank,
                one_turn: true,
                wake_for_tasks: self.harness.recipe.session.wake_for_tasks,
            },
        };
        self.live().borrow_mut().push(live);
        if can_reopen {
            self.close_idle().await?;
        }
        Ok(opened)
    }

    pub async fn prompt(&self, mut params: Value) -> Result<Value, Error> {
        let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
        if let Some(live) = self
            .live()
            .borrow_mut()
            .iter_mut()
            .find(|live| live.record.session == session)
        {
            live.blank = false;
            if let Some(prompt) = params["prompt"].as_array_mut() {
                tell(&mut live.news, prompt);
            }
            if !live.scratch && live.news.is_empty() {
                live.record.save(&self.harness.place)?;
            }
        }
        let reply = self.call("prompt", params).await;
        if let Some(live) = self.take(|live| live.record.session == session) {
            if live.scratch {
                self.delete(&session).await?;
            } else {
                self.live().borrow_mut().push(Live {
                    busy: false,
                    ..live
                });
            }
        }
        reply
    }

    /// Each thread's history, if the harness replays it.
    pub async fn export(&self, omissions: &mut Vec<Omission>) -> Result<Vec<asp::Session>, Error> {
        let (records, mut sessions) = (Record::all(&self.harness.place)?, Vec::new());
        if records.is_empty() || !self.can_load().await? {
            return Ok(sessions);
        }
        let _only = self.harness.sessions.opening.lock().await;
        let (briefing, mut room) = (self.briefing()?, carry::MAX_KIND_BYTES);
        for Record {
            thread, session, ..
        } in records
        {
            let replayed = self
                .agent
                .replay(self.harness, &self.params(Some(&session), &briefing).await?)
                .await;
            self.take(|live| live.record.session == session);
            self.tidy("close", &session).await?;
            let reason = match replayed {
                Ok(updates) => match room.checked_sub(json!(updates).to_string().len() as u64) {
                    Some(left) => {
                        room = left;
                        sessions.push(asp::Session {
                            id: thread,
                            updates,
                        });
                        continue;
                    }
                    None => "it would take the chats past the limit of 24 MiB".into(),
                },
                Err(error) => describe(&error),
            };
            omissions.push(Omission {
                kind: Kind::Sessions,
                reason: format!("{thread}: {reason}"),
            });
        }
        Ok(sessions)
    }

    async fn begin(&self, thread: &Thread, briefing: &str) -> Result<String, Error> {
        let reply = self.call("new", self.params(None, briefing).await?).await?;
        let session = reply["sessionId"].as_str().ok_or(Error::NoSession)?;
        // Without a title, a harness asks the model for one.
        if self.offers("title").await? {
            warn_of(
                self.call(
                    "set_title",
                    json!({"sessionId": session, "title": thread.name}),
                )
                .await,
            );
        }
        Ok(session.to_owned())
    }

    /// The session and its news, or `None` if it cannot go on.
    async fn resume(
        &self,
        record: Record,
        briefing: &str,
    ) -> Result<Option<(String, Vec<String>)>, Error> {
        let news = if self.harness.recipe.session.keeps_prompt {
            record.told.news_in(briefing)
        } else {
            Some(Vec::new())
        };
        let Some(news) = news else {
            // It would go on showing the model what has been forgotten.
            return self.delete(&record.session).await.map(|()| None);
        };
        let params = self.params(Some(&record.session), briefing).await?;
        let resumed = if self.offers("resume").await? {
            self.call("resume", params).await.map(drop)
        } else {
            self.agent.replay(self.harness, &params).await.map(drop)
        };
        Ok(warn_of(resumed).map(|()| (record.session, news)))
    }

    async fn close_idle(&self) -> Result<(), Error> {
        let is_idle = |live: &Live| !live.busy && !self.agent.has_tasks(&live.record.session);
        while self
            .live()
            .borrow()
            .iter()
            .filter(|live| is_idle(live))
            .count()
            > MAX_IDLE
        {
            if let Some(oldest) = self.take(is_idle) {
                self.tidy("close", &oldest.record.session).await?;
            }
        }
        Ok(())
    }

    async fn delete(&self, session: &str) -> Result<(), Error> {
        let method = if self.offers("delete").await? {
            "delete"
        } else {
            "close"
        };
        self.tidy(method, session).await?;
        if let Some(trash) = &self.harness.recipe.session.trash {
            for file in carry::walk(&self.harness.place.home.join(trash), &mut drop)? {
                if file
                    .file_name()
                    .is_some_and(|name| name.to_string_lossy().contains(session))
                {
                    files::remove(&file)?;
                }
            }
        }
        Ok(())
    }

    /// Ends a session, by a method whose absence or failure holds nothing up.
    async fn tidy(&self, method: &str, session: &str) -> Result<(), Error> {
        self.agent.abandon_tasks(session);
        if self.offers(method).await? {
            warn_of(self.call(method, json!({"sessionId": session})).await);
        }
        Ok(())
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.agent
            .forward(self.harness, &format!("session/{method}"), params)
            .await
    }

    async fn offers(&self, capability: &str) -> Result<bool, Error> {
        Ok(
            self.agent.capabilities(self.harness).await?["sessionCapabilities"][capability]
                .is_object(),
        )
    }

    async fn can_load(&self) -> Result<bool, Error> {
        let is_offered = self.agent.capabilities(self.harness).await?["loadSession"] == true;
        Ok(is_offered && !self.harness.recipe.session.avoid_load)
    }

    async fn params(&self, session: Option<&str>, briefing: &str) -> Result<Value, Error> {
        let mut params =
            json!({"cwd": self.harness.place.files.to_string_lossy(), "mcpServers": []});
        let servers = self.harness.mcp_servers.borrow().clone();
        if self.agent.capabilities(self.harness).await?["mcpCapabilities"]["http"] == true {
            params["mcpServers"] = servers.into();
        } else if !servers.is_empty() {
            eprintln!("warning: it takes no MCP servers over HTTP, so it lacks the agent's tools");
        }
        if let Some(session) = session {
            params["sessionId"] = session.into();
        }
        let values = self.harness.values()?.with_prompt(briefing);
        settings::merge(
            &mut params,
            &values.fill(&json!(self.harness.recipe.session.params))?,
        );
        Ok(params)
    }

    fn briefing(&self) -> Result<String, Error> {
        Ok(files::read_text(&briefing::file(&self.harness.place))?.unwrap_or_default())
    }

    fn live(&self) -> &RefCell<Vec<Live>> {
        &self.harness.sessions.live
    }

    fn take(&self, is_wanted: impl Fn(&Live) -> bool) -> Option<Live> {
        let mut live = self.live().borrow_mut();
        let found = live.iter().position(is_wanted)?;
        Some(live.remove(found))
    }
}

/// Puts `news` before the message. Before one of the harness's commands it would hide it, so waits.
fn tell(news: &mut Vec<String>, prompt: &mut Vec<Value>) {
    let is_command = prompt
        .first()
        .and_then(|part| part["text"].as_str())
        .is_some_and(|text| text.starts_with('/'));
    if !news.is_empty() && !is_command {
        let text = format!(
            "[Link: since this chat began, your instructions and memory have gained the following.]\n\n{}\n\n",
            std::mem::take(news).join("\n")
        );
        prompt.insert(0, json!({"type": "text", "text": text}));
    }
}

fn warn_of<T>(outcome: Result<T, Error>) -> Option<T> {
    outcome
        .inspect_err(|error| eprintln!("warning: {}", describe(error)))
        .ok()
}
