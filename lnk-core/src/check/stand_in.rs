//! A model provider on loopback that keeps what it is sent.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use link_plugin::manifest::Dialect;
use lnk_agent::sync::Shared;
use lnk_models::relay::{JSON, api};
use lnk_net::http;
use lnk_net::http::Response;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;

pub const ANSWER: &str = "Noted.";
pub const REFUSAL: &str = "the stand-in refuses";

#[derive(Clone, Copy, Default)]
pub enum Behaviour {
    #[default]
    Answers,
    Refuses,
    /// Never answers.
    Stalls,
}

#[derive(Default)]
struct State {
    behaviour: Shared<Behaviour>,
    requests: Shared<Vec<String>>,
    stalled: Notify,
}

pub struct StandIn {
    pub url: String,
    state: Arc<State>,
    _server: JoinSet<()>,
}

impl StandIn {
    pub async fn start(dialect: Dialect) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (state, mut server) = (Arc::<State>::default(), JoinSet::new());
        let shared = Arc::clone(&state);
        server.spawn(http::serve(listener, move |request| {
            answer(Arc::clone(&shared), dialect, request)
        }));
        Ok(Self {
            url,
            state,
            _server: server,
        })
    }

    pub fn set(&self, behaviour: Behaviour) {
        *self.state.behaviour.lock() = behaviour;
    }

    /// The requests since this was last called, as JSON.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.requests.lock())
    }

    pub async fn has_stalled(&self) {
        self.state.stalled.notified().await;
    }
}

async fn answer(state: Arc<State>, dialect: Dialect, request: Request<Incoming>) -> Response {
    let body = request.collect().await.map(|body| body.to_bytes());
    let Ok(body) = serde_json::from_slice::<Value>(&body.unwrap_or_default()) else {
        return http::respond(StatusCode::OK, JSON, "{}");
    };
    state.requests.lock().push(body.to_string());
    let (api, behaviour) = (api::of(dialect), *state.behaviour.lock());
    let model = body["model"].as_str().unwrap_or_default();
    match behaviour {
        Behaviour::Answers if body["stream"] == true => http::respond(
            StatusCode::OK,
            api.framing().content_type(),
            api.answer_stream(model, ANSWER),
        ),
        Behaviour::Answers => {
            http::respond(StatusCode::OK, JSON, api.answer(model, ANSWER).to_string())
        }
        Behaviour::Refuses => http::respond(
            StatusCode::BAD_REQUEST,
            JSON,
            api.error(REFUSAL).to_string(),
        ),
        Behaviour::Stalls => {
            state.stalled.notify_one();
            std::future::pending().await
        }
    }
}
