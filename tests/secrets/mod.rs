//! Secrets that the agent can use but never see, plain variables, and signing in to tools.

mod adopt;
mod commands;
mod journey;
mod oauth;
mod proxy;
pub mod server;

use self::server::TOKEN;
use crate::support::{Machine, Tier, World};

pub const PLACEHOLDER: &str = "lnk-API_KEY-placeholder";

/// In the basic tier the proxy is on this machine's loopback, where a test can be its client.
pub fn basic_world() -> World {
    World::fake_on(Machine {
        tier: Tier::Docker,
        as_nobody: false,
    })
}

/// Gives the agent [`TOKEN`] as `API_KEY`.
pub fn add(world: &World, options: &str) {
    let line = format!("agent secret add API_KEY {options}");
    world.lnk(&line).env("API_KEY", TOKEN).ok();
}

/// A client with the proxy and the authorities that the running agent's commands have.
pub fn client_inside(world: &World) -> reqwest::Client {
    let told = world
        .send(r#"!sh echo $HTTPS_PROXY; cat "$SSL_CERT_FILE""#)
        .ok();
    let (proxy, authorities) = told.split_once('\n').unwrap();
    client_trusting(authorities)
        .proxy(reqwest::Proxy::all(proxy).unwrap())
        .build()
        .unwrap()
}

pub fn client_trusting(authorities: &str) -> reqwest::ClientBuilder {
    let authorities = reqwest::Certificate::from_pem_bundle(authorities.as_bytes()).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(authorities)
        .timeout(crate::support::patience())
}
