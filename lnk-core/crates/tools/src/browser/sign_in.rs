//! The owner signs in by hand: a page on loopback shows the browser, and passes on mouse and keys.
//!
//! It has a driver of its own, outside the supervisor, so no step of the agent's can see its tab.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use lnk_net::http::{self, Token};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::driver::{BrowserSandbox, Driver};
use super::error::BrowserError;
use crate::web;

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; \
    style-src 'unsafe-inline'; frame-ancestors 'none'";

type Answer = Result<Json<Value>, (StatusCode, String)>;

struct Viewer {
    driver: Arc<Driver>,
    token: Token,
    done: Notify,
}

pub struct SignIn {
    /// For the owner's own browser. It holds the token.
    pub address: String,
    viewer: Arc<Viewer>,
    _server: AbortOnDropHandle<()>,
}

impl SignIn {
    /// `bundle` is what [`BrowserSandbox::install`] returned. Port 0 is any free one.
    pub async fn begin(
        sandbox: &BrowserSandbox,
        bundle: &Path,
        url: &Url,
        port: u16,
    ) -> Result<Self, BrowserError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.map_err(|error| BrowserError::Port(port, error))?;
        let driver = Driver::start(sandbox, bundle).await?;
        let open = json!({"kind": "open", "url": url});
        driver.call::<()>("input", open).await?;

        let viewer = Arc::new(Viewer {
            driver,
            token: Token::random(),
            done: Notify::new(),
        });
        let router = Router::new()
            .route("/picture", get(picture))
            .route("/input", post(input))
            .route("/done", post(done))
            .layer(from_fn_with_state(Arc::clone(&viewer), admit))
            .route(
                "/",
                get(async || file("text/html", include_str!("viewer/index.html"))),
            )
            .route(
                "/viewer.js",
                get(async || file("text/javascript", include_str!("viewer/viewer.js"))),
            )
            .with_state(Arc::clone(&viewer));
        Ok(Self {
            address: format!(
                "http://{}/#{}",
                listener.local_addr()?,
                viewer.token.expose()
            ),
            viewer,
            _server: AbortOnDropHandle::new(tokio::spawn(http::serve_router(listener, router))),
        })
    }

    /// Completes when the owner says so.
    pub async fn done(&self) {
        self.viewer.done.notified().await;
    }

    /// Saves the logins, and gives the browser back to the agent.
    pub async fn end(self) {
        self.viewer.driver.stop().await;
    }
}

fn file(kind: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, text).into_response()
}

/// Another site in the owner's browser cannot send this header, whatever its name resolves to.
async fn admit(State(viewer): State<Arc<Viewer>>, request: Request, next: Next) -> Response {
    if !viewer.token.is_bearer_in(request.headers()) {
        let reason = "Open the whole address that `lnk agent browser login` printed.";
        return (StatusCode::UNAUTHORIZED, reason).into_response();
    }
    next.run(request).await
}

async fn picture(State(viewer): State<Arc<Viewer>>) -> Answer {
    let picture = viewer.driver.call("picture", json!({})).await;
    picture.map(Json).map_err(refusal)
}

async fn input(State(viewer): State<Arc<Viewer>>, Json(mut event): Json<Value>) -> Answer {
    if let Some(url) = event.get_mut("url") {
        *url = json!(web::address(url.as_str().unwrap_or_default()).map_err(refusal)?);
    }
    let answer = viewer.driver.call("input", event).await;
    answer.map(Json).map_err(refusal)
}

async fn done(State(viewer): State<Arc<Viewer>>) -> Json<Value> {
    viewer.done.notify_one();
    Json(Value::Null)
}

fn refusal(error: impl std::error::Error) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, link_plugin::describe(&error))
}
