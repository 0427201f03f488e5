//! Who can reach the dashboard, and what a session can never get from it.

use std::net::{TcpListener, TcpStream};

use reqwest::Method;
use serde_json::json;

use super::{Dashboard, send};
use crate::support::provider::KEY;
use crate::support::{
    Machine, Provider, Tier, World, assert_has, assert_lacks, files_holding, serve, write,
};

const ROUTES: &str = "agents chat activity memory spending schedules access answer events download";

#[test]
fn it_listens_on_loopback_alone_and_tells_nothing_to_whoever_is_not_signed_in() {
    let world = World::fake();
    for route in ROUTES.split(' ') {
        let dashboard = Dashboard::start(&world);
        let body = json!({"agent": "main", "operation": "list"});
        let reply = send(dashboard.post(&format!("/api/{route}"), &body));
        assert_eq!(reply.status, 401, "{route}");
    }
    let dashboard = Dashboard::signed_in(&world);
    assert_eq!(dashboard.ok("agents.names", json!({})), json!(["main"]));
    // One that listened on every address would take this too.
    TcpStream::connect(format!("127.0.0.2:{}", dashboard.port())).unwrap_err();
    for flag in ["--host 0.0.0.0", "--insecure"] {
        world
            .lnk(&format!("web {flag}"))
            .fails_with("unexpected argument");
    }
}

#[test]
fn the_address_works_once_and_the_session_is_in_no_page_file_or_cookie() {
    let world = World::fake();
    let dashboard = Dashboard::signed_in(&world);
    let again = dashboard.sign_in(dashboard.code());
    assert_eq!(again.status, 401);
    assert_has(&again.text, "used already");
    let with_code = dashboard
        .bare(Method::POST, "/api/agents")
        .bearer_auth(dashboard.code());
    let with_code = with_code.header("origin", &dashboard.origin);
    assert_eq!(
        send(with_code.json(&json!({"operation": "names"}))).status,
        401
    );

    let page = send(
        dashboard
            .bare(Method::GET, "/")
            .bearer_auth(&dashboard.token),
    );
    assert_has(&page.text, "<title>Link</title>");
    assert_lacks(&page.text, &dashboard.token);
    assert!(files_holding(&world.home(), &dashboard.token).is_empty());

    let (token, port) = (dashboard.token.clone(), dashboard.port().to_owned());
    drop(dashboard);
    let mut later = Dashboard::from(world.lnk("web --port").arg(port));
    later.token = token;
    assert_eq!(
        send(later.post("/api/agents", &json!({"operation": "names"}))).status,
        401
    );
    let signed_in = later.sign_in(later.code());
    assert_eq!(signed_in.status, 200);
    assert!(!signed_in.headers.contains_key("set-cookie"));
}

#[test]
fn another_host_or_origin_is_refused_even_with_a_session() {
    let world = World::fake();
    let dashboard = Dashboard::signed_in(&world);
    let status = |host: &str, origin: Option<&str>| {
        let request = dashboard
            .bare(Method::POST, "/api/agents")
            .header("host", host);
        let request = origin
            .into_iter()
            .fold(request, |it, origin| it.header("origin", origin));
        let body = json!({"operation": "names"});
        send(request.bearer_auth(&dashboard.token).json(&body)).status
    };
    let (own, rebound) = (
        &dashboard.origin[7..],
        format!("rebound.test:{}", dashboard.port()),
    );
    assert_eq!(status(own, Some(&dashboard.origin)), 200);
    assert_eq!(status(&rebound, Some(&format!("http://{rebound}"))), 403);
    assert_eq!(status(&rebound, Some(&dashboard.origin)), 403);
    for origin in [None, Some("null"), Some("http://127.0.0.1:8000")] {
        assert_eq!(status(own, origin), 403, "{origin:?}");
    }
    assert_eq!(
        send(dashboard.bare(Method::GET, "/").header("host", &rebound)).status,
        403
    );
}

#[test]
fn there_is_no_cors_a_change_must_be_json_and_guesses_are_throttled() {
    let world = World::fake();
    let dashboard = Dashboard::signed_in(&world);
    let preflight = dashboard.bare(Method::OPTIONS, "/api/memory");
    let preflight = send(preflight.header("origin", "http://127.0.0.1:8000"));
    assert_eq!(preflight.status, 403);
    assert!(
        !preflight
            .headers
            .contains_key("access-control-allow-origin")
    );

    let add = |method, kind: &str| {
        let request = dashboard
            .bare(method, "/api/memory")
            .bearer_auth(&dashboard.token);
        let request = request
            .header("origin", &dashboard.origin)
            .header("content-type", kind);
        send(request.body(r#"{"operation": "add", "text": "planted"}"#)).status
    };
    assert_eq!(add(Method::POST, "text/plain"), 415);
    assert_eq!(add(Method::POST, "application/x-www-form-urlencoded"), 415);
    assert_eq!(add(Method::GET, "application/json"), 405);
    assert_lacks(&world.lnk("agent memory list").ok(), "planted");
    assert_eq!(add(Method::POST, "application/json"), 200);
    assert_has(&world.lnk("agent memory list").ok(), "planted");

    let guesses = Vec::from_iter((0..11).map(|_| dashboard.sign_in("guess").status));
    assert_eq!(guesses[9..], [401, 429]);
    assert_eq!(dashboard.ok("agents.names", json!({})), json!(["main"]));
}

#[test]
fn an_agents_file_is_only_a_download_and_only_from_home() {
    let world = World::fake();
    write(world.path("Home/a \"b\".svg"), "<svg onload='alert(1)'/>");
    std::os::unix::fs::symlink("../agent.toml", world.path("Home/link")).unwrap();
    let dashboard = Dashboard::signed_in(&world);
    let get =
        |path: &str| send(dashboard.post("/api/download", &json!({"agent": "main", "path": path})));

    let file = get("a \"b\".svg");
    assert_has(&file.text, "<svg");
    assert_eq!(file.headers["content-type"], "application/octet-stream");
    assert_eq!(
        file.headers["content-disposition"],
        "attachment; filename*=UTF-8''a_b.svg"
    );
    assert_eq!(file.headers["x-content-type-options"], "nosniff");
    assert_has(
        file.headers["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );
    for path in [
        "link",
        "../agent.toml",
        world.path("agent.toml").to_str().unwrap(),
    ] {
        let refused = get(path);
        assert_eq!(refused.status, 404, "{path}");
        assert_lacks(&refused.text, "harness =");
    }
}

#[test]
fn keys_can_be_written_and_never_read() {
    const TYPED: &str = "typed-secret-0123456789";
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    world.env.retain(|(name, _)| name != "ANTHROPIC_API_KEY");
    let dashboard = Dashboard::signed_in(&world);

    let mut choosing = dashboard.begin(
        "agents.set_model",
        json!({"model": "anthropic/claude-sonnet-5"}),
    );
    let question = choosing.until("question");
    assert_eq!(question["kind"], "secret");
    send(dashboard.post("/api/answer", &json!({"id": question["id"], "text": KEY})));
    choosing.until("result");
    dashboard.ok("agents.start", json!({}));
    world.send("hello").ok();
    assert_has(&provider.last().text(), "hello");

    let secret = |name: &str, value: &str| json!({"name": name, "hosts": "api.example.test", "value": value, "query": "", "read_only": false});
    let mut told = vec![dashboard.ok("access.add_secret", secret("GH_TOKEN", TYPED))];
    let url = format!("{}/mcp?key={TYPED}", serve(axum::Router::new()));
    told.push(dashboard.ok(
        "access.add_tool",
        json!({"name": "t", "url": url, "token": TYPED}),
    ));
    // Neither a saved value nor one in the server's environment can be given a new host.
    for name in ["GH_TOKEN", "OPENAI_API_KEY"] {
        told.push(dashboard.refused("access.add_secret", secret(name, "")));
        assert_eq!(told.last().unwrap()["field"], "value");
    }
    let lists =
        "agents.list agents.choices access.secrets access.tools access.connections access.network";
    told.extend(lists.split(' ').map(|name| dashboard.ok(name, json!({}))));
    let told = json!(told).to_string();
    assert_has(&told, "GH_TOKEN");
    assert_lacks(&told, TYPED);
    assert_lacks(&told, KEY);

    let setting = json!({"limit": "tools.x.command", "value": "['sh']"});
    assert_eq!(
        dashboard.refused("spending.set_limit", setting)["code"],
        "invalid"
    );
}

#[test]
#[ignore = "needs curl; .ci/run runs it"]
fn no_sandbox_reaches_it_even_through_local_hosts() {
    let other = serve(axum::Router::new().fallback(async || "another server"));
    let other = other.rsplit_once(':').unwrap().1;
    for tier in [Tier::Native, Tier::Ubuntu] {
        let world = World::fake_on(Machine {
            tier,
            as_nobody: false,
        });
        let dashboard = Dashboard::start(&world);
        let port = dashboard.port();
        let names = ["127.0.0.1", "localhost", "0.0.0.0", "[::ffff:7f00:1]"];
        let mut hosts = names.map(|name| format!("{name}:{port}")).to_vec();
        hosts.push(format!("127.0.0.1:{other}"));
        world.lnk("agent config set network ask").ok();
        world
            .lnk("agent config set local_hosts")
            .arg(json!(hosts).to_string())
            .ok();
        world.lnk("agent start").ok();

        let get = |options: &str| {
            let curl =
                format!("!sh curl -sg -m 20 -H 'Host: 127.0.0.1:{port}' {options}; echo end");
            world.send(&curl).ok()
        };
        assert_has(
            &get(&format!("http://host.link.internal:{other}/")),
            "another server",
        );
        for name in names.into_iter().chain(["host.link.internal"]) {
            assert_has(
                &get(&format!("--noproxy '' http://{name}:{port}/")),
                "no agent may reach",
            );
            assert_lacks(
                &get(&format!("--noproxy '*' http://{name}:{port}/")),
                "<title>",
            );
        }
    }
}

#[test]
fn a_port_never_passes_between_the_dashboard_and_an_agents_page() {
    let world = World::started();
    let port = Dashboard::start(&world).port().to_owned();
    world
        .lnk("agent port open 8000 --as")
        .arg(port)
        .fails_with("`lnk web`");

    // A port counts once it has been asked for, so the taken one ends this at once.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    world
        .lnk("web --port")
        .arg(&port)
        .fails_with("cannot listen");
    world
        .lnk("agent port open 8000 --as")
        .arg(&port)
        .fails_with("cannot listen");
    drop(taken);
    world
        .lnk("web --port")
        .arg(&port)
        .fails_with("an agent's page has been");
}
