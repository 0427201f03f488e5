//! One agent's events, for as long as the page listens, across the agent's stops and starts.

use std::sync::Arc;
use std::time::Duration;

use axum::{Json, extract};
use futures::{StreamExt, stream};
use lnk_agent::{Agent, Name};
use lnk_core::chat;
use lnk_net::http::Response;
use lnk_supervisor::client::Subscription;
use lnk_supervisor::protocol::{Event, State as AgentState};
use serde::Deserialize;
use serde_json::json;

use crate::call::json_lines;
use crate::state::State;

/// How often a stopped agent is looked at.
const POLL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub struct Watch {
    agent: Name,
}

struct Watcher {
    agent: Agent,
    events: Option<Subscription>,
    has_told_of_stop: bool,
}

pub async fn stream(
    extract::State(state): extract::State<Arc<State>>,
    Json(Watch { agent }): Json<Watch>,
) -> Response {
    let watcher = Watcher {
        agent: Agent::named(&state.layout, &agent),
        events: None,
        has_told_of_stop: false,
    };
    let events = stream::unfold(watcher, async |mut watcher| {
        Some((watcher.next().await, watcher))
    });
    json_lines(events.map(|event| json!(event)))
}

impl Watcher {
    async fn next(&mut self) -> Event {
        loop {
            if self.events.is_none() {
                self.events = chat::watch(&self.agent).await.unwrap_or_default();
            }
            if let Some(events) = &mut self.events
                && let Ok(Some(event)) = events.next().await
            {
                self.has_told_of_stop = false;
                return event;
            }
            self.events = None;
            if !std::mem::replace(&mut self.has_told_of_stop, true) {
                return Event::State {
                    state: AgentState::Stopped,
                    step: None,
                    error: None,
                };
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
