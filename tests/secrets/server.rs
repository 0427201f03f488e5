//! An HTTPS service with an authority of its own, and a proxy such as a company has.

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, Request};
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use axum::routing::get;
use futures::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::{RUNTIME, World, write};

pub const TOKEN: &str = "made-up/token+0123456789";
/// Reserved for documentation. Only the test's own proxy is ever asked for it.
pub const FAR_HOST: &str = "203.0.113.1";

/// What the service was sent.
#[derive(Clone, Debug)]
pub struct Seen {
    pub address: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Service {
    pub port: u16,
    /// Its authority's certificate.
    pub authority: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Service {
    /// Any path that `routes` lacks is answered with "fine".
    pub fn start(routes: Router) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = Arc::clone(&seen);
        let router = routes
            .route("/megabytes/{count}", get(megabytes))
            .fallback(async || "fine")
            .layer(from_fn(move |request: Request, next: Next| {
                let record = Arc::clone(&record);
                async move {
                    let (head, body) = request.into_parts();
                    let body = to_bytes(body, usize::MAX).await.unwrap();
                    record.lock().unwrap().push(Seen {
                        address: head.uri.to_string(),
                        headers: head.headers.clone(),
                        body: body.clone(),
                    });
                    next.run(Request::from_parts(head, body.into())).await
                }
            }));
        let (authority, acceptor) = certify();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        RUNTIME.spawn(async move { axum::serve(TlsListener(listener, acceptor), router).await });
        Self {
            port,
            authority,
            seen,
        }
    }

    /// Opens it to the agent, and has the owner trust it.
    pub fn admit(&self, world: &mut World) {
        let file = world.home().join("company.pem");
        write(&file, &self.authority);
        world.env.push(("SSL_CERT_FILE".into(), file.into()));
        let hosts = format!("['127.0.0.1:{}']", self.port);
        world.lnk("agent config set local_hosts").arg(hosts).ok();
    }

    /// As the owner names it.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// As the agent names it.
    pub fn url(&self, path: &str) -> String {
        format!("https://host.link.internal:{}{path}", self.port)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }

    /// The address of a proxy that wants a password, and takes [`FAR_HOST`] to be this service.
    pub fn behind_proxy(&self) -> String {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, service) = (
            format!("http://me:pw@{}", listener.local_addr().unwrap()),
            self.host(),
        );
        RUNTIME.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let (mut near, mut head) = (BufReader::new(near), String::new());
                while near.read_line(&mut head).await.unwrap() > 2 {}
                assert!(
                    head.starts_with(&format!("CONNECT {FAR_HOST}:443 ")),
                    "{head}"
                );
                assert!(head.contains("Basic bWU6cHc="), "{head}");
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let mut far = TcpStream::connect(&service).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
            }
        });
        url
    }
}

async fn megabytes(Path(count): Path<usize>) -> Body {
    let megabyte = Bytes::from(Vec::from_iter((0..1 << 20).map(|_| rand::random::<u8>())));
    Body::from_stream(
        stream::repeat(megabyte)
            .take(count)
            .map(Ok::<_, Infallible>),
    )
}

/// A body with one byte in each chunk.
pub fn trickle(bytes: Vec<u8>) -> Body {
    Body::from_stream(stream::iter(bytes).then(async |byte| {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(vec![byte])
    }))
}

/// Compressed so far that a reader can have all of `text`. `is_whole` ends the stream too.
pub fn gzip(text: &str, is_whole: bool) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder
        .write_all(text.as_bytes())
        .and_then(|()| encoder.flush())
        .unwrap();
    if is_whole {
        encoder.finish().unwrap()
    } else {
        encoder.get_ref().clone()
    }
}

/// A WebSocket server that greets with the request's `Authorization`, and then echoes.
pub async fn websocket(mut request: Request) -> impl axum::response::IntoResponse {
    use futures::SinkExt;
    use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
    use tokio_tungstenite::tungstenite::protocol::Role;

    let accept = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
    let greeting = request.headers()["authorization"]
        .to_str()
        .unwrap()
        .to_owned();
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let stream = TokioIo::new(upgrade.await.unwrap());
        let mut socket =
            tokio_tungstenite::WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        socket.send(greeting.into()).await.unwrap();
        while let Some(Ok(message)) = socket.next().await {
            socket.send(message).await.ok();
        }
    });
    let headers = [
        ("connection", "upgrade".into()),
        ("upgrade", "websocket".into()),
        ("sec-websocket-accept", accept),
    ];
    (axum::http::StatusCode::SWITCHING_PROTOCOLS, headers)
}

fn certify() -> (String, TlsAcceptor) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "A company");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let names = ["127.0.0.1", "host.link.internal", FAR_HOST].map(String::from);
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(names)
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())
        .unwrap();
    (authority.pem(), Arc::new(config).into())
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = tokio_rustls::server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            stream.set_nodelay(true).ok();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
