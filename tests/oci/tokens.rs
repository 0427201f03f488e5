//! A registry as the large ones are: with a token server, and its blobs on another host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rcgen::{CertificateParams, CertifiedKey, KeyPair, SigningKey};
use serde_json::{Value, json};

use super::credentials::{add_helper, configure};
use super::registry::{PASSWORD, Registry, USER, oras};
use super::{PERSONA, author, pull, push};
use crate::support::{World, read, serve, write};

const SERVICE: &str = "test registry";
const ISSUER: &str = "test issuer";
const IDENTITY: &str = "made-up+identity/token";

/// Anyone may pull `public/…`, and the user may do anything.
fn token_server(key: CertifiedKey<KeyPair>) -> String {
    let key = Arc::new(key);
    let issue = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let is_oauth = method == Method::POST;
        let form = if is_oauth {
            &body
        } else {
            uri.query().unwrap()
        };
        let fields: HashMap<_, _> = url::form_urlencoded::parse(form.as_bytes()).collect();
        let basic = format!("Basic {}", STANDARD.encode(format!("{USER}:{PASSWORD}")));
        let is_user = match headers.get("authorization") {
            _ if is_oauth => {
                assert_eq!(headers["content-type"], "application/x-www-form-urlencoded");
                assert!(fields["grant_type"] == "refresh_token" && !fields["client_id"].is_empty());
                (fields["refresh_token"] == IDENTITY).then_some(true)
            }
            Some(given) => (*given == basic).then_some(true),
            None => Some(false),
        };
        let is_user = is_user.ok_or(StatusCode::UNAUTHORIZED)?;
        let [kind, name, actions] = Vec::from_iter(fields["scope"].split(':'))[..] else {
            return Err(StatusCode::BAD_REQUEST);
        };
        let is_allowed = |it: &&str| is_user || (*it == "pull" && name.starts_with("public/"));
        let actions = Vec::from_iter(actions.split(',').filter(is_allowed));
        let claims = json!({
            "iss": ISSUER,
            "aud": fields["service"],
            "exp": jiff::Timestamp::now().as_second() + 3600,
            "access": [{"type": kind, "name": name, "actions": actions}],
        });
        let field = if is_oauth { "access_token" } else { "token" };
        Ok(Json(json!({field: web_token(&key, &claims)})))
    };
    serve(Router::new().fallback(issue))
}

fn web_token(key: &CertifiedKey<KeyPair>, claims: &Value) -> String {
    let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [STANDARD.encode(key.cert.der())]});
    let signed = [&header, claims].map(|it| URL_SAFE_NO_PAD.encode(it.to_string()));
    let signed = signed.join(".");
    // From DER's sequence of two integers to 32 bytes for each.
    let der = key.signing_key.sign(signed.as_bytes()).unwrap();
    let (first, rest) = der[4..].split_at(der[3].into());
    let padded = [first, &rest[2..]].map(|number| [&[0; 32][..], number].concat());
    let signature = padded.each_ref().map(|it| &it[it.len() - 32..]).concat();
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}

/// Also returns the headers that the host of the blobs has been sent.
fn hosted_registry() -> (Registry, Arc<Mutex<Vec<HeaderMap>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let registry = Registry::with(|folder| {
        let signing_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let cert = CertificateParams::default()
            .self_signed(&signing_key)
            .unwrap();
        let key = CertifiedKey { cert, signing_key };
        let (storage, record) = (folder.path().to_owned(), Arc::clone(&seen));
        let bundle = storage.join("issuer.pem");
        write(&bundle, key.cert.pem());
        let blobs = serve(Router::new().fallback(async move |request: Request| {
            record.lock().unwrap().push(request.headers().clone());
            std::fs::read(storage.join(&request.uri().path()[1..])).unwrap()
        }));
        json!({
            "auth": {"token": {
                "realm": token_server(key),
                "service": SERVICE,
                "issuer": ISSUER,
                "rootcertbundle": bundle,
            }},
            "middleware": {"storage": [{"name": "redirect", "options": {"baseurl": blobs}}]},
        })
    });
    (registry, seen)
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn credentials_buy_a_token_and_neither_follows_a_redirect() {
    let ((registry, seen), mut world) = (hosted_registry(), author());
    let [public, private] = ["public/pilot:v1", "pilot:v1"].map(|it| registry.reference(it));
    let host = &registry.host;
    let saved = |entry: Value| json!({"auths": {host: entry}});
    push(&world, &public).fails_with("Docker has none saved");
    configure(&world, saved(json!({"identitytoken": "ended"})));
    push(&world, &public).fails_with("does not allow this");

    let pair = STANDARD.encode(format!("{USER}:{PASSWORD}"));
    configure(&world, saved(json!({"auth": pair})));
    push(&world, &public).ok();
    configure(&world, saved(json!({"identitytoken": IDENTITY})));
    push(&world, &private).ok();
    add_helper(&mut world, "cloud", host, ["<token>", IDENTITY]);
    configure(&world, json!({"credsStore": "cloud"}));
    pull(&world, "copy", &private).ok();

    // A public artifact needs nothing, not even a helper that works.
    let stranger = World::empty();
    pull(&stranger, "main", &private).fails_with("Docker has none saved");
    configure(&stranger, json!({"credsStore": "gone"}));
    pull(&stranger, "main", &public).ok();
    assert_eq!(read(stranger.path("Persona.md")), PERSONA);

    let seen = seen.lock().unwrap().clone();
    assert!(!seen.is_empty());
    assert!(seen.iter().all(|it| !it.contains_key("authorization")));
    // The token server is one that the real client works with.
    oras(&world, "pull").arg(&private).ok();
}
