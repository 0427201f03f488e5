//! One request's way: routed, checked, billed and answered.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::api::{Api, Checked, Complaint, Endpoint, ensure, usual_path};
use super::cache::Input;
use super::prompt::{self, Block};
use super::reply::{Content, Ending, Forms, Reply};
use super::request::{Request, text};
use super::{Answer, DEFAULT_ANSWER, KEY, Model, Shared, State};
use super::{chat, messages, ollama, picture, responses, thinking};

enum Outcome {
    Now(Response),
    /// The model answers, in the manner that the test asked for.
    Reply(Forms, Answer),
}

pub async fn respond(
    extract::State(shared): extract::State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut request = Request {
        path: uri.path().into(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        complaint: None,
        count: [0; 4],
        written_for_long: 0,
    };
    let route = Api::at(&request.path).filter(|_| method == Method::POST);
    let api = route.map_or(Api::Messages, |(api, _)| api);
    let is_streamed = request.body["stream"]
        .as_bool()
        .unwrap_or(api == Api::Ollama);
    let outcome = {
        let mut state = shared.state();
        let mut call = Call {
            api,
            is_local: shared.is_local,
            request: &mut request,
            state: &mut state,
        };
        let outcome = call.authorize().and_then(|()| match route {
            Some((_, endpoint)) => call.infer(endpoint),
            None => call.describe(&method),
        });
        request.complaint = outcome.as_ref().err().map(|it| it.message.clone());
        if body.is_empty() && (route.is_some() || page(&request.path).is_some()) {
            state.probes.push(request);
        } else {
            state.requests.push(request);
        }
        outcome
    };
    match outcome {
        Ok(Outcome::Now(response)) => response,
        Ok(Outcome::Reply(forms, answer)) => deliver(shared, api, is_streamed, forms, answer).await,
        // OpenAI finds this out only once its stream has begun.
        Err(it) if api == Api::Responses && is_streamed && it.code == Some(responses::OVERFLOW) => {
            fail_in_stream(api, responses::OVERFLOW, &it.message)
        }
        Err(complaint) => refuse(api, &complaint),
    }
}

struct Call<'a> {
    api: Api,
    is_local: bool,
    request: &'a mut Request,
    state: &'a mut State,
}

impl Call<'_> {
    fn authorize(&self) -> Checked {
        let header = |name| self.request.header(name);
        let offered = match header("x-api-key").max(header("api-key")) {
            "" => self
                .request
                .header("authorization")
                .trim_start_matches("Bearer "),
            key => key,
        };
        ensure(self.is_local || offered == KEY, || {
            format!("the key {offered} is unknown")
        })
        .map_err(|complaint| complaint.status(401))
    }

    fn describe(&self, method: &Method) -> Result<Outcome, Complaint> {
        let page = page(&self.request.path).filter(|_| method == Method::GET && !self.is_local);
        let page = page.ok_or_else(|| Complaint::new("Not Found").status(404))?;
        Ok(Outcome::Now(Json(page).into_response()))
    }

    fn infer(&mut self, endpoint: Endpoint) -> Result<Outcome, Complaint> {
        let (api, model, request) = (self.api, self.state.model, &*self.request);
        match api {
            Api::Messages => messages::check(request, endpoint),
            Api::Responses => responses::check(request),
            Api::Chat | Api::OpenRouter => chat::check(api, request, self.is_local),
            Api::Ollama => api.requires("", &request.body, "model messages"),
        }?;
        let prompt = prompt::blocks(&request.body);
        picture::check(api, model, request, &prompt)?;
        if endpoint == Endpoint::CountTokens {
            let count = json!({"input_tokens": prompt::tokens(&prompt)});
            return Ok(Outcome::Now(Json(count).into_response()));
        }
        check_limits(api, model, request, &prompt)?;
        let signature = (model.thinks && api == Api::Messages)
            .then(|| thinking::sign(request, &prompt, self.serial()))
            .transpose()?
            .filter(|_| request.body["thinking"]["type"] != "disabled");

        let answer = self.choose();
        if let Some(response) = failure(api, &answer) {
            return Ok(Outcome::Now(response));
        }
        let reply = self.reply(&answer, &prompt, signature)?;
        let Input {
            fresh,
            read,
            written,
            ..
        } = reply.input;
        self.request.written_for_long = reply.input.written_for_long;
        self.request.count = [fresh, reply.output_tokens, read, written];
        let forms = match api {
            Api::Messages => messages::forms(&reply),
            Api::Responses => responses::forms(&reply),
            Api::Chat | Api::OpenRouter => chat::forms(&reply, self.request),
            Api::Ollama => ollama::forms(&reply),
        };
        Ok(Outcome::Reply(forms, answer))
    }

    fn serial(&self) -> usize {
        self.state.requests.len() + 1
    }

    fn choose(&mut self) -> Answer {
        let State { rule, script, .. } = &mut *self.state;
        let ruled = rule.as_ref().and_then(|rule| rule(self.request));
        let scripted = || self.request.is_turns().then(|| script.pop_front())?;
        ruled
            .or_else(scripted)
            .unwrap_or_else(|| DEFAULT_ANSWER.into())
    }

    fn reply(
        &mut self,
        answer: &Answer,
        prompt: &[Block],
        signature: Option<String>,
    ) -> Result<Reply, Complaint> {
        let limit = self
            .request
            .output_limit()
            .unwrap_or(self.state.model.max_output);
        let say = |text: &str, ending| {
            let said = prompt::first_tokens(text, limit);
            let ending = if said == text { ending } else { Ending::Cut };
            (Content::Text(said.into()), ending, prompt::tokens_in(said))
        };
        let (content, ending, mut output_tokens) = match answer {
            Answer::Text(text) | Answer::Held(text) | Answer::Stalled(text) => {
                say(text, Ending::Whole)
            }
            Answer::Cut(text) => say(text, Ending::Cut),
            Answer::Refusal(text) => say(text, Ending::Refused),
            Answer::FailsMidway(_) | Answer::BreaksOff => say("Half an", Ending::Whole),
            Answer::Tool(name, input) => (
                self.tool_call(name, input)?,
                Ending::Whole,
                prompt::tokens_in(&input.to_string()),
            ),
            _ => say(DEFAULT_ANSWER, Ending::Whole),
        };
        let input = if matches!(answer, Answer::Greedy) {
            // No token is shorter than a byte, and none is dearer than one that is cached.
            output_tokens = limit;
            Input {
                written: self.request.body.to_string().len() as u64,
                ..Input::default()
            }
        } else if self.is_local {
            Input::fresh(prompt::tokens(prompt))
        } else {
            self.state.cache.pass(self.request, prompt)
        };
        Ok(Reply {
            serial: self.serial(),
            model: self.request.model().into(),
            signature,
            content,
            ending,
            input,
            output_tokens,
        })
    }

    /// A real model cannot call a tool that it has not been offered.
    fn tool_call(&self, name: &'static str, input: &Value) -> Result<Content, Complaint> {
        let tools = self.request.tools();
        let (_, tool) = tools
            .iter()
            .find(|(offered, _)| offered == name)
            .ok_or_else(|| {
                let offered =
                    Vec::from_iter(tools.iter().map(|(name, _)| name.as_str())).join(", ");
                Complaint::new(format!(
                    "The test calls {name}, but the model was offered only: {offered}"
                ))
            })?;
        Ok(Content::Call {
            name,
            kind: text(&tool["type"]).into(),
            input: input.clone(),
        })
    }
}

/// The pages by which a key is checked.
fn page(path: &str) -> Option<Value> {
    match &*usual_path(path) {
        "/v1/models" | "/api/v1/models" => Some(json!({"data": []})),
        "/api/v1/key" => Some(json!({"data": {"limit": null, "usage": 0}})),
        _ => None,
    }
}

fn check_limits(api: Api, model: Model, request: &Request, prompt: &[Block]) -> Checked {
    match api {
        Api::Messages => messages::check_limits(model, request, prompt),
        Api::Responses => responses::check_limits(model, request, prompt),
        Api::Chat | Api::OpenRouter => chat::check_limits(api, model, request, prompt),
        // Its window is the one that it was loaded with, which the server in front of this knows.
        Api::Ollama => Ok(()),
    }
}

/// The response, if `answer` is a failure before the model has begun. None of these is billed.
fn failure(api: Api, answer: &Answer) -> Option<Response> {
    let error = |status, message: &str| refuse(api, &Complaint::new(message).status(status));
    Some(match answer {
        Answer::Status(status, message) => error(*status, message),
        Answer::Redirect(url) => Redirect::temporary(url).into_response(),
        Answer::RateLimited(seconds) => {
            let wait = [("retry-after", seconds.to_string())];
            (wait, error(429, "Rate limit reached.")).into_response()
        }
        Answer::Overloaded if api == Api::Messages => error(529, "Overloaded"),
        Answer::Overloaded => error(
            503,
            "Our servers are currently overloaded. Please try again later.",
        ),
        Answer::FailsAtOnce(code, message) => fail_in_stream(api, code, message),
        Answer::Raw(status, headers, body) => {
            let mut response = Response::builder().status(*status);
            for (name, value) in headers {
                response = response.header(*name, *value);
            }
            response.body(Body::from(body.clone())).unwrap()
        }
        _ => return None,
    })
}

async fn deliver(
    shared: Arc<Shared>,
    api: Api,
    is_streamed: bool,
    forms: Forms,
    answer: Answer,
) -> Response {
    let is_held = matches!(answer, Answer::Held(_) | Answer::Greedy);
    let released = async move { shared.releases.acquire().await.unwrap().forget() };
    let mut released = Some(released);
    let is_stalled = matches!(answer, Answer::Stalled(_)) || (is_held && !is_streamed);
    if let Some(released) = released.take_if(|_| is_stalled) {
        released.await;
    }
    if !is_streamed {
        return match answer {
            Answer::FailsMidway(message) => refuse(api, &Complaint::new(message).status(500)),
            Answer::BreaksOff => {
                let half = forms.whole.to_string().len() / 2;
                forms.whole.to_string().as_bytes()[..half]
                    .to_vec()
                    .into_response()
            }
            _ => Json(forms.whole).into_response(),
        };
    }
    let closing = match answer {
        Answer::FailsMidway(message) => {
            let code = if api == Api::Messages {
                "api_error"
            } else {
                "server_error"
            };
            framed(api, &[api.error_event(code, message)])
        }
        Answer::BreaksOff => String::new(),
        _ if matches!(api, Api::Chat | Api::OpenRouter) => {
            framed(api, &forms.closing) + "data: [DONE]\n\n"
        }
        _ => framed(api, &forms.closing),
    };
    let closing = async move {
        if let Some(released) = released.filter(|_| is_held) {
            released.await;
        }
        closing
    };
    let chunks = stream::iter([framed(api, &forms.opening)]).chain(stream::once(closing));
    streamed(api, Body::from_stream(chunks.map(Ok::<_, Infallible>)))
}

fn refuse(api: Api, complaint: &Complaint) -> Response {
    let status = StatusCode::from_u16(complaint.status).unwrap();
    (status, Json(api.error(complaint))).into_response()
}

fn fail_in_stream(api: Api, code: &str, message: &str) -> Response {
    streamed(api, framed(api, &[api.error_event(code, message)]).into())
}

fn streamed(api: Api, body: Body) -> Response {
    let kind = match api {
        Api::Ollama => "application/x-ndjson",
        _ => "text/event-stream",
    };
    ([("content-type", kind)], body).into_response()
}

fn framed(api: Api, events: &[Value]) -> String {
    let frame = |event: &Value| match (api, event["type"].as_str()) {
        (Api::Ollama, _) => format!("{event}\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (_, None) => format!("data: {event}\n\n"),
    };
    events.iter().map(frame).collect()
}
