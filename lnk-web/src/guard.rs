//! Which requests are let in, and what a browser may do with the answers.
//!
//! A session's token travels in a header and never in a cookie: a browser sends a cookie to every
//! port of this machine, an agent's own server included.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::{self, Request};
use axum::http::header::{CONTENT_TYPE, HOST, ORIGIN};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use lnk_agent::Report;
use serde::Deserialize;
use serde_json::json;

use crate::sessions::SessionError;
use crate::state::State;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // Else a browser looks up the name in each link, which could carry data out.
    ("x-dns-prefetch-control", "off"),
];

pub async fn same_origin(
    extract::State(state): extract::State<Arc<State>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match refusal(&state, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    let headers = HEADERS.map(|(name, value)| {
        (
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        )
    });
    response.headers_mut().extend(headers);
    response
}

/// After DNS rebinding, `Origin` and `Host` agree with each other, so both must be the known one.
fn refusal(state: &State, request: &Request) -> Option<Response> {
    let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let origin = state.origin();
    let is_own = header(HOST) == Some(state.host.as_bytes())
        && header(ORIGIN).map_or(only_reads, |it| it == origin.as_bytes());
    if !is_own {
        let reason = format!("Link's dashboard answers only at {origin}, to its own page.\n");
        return Some((StatusCode::FORBIDDEN, reason).into_response());
    }
    let is_allowed = only_reads || header(CONTENT_TYPE) == Some(b"application/json");
    (!is_allowed).then(|| (StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send JSON.\n").into_response())
}

pub async fn signed_in(
    extract::State(state): extract::State<Arc<State>>,
    request: Request,
    next: Next,
) -> Result<Response, SessionError> {
    state.sessions.check(request.headers(), Instant::now())?;
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
pub struct SignIn {
    code: String,
}

pub async fn sign_in(
    extract::State(state): extract::State<Arc<State>>,
    Json(SignIn { code }): Json<SignIn>,
) -> Result<Response, SessionError> {
    let token = state.sessions.sign_in(&code, Instant::now())?;
    Ok(Json(json!({"token": token.expose()})).into_response())
}

impl IntoResponse for SessionError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::BadCode | Self::NotSignedIn => StatusCode::UNAUTHORIZED,
            Self::Throttled => StatusCode::TOO_MANY_REQUESTS,
        };
        (status, Json(Report::from(self))).into_response()
    }
}
