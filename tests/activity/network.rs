//! Hosts and secrets, as the proxy sees them.

use axum::Router;
use serde_json::{Value, json};

use super::{Paused, entries, last_turn};
use crate::secrets::server::Service;
use crate::secrets::{PLACEHOLDER, add, basic_world, client_inside, client_trusting};
use crate::support::{RUNTIME, assert_has, eventually, serve};

#[test]
fn hosts_and_secrets_go_to_the_turns_that_were_running_or_else_to_none() {
    let service = Service::start(Router::new());
    let forbidden = serve(Router::new());
    // Bound, so that the port is this test's, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = closed.local_addr().unwrap();
    let mut world = basic_world();
    service.admit(&mut world);
    let hosts = format!("['{}', '{closed}']", service.host());
    world.lnk("agent config set local_hosts").arg(hosts).ok();
    add(&world, &format!("--host {}", service.host()));
    world.lnk("agent start").ok();
    let client = client_inside(&world);
    let get = |client: &reqwest::Client, url: &str| {
        let request = client.get(url).bearer_auth(PLACEHOLDER);
        let reply = RUNTIME.block_on(async { request.send().await });
        reply.unwrap().status().as_u16()
    };

    let first = Paused::turn(&world, "first");
    assert_eq!(get(&client, &service.url("/")), 200);
    assert_eq!(get(&client, &service.url("/again")), 200);
    assert_eq!(get(&client, &forbidden), 403);
    let second = Paused::turn(&world, "second");
    assert_eq!(get(&client, &format!("http://{closed}")), 502);
    first.end();
    second.end();

    let own = format!("host.link.internal:{}", service.port);
    let refused = json!({"host": &forbidden[7..], "outcome": "refused", "ambiguous": false});
    let unsure = json!({"host": closed, "outcome": "unreachable", "ambiguous": true});
    let reached = json!({"host": own, "outcome": "reached", "ambiguous": false});
    let (first, second) = (last_turn(&world, "first"), last_turn(&world, "second"));
    assert_eq!(first["hosts"], json!([reached, refused, unsure]));
    assert_eq!(
        first["secrets"],
        json!([{"name": "API_KEY", "host": own, "ambiguous": false}])
    );
    assert_eq!(second["hosts"], json!([unsure]));
    assert_eq!(second["secrets"], json!([]));
    let shown = world.lnk("agent activity --chat first").ok();
    assert_has(&shown, &format!("Secret: API_KEY for {own}\n"));
    assert_has(&shown, &format!("{closed} (or by another turn)"));

    assert_eq!(get(&client, &forbidden), 403);
    eventually("it is on record", || {
        entries(&world, "")[0]["turn"] == Value::Null
    });
    assert_eq!(entries(&world, "")[0]["hosts"], json!([refused]));

    world.lnk("agent stop").ok();
    let exec = Paused::new(&world, "exec", "HTTP_PROXY", |script| world.exec(script));
    let proxy = reqwest::Proxy::all(exec.value.trim()).unwrap();
    let client = client_trusting(&service.authority).proxy(proxy);
    assert_eq!(get(&client.build().unwrap(), &forbidden), 403);
    exec.end();
    let outside = &entries(&world, "--last 1")[..2];
    assert!(outside.iter().all(|it| it["turn"].is_null()));
    assert_eq!(outside[0]["hosts"], json!([refused]));
}
