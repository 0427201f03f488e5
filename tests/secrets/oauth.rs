//! Signing in to a tool's server, against an authorization server that checks all that MCP asks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::support::terminal::Terminal;
use crate::support::{RUNTIME, World, assert_has, assert_lacks, eventually, files_holding, serve};
use crate::tools::{call, post as post_to};

type Fields = HashMap<String, String>;
type Shared = Arc<Mutex<Authority>>;

#[derive(Default)]
struct Authority {
    url: String,
    /// What it claims to be the sign-in for.
    resource: String,
    redirect: String,
    challenge: String,
    /// Numbers the only access token and refresh token that work.
    serial: usize,
    lifetime: u64,
    is_access_revoked: bool,
    is_refresh_revoked: bool,
    is_down: bool,
    refusals: usize,
}

fn start() -> (String, Shared) {
    let shared = Shared::default();
    let router = Router::new()
        .route("/mcp", post(mcp))
        .route("/about", get(about))
        .route("/.well-known/openid-configuration/tenant", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token));
    let url = serve(router.with_state(Arc::clone(&shared)));
    *shared.lock().unwrap() = Authority {
        resource: format!("{url}/mcp"),
        url: url.clone(),
        lifetime: 3600,
        ..Authority::default()
    };
    (url, shared)
}

fn fields(text: &str) -> Fields {
    url::form_urlencoded::parse(text.as_bytes())
        .into_owned()
        .collect()
}

async fn mcp(State(shared): State<Shared>, headers: HeaderMap) -> Response {
    let mut it = shared.lock().unwrap();
    let valid = format!("Bearer made-up-access-{}", it.serial);
    if headers
        .get("authorization")
        .is_some_and(|sent| *sent == valid)
        && !it.is_access_revoked
    {
        let result = format!("welcome {}, {valid}", it.serial);
        return Json(json!({"jsonrpc": "2.0", "id": "mine", "result": result})).into_response();
    }
    it.refusals += 1;
    let challenge = format!(
        r#"Bearer resource_metadata="{}/about", scope="notes""#,
        it.url
    );
    (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
}

async fn about(State(shared): State<Shared>) -> Json<Value> {
    let it = shared.lock().unwrap();
    Json(json!({"resource": it.resource, "authorization_servers": [format!("{}/tenant", it.url)]}))
}

async fn metadata(State(shared): State<Shared>) -> Json<Value> {
    let url = shared.lock().unwrap().url.clone();
    Json(json!({
        "issuer": format!("{url}/tenant"),
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "registration_endpoint": format!("{url}/register"),
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["client_secret_basic"],
        "authorization_response_iss_parameter_supported": true,
        "scopes_supported": ["notes", "offline_access"],
    }))
}

async fn register(State(shared): State<Shared>, Json(client): Json<Value>) -> impl IntoResponse {
    assert_eq!(client["token_endpoint_auth_method"], "client_secret_basic");
    shared.lock().unwrap().redirect = client["redirect_uris"][0].as_str().unwrap().into();
    (
        StatusCode::CREATED,
        Json(json!({"client_id": "app", "client_secret": "made-up-app-secret"})),
    )
}

async fn authorize(State(shared): State<Shared>, uri: Uri) -> Redirect {
    let (mut it, asked) = (shared.lock().unwrap(), fields(uri.query().unwrap()));
    for (name, value) in [
        ("response_type", "code"),
        ("client_id", "app"),
        ("code_challenge_method", "S256"),
        ("scope", "notes offline_access"),
        ("redirect_uri", &it.redirect),
        ("resource", &it.resource),
    ] {
        assert_eq!(asked[name], value);
    }
    it.challenge.clone_from(&asked["code_challenge"]);
    let issuer = format!("{}/tenant", it.url);
    let answer = [
        ("code", "the-code"),
        ("state", &asked["state"]),
        ("iss", &issuer),
    ];
    Redirect::to(
        Url::parse_with_params(&it.redirect, answer)
            .unwrap()
            .as_str(),
    )
}

async fn token(State(shared): State<Shared>, headers: HeaderMap, body: String) -> Response {
    let (mut it, sent) = (shared.lock().unwrap(), fields(&body));
    let client = format!("Basic {}", STANDARD.encode("app:made-up-app-secret"));
    assert_eq!(headers["authorization"], client);
    assert_eq!(sent["resource"], it.resource);
    if it.is_down {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({"error": "busy"})),
        )
            .into_response();
    }
    let is_granted = if sent["grant_type"] == "refresh_token" {
        sent["refresh_token"] == format!("made-up-refresh-{}", it.serial) && !it.is_refresh_revoked
    } else {
        let proof = URL_SAFE_NO_PAD.encode(Sha256::digest(&sent["code_verifier"]));
        proof == it.challenge && sent["code"] == "the-code" && sent["redirect_uri"] == it.redirect
    };
    if !is_granted {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant"})),
        )
            .into_response();
    }
    it.serial += 1;
    it.is_access_revoked = false;
    Json(json!({
        "token_type": "Bearer",
        "access_token": format!("made-up-access-{}", it.serial),
        "refresh_token": format!("made-up-refresh-{}", it.serial),
        "expires_in": it.lifetime,
    }))
    .into_response()
}

/// Does what the owner does with the address that the terminal shows.
fn sign_in(terminal: &Terminal, shared: &Shared) {
    terminal.wait_for("on another machine");
    let screen = terminal.screen();
    let address = screen
        .split_whitespace()
        .find(|word| word.contains("/authorize?"));
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let visit =
        |url: &str| RUNTIME.block_on(async { browser.get(url).send().await.unwrap().status() });
    let stale = format!("{}?code=old&state=old", shared.lock().unwrap().redirect);
    assert_eq!(visit(&stale), 400);
    assert_eq!(visit(address.unwrap()), 200);
}

#[test]
fn the_owner_signs_in_once_and_link_renews_the_tokens_and_keeps_them_outside() {
    let ((url, shared), world) = (start(), World::started());
    let change = |change: fn(&mut Authority)| change(&mut shared.lock().unwrap());
    let ask = || post_to(&world, "one", "notes", call("read"));
    let terminal = Terminal::run(world.lnk(&format!("agent tool add notes --url {url}/mcp")));
    sign_in(&terminal, &shared);
    terminal.wait_for("Added notes");
    assert_has(&ask(), "welcome 1, Bearer [secret]");

    // An outage does not end the sign-in.
    change(|it| (it.is_access_revoked, it.is_down) = (true, true));
    assert_has(&ask(), "503");
    change(|it| (it.is_down, it.lifetime) = (false, 0));
    assert_has(&ask(), "welcome 2");

    // A token that has run out is not even tried, and what was renewed outlasts a restart.
    world.lnk("agent restart").ok();
    change(|it| (it.refusals, it.lifetime) = (0, 3600));
    assert_has(&ask(), "welcome 3");
    assert_eq!(shared.lock().unwrap().refusals, 0);

    change(|it| (it.is_access_revoked, it.is_refresh_revoked) = (true, true));
    assert_has(&ask(), "`lnk agent tool login notes`");
    eventually("the owner is told", || {
        world.logs().contains("sign-in has ended")
    });
    let terminal = Terminal::run(world.lnk("agent tool login notes"));
    sign_in(&terminal, &shared);
    terminal.wait_for("Signed in to notes");
    assert_has(&ask(), "welcome 4");

    assert_eq!(
        files_holding(&world.home().join("Link"), "made-up-").len(),
        0
    );
    world.lnk("agent tool remove notes").ok();
    assert_eq!(files_holding(&world.home(), "made-up-").len(), 0);
}

#[test]
fn a_server_cannot_have_the_owner_sign_in_to_another() {
    let ((url, shared), world) = (start(), World::fake());
    shared.lock().unwrap().resource = "https://bank.example/mcp".into();
    world
        .lnk(&format!("agent tool add notes --url {url}/mcp"))
        .ok();
    let error = world.lnk("agent tool login notes").fails();
    assert_has(&error, "another address, https://bank.example/mcp");
    assert_lacks(&error, "/authorize");
    world
        .lnk("agent tool login other")
        .fails_with("no tool named other");
}
