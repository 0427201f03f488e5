//! Bedrock and Vertex, whose credentials are never sent as they are.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::providers::world;
use crate::support::provider::KEY;
use crate::support::{Provider, assert_has, assert_lacks, serve, write};

const SECRET: &str = "made-up-secret-access-key";

/// A front for `provider`. It lets in the requests for which `admit` gives a path and a body.
fn front(
    provider: &Provider,
    admit: impl Fn(&str, &str, &HeaderMap, &[u8]) -> Option<(String, Vec<u8>)> + Send + Sync + 'static,
) -> String {
    let (url, admit) = (provider.url.clone(), Arc::new(admit));
    let pass =
        async move |method: axum::http::Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let Some((path, body)) = admit(method.as_str(), uri.path(), &headers, &body) else {
                return (StatusCode::UNAUTHORIZED, HeaderMap::new(), Bytes::new());
            };
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap();
            let request = client
                .request(method, format!("{url}{path}"))
                .bearer_auth(KEY);
            let request = request.header("anthropic-version", "2023-06-01").body(body);
            let reply = request.send().await.unwrap();
            let kind = HeaderMap::from_iter([(
                "content-type".parse().unwrap(),
                reply.headers()["content-type"].clone(),
            )]);
            (reply.status(), kind, reply.bytes().await.unwrap())
        };
    serve(axum::Router::new().fallback(pass))
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    let padded = |with: u8| Vec::from_iter((0..64).map(|at| key.get(at).unwrap_or(&0) ^ with));
    let inner = Sha256::digest([padded(0x36), text.into()].concat());
    Sha256::digest([padded(0x5c), inner.to_vec()].concat()).to_vec()
}

/// The `authorization` that Signature Version 4 demands of a request, worked out afresh.
fn aws_authorization(method: &str, path: &str, headers: &HeaderMap, body: &[u8]) -> Option<String> {
    let names = ["host", "x-amz-date", "x-amz-security-token"];
    let value = |name: &str| headers.get(name)?.to_str().ok();
    let lines: Option<String> = names
        .iter()
        .map(|it| Some(format!("{it}:{}\n", value(it)?)))
        .collect();
    let (signed, time) = (names.join(";"), value("x-amz-date")?);
    let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let canonical = format!("{method}\n{path}\n\n{}\n{signed}\n{}", lines?, digest(body));
    let scope = format!("{}/eu-west-1/bedrock-mantle/aws4_request", &time[..8]);
    let key = scope
        .split('/')
        .fold(format!("AWS4{SECRET}").into_bytes(), |key, part| {
            hmac(&key, part)
        });
    let text = format!(
        "AWS4-HMAC-SHA256\n{time}\n{scope}\n{}",
        digest(canonical.as_bytes())
    );
    let signature = hex::encode(hmac(&key, &text));
    Some(format!(
        "AWS4-HMAC-SHA256 Credential=AKIDMADEUP/{scope}, SignedHeaders={signed}, Signature={signature}"
    ))
}

#[test]
fn bedrock_gets_a_signature_and_each_makers_models_at_their_own_path() {
    let ((world, _local), provider) = (world(), Provider::start());
    let url = front(&provider, |method, path, headers, body| {
        assert_lacks(&format!("{headers:?}"), SECRET);
        let is_signed =
            headers.get("authorization")? == &aws_authorization(method, path, headers, body)?;
        is_signed.then(|| (path.into(), body.into()))
    });
    let start = |model: &str, secret: &str| {
        let start = world
            .lnk("agent start --model")
            .arg(model)
            .env("BEDROCK_BASE_URL", &url);
        let start = start
            .env("AWS_ACCESS_KEY_ID", "AKIDMADEUP")
            .env("AWS_SECRET_ACCESS_KEY", secret);
        start
            .env("AWS_SESSION_TOKEN", "made-up-session")
            .env("AWS_REGION", "eu-west-1")
    };
    start("bedrock/x", "made-up-and-wrong").fails_with("set AWS_SECRET_ACCESS_KEY");
    for (model, path) in [
        (
            "bedrock/anthropic.claude-sonnet-5",
            "/anthropic/v1/messages",
        ),
        ("bedrock/openai.gpt-6-sol", "/openai/v1/responses"),
        ("bedrock/openai.gpt-oss-120b", "/v1/chat/completions"),
    ] {
        assert_has(&start(model, SECRET).ok(), "a day (budget.daily_usd)");
        assert_eq!(world.send("hi").ok(), "Noted.\n");
        assert_eq!(provider.last().path, path);
    }
    assert_lacks(&world.send("!sh env").ok(), SECRET);
}

#[test]
fn vertex_gets_a_token_that_the_service_accounts_key_has_bought() {
    let ((world, _local), provider) = (world(), Provider::start());
    let claims = Arc::new(Mutex::new(Vec::<Value>::new()));
    let seen = Arc::clone(&claims);
    let google = serve(axum::Router::new().fallback(async move |form: String| {
        let (_, token) = url::form_urlencoded::parse(form.as_bytes())
            .find(|it| it.0 == "assertion")
            .unwrap();
        let claims = URL_SAFE.decode(token.split('.').nth(1).unwrap()).unwrap();
        seen.lock()
            .unwrap()
            .push(serde_json::from_slice(&claims).unwrap());
        Json(json!({"access_token": "made-up-token", "expires_in": 3600}))
    }));
    let url = front(&provider, |_, path, headers, body| {
        (headers.get("authorization")? == "Bearer made-up-token").then_some(())?;
        let rest = path.strip_prefix("/v1/projects/my-project/locations/global")?;
        if let Some(endpoint) = rest.strip_prefix("/endpoints/openapi") {
            return Some((format!("/v1{endpoint}"), body.into()));
        }
        let model = rest.strip_prefix("/publishers/anthropic/models/")?;
        let mut body: Value = serde_json::from_slice(body).ok()?;
        let fields = body.as_object_mut()?;
        fields.remove("anthropic_version")?;
        let named = fields.insert(
            "model".into(),
            model.strip_suffix(":streamRawPredict")?.into(),
        );
        named
            .is_none()
            .then(|| ("/v1/messages".into(), body.to_string().into()))
    });
    let file = world.home().join("account.json");
    let start = |model: &str| {
        let start = world
            .lnk("agent start --model")
            .arg(model)
            .env("VERTEX_BASE_URL", &url);
        start.env("GOOGLE_APPLICATION_CREDENTIALS", &file)
    };
    write(&file, json!({"type": "authorized_user"}).to_string());
    start("vertex/claude-sonnet-5").fails_with("key file of a service account");

    let key = rcgen::KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048)
        .unwrap();
    let account = json!({
        "type": "service_account", "project_id": "my-project", "client_email": "agent@example.invalid",
        "private_key": key.serialize_pem(), "token_uri": google,
    });
    write(&file, account.to_string());
    for (model, id) in [
        ("vertex/claude-sonnet-5", "claude-sonnet-5"),
        ("vertex/gemini-3.8-flash", "google/gemini-3.8-flash"),
    ] {
        start(model).ok();
        assert_eq!(world.send("hi").ok(), "Noted.\n");
        assert_eq!(provider.last().body["model"], id);
    }
    let bought = claims.lock().unwrap().clone();
    assert_eq!(bought[0]["iss"], "agent@example.invalid");
    world.send("again").ok();
    assert_eq!(
        claims.lock().unwrap().len(),
        bought.len(),
        "a token is kept"
    );
}
