//! Carrying out one operation for the page.
//!
//! The answer is one JSON value to a line: whatever the operation says or asks on the way, and last
//! its `result` or its `error`.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread;

use axum::body::{Body, Bytes};
use axum::extract;
use axum::http::StatusCode;
use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use lnk_agent::{Code, Name, Report};
use lnk_core::Context;
use lnk_net::http::{Response, respond};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::refusal::Refusal;
use crate::state::State;
use crate::ui::PageUi;

/// As for a main thread, on which the terminal runs the same operations.
const STACK_BYTES: usize = 8 << 20;

pub type Outcome = Result<Value, Refusal>;

/// The operations of one page.
pub trait Operations: DeserializeOwned {
    async fn run(self, context: Context<'_>) -> Outcome;
}

#[derive(Deserialize)]
struct Call<O> {
    #[serde(default = "Name::default_agent")]
    agent: Name,
    #[serde(flatten)]
    operation: O,
}

/// An operation may block, so it gets a thread. It runs to its end even if the page goes away.
pub async fn call<O: Operations>(
    extract::State(state): extract::State<Arc<State>>,
    body: Bytes,
) -> Response {
    let (lines, answer) = mpsc::unbounded();
    let (runtime, last) = (Handle::current(), lines.clone());
    let work = move || {
        let line = match serde_json::from_slice::<Call<O>>(&body) {
            Ok(Call { agent, operation }) => {
                drop(body);
                let ui = PageUi::new(&agent, lines.clone(), &state.questions);
                let context = Context {
                    layout: &state.layout,
                    name: &agent,
                    ui: &ui,
                };
                match runtime.block_on(operation.run(context)) {
                    Ok(result) => json!({"result": result}),
                    Err(refusal) => json!({"error": refusal.to_json(&agent)}),
                }
            }
            Err(error) => json!({"error": Report::plain(error).with_code(Code::Invalid)}),
        };
        lines.unbounded_send(line).ok();
    };
    if let Err(error) = thread::Builder::new().stack_size(STACK_BYTES).spawn(work) {
        last.unbounded_send(json!({"error": Report::io(error)}))
            .ok();
    }
    json_lines(answer)
}

pub fn json_lines(values: impl Stream<Item = Value> + Send + 'static) -> Response {
    let lines = values.map(|value| Ok::<_, Infallible>(format!("{value}\n")));
    respond(
        StatusCode::OK,
        "application/x-ndjson",
        Body::from_stream(lines),
    )
}
