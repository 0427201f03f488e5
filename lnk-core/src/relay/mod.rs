//! The model relay: it holds the real key, and is the witness of every model call.

pub mod api;
mod bridge;
mod call;
mod governor;
mod hosted;
mod stream;
mod upstream;
mod witness;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::{Method, Request, StatusCode};
use link_plugin::manifest::Dialect;
use link_plugin::setup::Model;
use serde_json::Value;
use tokio::net::TcpListener;

use self::api::Api;
pub use self::api::Prompt;
use self::call::Call;
pub use self::governor::Governor;
use self::governor::Origin;
pub use self::upstream::{ClientError, Source, Upstream, client, client_for};
use self::witness::Failure;
pub use self::witness::{Witness, Witnesses, mark};
use crate::http::{self, Response, Token};
use crate::journal::{Journal, TurnTag};
use crate::report::Report;

pub const JSON: &str = "application/json";
const MAX_BODY_BYTES: usize = 64 << 20;
/// All that a harness learns of a failure. Words such as "key", "billing" or "limit" would make
/// it stop calling for minutes.
const NEUTRAL: &str = "Link did not complete this request.";
const ECHO_NOTE: &str = "(echo is no real model: it only repeats your message.)";

/// The dialect in which a harness that `speaks` these reaches a provider of that dialect.
pub fn dialect_for(provider: Dialect, speaks: &[Dialect]) -> Option<Dialect> {
    let bridged = (provider == Dialect::Ollama).then_some(Dialect::OpenaiChat);
    let mut usable = [provider].into_iter().chain(bridged);
    usable.find(|dialect| speaks.contains(dialect))
}

pub struct Relay {
    pub token: Token,
    pub model: Model,
    /// `None` for `echo`.
    pub upstream: Option<Arc<Upstream>>,
    pub governor: Governor,
    pub witnesses: Witnesses,
    pub journal: Arc<Journal>,
    /// Every call other than a dry turn's, whether or not a turn made it.
    pub calls: Arc<AtomicU64>,
}

/// Whose work a call is.
enum Caller {
    Dry(Option<Arc<Witness>>),
    Turn(Origin),
    /// A harness may take up an interrupted turn again, unasked.
    CutOff,
    Background,
}

impl Relay {
    /// The base address that a harness is given.
    pub fn url(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}{}", self.api().base_path())
    }

    pub async fn serve(self, listener: TcpListener) {
        let relay = Arc::new(self);
        http::serve(listener, move |request| Arc::clone(&relay).answer(request)).await;
    }

    fn api(&self) -> &'static (dyn Api + 'static) {
        api::of(self.model.dialect)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let api = self.api();
        let (head, body) = request.into_parts();
        let endpoint = head.uri.path().strip_prefix(api.api_path());
        let Some(endpoint) =
            endpoint.filter(|path| head.method == Method::POST && api.endpoints().contains(path))
        else {
            return refuse(api, StatusCode::NOT_FOUND, "Link relays inference only.");
        };
        if !self.is_authorized(&head.headers) {
            return refuse(
                api,
                StatusCode::UNAUTHORIZED,
                "This is not this start's token.",
            );
        }
        let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
            return refuse(
                api,
                StatusCode::PAYLOAD_TOO_LARGE,
                "The request is larger than 64 MiB.",
            );
        };
        // What goes on is written from this value, so the provider reads what was checked.
        match serde_json::from_slice(&body.to_bytes()) {
            Ok(body @ Value::Object(_)) => self.route(endpoint, &head.headers, body).await,
            _ => refuse(
                api,
                StatusCode::BAD_REQUEST,
                "The request is not a JSON object.",
            ),
        }
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let bearer = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let key = headers.get("x-api-key").map(|value| value.as_bytes());
        bearer
            .into_iter()
            .chain(key)
            .any(|offered| self.token.is(offered))
    }

    async fn route(&self, endpoint: &str, headers: &HeaderMap, mut body: Value) -> Response {
        let api = self.api();
        let is_answer = api.endpoints().first() == Some(&endpoint);
        let has_tools = api::tools_in(&body).next().is_some();
        let caller = self.caller(&mut body, has_tools);
        let (origin, turn, is_dry) = match caller {
            Caller::CutOff => {
                tracing::info!("model: refused a call for a turn that was cut off");
                return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
            }
            Caller::Dry(turn) => (None, turn, true),
            Caller::Turn(origin) => (Some(origin.clone()), Some(origin.witness), false),
            Caller::Background => (None, None, false),
        };
        let contract = self.governor.contract(origin.as_ref());
        if let Ok(Some(contract)) = &contract {
            api.prepend_system(&mut body, contract);
        }
        self.governor.restrict(api, &mut body);
        let own_work =
            |turn: &Arc<Witness>| is_answer && turn.note_call(has_tools, || api.prompt(&body));
        let witness = turn.filter(own_work).unwrap_or_default();
        if let Err(report) = contract {
            return self.deny(&witness, report);
        }

        // OpenRouter takes a list of other models to fall back on.
        if body["model"] != self.model.id || body.get("models").is_some() {
            let asked = crate::text::excerpt(&body["model"].to_string(), 80);
            let report = Report::new(format!(
                "the harness asked for the model {asked}, but this agent's is {}",
                self.model.id
            ));
            tracing::info!("model: {}", report.message);
            let report = report.hint("choose the model with `lnk agent start --model MODEL`");
            witness.set_failure(Some(Failure {
                report,
                recoverable: true,
            }));
            return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
        }
        if witness
            .failure()
            .is_some_and(|failure| !failure.recoverable)
        {
            return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
        }
        self.calls.fetch_add(u64::from(!is_dry), Ordering::Relaxed);
        match self.upstream.clone().filter(|_| !is_dry) {
            Some(upstream) => {
                let usual_output = is_answer.then_some(self.model.max_output);
                let (governor, origin) = (&self.governor, origin.as_ref());
                let admitted = async {
                    if api.is_free(endpoint) {
                        return Ok(None);
                    }
                    governor.count(origin)?;
                    governor
                        .admit(api, origin, &mut body, usual_output)
                        .await
                        .map(Some)
                };
                match witness.cut.run_until_cancelled(admitted).await {
                    Some(Ok(tab)) => {
                        let call = Call {
                            api,
                            bridge: None,
                            upstream,
                            witness,
                            tab,
                        };
                        self.forward(call, endpoint, headers, body).await
                    }
                    Some(Err(report)) => self.deny(&witness, report),
                    None => refuse(api, StatusCode::BAD_REQUEST, NEUTRAL),
                }
            }
            None if is_answer => self.echo(&witness, api.is_streamed(&body)),
            None => refuse(api, StatusCode::NOT_FOUND, "echo only answers."),
        }
    }

    /// Makes a call in the provider's own dialect.
    async fn forward(
        &self,
        mut call: Call,
        mut endpoint: &str,
        headers: &HeaderMap,
        mut body: Value,
    ) -> Response {
        let theirs = call.upstream.api();
        if call.upstream.source.dialect() != self.model.dialect {
            (endpoint, body) = (theirs.endpoints()[0], bridge::request(&body));
            call.bridge = Some(bridge::Reply::new());
        }
        theirs.complete(&mut body, self.model.window);
        call.make(endpoint, headers, &body).await
    }

    /// Ends the turn for a reason that only the user is told.
    fn deny(&self, witness: &Witness, report: Report) -> Response {
        tracing::warn!("model: {}", report.message);
        witness.set_failure(Some(Failure {
            report,
            recoverable: false,
        }));
        refuse(self.api(), StatusCode::BAD_REQUEST, NEUTRAL)
    }

    /// A request carries the whole conversation, so older turns' tags are in it too.
    fn caller(&self, body: &mut Value, has_tools: bool) -> Caller {
        let texts = self.api().texts_by(body, &["user"]);
        let tags = Vec::from_iter(texts.into_iter().flat_map(witness::unmark));
        let running = tags
            .iter()
            .rev()
            .filter(|tag| **tag != TurnTag::DRY)
            .find_map(|tag| Some((*tag, self.witnesses.get(*tag)?)));
        // One of the harness's own commands is known by the chat of the turn before it.
        let chat_of = |tag: &TurnTag| self.journal.chat_of(*tag).ok().flatten();
        let is_its_chat =
            |(tag, _): &(TurnTag, _)| tags.last().is_none_or(|last| chat_of(last) == chat_of(tag));
        let running = running.or_else(|| self.witnesses.unmarked().into_iter().find(is_its_chat));
        match (running, tags.last()) {
            (Some((_, turn)), _) if turn.cut.is_cancelled() => Caller::CutOff,
            (Some((tag, witness)), _) => Caller::Turn(Origin {
                chat: chat_of(&tag),
                tag,
                witness,
            }),
            (None, Some(&TurnTag::DRY)) => Caller::Dry(self.witnesses.get(TurnTag::DRY)),
            // A running turn may have its history summarised, up to a turn that was cut off.
            (None, _) if !has_tools && self.witnesses.has_any() => Caller::Background,
            (None, Some(tag)) if self.journal.was_cut_short(*tag).unwrap_or(true) => Caller::CutOff,
            (None, _) => Caller::Background,
        }
    }

    fn echo(&self, witness: &Witness, streamed: bool) -> Response {
        witness.set_failure(None);
        let text = format!("{}\n\n{ECHO_NOTE}", witness.message);
        let (api, model, text) = (self.api(), &self.model.id, text.trim_start());
        if streamed {
            http::respond(
                StatusCode::OK,
                api.framing().content_type(),
                api.answer_stream(model, text),
            )
        } else {
            http::respond(StatusCode::OK, JSON, api.answer(model, text).to_string())
        }
    }
}

fn refuse(api: &dyn Api, status: StatusCode, message: &str) -> Response {
    http::respond(status, JSON, api.error(message).to_string())
}
