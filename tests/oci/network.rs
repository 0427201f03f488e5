//! HTTPS, the owner's proxy, and where a registry may lead.

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::get;
use serde_json::json;

use super::registry::descriptor;
use super::{PERSONA, pull};
use crate::secrets::server::{FAR_HOST, Service};
use crate::support::{World, read, serve, write};

/// Serves `pilot` as static hosting would, with no digest in a header.
fn hosting() -> Router {
    let mut layer = descriptor(PERSONA.as_bytes());
    layer["annotations"] = json!({"org.opencontainers.image.title": "Persona.md"});
    let manifest = json!({"schemaVersion": 2, "layers": [layer]}).to_string();
    Router::new()
        .route("/v2/pilot/manifests/latest", get(manifest))
        .route("/v2/pilot/blobs/{digest}", get(PERSONA))
}

#[test]
fn a_pull_takes_the_owners_authorities_and_proxy() {
    let (service, mut world) = (Service::start(hosting()), World::empty());
    let near = format!("{}/pilot", service.host());
    pull(&world, "main", &near).fails_with("certificate");

    let authority = world.home().join("company.pem");
    write(&authority, &service.authority);
    world.env.push(("SSL_CERT_FILE".into(), authority.into()));
    let proxy = service.behind_proxy();
    world.env.push(("HTTPS_PROXY".into(), proxy.into()));
    pull(&world, "near", &near).ok();
    pull(&world, "main", &format!("{FAR_HOST}/pilot")).ok();
    assert_eq!(read(world.path("Persona.md")), PERSONA);
}

#[test]
fn a_registry_cannot_lead_off_https_or_answer_without_end() {
    let challenge = [("www-authenticate", "Bearer realm=\"file:///token\"")];
    let routes = Router::new()
        .route(
            "/v2/a/manifests/file",
            get(Redirect::temporary("file:///a")),
        )
        .route("/v2/a/manifests/loop", get(Redirect::temporary("loop")))
        .route("/v2/a/manifests/long", get(" ".repeat(5 << 20)))
        .route("/v2/a/manifests/page", get("<html>"))
        .route("/v2/a/manifests/busy", get(StatusCode::TOO_MANY_REQUESTS))
        .route(
            "/v2/a/manifests/token",
            get((StatusCode::UNAUTHORIZED, challenge)),
        )
        .route(
            "/v2/a/manifests/newer",
            get(json!({"artifactType": "application/vnd.lnk.agent.v2"}).to_string()),
        );
    let (world, host) = (World::empty(), serve(routes).replace("http://", ""));
    for (tag, cause) in [
        ("file", "not HTTPS"),
        ("token", "not HTTPS"),
        ("loop", "too many times"),
        ("long", "over 4 MiB"),
        ("page", "manifest cannot be read"),
        ("busy", "unavailable"),
        ("newer", "update lnk"),
    ] {
        pull(&world, "main", &format!("{host}/a:{tag}")).fails_with(cause);
    }
}
