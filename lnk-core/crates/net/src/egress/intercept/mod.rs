//! Ending TLS for the hosts that have a secret, to put the secret into requests and to keep it out
//! of answers. A connection to any other host is never opened up.

mod authority;
mod connection;
mod error;
mod frames;
mod keyring;
mod mask;
mod request;
mod response;
mod verifier;

use std::sync::Arc;

use hyper::http::request::Parts;
use lnk_agent::Settings;
use lnk_agent::activity::Recorder;
use lnk_agent::config::SecretHost;
use lnk_agent::secrets::SecretValues;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use self::error::SetupError;
use self::keyring::Keyring;
pub use self::mask::Mask;
use super::target::Target;
use crate::roots::{Certificate, Roots};

/// Either end of a tunnel.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Serves one start of one sandbox. Its hosts are fixed, since the sandbox trusts it for those
/// alone. What it may send them follows the settings, request by request.
pub struct Interceptor {
    hosts: Vec<SecretHost>,
    authority: Certificate,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    keyring: Arc<Keyring>,
}

impl Interceptor {
    /// A real server's certificate must come from one of `roots`.
    pub fn new(
        hosts: Vec<SecretHost>,
        settings: Settings,
        values: SecretValues,
        roots: &Roots,
        activity: Recorder,
    ) -> Result<Self, SetupError> {
        let (authority, acceptor) = authority::issue(&hosts)?;
        Ok(Self {
            hosts,
            authority,
            acceptor,
            connector: verifier::connector(roots)?,
            keyring: Arc::new(Keyring::new(settings, values, activity)),
        })
    }

    /// The certificate that the sandbox must trust.
    pub fn authority(&self) -> &Certificate {
        &self.authority
    }

    pub(super) fn intercepts(&self, target: &Target) -> bool {
        let host = target.host();
        self.hosts.iter().any(|it| it.matches(&host, target.port))
    }

    /// Passes requests from `near` to `far` until either closes.
    pub(super) async fn serve(&self, near: Box<dyn Stream>, far: Box<dyn Stream>, target: Target) {
        let far = verifier::connect(&self.connector, far, &target);
        let (near, far) = futures::future::join(self.acceptor.accept(near), far).await;
        match near {
            Ok(near) => connection::serve(near, far, target, Arc::clone(&self.keyring)).await,
            Err(error) => self.keyring.log.once(format!(
                "a program did not begin HTTPS with Link for {target}: {error}"
            )),
        }
    }

    /// Tells the log that a tunnel is not opened up, so a placeholder in it cannot be seen.
    pub(super) fn note_tunnel(&self, target: &Target) {
        self.keyring.note_tunnel(target);
    }

    /// Tells the log of any placeholder in a request over plain HTTP.
    pub(super) fn note_plain(&self, request: &Parts, target: &Target) {
        self.keyring.note_plain(request, target);
    }
}
