//! Which hosts the agent's settings, and its owner, let it reach.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared as SharedFuture};
use lnk_agent::activity::Recorder;
use lnk_agent::config::Network;
use lnk_agent::ports::PortRegistry;
use lnk_agent::sync::Shared;
use lnk_agent::{Layout, Settings};
use tokio::time::{Instant, timeout};

use super::error::DialError;
use super::target::Target;

/// How long a request waits for the owner before it is refused. The question stays open.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// How long "once" and "no" hold.
const VERDICT_TIME: Duration = Duration::from_secs(600);
const MAX_OPEN_QUESTIONS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Refuse,
}

/// Asks the owner about a host. `None` if no answer comes.
pub type Asker = Arc<dyn Fn(String) -> BoxFuture<'static, Option<Verdict>> + Send + Sync>;

/// What a request may do.
pub(super) enum Decision {
    /// Reach its target, if that is public.
    Public,
    /// Reach this, wherever it is.
    Local(Target),
}

type Question = SharedFuture<BoxFuture<'static, Option<(Verdict, Instant)>>>;

pub struct Rules {
    /// `None` for a sandbox without network.
    settings: Option<Settings>,
    ports: PortRegistry,
    asker: Option<Asker>,
    questions: Shared<HashMap<String, Question>>,
    pub(super) activity: Recorder,
}

impl Rules {
    /// Rules that change with `settings`. Without any, the sandbox has no network.
    pub fn new(layout: &Layout, settings: Option<Settings>, asker: Option<Asker>) -> Self {
        Self {
            settings,
            ports: PortRegistry::of(layout),
            asker,
            questions: Shared::default(),
            activity: Recorder::default(),
        }
    }

    /// Has the proxy tell `activity` of each host that it is asked for.
    pub fn recorded_in(self, activity: &Recorder) -> Self {
        let activity = activity.clone();
        Self { activity, ..self }
    }

    /// Comes before any lookup, since a name alone can carry data out.
    pub(super) async fn check(&self, target: &Target) -> Result<Decision, DialError> {
        let config = self
            .settings
            .as_ref()
            .map(Settings::current)
            .filter(|config| config.network != Network::None)
            .ok_or(DialError::NoNetwork)?;
        let asked = target.to_string();
        if let Some(local) = config
            .local_hosts
            .iter()
            .find(|local| local.as_str() == asked || local.as_seen_inside() == asked)
        {
            return Ok(Decision::Local(Target::of(
                &local.as_str().parse().map_err(|_| DialError::BadTarget)?,
            )?));
        }
        target.refuse_if_plainly_local()?;
        let host = target.host();
        if config.network == Network::Public
            || config.hosts.iter().any(|pattern| pattern.matches(&host))
        {
            return Ok(Decision::Public);
        }
        match timeout(
            ANSWER_TIMEOUT,
            self.question(host).ok_or(DialError::NotListed)?,
        )
        .await
        {
            Ok(Some((Verdict::Allow, _))) => Ok(Decision::Public),
            Ok(Some((Verdict::Refuse, _))) => Err(DialError::OwnerRefused),
            Ok(None) => Err(DialError::NotListed),
            Err(_) => Err(DialError::OwnerAsked),
        }
    }

    /// No setting opens the dashboard.
    pub(super) fn check_local(&self, address: &SocketAddr) -> Result<(), DialError> {
        let ip = address.ip().to_canonical();
        if (ip.is_loopback() || ip.is_unspecified()) && self.ports.has_dashboard(address.port())? {
            return Err(DialError::Dashboard);
        }
        Ok(())
    }

    /// The open or lately answered question about `host`, or a new one.
    fn question(&self, host: String) -> Option<Question> {
        let mut questions = self.questions.lock();
        questions.retain(|_, question| {
            question
                .peek()
                .is_none_or(|answer| answer.is_some_and(|(_, at)| at.elapsed() < VERDICT_TIME))
        });
        if !questions.contains_key(&host) {
            let open = questions
                .values()
                .filter(|question| question.peek().is_none())
                .count();
            // A name that the owner is shown must not be able to pass for anything else.
            let is_plain = host.len() <= 253
                && host
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
            let answer = self
                .asker
                .as_ref()
                .filter(|_| is_plain && open < MAX_OPEN_QUESTIONS)?(
                host.clone()
            );
            let question = answer
                .map(|verdict| Some((verdict?, Instant::now())))
                .boxed()
                .shared();
            tokio::spawn(question.clone());
            questions.insert(host.clone(), question);
        }
        questions.get(&host).cloned()
    }
}
