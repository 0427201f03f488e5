//! The egress proxy: a sandbox's only way to the network, other than the relay.

mod address;
mod dial;
mod error;
mod intercept;
mod log;
mod rules;
mod target;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use lnk_agent::activity::{HostOutcome, Recorder};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

pub use self::address::{is_local_host, is_local_name, is_public};
use self::dial::Dialer;
use self::error::DialError;
use self::intercept::Stream;
pub use self::intercept::{Interceptor, Mask};
use self::log::Log;
pub use self::rules::{Asker, Rules, Verdict};
use self::target::Target;
use crate::http::{self, Body, Response, Token};

const USER: &str = "lnk";
const MAX_TUNNELS: usize = 256;

/// The proxy's address as a sandbox is given it.
pub fn url(port: u16, token: &Token) -> String {
    format!("http://{USER}:{}@127.0.0.1:{port}", token.expose())
}

pub async fn serve(
    listener: TcpListener,
    rules: Rules,
    token: Token,
    interceptor: Option<Interceptor>,
) {
    let tunnels = Arc::new(Semaphore::new(MAX_TUNNELS));
    let proxy = Arc::new(Proxy {
        activity: rules.activity.clone(),
        dialer: Dialer::new(rules),
        interceptor: interceptor.map(Arc::new),
        log: Log::default(),
        token,
        tunnels,
    });
    http::serve(listener, move |request| Arc::clone(&proxy).answer(request)).await;
}

struct Proxy {
    dialer: Dialer,
    token: Token,
    tunnels: Arc<Semaphore>,
    /// `None` for a sandbox without secrets.
    interceptor: Option<Arc<Interceptor>>,
    log: Log,
    activity: Recorder,
}

impl Proxy {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        if !self.is_authorized(&request) {
            let mut response = refuse(
                StatusCode::PROXY_AUTHENTICATION_REQUIRED,
                "needs this proxy's token",
            );
            let challenge = HeaderValue::from_static("Basic realm=\"lnk\"");
            response.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
            return response;
        }
        let is_tunnel = request.method() == Method::CONNECT;
        let target = match Target::of(request.uri()) {
            Ok(target) if is_tunnel || request.uri().scheme_str() == Some("http") => target,
            _ => {
                return refuse(
                    StatusCode::BAD_REQUEST,
                    "takes CONNECT, or a full http:// address",
                );
            }
        };
        let outcome = if is_tunnel {
            self.tunnel(request, &target).await
        } else {
            self.forward(request, &target).await
        };
        let (response, entry) = match outcome {
            Ok(response) => (response, format!("reached {target}")),
            Err(error) => {
                let (status, verb) = if error.is_refusal() {
                    (StatusCode::FORBIDDEN, "refused")
                } else {
                    (StatusCode::BAD_GATEWAY, "could not reach")
                };
                let reason = format!("{verb} {target}: {}", link_plugin::describe(&error));
                (refuse(status, &reason), reason)
            }
        };
        self.log.once(entry);
        response
    }

    fn is_authorized(&self, request: &Request<Incoming>) -> bool {
        let offered = || {
            let header = request.headers().get(PROXY_AUTHORIZATION)?.to_str().ok()?;
            BASE64.decode(header.split_once(' ')?.1).ok()
        };
        offered().is_some_and(|pair| {
            pair.strip_prefix(format!("{USER}:").as_bytes())
                .is_some_and(|token| self.token.is(token))
        })
    }

    /// The host is on record before any of the request reaches it.
    async fn dial(&self, target: &Target) -> Result<(TcpStream, Option<Intercept>), DialError> {
        let dialled = self.dialer.dial(target).await;
        let outcome = match &dialled {
            Ok(_) => HostOutcome::Reached,
            Err(error) if error.is_refusal() => HostOutcome::Refused,
            Err(_) => HostOutcome::Unreachable,
        };
        self.activity.dialled(&target.to_string(), outcome);
        dialled
    }

    async fn tunnel(
        &self,
        request: Request<Incoming>,
        target: &Target,
    ) -> Result<Response, DialError> {
        let Ok(permit) = Arc::clone(&self.tunnels).try_acquire_owned() else {
            return Ok(refuse(
                StatusCode::SERVICE_UNAVAILABLE,
                "has too many connections open",
            ));
        };
        let far: Box<dyn Stream> = match self.dial(target).await? {
            (stream, None) => Box::new(stream),
            (stream, Some(proxy)) => {
                let connect = Request::connect(target.to_string()).header(HOST, target.to_string());
                let connect = connect
                    .body(Empty::<Bytes>::new())
                    .map_err(|_| DialError::BadTarget)?;
                let response = send(stream, connect, Some(&proxy)).await?;
                if !response.status().is_success() {
                    return Err(DialError::ProxyRefused(response.status()));
                }
                Box::new(TokioIo::new(hyper::upgrade::on(response).await?))
            }
        };
        let (target, interceptor) = (target.clone(), self.interceptor.clone());
        tokio::spawn(splice(request, far, target, interceptor, permit));
        Ok(http::respond(StatusCode::OK, "text/plain", ""))
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        target: &Target,
    ) -> Result<Response, DialError> {
        if let Some(interceptor) = &self.interceptor {
            let (head, body) = request.into_parts();
            interceptor.note_plain(&head, target);
            request = Request::from_parts(head, body);
        }
        let (stream, proxy) = self.dial(target).await?;
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        // Written anew from what was checked, so that no later parser can read another host in it.
        let host = target.to_string();
        let host = host.strip_suffix(":80").unwrap_or(&host);
        let uri = if proxy.is_some() {
            format!("http://{host}{path}")
        } else {
            path.to_owned()
        };
        *request.uri_mut() = uri.parse::<Uri>().map_err(|_| DialError::BadTarget)?;
        let headers = request.headers_mut();
        headers.insert(HOST, host.parse().map_err(|_| DialError::BadTarget)?);
        headers.remove(PROXY_AUTHORIZATION);
        headers.remove("proxy-connection");
        Ok(send(stream, request, proxy.as_ref()).await?.map(Body::new))
    }
}

async fn send<B>(
    stream: TcpStream,
    mut request: Request<B>,
    proxy: Option<&Intercept>,
) -> Result<hyper::Response<Incoming>, hyper::Error>
where
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    if let Some(credentials) = proxy.and_then(Intercept::basic_auth) {
        request
            .headers_mut()
            .insert(PROXY_AUTHORIZATION, credentials.clone());
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

/// Joins the sandbox's connection to the far end until either closes.
async fn splice(
    request: Request<Incoming>,
    mut far: Box<dyn Stream>,
    target: Target,
    interceptor: Option<Arc<Interceptor>>,
    _permit: tokio::sync::OwnedSemaphorePermit,
) {
    let Ok(mut near) = hyper::upgrade::on(request).await.map(TokioIo::new) else {
        return;
    };
    if let Some(interceptor) = interceptor {
        if interceptor.intercepts(&target) {
            return interceptor.serve(Box::new(near), far, target).await;
        }
        interceptor.note_tunnel(&target);
    }
    copy_bidirectional(&mut near, &mut far).await.ok();
}

fn refuse(status: StatusCode, reason: &str) -> Response {
    http::respond(
        status,
        "text/plain; charset=utf-8",
        format!("Link {reason}\n"),
    )
}
