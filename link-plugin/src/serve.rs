//! `serve`: an ACP agent on stdio that answers ASP itself and passes the rest to the harness.

use std::cell::RefCell;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::acp::schema::{InitializeRequest, NewSessionRequest, PromptRequest};
use crate::acp::{self, Incoming, Method, Peer};
use crate::asp::{Describe, Described, Export, Exported, Import, Imported, Kind, Reimport, State};
use crate::imposed::LastStart;
use crate::setup::{Configure, Configured, Opened, Thread};
use crate::{Agent, AgentError, Harness, stray};

/// The last import of memory, for [`Reimport`].
type LastImport = RefCell<State>;

/// Returns when Link hangs up or asks to stop; fails when the harness does.
pub(crate) async fn serve<H: Harness>(harness: H) -> Result<(), H::Error> {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let link = Peer::connect(tokio::io::stdin(), tokio::io::stdout(), move |message| {
        sender.send(message).ok();
    });
    let mut terminate = signal(SignalKind::terminate())?;
    let agent = Agent::new(link.clone(), H::APPROVES_ALL);

    let last = LastImport::default();
    let mut requests = FuturesUnordered::new();
    let outcome = loop {
        tokio::select! {
            // Requests come first, so that a prompt is on its way before its cancel is read.
            biased;
            error = harness.broken() => break Err(error),
            error = agent.lost() => break Err(error.into()),
            error = link.overflowed() => break Err(AgentError::from(error).into()),
            _ = terminate.recv() => break Ok(()),
            Some(()) = requests.next() => {}
            message = messages.recv() => match message {
                Some(message) => requests.push(handle(&harness, &agent, &last, message)),
                None => break Ok(()),
            },
        }
    };
    // After a failure Link must know at once; it then ends what is left.
    if outcome.is_ok() {
        agent.stop().await;
        harness.stop().await;
    }
    // Unanswered until now, so that Link sees a harness that ended, not one that refused.
    std::mem::forget(requests);
    outcome
}

async fn handle<H: Harness>(harness: &H, agent: &Agent, last: &LastImport, message: Incoming) {
    let Incoming {
        method,
        params,
        responder,
    } = message;
    match (responder, agent.running()) {
        (Some(responder), _) => {
            responder.respond(answer(harness, agent, last, method, params).await)
        }
        (None, Some(peer)) => peer.notify(&method, params),
        (None, None) => {}
    }
}

async fn answer<H: Harness>(
    harness: &H,
    agent: &Agent,
    last: &LastImport,
    method: String,
    params: Value,
) -> Result<Value, H::Error> {
    Ok(match method.as_str() {
        InitializeRequest::NAME => json!({
            "protocolVersion": 1,
            "agentCapabilities": {
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "_meta": {"asp": {"agentState": harness.capabilities()}},
            },
        }),
        Configure::NAME => json!(configure(harness, parse(params)?).await?),
        Describe::NAME => {
            let mut kinds = harness.capabilities().export;
            // Counting is not worth starting the harness for.
            kinds.retain(|kind| *kind != Kind::Sessions || agent.running().is_some());
            json!(Described {
                kinds: harness.export(&kinds, agent).await?.counts()
            })
        }
        Export::NAME => {
            let Export { kinds } = parse(params)?;
            let revision = harness.revision();
            let state = harness.export(&kinds, agent).await?;
            json!(Exported {
                state: State { revision, ..state }
            })
        }
        Import::NAME => {
            let Import { state } = parse(params)?;
            let repeatable = state.memory.is_some();
            if repeatable {
                last.replace(state.clone().without_own(&harness.place().harness));
            }
            json!(Imported {
                repeatable,
                ..harness.import(state).await?
            })
        }
        Reimport::NAME => {
            let state = last.borrow().clone();
            json!(Imported {
                repeatable: true,
                ..harness.import(state).await?
            })
        }
        stray::Read::NAME => {
            let stray::Read { folder } = parse(params)?;
            json!(harness.read_stray(&folder)?)
        }
        NewSessionRequest::NAME => {
            let thread = Thread::from_request(&params).map_err(malformed)?;
            let Opened { session, terms } = harness.open(&thread, agent).await?;
            json!({"sessionId": session, "_meta": {"lnk": terms}})
        }
        PromptRequest::NAME => harness.prompt(params, agent).await?,
        _ => agent.forward(harness, &method, params).await?,
    })
}

async fn configure<H: Harness>(harness: &H, setup: Configure) -> Result<Configured, H::Error> {
    let place = harness.place();
    let last_start = LastStart::load(place)?;
    place.save_model(&setup.model)?;
    place.seed_profile()?;
    let before = harness.imposed(&setup)?;
    harness.configure(setup.clone()).await?;
    Ok(Configured {
        overridden: last_start.news(before, &harness.imposed(&setup)?)?,
    })
}

fn parse<M: Method>(params: Value) -> Result<M, AgentError> {
    serde_json::from_value(params).map_err(malformed)
}

fn malformed(error: serde_json::Error) -> AgentError {
    acp::Error::from(error).into()
}
