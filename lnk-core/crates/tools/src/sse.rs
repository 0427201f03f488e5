//! MCP's first HTTP transport, of 2024-11-05: answers come on one stream of events, whose first
//! event says where to post requests.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::Method;
use axum::http::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use futures::{Stream, TryStreamExt, future, sink};
use tokio::time::timeout;

use crate::error::ToolError;
use crate::origin::{self, Origin};
use crate::rpc::Client;
use crate::{JSON, MAX_MESSAGE_BYTES};

/// A server of a later revision may open a stream too, and send nothing on it.
const ENDPOINT_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Event {
    kind: String,
    data: String,
}

pub async fn connect(origin: Origin) -> Result<Client, ToolError> {
    let accept = header(ACCEPT, "text/event-stream");
    let reply = origin
        .send(Method::GET, origin.url.clone(), accept, Bytes::new())
        .await?;
    let base = reply.url().clone();
    let mut events = Box::pin(events(successful(reply)?));
    let endpoint = match timeout(ENDPOINT_TIME, events.try_next()).await {
        Ok(Ok(Some(event))) if event.kind == "endpoint" => {
            origin::follow(&base, event.data.trim())?
        }
        _ => return Err(ToolError::NoEndpoint),
    };
    let server = origin.clone();
    let post = sink::unfold((), move |(), message: String| {
        let (origin, endpoint) = (origin.clone(), endpoint.clone());
        async move {
            let json = header(CONTENT_TYPE, JSON);
            successful(
                origin
                    .send(Method::POST, endpoint, json, message.into())
                    .await?,
            )
            .map(drop)
        }
    });
    Ok(Client::over(
        events.map_ok(move |event| server.scrub(&event.data)),
        post,
    ))
}

fn events(reply: reqwest::Response) -> impl Stream<Item = Result<Event, ToolError>> {
    let mut event = Event::default();
    origin::lines(reply).try_filter_map(move |line| {
        match line.split_once(':') {
            Some(("event", kind)) => kind.trim().clone_into(&mut event.kind),
            Some(("data", data)) => event.data.extend([data, "\n"]),
            _ => {}
        }
        future::ready(if event.data.len() > MAX_MESSAGE_BYTES {
            Err(ToolError::TooLarge)
        } else {
            let ended = line.is_empty().then(|| std::mem::take(&mut event));
            Ok(ended.filter(|event| !event.data.is_empty()))
        })
    })
}

fn header(name: HeaderName, value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
}

fn successful(reply: reqwest::Response) -> Result<reqwest::Response, ToolError> {
    match reply.status() {
        status if status.is_success() => Ok(reply),
        status => Err(ToolError::Status(status)),
    }
}
