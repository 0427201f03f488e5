//! Work that outlasts the turn that began it. `docs/plugins.md` specifies these messages.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::acp::{Peer, SESSION_UPDATE};

crate::acp::methods! {
    "_session/async_task/stop": StopTask => Value,
}

/// A notification with a whole message for the session's chat, in `text`.
pub const REPORT: &str = "_lnk/report";
/// A notification that asks for a turn in the session's chat, about `text`.
pub const WAKE: &str = "_lnk/wake";

const SPAWNED: &str = "async_task_spawned";
const STATE_UPDATE: &str = "async_task_state_update";
const STOPPED: &str = "stopped";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopTask {
    pub session_id: String,
    pub async_task_id: String,
}

/// What a `session/update` says of a task.
#[derive(Debug, PartialEq, Eq)]
pub enum TaskChange<'a> {
    Began { id: &'a str, name: &'a str },
    Ended { id: &'a str, was_stopped: bool },
}

impl<'a> TaskChange<'a> {
    pub fn of(update: &'a Value) -> Option<Self> {
        let id = update["asyncTaskId"].as_str()?;
        match (update["sessionUpdate"].as_str()?, update["state"].as_str()) {
            (SPAWNED, _) => {
                let name = update["name"].as_str().unwrap_or(id);
                Some(Self::Began { id, name })
            }
            (STATE_UPDATE, Some(state @ ("completed" | "failed" | STOPPED))) => Some(Self::Ended {
                id,
                was_stopped: state == STOPPED,
            }),
            _ => None,
        }
    }
}

/// The ids of the tasks that a harness is running, each after its session's.
#[derive(Clone, Default)]
pub(crate) struct Tasks(Arc<Mutex<BTreeSet<(String, String)>>>);

impl Tasks {
    /// Takes note of a notification on its way to Link.
    pub fn observe(&self, params: &Value) {
        let session = params["sessionId"].as_str().unwrap_or_default();
        match TaskChange::of(&params["update"]) {
            Some(TaskChange::Began { id, .. }) => self.lock().insert((session.into(), id.into())),
            Some(TaskChange::Ended { id, .. }) => self.lock().remove(&(session.into(), id.into())),
            None => false,
        };
    }

    pub fn any_in(&self, session: &str) -> bool {
        self.lock().iter().any(|(its, _)| its == session)
    }

    pub fn abandon(&self, session: &str, link: &Peer) {
        for (_, id) in self.lock().extract_if(.., |(its, _)| its == session) {
            let update =
                json!({"sessionUpdate": STATE_UPDATE, "asyncTaskId": id, "state": STOPPED});
            link.notify(
                SESSION_UPDATE,
                json!({"sessionId": session, "update": update}),
            );
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeSet<(String, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
