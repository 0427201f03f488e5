//! The HTTP server on which a sandbox finds `/link`, and each tool at `/tools/<name>`.

use std::collections::HashMap;
use std::future;
use std::sync::Arc;

use futures::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::{Method, Request, StatusCode};
use link_plugin::setup::var;
use lnk_agent::config::{Config, Tool};
use lnk_agent::{Agent, Report};
use lnk_harness::sandbox::Sandboxer;
use lnk_net::egress::Asker;
use lnk_net::http;
use lnk_net::http::{Response, Token};
use tokio::net::TcpListener;

use super::gateway::SharedServer;
use super::origin::Origin;
use super::remote::Remote;
use super::{MAX_MESSAGE_BYTES, Secrets, say, stdio};
use crate::sandbox::ToolSandbox;

/// Carries out the agent's `link` command, and returns what it prints.
pub type LinkCommand = Box<dyn Fn(Vec<String>) -> Result<String, Report> + Send + Sync>;
type AsyncLinkCommand =
    dyn Fn(Vec<String>) -> BoxFuture<'static, Result<String, Report>> + Send + Sync;

enum Server {
    Command(SharedServer),
    Remote(Box<Remote>),
}

pub struct ToolGateway {
    pub token: Token,
    link: Box<AsyncLinkCommand>,
    servers: HashMap<String, Server>,
}

impl http::Server for ToolGateway {
    fn environment(&self, port: u16) -> Vec<(&'static str, String)> {
        let url = format!("http://127.0.0.1:{port}");
        vec![
            (var::DOOR, url),
            (var::DOOR_TOKEN, self.token.expose().into()),
        ]
    }

    fn serve(self: Box<Self>, listener: TcpListener) -> BoxFuture<'static, ()> {
        let gateway = Arc::<Self>::from(self);
        Box::pin(http::serve(listener, move |request| {
            Arc::clone(&gateway).answer(request)
        }))
    }
}

impl ToolGateway {
    pub fn new(
        sandboxer: &Sandboxer,
        agent: &Agent,
        config: &Config,
        token: Token,
        link: LinkCommand,
        asker: &Asker,
    ) -> Result<Self, Report> {
        let mut door = Self::without_tools(token, move |args| future::ready(link(args)));
        for (name, tool) in &config.tools {
            let secrets =
                Secrets::read(&sandboxer.layout, agent, name, tool).map_err(Report::plain)?;
            let secrets = Arc::new(secrets);
            let server = match tool.clone() {
                Tool::Url { url } => {
                    let origin = Origin::new(url, secrets).map_err(Report::plain)?;
                    Server::Remote(Box::new(Remote::new(name.clone(), origin)))
                }
                Tool::Command { command, read } => {
                    let cell = ToolSandbox {
                        sandboxer: sandboxer.clone(),
                        agent: agent.clone(),
                        config: config.clone(),
                        asker: Arc::clone(asker),
                        name: name.clone(),
                        command,
                        read,
                        env: secrets.values.clone(),
                    };
                    Server::Command(SharedServer::new(
                        name.clone(),
                        Arc::clone(&secrets),
                        move || future::ready(stdio::connect(&cell, &secrets)),
                    ))
                }
            };
            door.servers.insert(name.to_string(), server);
        }
        Ok(door)
    }

    pub fn without_tools<F>(
        token: Token,
        link: impl Fn(Vec<String>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, Report>> + Send + 'static,
    {
        Self {
            token,
            link: Box::new(move |args| Box::pin(link(args))),
            servers: HashMap::new(),
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let bearer = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        if !bearer.is_some_and(|offered| self.token.is(offered)) {
            return say(StatusCode::UNAUTHORIZED, "this is not this start's token");
        }
        let Ok(body) = Limited::new(body, MAX_MESSAGE_BYTES)
            .collect()
            .await
            .map(|body| body.to_bytes())
        else {
            return say(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request is larger than 16 MiB",
            );
        };
        let path = head.uri.path();
        let server = path
            .strip_prefix("/tools/")
            .and_then(|name| self.servers.get(name));
        match (server, head.method) {
            (None, Method::POST) if path == "/link" => match self.run_link(&body).await {
                Ok(printed) => say(StatusCode::OK, &printed),
                Err(error) => say(StatusCode::BAD_REQUEST, &error.message),
            },
            (None, _) => say(StatusCode::NOT_FOUND, "there is no such tool"),
            (Some(Server::Command(gateway)), Method::POST) => {
                gateway.answer(&head.headers, &body).await
            }
            (Some(Server::Remote(remote)), method @ (Method::POST | Method::DELETE)) => {
                remote.answer(method, &head.headers, body).await
            }
            // MCP lets a server offer no stream of its own, and no way to end a session.
            (Some(_), _) => say(StatusCode::METHOD_NOT_ALLOWED, ""),
        }
    }

    async fn run_link(&self, args: &[u8]) -> Result<String, Report> {
        (self.link)(serde_json::from_slice(args).map_err(Report::plain)?).await
    }
}
