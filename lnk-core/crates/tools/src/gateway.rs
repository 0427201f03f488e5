//! The HTTP server on which a sandbox finds `/link`, and each tool at `/tools/<name>`.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use futures::future::BoxFuture;
use link_plugin::setup::var;
use lnk_agent::activity::Recorder;
use lnk_agent::config::{Config, Tool};
use lnk_agent::{Agent, Report, Settings};
use lnk_harness::sandbox::Sandboxer;
use lnk_net::client::ClientError;
use lnk_net::egress::Asker;
use lnk_net::http::{self, Token};
use tokio::net::TcpListener;

use crate::oauth::Tokens;
use crate::origin::Origin;
use crate::remote::Remote;
use crate::sandbox::ToolSandbox;
use crate::shared_server::SharedServer;
use crate::{LinkRequest, MAX_MESSAGE_BYTES, Secrets, ToolSecretError, stdio};

const NO_SUCH_TOOL: (StatusCode, &str) = (StatusCode::NOT_FOUND, "there is no such tool");

type Link = dyn Fn(LinkRequest) -> BoxFuture<'static, Result<String, Report>> + Send + Sync;
type Gateway = State<Arc<ToolGateway>>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SetupError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Secrets(#[from] ToolSecretError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Client(#[from] ClientError),
}

enum Server {
    Command(SharedServer),
    Remote(Box<Remote>),
}

pub struct ToolGateway {
    token: Token,
    link: Box<Link>,
    servers: HashMap<String, Server>,
}

impl ToolGateway {
    /// `link` carries out the agent's `link` command, and returns what that prints.
    pub fn for_link<F>(link: impl Fn(LinkRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Report>> + Send + 'static,
    {
        Self {
            token: Token::random(),
            link: Box::new(move |request| Box::pin(link(request))),
            servers: HashMap::new(),
        }
    }

    /// Adds the tools in `config`. What a command may reach follows `settings`.
    pub fn with_tools(
        mut self,
        sandboxer: &Sandboxer,
        agent: &Agent,
        config: &Config,
        settings: &Settings,
        asker: &Asker,
        activity: &Recorder,
    ) -> Result<Self, SetupError> {
        for (name, tool) in &config.tools {
            let secrets = Arc::new(Secrets::read(&sandboxer.layout, agent, name, tool)?);
            let server = match tool.clone() {
                Tool::Url { url } => {
                    let tokens = Tokens::of(&sandboxer.layout, agent, name, &url);
                    let origin = Origin::new(url, secrets, tokens.map_err(ToolSecretError::from)?)?;
                    Server::Remote(Box::new(Remote::new(name.clone(), origin)))
                }
                Tool::Command { command, read } => {
                    let sandbox = Arc::new(ToolSandbox {
                        sandboxer: sandboxer.clone(),
                        agent: agent.clone(),
                        settings: settings.clone(),
                        asker: Arc::clone(asker),
                        activity: activity.clone(),
                        name: name.clone(),
                        command,
                        read,
                        secrets: Arc::clone(&secrets),
                    });
                    let connect = move || stdio::connect(Arc::clone(&sandbox));
                    Server::Command(SharedServer::new(name.clone(), secrets, connect))
                }
            };
            self.servers.insert(name.to_string(), server);
        }
        Ok(self)
    }
}

impl http::Server for ToolGateway {
    fn environment(&self, port: u16) -> Vec<(&'static str, String)> {
        vec![
            (var::DOOR, format!("http://127.0.0.1:{port}")),
            (var::DOOR_TOKEN, self.token.expose().into()),
        ]
    }

    fn serve(self: Box<Self>, listener: TcpListener) -> BoxFuture<'static, ()> {
        let gateway = Arc::<Self>::from(self);
        let router = Router::new()
            .route("/link", post(link).fallback(NO_SUCH_TOOL))
            .route("/tools/{name}", any(tool))
            .fallback(NO_SUCH_TOOL)
            .layer(DefaultBodyLimit::disable())
            .layer(from_fn_with_state(Arc::clone(&gateway), admit))
            .with_state(gateway);
        Box::pin(http::serve_router(listener, router))
    }
}

/// Checks the token before any of the body is read, and then the body's size.
async fn admit(State(gateway): Gateway, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    if !gateway.token.is_bearer_in(&head.headers) {
        return (StatusCode::UNAUTHORIZED, "this is not this start's token").into_response();
    }
    let Ok(body) = to_bytes(body, MAX_MESSAGE_BYTES).await else {
        let reason = "the request is larger than 16 MiB";
        return (StatusCode::PAYLOAD_TOO_LARGE, reason).into_response();
    };
    next.run(Request::from_parts(head, body.into())).await
}

async fn link(State(gateway): Gateway, body: Bytes) -> Result<String, (StatusCode, String)> {
    let refusal = |reason| (StatusCode::BAD_REQUEST, reason);
    let request = serde_json::from_slice(&body).map_err(|error| refusal(error.to_string()))?;
    let printed = (gateway.link)(request).await;
    printed.map_err(|error| refusal(error.to_string()))
}

async fn tool(
    State(gateway): Gateway,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match (gateway.servers.get(&name), method) {
        (None, _) => NO_SUCH_TOOL.into_response(),
        (Some(Server::Command(server)), Method::POST) => server.answer(&headers, &body).await,
        (Some(Server::Remote(remote)), method @ (Method::POST | Method::DELETE)) => {
            remote.answer(method, &headers, body).await
        }
        // MCP lets a server offer no stream of its own, and no way to end a session.
        (Some(_), _) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
}
