//! Probes and Prometheus metrics over HTTP. Anyone who reaches the port may read them, so they hold
//! only numbers and Link's own words.

use std::fmt::{Display, Write};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::StatusCode;
use lnk_agent::Report;
use lnk_agent::journal::{Journal, TurnState};
use lnk_agent::sync::unblock;
use lnk_chats::ConnectionState;
use lnk_models::spend::Meter;
use lnk_net::http::{self, Response};
use strum::VariantArray;
use tokio::net::TcpListener;

use crate::protocol::State;
use crate::queue::TurnQueue;
use crate::status::StatusReporter;

/// Prometheus's text format, which is also plain text.
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const OUTCOMES: [TurnState; 4] = [
    TurnState::Answered,
    TurnState::Failed,
    TurnState::Cancelled,
    TurnState::CutOff,
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot listen on {address} for probes and metrics")]
#[diagnostic(code(conflict), help("give --metrics another address"))]
struct ListenError {
    address: SocketAddr,
    source: io::Error,
}

pub async fn listen(address: SocketAddr) -> Result<TcpListener, Report> {
    let bound = TcpListener::bind(address).await;
    Ok(bound.map_err(|source| ListenError { address, source })?)
}

pub(crate) struct Metrics {
    pub status: Arc<StatusReporter>,
    pub journal: Arc<Journal>,
    pub queue: Arc<TurnQueue>,
    pub meter: Arc<Meter>,
}

impl Metrics {
    pub async fn serve(self, listener: TcpListener) {
        let metrics = Arc::new(self);
        http::serve(listener, move |request| {
            Arc::clone(&metrics).answer(request.uri().path().to_owned())
        })
        .await;
    }

    async fn answer(self: Arc<Self>, path: String) -> Response {
        let (status, text) = match path.as_str() {
            // Only the event loop counts: a restart would not mend a failed harness or a full disk.
            "/livez" => (StatusCode::OK, "alive\n".into()),
            "/readyz" => match unblock(move || self.status.status().state).await {
                state if state.can_answer() => (StatusCode::OK, format!("{state}\n")),
                state => (StatusCode::SERVICE_UNAVAILABLE, format!("{state}\n")),
            },
            "/metrics" => (StatusCode::OK, unblock(move || self.gather()).await),
            _ => (StatusCode::NOT_FOUND, "not found\n".into()),
        };
        http::respond(status, TEXT, text)
    }

    /// What a damaged database cannot tell is left out, so that the agent's state still shows.
    fn gather(&self) -> String {
        let (status, mut page) = (self.status.status(), Page::default());
        page.labelled(
            "lnk_agent_state",
            "1 for the state that the agent is in.",
            "state",
            (State::VARIANTS.iter()).map(|state| (state, u8::from(*state == status.state))),
        );
        page.labelled(
            "lnk_turns_total",
            "Turns that have ended.",
            "outcome",
            OUTCOMES.map(|outcome| (<&str>::from(outcome), self.queue.count_ended(outcome))),
        );
        if let Ok([queued, running]) = self.journal.count_open() {
            page.single("lnk_turns_queued", "Messages that wait.", queued);
            page.single("lnk_turns_running", "Turns that are running.", running);
        }
        if let Some(live) = &status.live {
            page.single("lnk_model_calls_total", "Model calls.", live.model_calls);
            let help = "Restarts of the harness after a failure.";
            page.single("lnk_harness_restarts_total", help, live.restarts);
        }
        if let Ok(spent) = self.meter.spent_today() {
            let help = "What today's finished model calls cost.";
            page.single("lnk_spent_today_dollars", help, f64::from(spent.usd));
            let help = "Today's tokens on models with no known price.";
            page.single("lnk_unpriced_today_tokens", help, spent.unpriced_tokens);
        }
        let budget = f64::from(self.status.settings.current().budget.daily_usd);
        page.single("lnk_daily_budget_dollars", "The daily budget.", budget);
        let connections = || status.connections.iter().map(|it| (it.service, &it.health));
        page.labelled(
            "lnk_connection_up",
            "1 while the chat service is connected.",
            "service",
            connections()
                .map(|(name, it)| (name, u8::from(it.state == ConnectionState::Connected))),
        );
        page.labelled(
            "lnk_undelivered_messages",
            "Messages that the chat service has yet to accept.",
            "service",
            connections().map(|(name, it)| (name, it.undelivered)),
        );
        page.0
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.heading(name, help);
        writeln!(self.0, "{name} {value}").ok();
    }

    /// A label's values are names of Link's own, which need no escaping.
    fn labelled(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.heading(name, help);
        for (labelled, value) in samples {
            writeln!(self.0, "{name}{{{label}=\"{labelled}\"}} {value}").ok();
        }
    }

    fn heading(&mut self, name: &str, help: &str) {
        let is_counter = name.ends_with("_total");
        let kind = if is_counter { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}").ok();
    }
}
