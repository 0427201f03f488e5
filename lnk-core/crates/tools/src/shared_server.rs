//! Serves one session with an MCP server to every chat, as a Streamable HTTP endpoint.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use lnk_agent::Name;
use lnk_agent::sync::Shared;
use serde_json::{Value, json};
use tokio::sync::{Mutex, oneshot};
use tokio::time::timeout;

use crate::error::ToolError;
use crate::rpc::{self, Answer, Client};
use crate::session::{DISCOVER, INITIALIZE, Session};
use crate::{JSON, Secrets};

const SESSION_ID: &str = "mcp-session-id";
/// A command such as `npx` may first have to download the server.
const START_TIME: Duration = Duration::from_secs(180);

type Connect = dyn Fn() -> BoxFuture<'static, Result<Client, ToolError>> + Send + Sync;
/// Each of the harness's sessions numbers its own requests.
type RequestKey = (Option<HeaderValue>, String);

pub struct SharedServer {
    name: Name,
    secrets: Arc<Secrets>,
    connect: Box<Connect>,
    session: Mutex<Option<Arc<Session>>>,
    cancels: Shared<HashMap<RequestKey, oneshot::Sender<()>>>,
}

impl SharedServer {
    pub fn new<F>(
        name: Name,
        secrets: Arc<Secrets>,
        connect: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Client, ToolError>> + Send + 'static,
    {
        Self {
            name,
            secrets,
            connect: Box::new(move || Box::pin(connect())),
            session: Mutex::default(),
            cancels: Shared::default(),
        }
    }

    pub async fn answer(&self, headers: &HeaderMap, body: &[u8]) -> Response {
        let Ok(message) = serde_json::from_slice::<Value>(body) else {
            return (StatusCode::BAD_REQUEST, "that is not JSON").into_response();
        };
        let key = |id: &Value| (headers.get(SESSION_ID).cloned(), id.to_string());
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            // Any other notification is about one session, and the server has only Link's.
            if message["method"] == rpc::CANCELLED
                && let Some(cancel) = self
                    .cancels
                    .lock()
                    .remove(&key(&message["params"]["requestId"]))
            {
                cancel.send(()).ok();
            }
            return StatusCode::ACCEPTED.into_response();
        };
        let params = message.get("params").cloned().unwrap_or_else(|| json!({}));
        let answer = self.call(key(id), method, params).await;

        // By this status a modern client knows a server that needs `initialize`.
        let status = match &answer {
            Err(error) if method == DISCOVER && error.code == rpc::Error::METHOD_NOT_FOUND => {
                StatusCode::BAD_REQUEST
            }
            _ => StatusCode::OK,
        };
        let body = self.secrets.scrub(&rpc::response(id, answer).to_string());
        let mut response = (status, [(CONTENT_TYPE, JSON)], body).into_response();
        if method == INITIALIZE {
            response
                .headers_mut()
                .insert(SESSION_ID, rand::random::<u64>().into());
        }
        response
    }

    /// The server is told of a cancel, and also of a harness that hangs up.
    async fn call(&self, key: RequestKey, method: &str, params: Value) -> Answer {
        let (cancel, cancelled) = oneshot::channel();
        {
            let mut cancels = self.cancels.lock();
            cancels.retain(|_, cancel| !cancel.is_closed());
            cancels.insert(key, cancel);
        }
        let session = self.session().await.map_err(|error| {
            let cause = link_plugin::describe(&error);
            let message = format!("the tool {} did not start: {cause}", self.name);
            tracing::warn!("{}", self.secrets.scrub(&message));
            rpc::Error::internal(message)
        })?;
        tokio::select! {
            answer = session.call(method, params) => answer,
            Ok(()) = cancelled => Err(rpc::Error::internal("the request was cancelled")),
        }
    }

    /// Opens it at its first use, and again if it has ended.
    pub async fn session(&self) -> Result<Arc<Session>, ToolError> {
        let mut slot = self.session.lock().await;
        if let Some(session) = slot.as_ref().filter(|session| session.is_open()) {
            return Ok(Arc::clone(session));
        }
        let open = async { Ok::<_, ToolError>(Session::open((self.connect)().await?).await?) };
        let session = timeout(START_TIME, open)
            .await
            .map_err(|_| ToolError::StartTimeout)??;
        Ok(Arc::clone(slot.insert(Arc::new(session))))
    }
}
