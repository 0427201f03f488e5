//! What Link's HTTP servers and clients share.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
pub use axum::body::Body;
use axum::response::IntoResponse;
pub use axum::response::Response;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower_service::Service;
use url::{Host, Url};

/// More connections wait in the backlog, so that a harness cannot use up the supervisor's files.
const MAX_CONNECTIONS: usize = 128;

/// Made for one start of one sandbox. Outside the full tier, loopback is shared with every user.
#[derive(Debug, Clone)]
pub struct Token(SecretString);

impl Token {
    pub fn random() -> Self {
        Self(format!("lnk-{}", hex::encode(rand::random::<[u8; 20]>())).into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn is(&self, offered: &[u8]) -> bool {
        self.expose().as_bytes().ct_eq(offered).into()
    }

    /// Whether `headers` hold `Authorization: Bearer` with this token.
    pub fn is_bearer_in(&self, headers: &HeaderMap) -> bool {
        let header = headers.get(AUTHORIZATION);
        let offered = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        offered.is_some_and(|offered| self.is(offered))
    }
}

/// A server that a sandbox can reach. Whoever starts the sandbox chooses its port.
pub trait Server: Send {
    /// The variables that tell the sandbox where the server is, and its token.
    fn environment(&self, port: u16) -> Vec<(&'static str, String)>;

    /// Answers requests until it is dropped.
    fn serve(self: Box<Self>, listener: TcpListener) -> BoxFuture<'static, ()>;
}

/// Such an address is never reached through a proxy.
pub fn is_loopback(url: &str) -> bool {
    match Url::parse(url).as_ref().ok().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    (status, [(CONTENT_TYPE, content_type)], body.into()).into_response()
}

/// [`serve`] for an axum router. `axum::serve` has no cap on connections, and they outlive it.
pub async fn serve_router(listener: TcpListener, router: Router) {
    serve(listener, move |request| router.clone().call(request)).await;
}

/// Answers requests until it is dropped, which also ends its connections.
pub async fn serve<F>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output: IntoResponse> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let Ok((stream, _)) = accepted else {
            // Out of descriptors, most likely: some may be free in a moment.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let handle = handle.clone();
        let service = service_fn(move |request| {
            let response = handle(request);
            async { Ok::<_, Infallible>(response.await.into_response()) }
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new());
        connections.spawn(
            server
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades(),
        );
    }
}
