//! One intercepted connection. It lives as long as the one to the server does, so a client meets
//! the same closing and retrying as it would without Link.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures::future::{self, BoxFuture};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::header::UPGRADE;
use hyper::server::conn::http1 as server;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use lnk_agent::sync::Shared;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::error::Refusal;
use super::keyring::Keyring;
use super::mask::Mask;
use super::{Stream, frames, response};
use crate::egress::refuse;
use crate::egress::target::Target;
use crate::http::Response;

struct Connection {
    target: Target,
    keyring: Arc<Keyring>,
    /// Locked from a request to the head of its answer.
    sender: Mutex<SendRequest<Incoming>>,
    websocket: Shared<Option<WebSocket>>,
}

pub async fn serve(
    near: impl Stream + 'static,
    far: io::Result<impl Stream + 'static>,
    target: Target,
    keyring: Arc<Keyring>,
) {
    let near = TokioIo::new(near);
    let (sender, far) = match handshake(far).await {
        Ok(opened) => opened,
        Err(error) => {
            // As an answer, since clients show nothing of why a proxy refused a tunnel.
            let (status, reason) = explain(&Refusal::Handshake(error), &target, &keyring);
            let service = service_fn(move |_: Request<Incoming>| {
                future::ok::<_, Infallible>(refuse(status, &reason))
            });
            let serving = server::Builder::new()
                .keep_alive(false)
                .serve_connection(near, service);
            serving.await.ok();
            return;
        }
    };
    let connection = Arc::new(Connection {
        target,
        keyring,
        sender: Mutex::new(sender),
        websocket: Shared::default(),
    });
    let answering = Arc::clone(&connection);
    let service = service_fn(move |request| Arc::clone(&answering).answer(request));
    let near = server::Builder::new()
        .preserve_header_case(true)
        .serve_connection(near, service);
    let mut near = pin!(near.with_upgrades());
    let far_ended = async {
        far.await.ok();
        drop(connection.sender.lock().await);
    };
    tokio::select! {
        _ = near.as_mut() => {}
        () = far_ended => {
            if connection.websocket.lock().is_none() {
                near.as_mut().graceful_shutdown();
            }
            near.await.ok();
        }
    }
    let websocket = connection.websocket.lock().take();
    if let Some(websocket) = websocket {
        websocket.relay().await.ok();
    }
}

/// Also returns the task that runs the connection.
async fn handshake(
    far: io::Result<impl Stream + 'static>,
) -> io::Result<(SendRequest<Incoming>, AbortOnDropHandle<hyper::Result<()>>)> {
    let far = TokioIo::new(far?);
    let opening = client::Builder::new()
        .preserve_header_case(true)
        .handshake(far);
    let (sender, connection) = opening.await.map_err(io::Error::other)?;
    let task = tokio::spawn(connection.with_upgrades());
    Ok((sender, AbortOnDropHandle::new(task)))
}

impl Connection {
    /// An error is the server's breaking off, and breaks off the client too.
    fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> BoxFuture<'static, hyper::Result<Response>> {
        Box::pin(async move {
            Ok(self.exchange(request).await?.unwrap_or_else(|refusal| {
                let (status, reason) = explain(&refusal, &self.target, &self.keyring);
                refuse(status, &reason)
            }))
        })
    }

    async fn exchange(
        &self,
        request: Request<Incoming>,
    ) -> hyper::Result<Result<Response, Refusal>> {
        let (mut head, body) = request.into_parts();
        response::negotiate(&mut head.headers);
        let mask = match self.keyring.fill(&mut head, &self.target) {
            Ok(mask) => mask,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let wants_websocket = head.headers.contains_key(UPGRADE);
        let mut request = Request::from_parts(head, body);
        let near = wants_websocket.then(|| upgrade::on(&mut request));

        let mut sender = self.sender.lock().await;
        sender.ready().await?;
        let mut answer = sender.send_request(request).await?;
        if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response::masked(answer, mask));
        }
        let far = upgrade::on(&mut answer);
        let masked = response::masked(answer, Arc::clone(&mask));
        Ok(masked.and_then(|answer| {
            let near = near.ok_or(Refusal::Unreadable)?;
            *self.websocket.lock() = Some(WebSocket { near, far, mask });
            Ok(answer)
        }))
    }
}

/// Tells the log too.
fn explain(refusal: &Refusal, target: &Target, keyring: &Keyring) -> (StatusCode, String) {
    let reason = format!(
        "refused a request to {target}: {}",
        link_plugin::describe(refusal)
    );
    keyring.log.once(reason.clone());
    (refusal.status(), reason)
}

struct WebSocket {
    near: OnUpgrade,
    far: OnUpgrade,
    mask: Arc<Mask>,
}

impl WebSocket {
    async fn relay(self) -> io::Result<()> {
        let (near, far) = future::try_join(self.near, self.far)
            .await
            .map_err(io::Error::other)?;
        let (mut from_near, mut to_near) = tokio::io::split(TokioIo::new(near));
        let (from_far, mut to_far) = tokio::io::split(TokioIo::new(far));
        let mask = self.mask;
        let up = async {
            tokio::io::copy(&mut from_near, &mut to_far).await?;
            to_far.shutdown().await
        };
        let down = async {
            frames::copy_masked(from_far, &mut to_near, mask).await?;
            to_near.shutdown().await
        };
        future::try_join(up, down).await.map(drop)
    }
}
