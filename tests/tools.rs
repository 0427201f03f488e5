//! MCP servers that Link fronts.

mod revisions;

use std::path::{Path, PathBuf};

use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_lacks, files_holding, read, serve, write};

pub const SECRET: &str = "made-up-tool-secret";

/// Installs a locked npm project of `tests/data`, and returns Node and the project's modules.
pub fn npm_modules(world: &World, project: &str) -> (PathBuf, PathBuf) {
    let mut installer = World::empty();
    installer.share_store();
    let runtime = installer
        .install("openclaw")
        .join("runtime/bin")
        .canonicalize()
        .unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(project);
    (
        runtime.join("node"),
        world.npm_project(&runtime, &source).join("node_modules"),
    )
}

/// Adds the MCP project's own reference server as the tool `demo`.
pub fn add_reference_server(world: &World) {
    let (node, modules) = npm_modules(world, "mcp");
    // A tool may not be given the Store, so it gets a Node of its own.
    let own = world.home().join("node");
    let runtime = node.ancestors().nth(2).unwrap();
    let copy = |flags| {
        world
            .command("cp")
            .arg(flags)
            .arg(runtime)
            .arg(&own)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(copy("-alT") || copy("-aT"));
    let add = world
        .lnk("agent tool add demo --env DEMO_KEY --read")
        .arg(&modules)
        .env("DEMO_KEY", SECRET);
    add.arg("--")
        .arg(own.join("bin/node"))
        .arg(modules.join("@modelcontextprotocol/server-everything/dist/index.js"))
        .ok();
}

/// The message that has the harness post to a tool, and answer with the reply.
fn post_script(world: &World, tool: &str, headers: &str, message: &Value) -> String {
    let body = format!("body-{}", rand::random::<u32>());
    write(world.path("Home").join(&body), message.to_string());
    format!(
        r#"!sh exec 3<>/dev/tcp/127.0.0.1/${{LNK_DOOR##*:}}; printf 'POST /tools/{tool} HTTP/1.0\r\nauthorization: Bearer %s\r\n{headers}\r\ncontent-length: %s\r\n\r\n' $LNK_DOOR_TOKEN $(wc -c <{body}) | cat - {body} >&3; cat <&3"#
    )
}

pub fn post_with(world: &World, chat: &str, tool: &str, headers: &str, message: &Value) -> String {
    world
        .send_to(chat, &post_script(world, tool, headers, message))
        .ok()
}

/// Has the harness post one MCP message to a tool, and returns the reply.
pub fn post(world: &World, chat: &str, tool: &str, message: Value) -> String {
    post_with(world, chat, tool, "mcp-session-id: s1", &message)
}

pub fn call(name: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": "mine", "method": "tools/call", "params": {"name": name, "arguments": {}}})
}

#[test]
fn a_command_runs_once_in_its_own_sandbox_and_its_secret_stays_there() {
    let world = World::started();
    add_reference_server(&world);
    for chat in ["one", "two"] {
        let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
        assert_has(&post(&world, chat, "demo", hello), "serverInfo");
        let environment = post(&world, chat, "demo", call("get-env"));
        assert_has(&environment, r#""id":"mine""#);
        assert_has(&environment, r#"DEMO_KEY\": \"[secret]"#);
        assert_has(&environment, "Tools/demo");
        assert_lacks(&environment, "LNK_TOKEN");
    }
    assert_eq!(
        world
            .processes()
            .iter()
            .filter(|(_, line)| line.contains("server-everything"))
            .count(),
        1
    );
    assert_lacks(
        &world
            .send("!sh env; cat /proc/*/environ; ls ../Tools/demo")
            .ok(),
        SECRET,
    );
    assert_eq!(files_holding(&world.home().join("Link"), SECRET).len(), 0);

    world.lnk("agent tool remove demo").ok();
    assert_has(
        &post(&world, "one", "demo", call("get-env")),
        "no such tool",
    );
    assert_eq!(
        files_holding(&world.home().join(".config"), SECRET).len(),
        0
    );
    assert!(
        !world
            .processes()
            .iter()
            .any(|(_, line)| line.contains("server-everything"))
    );
}

#[test]
fn a_server_gets_its_secret_from_link_and_only_at_its_own_address() {
    let url = serve(axum::Router::new().fallback(
        async |uri: axum::http::Uri, headers: HeaderMap| {
            let is_known = headers["authorization"] == format!("Bearer {SECRET}")
                && uri.query() == Some("key=made-up-query-key");
            format!(
                "known: {is_known}; {uri}; {:?} in {:?}",
                headers["authorization"], headers["mcp-session-id"]
            )
        },
    ));
    let world = World::started();
    let add = || {
        world
            .lnk("agent tool add far --bearer FAR_KEY --url")
            .arg(format!("{url}/mcp?key=made-up-query-key"))
    };
    assert_has(&add().fails(), "FAR_KEY is not set");
    add().env("FAR_KEY", SECRET).ok();
    assert_has(
        &post(&world, "one", "far", call("x")),
        r#"known: true; /mcp?key=[secret]; "Bearer [secret]" in "s1""#,
    );
    assert_lacks(&read(world.path("agent.toml")), "made-up");

    world.lnk("agent stop").ok();
    write(
        world.path("agent.toml"),
        read(world.path("agent.toml")).replace("/mcp", "/elsewhere"),
    );
    assert_has(
        &world.lnk("agent start").fails(),
        "another command or address",
    );
}
