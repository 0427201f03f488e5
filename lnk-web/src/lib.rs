//! The dashboard: a web page for all of the user's agents, and the server behind it.
//!
//! It must hold no rule of the product: each request calls an operation of `lnk-core`. The page
//! itself is in `page/`, as plain JavaScript that needs no build.

mod assets;
mod call;
mod download;
mod events;
mod guard;
mod markdown;
mod operations;
mod refusal;
mod sessions;
mod state;
mod ui;

use std::io;
use std::net::Ipv4Addr;
use std::num::NonZeroU16;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Extension, Router};
use lnk_agent::Layout;
use lnk_agent::ports::{DashboardPort, PortError, PortRegistry};
use tokio::net::TcpListener;

use self::call::call;
use self::operations::{access, activity, agents, chat, memory, schedules, spending};
use self::state::State;

/// A message's files at their limit, in Base64, and its text.
const MAX_REQUEST_BYTES: usize = lnk_chats::files::MAX_LOCAL_BYTES / 2 * 3;
const MAX_SIGN_IN_BYTES: usize = 1 << 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum WebError {
    #[error("cannot listen on port {0} of this machine")]
    #[diagnostic(
        code(conflict),
        help("choose another with --port PORT, or leave that out")
    )]
    Listen(u16, #[source] io::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Port(#[from] PortError),
}

pub struct Dashboard {
    listener: TcpListener,
    state: Arc<State>,
    claim: DashboardPort,
}

/// Makes the addresses that sign a browser in.
pub struct SignIn(Arc<State>);

impl Dashboard {
    /// Listens on loopback: at `port`, or else at any free one.
    pub async fn bind(layout: &Layout, port: Option<NonZeroU16>) -> Result<Self, WebError> {
        let wanted = port.map_or(0, NonZeroU16::get);
        let failed = |error| WebError::Listen(wanted, error);
        // Kept open, so that the system does not offer them again.
        let mut passed_over = Vec::new();
        loop {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await;
            let listener = listener.map_err(failed)?;
            let address = listener.local_addr().map_err(failed)?;
            match PortRegistry::of(layout).claim_for_dashboard(address.port()) {
                Err(PortError::IsAgents(_)) if port.is_none() => passed_over.push(listener),
                claim => {
                    return Ok(Self {
                        claim: claim?,
                        state: Arc::new(State::new(layout.clone(), address)),
                        listener,
                    });
                }
            }
        }
    }

    pub fn sign_in(&self) -> SignIn {
        SignIn(Arc::clone(&self.state))
    }

    /// Answers requests until it is dropped.
    pub async fn serve(self) {
        let _claim = self.claim;
        lnk_net::http::serve_router(self.listener, router(self.state)).await;
    }
}

impl SignIn {
    /// A new address, which works once. The one before it no longer does.
    pub fn address(&self) -> String {
        // A browser never sends what follows the `#`, so nothing that it passes can log the code.
        let code = self.0.sessions.new_code();
        format!("{}/#{}", self.0.origin(), code.expose())
    }
}

fn router(state: Arc<State>) -> Router {
    let signed_in = Router::new()
        .route("/agents", post(call::<agents::Operation>))
        .route("/chat", post(call::<chat::Operation>))
        .route("/activity", post(call::<activity::Operation>))
        .route("/memory", post(call::<memory::Operation>))
        .route("/spending", post(call::<spending::Operation>))
        .route("/schedules", post(call::<schedules::Operation>))
        .route("/access", post(call::<access::Operation>))
        .route("/answer", post(ui::answer))
        .route("/events", post(events::stream))
        .route("/download", post(download::download))
        .layer(Extension(state.questions.clone()))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(from_fn_with_state(Arc::clone(&state), guard::signed_in));
    let sign_in = post(guard::sign_in).layer(DefaultBodyLimit::max(MAX_SIGN_IN_BYTES));
    Router::new()
        .nest("/api", signed_in)
        .route("/sign-in", sign_in)
        .fallback_service(get(assets::serve))
        .layer(from_fn_with_state(Arc::clone(&state), guard::same_origin))
        .with_state(state)
}
