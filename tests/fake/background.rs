//! The fake harness's background tasks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use link_plugin::acp::{Peer, SESSION_UPDATE};
use serde_json::{Value, json};

static STOPPED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A sub-agent, which asks the model about its task once a file of its name is there. It hands the
/// answer to Link by `method`.
pub fn begin(peer: &Peer, session: &str, method: &'static str, task: &str) {
    let (peer, session, task) = (peer.clone(), session.to_owned(), task.to_owned());
    let update = {
        let (peer, session) = (peer.clone(), session.clone());
        move |update: Value| {
            peer.notify(
                SESSION_UPDATE,
                json!({"sessionId": session, "update": update}),
            )
        }
    };
    update(
        json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "delegate", "rawInput": {"task": task}}),
    );
    update(json!({"sessionUpdate": "async_task_spawned", "asyncTaskId": task, "name": task}));
    tokio::spawn(async move {
        let state = loop {
            // One that is stubborn takes no notice.
            if STOPPED.lock().unwrap().remove(&task) && !task.contains("stubborn") {
                break "stopped";
            }
            if Path::new(&task).exists() {
                let home = PathBuf::from(std::env::var_os("HOME").unwrap());
                let history = [json!({"role": "user", "content": format!("Your task: {task}")})];
                let text = crate::model::ask(&home, &history, |_| {}).await;
                peer.notify(method, json!({"sessionId": session, "text": text}));
                break "completed";
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        update(
            json!({"sessionUpdate": "async_task_state_update", "asyncTaskId": task, "state": state}),
        );
    });
}

pub fn stop(task: &str) {
    STOPPED.lock().unwrap().insert(task.into());
}
