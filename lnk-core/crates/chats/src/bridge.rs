//! An agent's connections, kept up and in line with its settings.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lnk_agent::config::{Connection, Service};
use lnk_agent::journal::{Attachment, Journal};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Layout, Report, Settings};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::courier::OutboxSender;
use super::line::Line;
use super::pairing::Pairing;
use super::service::{Fault, MAX_DOWNLOAD_BYTES, Messenger};
use super::text::Rich;
use super::{Backoff, ConnectionState, ConnectionStatus, Credential, Health, Hear, Vault};
use crate::ServiceExt;

/// A connection that held for this long starts its waits afresh.
const STEADY: Duration = Duration::from_secs(30);
/// How long a stop waits for the last answers to go out.
const LAST_POST: Duration = Duration::from_secs(3);
/// How often a download, or a message that is not stored, is tried.
const TRIES: usize = 5;
/// It fits in one message on every service.
const MAX_NOTICE_CHARS: usize = 900;

pub struct ChatConnections {
    layout: Layout,
    agent: Agent,
    settings: Settings,
    journal: Arc<Journal>,
    links: Shared<BTreeMap<Service, Slot>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

/// A link, or the settings of one and why it could not be made.
type Slot = Result<Link, (Connection, Report)>;

struct Link {
    credential: Credential,
    line: Arc<Line>,
    messenger: Arc<dyn Messenger>,
    _task: AbortOnDropHandle<()>,
}

impl ChatConnections {
    pub fn new(
        layout: &Layout,
        agent: &Agent,
        settings: &Settings,
        journal: &Arc<Journal>,
    ) -> Self {
        Self {
            layout: layout.clone(),
            agent: agent.clone(),
            settings: settings.clone(),
            journal: Arc::clone(journal),
            links: Shared::default(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Takes up what has changed in the settings and tokens, and tries again what has failed.
    pub fn refresh(&self, hear: &Hear) {
        let config = self.settings.current();
        let mut links = self.links.lock();
        let mut before = std::mem::take(&mut *links);
        for (service, settings) in config.connections.clone() {
            let link = self.link(
                service,
                &settings,
                before.remove(&service).and_then(Result::ok),
                hear,
            );
            links.insert(service, link.map_err(|error| (settings, error)));
        }
    }

    /// The owner's direct chat: the one that was last used, if there are several.
    pub fn owner_chat(&self) -> Option<ChatKey> {
        let own = |line: &Arc<Line>| line.chat(line.settings.lock().owner.as_ref()?, None).ok();
        let chats = Vec::from_iter(self.lines().iter().filter_map(own));
        let by_use = self
            .journal
            .chats()
            .unwrap_or_default()
            .into_iter()
            .map(|chat| chat.key);
        by_use
            .chain(chats.clone())
            .find(|chat| chats.contains(chat))
    }

    /// Whether `chat` is the owner's, or in a group that is on.
    pub fn reaches(&self, chat: &ChatKey) -> bool {
        self.lines().iter().any(|line| line.address(chat).is_some())
    }

    /// To be called when the outbox has something new.
    pub fn wake(&self) {
        self.lines().iter().for_each(|line| line.mail.notify_one());
    }

    /// Shows that the message from `source` is being answered, until the guard is dropped.
    pub fn show_work(&self, chat: &ChatKey, source: &str) -> Option<DropGuard> {
        let (line, messenger) = self.carrier(chat)?;
        let (to, message) = (
            line.address(chat)?,
            source
                .strip_prefix(&line.scope)?
                .trim_start_matches(':')
                .to_owned(),
        );
        let done = CancellationToken::new();
        let guard = done.clone().drop_guard();
        self.tasks
            .spawn(async move { messenger.show_work(&to, &message, &done).await });
        Some(guard)
    }

    /// Sends a short notice past the outbox, for when the journal cannot be written.
    pub fn send_unstored(&self, chat: &ChatKey, text: &str) {
        let Some((line, messenger)) = self.carrier(chat) else {
            return;
        };
        let Some(to) = line.address(chat) else { return };
        let notice = Rich::plain(lnk_agent::text::excerpt(text, MAX_NOTICE_CHARS));
        let nonce = hex::encode(rand::random::<[u8; 6]>());
        self.tasks.spawn(async move {
            if let Err(fault) = with_retries(|| messenger.send(&to, &notice, &nonce)).await {
                tracing::warn!("{}: {}", line.service, Report::from(fault).message);
            }
        });
    }

    pub async fn download(
        &self,
        chat: &ChatKey,
        attachment: &Attachment,
    ) -> Result<Vec<u8>, Report> {
        let (_, messenger) = self
            .carrier(chat)
            .ok_or_else(|| Report::new("its service is no longer connected"))?;
        if attachment.size > Some(MAX_DOWNLOAD_BYTES as u64) {
            return Err(Fault::too_large().into());
        }
        Ok(with_retries(|| messenger.download(&attachment.reference)).await?)
    }

    pub fn status(&self) -> Vec<ConnectionStatus> {
        let status = |(service, link): (&Service, &Slot)| {
            let (settings, mut health) = match link {
                Ok(Link { line, .. }) => (line.settings.lock().clone(), line.health.lock().clone()),
                Err((settings, error)) => (
                    settings.clone(),
                    Health {
                        state: ConnectionState::Failed,
                        error: Some(error.clone()),
                        ..Health::default()
                    },
                ),
            };
            health.undelivered = self
                .journal
                .undelivered(&service.to_string())
                .unwrap_or_default();
            ConnectionStatus::new(*service, settings, health)
        };
        self.links.lock().iter().map(status).collect()
    }

    /// Sends what can go at once. The rest waits for the next start.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        timeout(LAST_POST, self.tasks.wait()).await.ok();
        self.links.lock().clear();
    }

    fn lines(&self) -> Vec<Arc<Line>> {
        self.links
            .lock()
            .values()
            .flatten()
            .map(|link| Arc::clone(&link.line))
            .collect()
    }

    fn carrier(&self, chat: &ChatKey) -> Option<(Arc<Line>, Arc<dyn Messenger>)> {
        let links = self.links.lock();
        let link = links.get(&Service::of(chat)?)?.as_ref().ok()?;
        Some((Arc::clone(&link.line), Arc::clone(&link.messenger)))
    }

    fn link(
        &self,
        service: Service,
        settings: &Connection,
        before: Option<Link>,
        hear: &Hear,
    ) -> Result<Link, Report> {
        let vault = Vault::open(&self.layout, &self.agent, service)?;
        let credential = vault.credential()?.ok_or_else(|| {
            Report::new("it has no token").hint(format!("run `lnk agent connect {service}`"))
        })?;
        if let Some(link) = before.filter(|link| {
            link.credential == credential
                && link.line.health.lock().state != ConnectionState::Failed
        }) {
            *link.line.settings.lock() = settings.clone();
            link.line.mail.notify_one();
            return Ok(link);
        }
        let messenger = (service.profile().open)(credential.clone())?;
        let line = Arc::new(Line {
            service,
            scope: format!("{service}:{}", credential.bot.id),
            agent: self.agent.clone(),
            journal: Arc::clone(&self.journal),
            pairing: Pairing::of(&vault),
            hear: Arc::clone(hear),
            settings: Shared::new(settings.clone()),
            health: Shared::new(Health {
                state: ConnectionState::Connecting,
                bot: Some(credential.bot.name.clone()),
                ..Health::default()
            }),
            mail: Notify::new(),
        });
        let task = self.tasks.spawn(carry(
            Arc::clone(&line),
            Arc::clone(&messenger),
            self.closing.clone(),
        ));
        Ok(Link {
            credential,
            line,
            messenger,
            _task: AbortOnDropHandle::new(task),
        })
    }
}

async fn with_retries<T, Attempt>(attempt: impl Fn() -> Attempt) -> Result<T, Fault>
where
    Attempt: Future<Output = Result<T, Fault>>,
{
    let mut backoff = Backoff::default();
    for _ in 1..TRIES {
        let wait = match attempt().await {
            Err(fault @ (Fault::Passing(_) | Fault::RateLimit(_))) => backoff.after(&fault),
            settled => return settled,
        };
        sleep(wait).await;
    }
    attempt().await
}

async fn carry(line: Arc<Line>, messenger: Arc<dyn Messenger>, closing: CancellationToken) {
    let courier = OutboxSender {
        line: &line,
        messenger: &*messenger,
    };
    tokio::select! {
        () = courier.run(&closing) => {}
        never = keep_listening(&line, &*messenger) => match never {},
    }
}

async fn keep_listening(line: &Line, messenger: &dyn Messenger) -> Infallible {
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        let Err(fault) = messenger.listen(line).await;
        if began.elapsed() >= STEADY {
            backoff = Backoff::default();
        }
        let wait = (!matches!(fault, Fault::Fatal(_))).then(|| backoff.after(&fault));
        let error = Report::from(fault);
        tracing::warn!("{}: {}", line.service, error.message);
        {
            let mut health = line.health.lock();
            health.state = wait.map_or(ConnectionState::Failed, |_| ConnectionState::Retrying);
            health.error = Some(error);
        }
        match wait {
            Some(wait) => sleep(wait).await,
            None => std::future::pending().await,
        }
    }
}
