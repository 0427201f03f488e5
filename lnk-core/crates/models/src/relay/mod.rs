//! The model relay: it holds the real key, and every model call passes through it.

mod allow;
pub mod api;
mod backoff;
mod cache;
mod call;
mod delegation;
mod fallback;
mod intake;
mod omit;
mod outages;
mod pace;
mod parts;
mod policy;
mod prefix;
mod refusal;
mod reply;
mod route;
mod stream;
mod target;
mod tokens;
mod translate;
mod turns;
mod upstream;
mod witness;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::HeaderMap;
use hyper::{Method, Request, StatusCode};
use jiff::Timestamp;
use link_plugin::manifest::Dialect;
use link_plugin::setup::{Model, var};
use lnk_agent::Report;
use lnk_agent::activity::Recorder;
use lnk_agent::journal::{Journal, TurnTag};
use lnk_agent::text::excerpt;
use lnk_net::http;
use lnk_net::http::{Response, Token};
use serde_json::Value;
use tokio::net::TcpListener;

use self::api::Api;
pub use self::delegation::Delegations;
use self::fallback::Dispatch;
use self::intake::Intake;
pub use self::outages::Outages;
use self::policy::CallOrigin;
pub use self::policy::CallPolicy;
pub use self::prefix::Prefixes;
pub use self::route::{Finder, Routes};
pub use self::target::Target;
pub use self::turns::{Cause, Failure, RunningTurns, TurnCalls, mark};
pub use self::upstream::{Source, Upstream};

pub const JSON: &str = "application/json";
/// What a harness asks an Ollama server to find out what it is. It does without an answer.
const OLLAMA_PROBE: &str = "/api/show";
/// All that a harness learns of a failure that it cannot mend. Words such as "key", "billing" or
/// "limit" would make it stop calling for minutes.
const NEUTRAL: &str = "Link did not complete this request.";
const ECHO_NOTE: &str = "(echo is no real model: it only repeats your message.)";

/// The dialect in which a harness that `speaks` these reaches a provider of that dialect: the
/// provider's own if it can, and otherwise its first, which the relay translates.
pub(crate) fn dialect_for(provider: Dialect, speaks: &[Dialect]) -> Option<Dialect> {
    let own = speaks.contains(&provider).then_some(provider);
    own.or(speaks.first().copied())
}

pub struct Relay {
    pub token: Token,
    pub model: Model,
    pub routes: Routes,
    pub prefixes: Prefixes,
    pub policy: CallPolicy,
    pub turns: RunningTurns,
    pub delegations: Delegations,
    pub journal: Arc<Journal>,
    pub activity: Recorder,
    /// Every call other than a dry turn's, whether or not a turn made it.
    pub calls: Arc<AtomicU64>,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the harness asked for the model {asked}, but this agent's is {own}")]
#[diagnostic(
    code(denied),
    help("choose the model with `lnk agent start --model MODEL`")
)]
struct WrongModel {
    asked: String,
    own: String,
}

/// Whose work a call is.
enum Caller {
    Dry(Option<Arc<TurnCalls>>),
    Turn(CallOrigin),
    /// A sub-agent, or what follows on background work. Its failure is no turn's.
    Delegated(CallOrigin),
    /// A harness may take up an interrupted turn again, unasked.
    CutOff,
    Background,
}

impl http::Server for Relay {
    fn environment(&self, port: u16) -> Vec<(&'static str, String)> {
        let url = format!("http://127.0.0.1:{port}{}", self.api().base_path());
        vec![
            (var::MODEL_URL, url),
            (var::TOKEN, self.token.expose().into()),
        ]
    }

    fn serve(self: Box<Self>, listener: TcpListener) -> BoxFuture<'static, ()> {
        Box::pin(self.listen(listener))
    }
}

impl Relay {
    async fn listen(self, listener: TcpListener) {
        let shared = Arc::new((self, Intake::default()));
        let answer = move |request| {
            let shared = Arc::clone(&shared);
            async move { shared.0.answer(&shared.1, request).await }
        };
        http::serve(listener, answer).await;
    }

    fn api(&self) -> &'static (dyn Api + 'static) {
        api::of(self.model.dialect)
    }

    async fn answer(&self, intake: &Intake, request: Request<Incoming>) -> Response {
        let api = self.api();
        let (head, body) = request.into_parts();
        let (path, is_authorized) = (head.uri.path(), self.is_authorized(&head.headers));
        let endpoint = path.strip_prefix(api.api_path());
        let Some(endpoint) =
            endpoint.filter(|path| head.method == Method::POST && api.endpoints().contains(path))
        else {
            let call = excerpt(&format!("{} {path}", head.method), 100);
            if head.method.is_safe() || path.ends_with(OLLAMA_PROBE) || !is_authorized {
                tracing::debug!("model: did not answer the probe {call}");
            } else {
                tracing::warn!("model: refused an unknown call: {call}");
                let notice = format!(
                    "Link refused an unknown call of the harness's, {call}, so some of its work may be missing. Link relays only calls to the agent's model."
                );
                self.policy.notify_daily("unknown call", notice).await;
            }
            return refuse(api, StatusCode::NOT_FOUND, "Link relays inference only.");
        };
        if !is_authorized {
            return refuse(
                api,
                StatusCode::UNAUTHORIZED,
                "This is not this start's token.",
            );
        }
        // What goes on is written from this value, so the provider reads what was checked.
        match intake.read(body).await {
            Ok((body, _room)) => self.route(endpoint, &head.headers, body).await,
            Err(error) => {
                let reason = format!("Link refused a model call, because {error}.");
                tracing::warn!("model: {reason}");
                if !matches!(error, intake::BadRequest::BrokeOff) {
                    self.policy.notify_daily(&reason, reason.clone()).await;
                }
                refuse(api, error.status(), &reason)
            }
        }
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let key = headers.get("x-api-key");
        self.token.is_bearer_in(headers) || key.is_some_and(|key| self.token.is(key.as_bytes()))
    }

    async fn route(&self, endpoint: &str, headers: &HeaderMap, mut body: Value) -> Response {
        let api = self.api();
        let is_answer = api.is_answer(endpoint);
        let has_tools = api::tools_in(&body).next().is_some();
        let texts = api.texts_by(&mut body, &["user"]);
        let tags = Vec::from_iter(texts.into_iter().map(turns::unmark));
        let caller = self.caller(&mut body, &tags.concat(), has_tools);
        let (origin, turn, is_dry) = match caller {
            Caller::CutOff => {
                witness::note_results(&self.activity, None, api, &body);
                tracing::info!("model: refused a call for a turn that was cut off");
                return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
            }
            Caller::Dry(turn) => (None, turn, true),
            Caller::Turn(origin) => (Some(origin.clone()), Some(origin.calls), false),
            Caller::Delegated(origin) => (Some(origin), None, false),
            Caller::Background => (None, None, false),
        };
        let chat = origin.as_ref().and_then(|it| it.chat.as_ref());
        witness::note_results(&self.activity, chat, api, &body);
        if is_answer && has_tools && !is_dry {
            self.prefixes.keep(api, &mut body, &tags, Timestamp::now());
        }
        let contract = self.policy.contract(origin.as_ref()).await;
        if let Ok(Some(contract)) = &contract {
            api.prepend_system(&mut body, contract);
        }
        let prompt = || is_dry.then(|| api.prompt(&body));
        let own_work = |turn: &Arc<TurnCalls>| is_answer && turn.note_call(has_tools, prompt);
        let turn = turn.filter(own_work);
        let calls = turn.clone().unwrap_or_default();
        if let Err(report) = contract {
            return self.deny(&calls, report);
        }
        if let Err(error) = self.check_model(&body) {
            if turn.is_none() && !is_dry {
                let notice = format!("Link refused a model call for side work: {error}");
                self.policy.notify_daily("wrong model", notice).await;
            }
            let (report, cause) = (error.into(), Cause::WrongModel);
            calls.fail(Failure { report, cause });
            return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
        }
        if calls.failure().is_some_and(|it| it.cause == Cause::Fatal) {
            return refuse(api, StatusCode::BAD_REQUEST, NEUTRAL);
        }
        self.calls.fetch_add(u64::from(!is_dry), Ordering::Relaxed);
        if is_dry {
            return self.echo(&calls, endpoint, &body);
        }
        let dispatch = Dispatch {
            relay: self,
            origin,
            turn,
            endpoint,
            headers,
            body,
        };
        dispatch.run().await
    }

    fn check_model(&self, body: &Value) -> Result<(), WrongModel> {
        // OpenRouter takes a list of other models to fall back on.
        if body["model"] == self.model.id && body.get("models").is_none() {
            return Ok(());
        }
        let asked = excerpt(&body["model"].to_string(), 80);
        let own = self.model.id.clone();
        Err(WrongModel { asked, own })
    }

    /// Ends the turn for a reason that only the user is told.
    fn deny(&self, calls: &TurnCalls, report: Report) -> Response {
        let cause = Cause::Fatal;
        calls.fail(Failure { report, cause });
        refuse(self.api(), StatusCode::BAD_REQUEST, NEUTRAL)
    }

    /// A request carries the whole conversation, so older turns' tags are in it too.
    fn caller(&self, body: &mut Value, tags: &[TurnTag], has_tools: bool) -> Caller {
        let running = tags
            .iter()
            .rev()
            .filter(|tag| **tag != TurnTag::DRY)
            .find_map(|tag| Some((*tag, self.turns.get(*tag)?)));
        // One of the harness's own commands is known by the chat of the turn before it.
        let chat_of = |tag: &TurnTag| self.journal.chat_of(*tag).ok().flatten();
        let is_its_chat =
            |(tag, _): &(TurnTag, _)| tags.last().is_none_or(|last| chat_of(last) == chat_of(tag));
        let running = running.or_else(|| self.turns.unmarked().into_iter().find(is_its_chat));
        if running.is_none()
            && let Some(origin) = self.delegator(body, tags.last().copied())
        {
            if !origin.calls.cut.is_cancelled() {
                return Caller::Delegated(origin);
            }
            // Without tools, it may be the summary that a later turn needs.
            if has_tools {
                return Caller::CutOff;
            }
        }
        match (running, tags.last()) {
            (Some((_, turn)), _) if turn.cut.is_cancelled() => Caller::CutOff,
            (Some((tag, calls)), _) => Caller::Turn(CallOrigin {
                chat: chat_of(&tag),
                tag,
                calls,
            }),
            (None, Some(&TurnTag::DRY)) => Caller::Dry(self.turns.get(TurnTag::DRY)),
            // A running turn may have its history summarised, up to a turn that was cut off.
            (None, _) if !has_tools && self.turns.has_any() => Caller::Background,
            (None, Some(tag)) if self.journal.was_cut_short(*tag).unwrap_or(true) => Caller::CutOff,
            (None, _) => Caller::Background,
        }
    }

    /// The turn, or else the chat's background work, that a call outside any turn serves.
    fn delegator(&self, body: &mut Value, last_tag: Option<TurnTag>) -> Option<CallOrigin> {
        let texts = self.api().texts_by(body, &["user"]);
        let tag = last_tag.or_else(|| self.delegations.turn_quoted_in(&texts));
        // Link is not shown the tool call by which one sub-agent starts another.
        let tag = tag.or_else(|| self.delegations.only_working_turn())?;
        let chat = self.journal.chat_of(tag).ok()??;
        let running = self.turns.get(tag).map(|calls| (tag, calls));
        let (tag, calls) = running.or_else(|| self.delegations.work_in(&chat))?;
        calls.alive.notify_one();
        let chat = Some(chat);
        Some(CallOrigin { tag, chat, calls })
    }

    fn echo(&self, calls: &TurnCalls, endpoint: &str, request: &Value) -> Response {
        if !self.api().is_answer(endpoint) {
            return refuse(self.api(), StatusCode::NOT_FOUND, "echo only answers.");
        }
        calls.recover(calls.failures());
        let text = format!("{}\n\n{ECHO_NOTE}", calls.message);
        let (api, model, text) = (self.api(), &self.model.id, text.trim_start());
        if api.is_streamed(request) {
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
