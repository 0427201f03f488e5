//! A JSON-RPC client of one MCP server, over any transport that carries whole messages.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{Sink, SinkExt, Stream, StreamExt};
use lnk_agent::sync::Shared;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub const CANCELLED: &str = "notifications/cancelled";

pub type Answer = Result<Value, Error>;

/// The `error` of a response.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl Error {
    pub const METHOD_NOT_FOUND: i64 = -32601;

    pub fn internal(message: impl Into<String>) -> Self {
        Self {
            code: -32603,
            message: message.into(),
            data: None,
        }
    }

    pub fn method_not_found() -> Self {
        Self {
            code: Self::METHOD_NOT_FOUND,
            ..Self::internal("Method not found")
        }
    }
}

/// The response to the request `id`.
pub fn response(id: &Value, answer: Answer) -> Value {
    match answer {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    }
}

enum State {
    /// With the requests that wait for a response.
    Open(HashMap<u64, oneshot::Sender<Answer>>),
    Closed(Error),
}

struct Connection {
    state: Shared<State>,
    outgoing: mpsc::UnboundedSender<Value>,
}

/// Dropping it drops the transport.
pub struct Client {
    connection: Arc<Connection>,
    next_id: AtomicU64,
    _transport: AbortOnDropHandle<()>,
}

impl Client {
    pub fn over<E: std::error::Error + Send>(
        incoming: impl Stream<Item = Result<String, E>> + Send + 'static,
        sink: impl Sink<String, Error = E> + Send + 'static,
    ) -> Self {
        let (outgoing, mut queued) = mpsc::unbounded_channel::<Value>();
        let state = Shared::new(State::Open(HashMap::new()));
        let connection = Arc::new(Connection { state, outgoing });
        let shared = Arc::clone(&connection);
        let transport = tokio::spawn(async move {
            let read = async {
                let mut incoming = pin!(incoming);
                while let Some(message) = incoming.next().await {
                    // Some servers also print things that are not messages.
                    shared.receive(serde_json::from_str(&message?).unwrap_or_default());
                }
                Ok::<_, E>(())
            };
            let write = async {
                let mut sink = pin!(sink);
                while let Some(message) = queued.recv().await {
                    sink.send(message.to_string()).await?;
                }
                Ok(())
            };
            let ended = tokio::select! { ended = read => ended, ended = write => ended };
            let cause = match ended {
                Ok(()) => "the connection closed".into(),
                Err(error) => link_plugin::describe(&error),
            };
            *shared.state.lock() = State::Closed(Error::internal(cause));
        });
        Self {
            connection,
            next_id: AtomicU64::new(1),
            _transport: AbortOnDropHandle::new(transport),
        }
    }

    /// Dropping the future cancels the request at the server.
    pub async fn call(&self, method: &str, params: Value) -> Answer {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        match &mut *self.connection.state.lock() {
            State::Open(waiting) => waiting.insert(id, sender),
            State::Closed(cause) => return Err(cause.clone()),
        };
        let _cancel = CancelOnDrop { client: self, id };
        self.connection
            .send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        answer.await.unwrap_or_else(|_| {
            Err(self
                .why_closed()
                .unwrap_or_else(|| Error::internal("no answer came")))
        })
    }

    pub fn notify(&self, method: &str, params: &Value) {
        self.connection
            .send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn why_closed(&self) -> Option<Error> {
        match &*self.connection.state.lock() {
            State::Open(_) => None,
            State::Closed(cause) => Some(cause.clone()),
        }
    }
}

impl Connection {
    fn send(&self, message: Value) {
        // Whoever waits on a closed connection is told through `state`.
        self.outgoing.send(message).ok();
    }

    fn take_waiting(&self, id: u64) -> Option<oneshot::Sender<Answer>> {
        match &mut *self.state.lock() {
            State::Open(waiting) => waiting.remove(&id),
            State::Closed(_) => None,
        }
    }

    fn receive(&self, mut message: Value) {
        match (message.get("id"), message["method"].as_str()) {
            (None, _) => {}
            (Some(id), Some("ping")) => self.send(response(id, Ok(json!({})))),
            // Link offers a server nothing: no sampling, no roots and no questions for the user.
            (Some(id), Some(_)) => self.send(response(id, Err(Error::method_not_found()))),
            (Some(id), None) => {
                let Some(waiting) = id.as_u64().and_then(|id| self.take_waiting(id)) else {
                    return;
                };
                let answer = match message["error"].take() {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(Error::deserialize(&error)
                        .unwrap_or_else(|_| Error::internal(error.to_string()))),
                };
                waiting.send(answer).ok();
            }
        }
    }
}

struct CancelOnDrop<'a> {
    client: &'a Client,
    id: u64,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.client.connection.take_waiting(self.id).is_some() {
            self.client
                .notify(CANCELLED, &json!({"requestId": self.id}));
        }
    }
}
