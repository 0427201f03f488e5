//! A tool that is a server. Link passes each request on as it came, with the tool's secrets added.

use std::future;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use lnk_agent::Name;
use serde_json::Value;

use crate::error::ToolError;
use crate::origin::{self, Origin};
use crate::session::INITIALIZE;
use crate::shared_server::SharedServer;
use crate::{rpc, sse};

pub struct Remote {
    name: Name,
    origin: Origin,
    /// Harnesses are set up for Streamable HTTP, so Link itself speaks the older transport.
    over_sse: SharedServer,
    needs_sse: AtomicBool,
}

impl Remote {
    pub fn new(name: Name, origin: Origin) -> Self {
        let (secrets, same) = (Arc::clone(&origin.secrets), origin.clone());
        Self {
            over_sse: SharedServer::new(name.clone(), secrets, move || sse::connect(same.clone())),
            needs_sse: AtomicBool::new(false),
            name,
            origin,
        }
    }

    pub async fn answer(&self, method: Method, headers: &HeaderMap, body: Bytes) -> Response {
        if !self.needs_sse.load(Ordering::Relaxed) {
            match self.forward(method.clone(), headers, &body).await {
                Ok(Some(reply)) => return self.relay(reply),
                Ok(None) => self.needs_sse.store(true, Ordering::Relaxed),
                Err(error) => return self.failure(&body, &error),
            }
        }
        match method {
            Method::POST => self.over_sse.answer(headers, &body).await,
            _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        }
    }

    /// `None` if the server turns out to have only the older transport.
    async fn forward(
        &self,
        method: Method,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<Option<reqwest::Response>, ToolError> {
        let url = self.origin.url.clone();
        let reply = self
            .origin
            .send(method, url, of_mcp(headers), body.clone())
            .await?;
        // These are the statuses that MCP's rule for finding such a server names.
        if !matches!(reply.status().as_u16(), 400 | 404 | 405)
            || parse(body)["method"] != INITIALIZE
        {
            return Ok(Some(reply));
        }
        match self.over_sse.session().await {
            Ok(_) => Ok(None),
            Err(
                error @ (ToolError::Unauthorized(_)
                | ToolError::OAuth(_)
                | ToolError::OtherOrigin(_)),
            ) => Err(error),
            Err(_) => Ok(Some(reply)),
        }
    }

    fn relay(&self, reply: reqwest::Response) -> Response {
        let (status, headers) = (reply.status(), of_mcp(reply.headers()));
        // A line at a time, so that a secret which the server quotes is never split.
        let server = self.origin.clone();
        let lines = origin::lines(reply)
            .take_while(|line| future::ready(line.is_ok()))
            .map_ok(move |line| server.scrub(&line) + "\n");
        (status, headers, Body::from_stream(lines)).into_response()
    }

    /// As a JSON-RPC error where one can be given, since clients drop the body of an HTTP error.
    fn failure(&self, request: &[u8], error: &ToolError) -> Response {
        let cause = self.origin.scrub(&link_plugin::describe(error));
        let message = format!("the tool {} cannot be used: {cause}", self.name);
        tracing::warn!("{message}");
        match parse(request).get("id") {
            Some(id) => Json(rpc::response(id, Err(rpc::Error::internal(message)))).into_response(),
            None => (StatusCode::BAD_GATEWAY, message).into_response(),
        }
    }
}

fn parse(message: &[u8]) -> Value {
    serde_json::from_slice(message).unwrap_or_default()
}

/// The headers that MCP itself uses, in either direction.
fn of_mcp(headers: &HeaderMap) -> HeaderMap {
    let is_passed = |name: &str| {
        name.starts_with("mcp-") || ["accept", "content-type", "last-event-id"].contains(&name)
    };
    let passed = headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    passed
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
