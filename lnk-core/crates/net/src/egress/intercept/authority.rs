//! Link's certificate authority. It signs one certificate, and its key is then dropped.

use std::net::IpAddr;
use std::sync::Arc;

use lnk_agent::config::SecretHost;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;
use url::Host;

use super::error::SetupError;
use crate::roots::Certificate;

/// Returns the authority's certificate, and a TLS server that it vouches for as each of `hosts`.
pub fn issue(hosts: &[SecretHost]) -> Result<(Certificate, TlsAcceptor), SetupError> {
    let mut names = Vec::from_iter(hosts.iter().flat_map(SecretHost::names).map(bare));
    names.sort();
    names.dedup();

    let mut authority = params("Link sandbox authority", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority.name_constraints = Some(constraints(&names));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut server = params("Link egress proxy", names)?;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python refuses a certificate without it, from 3.13 on.
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = server.signed_by(&key, &authority)?;

    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
    Ok((authority.der().clone(), Arc::new(config).into()))
}

fn params(title: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, title);
    Ok(params)
}

fn bare(host: Host) -> String {
    match host {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    }
}

/// A kind of name that no constraint mentions would be allowed in full, so each kind gets one.
fn constraints(names: &[String]) -> NameConstraints {
    let (mut domains, mut addresses) = (Vec::new(), Vec::new());
    for name in names {
        match name.parse::<IpAddr>() {
            Ok(address) => {
                let bits = if address.is_ipv4() { 32 } else { 128 };
                addresses.push(CidrSubnet::from_addr_prefix(address, bits));
            }
            Err(_) => domains.push(name.clone()),
        }
    }
    if domains.is_empty() {
        domains.push("invalid".into());
    }
    let mut excluded = Vec::new();
    if addresses.is_empty() {
        excluded.push(CidrSubnet::from_v4_prefix([0; 4], 0));
        excluded.push(CidrSubnet::from_v6_prefix([0; 16], 0));
    }
    let domains = domains.into_iter().map(GeneralSubtree::DnsName);
    let addresses = addresses.into_iter().map(GeneralSubtree::IpAddress);
    NameConstraints {
        permitted_subtrees: domains.chain(addresses).collect(),
        excluded_subtrees: excluded
            .into_iter()
            .map(GeneralSubtree::IpAddress)
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::verify_server_cert_signed_by_trust_anchor;
    use rustls::pki_types::UnixTime;
    use rustls::server::ParsedCertificate;

    use super::*;

    /// Whether a client would accept `name` from an authority for `own`, had its key been kept.
    fn could_vouch(own: &str, name: &str) -> bool {
        let mut authority = params("authority", Vec::new()).unwrap();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.name_constraints = Some(constraints(&[own.into()]));
        let key = || KeyPair::generate().unwrap();
        let authority = CertifiedIssuer::self_signed(authority, key()).unwrap();
        let server = params("server", vec![name.into()]).unwrap();
        let server = server.signed_by(&key(), &authority).unwrap();
        let mut store = RootCertStore::empty();
        store.add(authority.der().clone()).unwrap();
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        let server = ParsedCertificate::try_from(server.der()).unwrap();
        let now = UnixTime::now();
        verify_server_cert_signed_by_trust_anchor(&server, &store, &[], now, algorithms.all).is_ok()
    }

    #[test]
    fn the_authority_is_valid_for_no_other_name_or_address() {
        let names = ["a.example", "b.example", "192.0.2.1", "192.0.2.2", "::1"];
        for own in names {
            for name in names {
                assert_eq!(could_vouch(own, name), own == name, "{own} for {name}");
            }
        }
    }
}
