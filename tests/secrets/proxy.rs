//! What the proxy puts into a request, and takes out of an answer.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use axum::response::Redirect;
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures::{SinkExt, StreamExt, stream};
use reqwest::RequestBuilder;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::server::{FAR_HOST, Service, TOKEN, gzip, trickle, websocket};
use super::{PLACEHOLDER, add, basic_world, client_inside};
use crate::support::{RUNTIME, assert_has, assert_lacks, files_holding, read, serve, write};

/// The answer's status, headers and body.
fn ask(request: RequestBuilder) -> String {
    RUNTIME.block_on(async {
        let reply = request.send().await.unwrap();
        let head = format!("{} {:?}", reply.status(), reply.headers());
        format!("{head}\n{}", reply.text().await.unwrap())
    })
}

fn authorization(headers: &HeaderMap) -> String {
    headers["authorization"].to_str().unwrap().into()
}

#[test]
fn a_secret_goes_only_into_headers_and_the_named_parameter_of_its_own_hosts() {
    let moved = async |uri: Uri| Redirect::temporary(&format!("/new?{}", uri.query().unwrap()));
    let service = Service::start(Router::new().route("/old", get(moved)));
    let plain = serve(Router::new().fallback(async |headers: HeaderMap| authorization(&headers)));
    let plain_host = plain.trim_start_matches("http://");
    let mut world = basic_world();
    service.admit(&mut world);
    let hosts = format!("['{}', '{plain_host}']", service.host());
    world.lnk("agent config set local_hosts").arg(hosts).ok();
    world
        .env
        .push(("HTTPS_PROXY".into(), service.behind_proxy().into()));
    let own = format!("--host {}", service.host());
    add(&world, &format!("{own} --query key"));
    let other = world.lnk("agent secret add OTHER --host").arg(FAR_HOST);
    other.env("OTHER", "another-made-up-value").ok();
    world.lnk("agent start").ok();
    assert_eq!(world.send("!sh echo $API_KEY").ok().trim(), PLACEHOLDER);
    let client = client_inside(&world);

    let address = service.url(&format!(
        "/{PLACEHOLDER}?q={PLACEHOLDER}&key={PLACEHOLDER}&a=%2f+b"
    ));
    let request = client.post(address).basic_auth("me", Some(PLACEHOLDER));
    assert_has(
        &ask(request
            .header("x-key", format!("a {PLACEHOLDER}"))
            .body(PLACEHOLDER)),
        "fine",
    );
    let (seen, escaped) = (service.last(), "made-up%2Ftoken%2B0123456789");
    assert_eq!(
        seen.address,
        format!("/{PLACEHOLDER}?q={PLACEHOLDER}&key={escaped}&a=%2f+b")
    );
    let basic = format!("Basic {}", BASE64.encode(format!("me:{TOKEN}")));
    assert_eq!(authorization(&seen.headers), basic);
    assert_eq!(seen.headers["x-key"], format!("a {TOKEN}"));
    assert_eq!(seen.body, PLACEHOLDER);

    ask(client.get(service.url(&format!("/old?key={PLACEHOLDER}"))));
    assert_eq!(service.last().address, format!("/new?key={escaped}"));

    let before = service.seen().len();
    let request = client.get(service.url("/")).bearer_auth(PLACEHOLDER);
    assert_has(&ask(request.header("host", FAR_HOST)), "names another host");
    assert_eq!(service.seen().len(), before);

    // The other secret's host lies behind the owner's proxy.
    let request = client
        .get(format!("https://{FAR_HOST}/"))
        .bearer_auth(PLACEHOLDER);
    ask(request.header("x-key", "lnk-OTHER-placeholder"));
    assert_eq!(
        authorization(&service.last().headers),
        format!("Bearer {PLACEHOLDER}")
    );
    assert_eq!(service.last().headers["x-key"], "another-made-up-value");
    let inside = plain.replace("127.0.0.1", "host.link.internal");
    assert_has(
        &ask(client.get(inside).bearer_auth(PLACEHOLDER)),
        PLACEHOLDER,
    );

    let log = world.logs();
    for line in [
        format!(
            "used the secret API_KEY for host.link.internal:{}",
            service.port
        ),
        format!("`lnk agent secret add API_KEY {own} --host {FAR_HOST} --query key`"),
        format!("`lnk agent secret add API_KEY {own} --query q`"),
        "as a secret goes only over HTTPS".into(),
    ] {
        assert_has(&log, &line);
    }
    assert_eq!(files_holding(&world.home().join("Link"), TOKEN).len(), 0);
    assert_eq!(files_holding(&world.home(), "PRIVATE KEY").len(), 0);
    assert_lacks(&world.send("!sh env; cat /proc/*/environ").ok(), TOKEN);
}

#[test]
fn an_echo_is_masked_however_it_comes_and_a_stream_still_streams() {
    let endless = |first: Vec<u8>| {
        Body::from_stream(stream::iter([Ok::<_, Infallible>(first)]).chain(stream::pending()))
    };
    let compressed = [("content-encoding", "gzip")];
    let routes = Router::new()
        .route(
            "/echo",
            get(async |sent: HeaderMap| ([("x-echo", authorization(&sent))], authorization(&sent))),
        )
        .route("/split", get(async || trickle(format!("<{TOKEN}>").into())))
        .route(
            "/gzip",
            get(async move || (compressed, trickle(gzip(&format!("<{TOKEN}>"), true)))),
        )
        .route(
            "/unknown",
            get(async || ([("content-encoding", "compress")], TOKEN)),
        )
        .route(
            "/events",
            get(async move || endless("data: one\n\n".into())),
        )
        .route(
            "/gzip-events",
            get(async move || (compressed, endless(gzip("data: one\n\n", false)))),
        )
        .route("/socket", get(websocket));
    let (service, mut world) = (Service::start(routes), basic_world());
    service.admit(&mut world);
    add(&world, &format!("--host {}", service.host()));
    world.lnk("agent start").ok();
    let (client, stars) = (client_inside(&world), "*".repeat(TOKEN.len()));
    let get = |path| client.get(service.url(path));

    // These two come first, and carry no placeholder: a server may have kept the secret.
    assert_has(&ask(get("/split")), &format!("\n<{stars}>"));
    assert_has(&ask(get("/gzip")), &format!("\n<{stars}>"));
    let echo = ask(get("/echo").bearer_auth(PLACEHOLDER));
    assert_eq!(
        echo.matches(&format!("Bearer {stars}")).count(),
        2,
        "{echo}"
    );
    let echo = ask(get("/echo").basic_auth("me", Some(PLACEHOLDER)));
    assert_eq!(
        echo.matches(&format!("Basic bWU6{}", "*".repeat(32)))
            .count(),
        2,
        "{echo}"
    );
    assert_has(&ask(get("/unknown")), "cannot search for secrets");

    RUNTIME.block_on(async {
        for path in ["/events", "/gzip-events"] {
            let mut reply = get(path).send().await.unwrap();
            assert_eq!(reply.chunk().await.unwrap().unwrap(), "data: one\n\n");
        }
        let download = get("/megabytes/2").send().await.unwrap();
        assert_eq!(download.bytes().await.unwrap().len(), 2 << 20);

        let upgrade = get("/socket")
            .bearer_auth(PLACEHOLDER)
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
        let stream = upgrade.send().await.unwrap().upgrade().await.unwrap();
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
        socket.send("hello".into()).await.unwrap();
        for expected in [format!("Bearer {stars}"), "hello".into()] {
            assert_eq!(
                socket.next().await.unwrap().unwrap().to_text().unwrap(),
                expected
            );
        }
    });
}

#[test]
fn a_change_reaches_a_running_agent_and_a_removed_secret_stops_at_once() {
    let (service, mut world) = (Service::start(Router::new()), basic_world());
    service.admit(&mut world);
    world.lnk("agent start").ok();
    let sent = || authorization(&service.last().headers);
    let host = format!("--host {}", service.host());

    add(&world, &format!("{host} --read-only"));
    let client = client_inside(&world);
    let with_key = |request: RequestBuilder| ask(request.bearer_auth(PLACEHOLDER));
    let url = service.url("/");
    with_key(client.get(&url));
    assert_eq!(sent(), format!("Bearer {TOKEN}"));
    let overridden = client.get(&url).header("x-http-method-override", "DELETE");
    for request in [client.post(&url), client.delete(&url), overridden] {
        assert_has(&with_key(request), "API_KEY is read-only");
    }
    assert_eq!(service.seen().len(), 1);
    assert_has(&ask(client.post(&url)), "fine");

    // The same client and connection: a new value needs no restart.
    let again = world.lnk(&format!("agent secret add API_KEY {host} --read-only"));
    again.env("API_KEY", "a-newer-made-up-value").ok();
    with_key(client.get(&url));
    assert_eq!(sent(), "Bearer a-newer-made-up-value");

    // While a turn runs, the harness and its proxy stay.
    let turn = world
        .send("!sh touch began; until [ -e done ]; do sleep 0.05; done")
        .spawn();
    crate::support::eventually("the turn has begun", || world.path("Home/began").exists());
    let removal = world.lnk("agent secret remove API_KEY").spawn();
    crate::support::eventually("the removal is in force", || {
        !read(world.path(".lnk/agent.last.toml")).contains("API_KEY")
    });
    with_key(client.get(&url));
    assert_eq!(sent(), format!("Bearer {PLACEHOLDER}"));
    write(world.path("Home/done"), "");
    turn.output();
    removal.ok();
    assert_has(&world.send("!sh echo [$API_KEY]").ok(), "[]");
    assert_eq!(
        files_holding(&world.home(), "a-newer-made-up-value").len(),
        0
    );
}

#[test]
fn only_a_secrets_hosts_are_intercepted_and_their_certificates_are_checked() {
    let [trusted, stranger, other] = [(); 3].map(|()| Service::start(Router::new()));
    let mut world = basic_world();
    trusted.admit(&mut world);
    write(
        world.home().join("company.pem"),
        format!("{}{}", trusted.authority, other.authority),
    );
    let hosts = [&trusted, &stranger, &other].map(Service::host);
    world
        .lnk("agent config set local_hosts")
        .arg(format!("{hosts:?}"))
        .ok();
    add(&world, &format!("--host {} --host {}", hosts[0], hosts[1]));
    world.lnk("agent start").ok();
    let client = client_inside(&world);
    let with_key = |service: &Service| ask(client.get(service.url("/")).bearer_auth(PLACEHOLDER));

    assert_has(&with_key(&trusted), "fine");
    assert_has(&with_key(&stranger), "invalid peer certificate");
    assert_eq!(stranger.seen().len(), 0);

    // A client that trusts only the server's own authority gets through, so Link is not between.
    let proxy = reqwest::Proxy::all(world.send("!sh echo $HTTPS_PROXY").ok().trim()).unwrap();
    let pinned = super::client_trusting(&other.authority)
        .proxy(proxy)
        .build()
        .unwrap();
    ask(pinned.get(other.url("/")).bearer_auth(PLACEHOLDER));
    assert_eq!(
        authorization(&other.last().headers),
        format!("Bearer {PLACEHOLDER}")
    );
    assert_has(
        &world.logs(),
        &format!("`--host host.link.internal:{}`", other.port),
    );

    // The settings alone cannot send the value further than it was given for.
    let wider = format!("{hosts:?}");
    world
        .lnk("agent config set secrets.API_KEY.hosts")
        .arg(wider)
        .ok();
    let request = client_inside(&world)
        .get(other.url("/"))
        .bearer_auth(PLACEHOLDER);
    assert_has(&ask(request), "has no value for its settings");
    assert_eq!(other.seen().len(), 1);
}
