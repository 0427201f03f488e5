//! The certificate authorities that the owner trusts.

use std::collections::HashSet;
use std::env;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rustls::pki_types::CertificateDer;
use rustls_native_certs::{CertificateResult, load_certs_from_paths, load_native_certs};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS as PUBLIC;

/// Each replaces the system's roots for whichever library reads it.
const REPLACING: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
const ADDING: &str = "NODE_EXTRA_CA_CERTS";
/// Debian's and Arch's, Fedora's, SUSE's, and Alpine's and macOS's.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub type Certificate = CertificateDer<'static>;

/// The system's roots, or the public ones where it has none, and those that the owner's variables
/// name. Only certificates are taken from a file, which may hold a private key too.
pub struct Roots(Vec<Certificate>);

impl Roots {
    /// Whether the owner's variables name any.
    pub fn are_customised() -> bool {
        is_set(ADDING) || REPLACING.into_iter().any(is_set)
    }

    pub fn load() -> Self {
        let from_file = |file: &Path| readable(load_certs_from_paths(Some(file), None));
        let mut bundles = SYSTEM_BUNDLES.into_iter().map(Path::new);
        let mut roots = bundles
            .find(|bundle| bundle.exists())
            .map_or_else(|| PUBLIC.to_vec(), from_file);
        // Without these variables it gives the system's again, which on macOS are in the keychain.
        if cfg!(target_os = "macos") || REPLACING.into_iter().any(is_set) {
            roots.extend(readable(load_native_certs()));
        }
        if let Some(file) = env::var_os(ADDING).filter(|file| !file.is_empty()) {
            roots.extend(from_file(file.as_ref()));
        }
        let mut seen = HashSet::new();
        roots.retain(|root| seen.insert(root.to_vec()));
        Self(roots)
    }

    pub fn all(&self) -> impl Iterator<Item = &Certificate> {
        self.0.iter()
    }

    /// Those that a program with the public roots built in lacks.
    pub fn private(&self) -> impl Iterator<Item = &Certificate> {
        self.all().filter(|root| !PUBLIC.contains(root))
    }
}

pub fn to_pem<'a>(certificates: impl IntoIterator<Item = &'a Certificate>) -> String {
    const BYTES_A_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in certificates {
        pem.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.chunks(BYTES_A_LINE) {
            BASE64.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem.push_str("-----END CERTIFICATE-----\n");
    }
    pem
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn readable(loaded: CertificateResult) -> Vec<Certificate> {
    if let Some(error) = loaded.errors.first() {
        tracing::warn!("some of your certificate authorities are left out: {error}");
    }
    loaded.certs
}
