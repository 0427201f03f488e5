//! `link browser` and `link web search`: which chat asks, and who pays.

use std::collections::BTreeSet;
use std::sync::Arc;

use lnk_agent::activity::Recorder;
use lnk_agent::{Agent, ChatKey, Layout, Report, Settings};
use lnk_harness::sandbox::Sandboxer;
use lnk_models::own_calls::{OwnCall, OwnCalls, Service};
use lnk_models::spend::Meter;
use lnk_tools::browser::{Browser, BrowserSandbox, Step};
use lnk_tools::web::search::{Found, SearchError, Searcher, provider};

use crate::approvals::Approvals;
use crate::origin::Origins;
use crate::run::LinkCall;

/// Stands for the chat of a command that no turn runs, such as one under `lnk agent exec`.
const NO_CHAT: &str = "background";

pub struct Web {
    pub browser: Arc<Browser>,
    layout: Layout,
    agent: Agent,
    settings: Settings,
    calls: OwnCalls,
}

impl Web {
    pub fn new(
        sandboxer: &Sandboxer,
        agent: &Agent,
        settings: &Settings,
        meter: &Arc<Meter>,
        approvals: &Arc<Approvals>,
        activity: &Recorder,
    ) -> Self {
        let approvals = Arc::clone(approvals);
        Self {
            browser: Browser::new(BrowserSandbox {
                sandboxer: sandboxer.clone(),
                agent: agent.clone(),
                settings: settings.clone(),
                asker: Arc::new(move |host| Box::pin(Arc::clone(&approvals).ask_about_host(host))),
                activity: activity.clone(),
            }),
            layout: sandboxer.layout.clone(),
            agent: agent.clone(),
            settings: settings.clone(),
            calls: OwnCalls::new(&sandboxer.layout, agent, settings, meter),
        }
    }

    pub async fn browse(&self, callers: &[ChatKey], step: Step) -> Result<String, Report> {
        Ok(self.browser.run(caller(callers), step).await?)
    }

    pub async fn search(&self, callers: &[ChatKey], query: &str) -> Result<String, Report> {
        let config = self.settings.current();
        let found = match Searcher::choose(&self.layout, &self.agent, &config, query)? {
            Searcher::Service(service) => service.search(query).await?,
            Searcher::Provider => {
                self.search_at_provider(&caller(callers).unwrap_or(NO_CHAT.into()), query)
                    .await?
            }
        };
        Ok(found.print())
    }

    async fn search_at_provider(&self, chat: &str, query: &str) -> Result<Found, Report> {
        let offering = self.calls.find(Service::Search, None).await?;
        let offering = offering.ok_or(SearchError::Unavailable)?;
        let request =
            provider::request(&offering.provider, offering.dialect, &offering.model, query);
        let (endpoint, body) = request.ok_or(SearchError::Unavailable)?;
        let call = OwnCall {
            chat,
            endpoint,
            content_type: "application/json",
            body: body.to_string().into(),
            units: 1.0,
            max_input: provider::MAX_INPUT_TOKENS,
            max_output: provider::MAX_OUTPUT_TOKENS,
        };
        let answer = offering.call(call).await?;
        Ok(provider::results(offering.dialect, &answer)?)
    }
}

/// The chats from which a request may have come. It reads the journal.
pub fn calling_chats(origins: &Origins) -> Result<Vec<ChatKey>, Report> {
    let mut turns = origins.callers(LinkCall::Any);
    let mut chats = BTreeSet::new();
    // A script or a background task can run `link` without a tool call saying so.
    if turns.is_empty() {
        turns = origins.queue.running()?;
        if let Ok(run) = origins.harness.phase().run() {
            chats.extend(run.background.working_chats());
        }
    }
    chats.extend(turns.into_iter().map(|turn| turn.chat));
    Ok(Vec::from_iter(chats))
}

/// `None` if it could be any of several, for a wrong guess would take another chat's tab.
fn caller(callers: &[ChatKey]) -> Option<String> {
    match callers {
        [] => Some(NO_CHAT.into()),
        [chat] => Some(chat.to_string()),
        _ => None,
    }
}
