//! Each revision and transport of MCP.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Redirect;
use axum::{Json, Router, routing};
use futures::StreamExt;
use futures::channel::mpsc;
use serde_json::{Value, json};

use super::{SECRET, call, post, post_script, post_with};
use crate::support::{World, assert_has, assert_lacks, eventually, read, serve, write};

/// Notes each message. It knows only the revision of 2026-07-28 if its argument is `modern`.
const SERVER: &str = r#"
while read -r line; do
    echo "$line" >> heard
    [[ $line =~ \"id\":([^,}]+) ]] || continue
    id=${BASH_REMATCH[1]}
    case $1$line in
        modern*server/discover*2026-07-28*) answer='"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"new","version":"1"}}}' ;;
        modern*2026-07-28*clientCapabilities*) answer='"result":{"resultType":"complete","content":[{"type":"text","text":"sunny"}]}' ;;
        legacy*\"initialize\"*) answer='"result":{"protocolVersion":"2025-11-25"}' ;;
        legacy*slow*) continue ;;
        *) answer='"error":{"code":-32602,"message":"not so","data":{"field":"city"}}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$answer}"
done
"#;

fn with_command(era: &str) -> World {
    let world = World::started();
    write(world.home().join("server/run.sh"), SERVER);
    world
        .lnk("agent tool add near -- bash server/run.sh")
        .arg(era)
        .ok();
    world
}

fn with_server(router: Router) -> World {
    let world = World::started();
    let add = world.lnk("agent tool add far --bearer FAR_KEY --url");
    add.arg(serve(router) + "/mcp").env("FAR_KEY", SECRET).ok();
    world
}

fn request(method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"protocolVersion": "2025-06-18"}})
}

#[test]
fn a_command_of_the_new_revision_serves_a_harness_of_the_old() {
    let world = with_command("modern");
    let greeting = post(&world, "one", "near", request("initialize"));
    assert_has(&greeting, r#""protocolVersion":"2025-06-18""#);
    assert_has(&greeting, r#""serverInfo":{"name":"new""#);
    assert_has(
        &post(&world, "one", "near", request("ping")),
        r#""result":{}"#,
    );
    assert_has(&post(&world, "one", "near", call("weather")), "sunny");
}

#[test]
fn a_commands_error_arrives_whole_and_a_cancel_reaches_it() {
    let world = with_command("legacy");
    assert_has(
        &post(&world, "one", "near", call("weather")),
        r#"{"code":-32602,"message":"not so","data":{"field":"city"}}"#,
    );
    assert_has(
        &post(&world, "one", "near", request("server/discover")),
        "400 Bad Request",
    );

    let heard = |word: &str| -> Vec<Value> {
        let lines = read(world.path("Tools/near/heard"));
        let lines = lines.lines().filter(|line| line.contains(word));
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    // Both sessions give their request the same id.
    let calls = ["s1", "s2"].map(|session| {
        let name = format!("slow-{session}");
        let script = post_script(
            &world,
            "near",
            &format!("mcp-session-id: {session}"),
            &call(&name),
        );
        let running = world.send_to(session, &script).spawn();
        eventually("the server has the call", || !heard(&name).is_empty());
        running
    });
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "mine"}});
    for (count, (session, running)) in ["s1", "s2"].into_iter().zip(calls).enumerate() {
        post_with(
            &world,
            "one",
            "near",
            &format!("mcp-session-id: {session}"),
            &cancel,
        );
        eventually("the server has the cancel", || {
            heard("cancelled").len() > count
        });
        assert_eq!(
            heard("cancelled")[count]["params"]["requestId"],
            heard(&format!("slow-{session}"))[0]["id"]
        );
        assert_has(&running.ok(), "the request was cancelled");
    }
}

#[test]
fn a_server_gets_every_header_of_mcp_also_after_a_redirect() {
    let echo = async |headers: HeaderMap, body: String| {
        assert_eq!(headers["authorization"], format!("Bearer {SECRET}"));
        ([("mcp-new", "back")], format!("{headers:?} {body}"))
    };
    let router = Router::new().route("/mcp", routing::post(async || Redirect::temporary("/mcp/")));
    let world = with_server(router.route("/mcp/", routing::post(echo)));
    let headers =
        r"Mcp-Method: tools/call\r\nMcp-Name: weather\r\nMcp-Param-City: Oslo\r\nCookie: crumbs";
    let reply = post_with(&world, "one", "far", headers, &call("weather"));
    for wanted in [
        r#""mcp-method": "tools/call""#,
        r#""mcp-name": "weather""#,
        r#""mcp-param-city": "Oslo""#,
        r#""id":"mine""#,
        "mcp-new: back",
    ] {
        assert_has(&reply, wanted);
    }
    assert_lacks(&reply, "crumbs");
}

#[test]
fn a_server_that_leads_elsewhere_or_wants_a_sign_in_is_explained() {
    let (visit, visits) = std::sync::mpsc::channel();
    let elsewhere = serve(Router::new().fallback(async move || visit.send(()).unwrap()));
    let (moved, endpoint) = (
        Redirect::temporary(&elsewhere),
        format!("event: endpoint\ndata: {elsewhere}\n\n"),
    );
    let challenge = (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]);
    for (route, explanation) in [
        (routing::post(async move || moved), elsewhere.as_str()),
        (routing::get(async move || endpoint), elsewhere.as_str()),
        (routing::post(async move || challenge), "OAuth"),
    ] {
        let world = with_server(Router::new().route("/mcp", route));
        assert_has(
            &post(&world, "one", "far", request("initialize")),
            explanation,
        );
        assert_has(&world.logs(), explanation);
    }
    assert!(visits.try_recv().is_err());
}

#[test]
fn a_server_with_only_the_first_transport_answers_and_is_reconnected() {
    type Streams = Arc<Mutex<HashMap<String, mpsc::UnboundedSender<String>>>>;
    let open = async |State(streams): State<Streams>| {
        let (session, (sender, events)) = (rand::random::<u32>().to_string(), mpsc::unbounded());
        let endpoint =
            format!(": hello\r\n\r\nevent: endpoint\r\ndata: /messages?{session}\r\n\r\n");
        sender.unbounded_send(endpoint).unwrap();
        streams.lock().unwrap().insert(session, sender);
        Body::from_stream(events.map(Ok::<_, Infallible>))
    };
    let receive = async |State(streams): State<Streams>,
                         uri: Uri,
                         headers: HeaderMap,
                         Json(message): Json<Value>| {
        assert_eq!(headers["authorization"], format!("Bearer {SECRET}"));
        let (mut streams, session) = (streams.lock().unwrap(), uri.query().unwrap());
        if message["params"]["name"] == "hang-up" {
            streams.remove(session);
        } else if let Some(id) = message.get("id") {
            let answer = json!({"jsonrpc": "2.0", "id": id, "result": {"did": message["method"]}});
            streams[session]
                .unbounded_send(format!("event: message\ndata: {answer}\n\n"))
                .unwrap();
        }
        StatusCode::ACCEPTED
    };
    let router = Router::new()
        .route("/mcp", routing::get(open))
        .route("/messages", routing::post(receive));
    let world = with_server(router.with_state(Streams::default()));
    let ask = |message| post(&world, "one", "far", message);
    assert_has(&ask(request("initialize")), r#""did":"initialize""#);
    assert_has(
        &ask(call("weather")),
        r#""id":"mine","result":{"did":"tools/call"}"#,
    );
    assert_has(&ask(call("hang-up")), "the connection closed");
    assert_has(&ask(call("weather")), r#""did":"tools/call""#);
}
