//! The HTTP server on which a sandbox finds `/link`, and each tool at `/tools/<name>`.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::Url;

use super::local::Local;
use super::{Secrets, Tool};
use crate::agent::{Agent, Config};
use crate::confine::{Confiner, ToolCell};
use crate::egress::Asker;
use crate::http::{self, Response, Token};
use crate::relay;
use crate::report::Report;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const JSON: &str = "application/json";
/// The headers that MCP itself uses, in either direction.
const PASSED_HEADERS: [&str; 5] = [
    "accept",
    "content-type",
    "last-event-id",
    "mcp-protocol-version",
    "mcp-session-id",
];

/// Carries out the agent's `link` command, and returns what it prints.
pub type LinkCommand = Box<dyn Fn(Vec<String>) -> Result<String, Report> + Send + Sync>;

enum Server {
    Local(Local),
    Remote {
        url: Url,
        secrets: Arc<Secrets>,
        client: reqwest::Client,
    },
}

pub struct Door {
    pub token: Token,
    link: LinkCommand,
    servers: HashMap<String, Server>,
}

impl Door {
    pub fn new(
        confiner: &Confiner,
        agent: &Agent,
        config: &Config,
        token: Token,
        link: LinkCommand,
        asker: &Asker,
    ) -> Result<Self, Report> {
        let mut servers = HashMap::new();
        for (name, tool) in &config.tools {
            let secrets =
                Secrets::read(&confiner.layout, agent, name, tool).map_err(Report::plain)?;
            let server = match tool.clone() {
                Tool::Url { url } => {
                    let client = relay::client_for(url.as_str())
                        .build()
                        .map_err(Report::plain)?;
                    Server::Remote {
                        url: secrets.url.clone().unwrap_or(url),
                        secrets: Arc::new(secrets),
                        client,
                    }
                }
                Tool::Command { command, read } => {
                    let (confiner, agent, config, asker) = (
                        confiner.clone(),
                        agent.clone(),
                        config.clone(),
                        Arc::clone(asker),
                    );
                    let cell = ToolCell {
                        confiner,
                        agent,
                        config,
                        asker,
                        name: name.clone(),
                        command,
                        read,
                        env: secrets.values.clone(),
                    };
                    Server::Local(Local::new(name.clone(), secrets, move || Ok(cell.spawn()?)))
                }
            };
            servers.insert(name.to_string(), server);
        }
        Ok(Self {
            token,
            link,
            servers,
        })
    }

    pub async fn serve(self, listener: TcpListener) {
        let door = Arc::new(self);
        http::serve(listener, move |request| Arc::clone(&door).answer(request)).await;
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
        match (
            path.strip_prefix("/tools/")
                .and_then(|name| self.servers.get(name)),
            head.method,
        ) {
            (None, Method::POST) if path == "/link" => match serde_json::from_slice(&body)
                .map_err(Report::plain)
                .and_then(&self.link)
            {
                Ok(printed) => say(StatusCode::OK, &printed),
                Err(error) => say(StatusCode::BAD_REQUEST, &error.message),
            },
            (None, _) => say(StatusCode::NOT_FOUND, "there is no such tool"),
            (Some(Server::Local(local)), Method::POST) => ask_local(local, &body).await,
            (
                Some(Server::Remote {
                    url,
                    secrets,
                    client,
                }),
                method @ (Method::POST | Method::DELETE),
            ) => {
                ask_remote(
                    client.request(method, url.clone()).body(body),
                    &head.headers,
                    secrets,
                )
                .await
            }
            // MCP lets a server offer no stream of its own.
            (Some(_), _) => say(StatusCode::METHOD_NOT_ALLOWED, ""),
        }
    }
}

async fn ask_local(local: &Local, body: &[u8]) -> Response {
    let Ok(message) = serde_json::from_slice::<Value>(body) else {
        return say(StatusCode::BAD_REQUEST, "that is not JSON");
    };
    match (message.get("id"), message["method"].as_str()) {
        (Some(id), Some(method)) => {
            let params = message.get("params").cloned().unwrap_or_else(|| json!({}));
            http::respond(StatusCode::OK, JSON, local.answer(id, method, params).await)
        }
        // A notification is about one session, and the server has only Link's.
        _ => say(StatusCode::ACCEPTED, ""),
    }
}

async fn ask_remote(
    mut request: reqwest::RequestBuilder,
    headers: &HeaderMap,
    secrets: &Arc<Secrets>,
) -> Response {
    let passed = |headers: &HeaderMap| -> HeaderMap {
        let passed = headers
            .iter()
            .filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
        passed
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    };
    for (name, value) in &secrets.values {
        request = request.header(name, value);
    }
    let reply = match request.headers(passed(headers)).send().await {
        Ok(reply) => reply,
        Err(error) => {
            return say(
                StatusCode::BAD_GATEWAY,
                &link_plugin::describe(&error.without_url()),
            );
        }
    };
    let mut response = hyper::Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), passed(reply.headers()));

    // A line at a time, so that a secret which the server quotes is never split.
    let bytes = StreamReader::new(
        reply
            .bytes_stream()
            .map(|chunk| chunk.map_err(std::io::Error::other)),
    );
    let secrets = Arc::clone(secrets);
    let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES))
        .take_while(|line| std::future::ready(line.is_ok()));
    let frames = lines.map(move |line| {
        Ok(Frame::data(Bytes::from(
            secrets.scrub(&line.unwrap_or_default()) + "\n",
        )))
    });
    response.map(|()| StreamBody::new(frames).boxed_unsync())
}

fn say(status: StatusCode, text: &str) -> Response {
    http::respond(status, "text/plain; charset=utf-8", text.to_owned())
}
