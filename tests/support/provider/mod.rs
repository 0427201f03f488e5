//! A stand-in for the model providers, as strict as they are.
//!
//! It refuses what they refuse, in their words, counts tokens by the request's size, and keeps a
//! prompt cache. It keeps what it is sent, and answers a valid request as a test tells it.

mod api;
mod cache;
mod chat;
mod messages;
mod ollama;
mod picture;
mod prompt;
mod reply;
mod request;
mod responses;
mod server;
mod tests;
mod thinking;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use tokio::sync::Semaphore;

use self::cache::Cache;
pub use self::picture::png;
pub use self::request::Request;
use super::{World, eventually};

pub const KEY: &str = "made-up-key-0123456789";
/// What it says when a test has not told it what to.
pub const DEFAULT_ANSWER: &str = "Noted.";

/// Tokens: fresh input, output, cache reads and cache writes.
pub type Count = [u64; 4];

#[derive(Clone)]
pub enum Answer {
    Text(String),
    /// Calls a tool, which the request must offer. For the Responses API, the name can be
    /// `namespace/name`.
    Tool(&'static str, serde_json::Value),
    /// Streams the text, and ends only once the test calls [`Provider::release`].
    Held(String),
    /// An error with this message, in the API's own form.
    Status(u16, &'static str),
    Redirect(String),
    /// Begins to stream, then reports an error.
    FailsMidway(&'static str),
    /// Begins to stream, then hangs up.
    BreaksOff,
    /// Costs the most that the request can, and ends as [`Answer::Held`] does.
    Greedy,
    /// Exactly this status, these headers and this body.
    Raw(u16, Vec<(&'static str, &'static str)>, String),
    /// A 429 whose `retry-after` is this many seconds.
    RateLimited(u64),
    /// The status by which the API says that it is overloaded.
    Overloaded,
    /// A 200 stream whose first event is an error with this code and message.
    FailsAtOnce(&'static str, &'static str),
    /// Sends nothing, not even a status, until the test calls [`Provider::release`].
    Stalled(String),
    /// The text, cut off by the output limit.
    Cut(String),
    /// The model declines, with this text.
    Refusal(String),
}

impl From<&str> for Answer {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// What the model behind every name can do.
#[derive(Clone, Copy)]
pub struct Model {
    /// In tokens, of about four bytes each.
    pub window: u64,
    pub max_output: u64,
    pub sees_pictures: bool,
    /// On the Messages API, it thinks before each answer, and binds its thinking to the prompt.
    pub thinks: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            window: 1_000_000,
            max_output: 128_000,
            sees_pictures: true,
            thinks: false,
        }
    }
}

type Rule = Box<dyn Fn(&Request) -> Option<Answer> + Send>;

#[derive(Default)]
struct State {
    model: Model,
    rule: Option<Rule>,
    script: VecDeque<Answer>,
    requests: Vec<Request>,
    probes: Vec<Request>,
    cache: Cache,
}

struct Shared {
    /// A local server takes no key, ignores fields that it does not know, and has no cache.
    is_local: bool,
    state: Mutex<State>,
    releases: Semaphore,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub struct Provider {
    pub url: String,
    shared: ShownOnFailure,
}

/// Prints the provider's complaints with a failed test, since a harness may swallow them.
struct ShownOnFailure(Arc<Shared>);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (number, request) in self.0.state().requests.iter().enumerate() {
                if let Some(complaint) = &request.complaint {
                    println!("--- request {number}, to {}: {complaint}", request.path);
                }
            }
        }
    }
}

impl Provider {
    pub fn start() -> Self {
        Self::serve(false, |router| router)
    }

    /// A local server: it takes no key, and `extend` gives it the pages that describe it.
    pub fn local(extend: impl FnOnce(Router) -> Router) -> Self {
        Self::serve(true, extend)
    }

    fn serve(is_local: bool, extend: impl FnOnce(Router) -> Router) -> Self {
        let shared = Arc::new(Shared {
            is_local,
            state: Mutex::default(),
            releases: Semaphore::new(0),
        });
        let router = Router::new().fallback(server::respond);
        let router = extend(router.with_state(Arc::clone(&shared)));
        Self {
            url: super::serve(router.layer(DefaultBodyLimit::disable())),
            shared: ShownOnFailure(shared),
        }
    }

    /// Starts a provider, and makes it every provider of `world`.
    pub fn for_world(world: &mut World) -> Self {
        let provider = Self::start();
        for name in ["ANTHROPIC", "OPENAI", "OPENROUTER"] {
            world.env.push((format!("{name}_API_KEY"), KEY.into()));
            world
                .env
                .push((format!("{name}_BASE_URL"), provider.url.clone().into()));
        }
        provider
    }

    pub fn serves(&self, model: Model) {
        self.state().model = model;
    }

    /// The answers to the next valid calls that turns make.
    pub fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        self.state().script.extend(answers);
    }

    /// Asks `rule` about each valid call, a harness's side calls too, before the script.
    pub fn answers_by(&self, rule: impl Fn(&Request) -> Option<Answer> + Send + 'static) {
        self.state().rule = Some(Box::new(rule));
    }

    /// Moves on the clock by which its cache expires.
    pub fn advance(&self, time: Duration) {
        self.state().cache.advance(time);
    }

    /// What it has counted for all the answers that it began.
    pub fn counted(&self) -> Count {
        let counts = Vec::from_iter(self.state().requests.iter().map(|request| request.count));
        std::array::from_fn(|kind| counts.iter().map(|count| count[kind]).sum())
    }

    pub fn release(&self) {
        self.shared.0.releases.add_permits(1);
    }

    pub fn calls(&self) -> usize {
        self.state().requests.len()
    }

    /// All but the probes.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// The free requests without a body, by which a key or an address is checked.
    pub fn probes(&self) -> Vec<Request> {
        self.state().probes.clone()
    }

    /// The last request that a turn made.
    pub fn last(&self) -> Request {
        let last = self
            .state()
            .requests
            .iter()
            .rfind(|it| it.is_turns())
            .cloned();
        last.expect("the model was called")
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(&format!("the model is sent {text:?}"), || {
            let state = self.state();
            state.requests.iter().any(|it| it.text().contains(text))
        });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.state()
    }
}
