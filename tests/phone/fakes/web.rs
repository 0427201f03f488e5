//! What the fakes that speak HTTP share.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::{Board, Quirk};

pub type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub struct Call {
    pub method: String,
    pub path: String,
    pub headers: HeaderMap,
    /// From the query, and from a body of JSON or either kind of form.
    pub params: Value,
    /// Each file's name and contents, by its field.
    pub files: HashMap<String, (String, Vec<u8>)>,
    /// The media type that the last file was given.
    pub media_type: String,
    pub body: Bytes,
    upgrade: Option<OnUpgrade>,
}

pub fn serve<Fake: Send + Sync + 'static, Answer: Future<Output = Response> + Send + 'static>(
    board: &Arc<Board>,
    fake: Fake,
    answer: fn(Arc<Fake>, Call) -> Answer,
) -> String {
    let (shown, fake) = (Arc::clone(board), Arc::new(fake));
    let origin =
        crate::support::serve(axum::Router::new().fallback(async move |request: Request| {
            match Call::read(request).await {
                Some(call) if shown.quirk() != Quirk::Down => answer(fake, call).await,
                _ => StatusCode::BAD_GATEWAY.into_response(),
            }
        }));
    board.lock().origin.clone_from(&origin);
    origin
}

/// The items of an array that may be absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The string, if it has from one to `limit` characters.
pub fn within(value: &Value, limit: usize) -> Option<String> {
    let text = value.as_str()?;
    (1..=limit)
        .contains(&text.chars().count())
        .then(|| text.into())
}

/// The name of each of a menu's commands, if all of them are valid.
pub fn menu(commands: &Value, field: &str, longest_description: usize) -> Option<Vec<String>> {
    let is_valid = |name: &String| {
        name.chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
    };
    let name = |command: &Value| {
        within(&command["description"], longest_description)?;
        menu(&command["options"], field, longest_description)?;
        within(&command[field], 32).filter(is_valid)
    };
    items(commands).iter().map(name).collect()
}

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

impl Call {
    async fn read(request: Request) -> Option<Self> {
        let (mut head, body) = request.into_parts();
        let mut call = Self {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            upgrade: head.extensions.remove(),
            headers: head.headers,
            params: json!({}),
            files: HashMap::new(),
            media_type: String::new(),
            body: axum::body::to_bytes(body, usize::MAX).await.ok()?,
        };
        let (kind, body) = (call.header("content-type").to_owned(), call.body.clone());
        if kind.starts_with("application/json") && !body.is_empty() {
            call.params = serde_json::from_slice(&body).ok()?;
        } else if kind.starts_with("application/x-www-form-urlencoded") {
            call.read_form(&body);
        } else if let Some((_, boundary)) = kind.split_once("boundary=") {
            call.read_parts(&body, boundary)?;
        }
        call.read_form(head.uri.query().unwrap_or_default().as_bytes());
        Some(call)
    }

    fn read_form(&mut self, form: &[u8]) {
        for (name, value) in url::form_urlencoded::parse(form) {
            self.params[&*name] = value.into();
        }
    }

    fn read_parts(&mut self, body: &[u8], boundary: &str) -> Option<()> {
        let (_, mut rest) = cut(body, &format!("--{boundary}"))?;
        while !rest.starts_with(b"--") {
            let (part, after) = cut(rest, &format!("\r\n--{boundary}"))?;
            let (head, contents) = cut(part, "\r\n\r\n")?;
            let head = String::from_utf8_lossy(head);
            let attribute = |name| {
                Some(
                    head.split([';', '\r'])
                        .find_map(|pair| pair.trim().strip_prefix(name))?
                        .trim_matches('"')
                        .to_owned(),
                )
            };
            self.media_type = attribute("Content-Type: ").unwrap_or_default();
            match attribute("filename=") {
                Some(file) => drop(
                    self.files
                        .insert(attribute("name=")?, (file, contents.into())),
                ),
                None => self.params[attribute("name=")?] = String::from_utf8_lossy(contents).into(),
            }
            rest = after;
        }
        Some(())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// A parameter as text, which is empty if it was not given.
    pub fn get(&self, name: &str) -> String {
        match &self.params[name] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// An address on this server.
    pub fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://{}{path}", self.header("host"))
    }

    pub fn upgrade<F: Future + Send>(
        self,
        talk: impl FnOnce(Socket) -> F + Send + 'static,
    ) -> Response {
        let accept = derive_accept_key(self.header("sec-websocket-key").as_bytes());
        tokio::spawn(async {
            if let Ok(stream) = self.upgrade.unwrap().await {
                talk(Socket::from_raw_socket(TokioIo::new(stream), Role::Server, None).await).await;
            }
        });
        let headers = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-accept", &accept),
        ];
        (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
    }
}

fn cut<'a>(bytes: &'a [u8], at: &str) -> Option<(&'a [u8], &'a [u8])> {
    let start = bytes
        .windows(at.len())
        .position(|window| window == at.as_bytes())?;
    Some((&bytes[..start], &bytes[start + at.len()..]))
}
