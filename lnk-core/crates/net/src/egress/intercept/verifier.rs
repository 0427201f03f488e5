//! TLS with the real server, whose certificate is always checked.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::{LOOPBACK_NAMES, THIS_MACHINE};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Stream;
use crate::egress::target::Target;
use crate::roots::{Certificate, Roots};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

pub fn connector(roots: &Roots) -> Result<TlsConnector, Error> {
    let provider = aws_lc_rs::default_provider();
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.all().cloned());
    let verifier = Verifier {
        store,
        private: roots.private().cloned().collect(),
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub async fn connect(
    connector: &TlsConnector,
    far: Box<dyn Stream>,
    target: &Target,
) -> io::Result<TlsStream<Box<dyn Stream>>> {
    let name = server_name(&target.host()).ok_or(io::ErrorKind::InvalidInput)?;
    timeout(HANDSHAKE_TIMEOUT, connector.connect(name, far)).await?
}

fn server_name(host: &str) -> Option<ServerName<'static>> {
    host.trim_matches(['[', ']']).to_owned().try_into().ok()
}

/// The usual checks, with two cases that servers on the owner's own machines need.
#[derive(Debug)]
struct Verifier {
    store: RootCertStore,
    private: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        let (store, all) = (&self.store, self.algorithms.all);
        let is_owners = || self.private.iter().any(|it| it[..] == presented[..]);
        match verify_server_cert_signed_by_trust_anchor(&parsed, store, intermediates, now, all) {
            // OpenSSL marks a self-signed certificate as an authority, which webpki, having found
            // its dates good, takes from no server. The owner trusts this very one.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_owners() => {}
            checked => checked?,
        }
        // A server on this machine does not know the sandbox's name for it.
        let mut aliases = LOOPBACK_NAMES.into_iter().filter_map(server_name);
        let is_this_machine = name.to_str() == THIS_MACHINE
            && aliases.any(|alias| verify_server_name(&parsed, &alias).is_ok());
        if !is_this_machine {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(name: &str, last_year: i32) -> Certificate {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        let signed = params.self_signed(&KeyPair::generate().unwrap());
        signed.unwrap().der().clone()
    }

    #[test]
    fn the_owners_own_certificate_still_needs_its_name_and_its_dates() {
        let (good, expired) = (
            self_signed("localhost", 3000),
            self_signed("localhost", 2000),
        );
        let (private, mut store) = (vec![good.clone(), expired.clone()], RootCertStore::empty());
        store.add_parsable_certificates(private.clone());
        let verifier = Verifier {
            store,
            private,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        };
        let accepts = |certificate: &Certificate, host| {
            let (name, now) = (server_name(host).unwrap(), UnixTime::now());
            let verdict = verifier.verify_server_cert(certificate, &[], &name, &[], now);
            verdict.is_ok()
        };
        assert!(accepts(&good, "localhost") && accepts(&good, THIS_MACHINE));
        assert!(!accepts(&good, "a.example"));
        assert!(!accepts(&expired, "localhost"));
        assert!(!accepts(&self_signed("localhost", 3000), "localhost"));
    }
}
