//! An agent's connections, kept up and in step with its settings.

mod turns;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use lnk_agent::config::{Connection, Service};
use lnk_agent::journal::{Attachment, Journal};
use lnk_agent::sync::Shared;
use lnk_agent::{Agent, ChatKey, Layout, Report, Settings};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::turns::Watch;
use crate::connection::LiveConnection;
use crate::credential::{Credential, Vault};
use crate::error::{ChatError, Fault};
use crate::habits::MenuEntry;
use crate::inbound::{Inbound, OnMessage};
use crate::message::MAX_DOWNLOAD_BYTES;
use crate::messenger::Messenger;
use crate::outbox::OutboxSender;
use crate::pairing::Pairing;
use crate::retry::{Backoff, with_retries};
use crate::services::ServiceExt;
use crate::status::{ConnectionState, ConnectionStatus, Health};
use crate::text::Rich;

/// A connection that held for this long starts its waits afresh.
const STEADY: Duration = Duration::from_secs(30);
/// How long a stop waits for the last answers to go out.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// It fits in one message on every service.
const MAX_NOTICE_CHARS: usize = 900;

pub struct ChatConnections {
    layout: Layout,
    agent: Agent,
    settings: Settings,
    journal: Arc<Journal>,
    slots: Shared<BTreeMap<Service, Slot>>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

/// A running connection, or the settings of one and why it could not be made.
type Slot = Result<Running, (Connection, Report)>;

struct Running {
    credential: Credential,
    connection: Arc<LiveConnection>,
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
            slots: Shared::default(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Takes up what has changed in the settings and tokens, and tries again what has failed.
    pub fn refresh(&self, on_message: &OnMessage, menu: &[MenuEntry]) {
        let mut slots = self.slots.lock();
        let config = self.settings.current();
        let mut before = std::mem::take(&mut *slots);
        for (service, settings) in config.connections.clone() {
            let before = before.remove(&service).and_then(Result::ok);
            let running = self.start(service, &settings, before, on_message, menu);
            slots.insert(service, running.map_err(|error| (settings, error)));
        }
    }

    /// The owner's direct chat: the one that was last used, if there are several.
    pub fn owner_chat(&self) -> Option<ChatKey> {
        let chats = Vec::from_iter(self.connections().iter().filter_map(|it| it.owner_chat()));
        let by_use = self.journal.chats().unwrap_or_default().into_iter();
        let mut candidates = by_use.map(|chat| chat.key).chain(chats.clone());
        candidates.find(|chat| chats.contains(chat))
    }

    /// Whether `chat` is the owner's, or in a group that is on.
    pub fn reaches(&self, chat: &ChatKey) -> bool {
        self.connections()
            .iter()
            .any(|it| it.address(chat).is_some())
    }

    /// Whether `chat` is one that only the owner reads.
    pub fn is_direct(&self, chat: &ChatKey) -> bool {
        let connections = self.connections();
        let mut addresses = connections.iter().filter_map(|it| it.address(chat));
        addresses.any(|it| it.is_direct)
    }

    /// To be called when the outbox has something new.
    pub fn wake(&self) {
        for connection in self.connections() {
            connection.outbox_changed.notify_one();
        }
    }

    /// Sends a short notice past the outbox, for when the journal cannot be written.
    pub fn send_unstored(&self, chat: &ChatKey, text: &str) {
        let Some((connection, messenger)) = self.connection_of(chat) else {
            return;
        };
        let Some(to) = connection.address(chat) else {
            return;
        };
        let notice = Rich::plain(lnk_agent::text::excerpt(text, MAX_NOTICE_CHARS));
        let nonce = hex::encode(rand::random::<[u8; 6]>());
        self.tasks.spawn(async move {
            if let Err(fault) = with_retries(|| messenger.send(&to, &notice, &[], &nonce)).await {
                tracing::warn!("{}: {}", connection.service, Report::from(fault).message);
            }
        });
    }

    pub async fn download(
        &self,
        chat: &ChatKey,
        attachment: &Attachment,
    ) -> Result<Vec<u8>, Report> {
        let (_, messenger) = self.connection_of(chat).ok_or(ChatError::Disconnected)?;
        if attachment.size > Some(MAX_DOWNLOAD_BYTES as u64) {
            return Err(Fault::too_large().into());
        }
        Ok(with_retries(|| messenger.download(&attachment.reference)).await?)
    }

    pub fn status(&self) -> Vec<ConnectionStatus> {
        let status = |(service, slot): (&Service, &Slot)| {
            let (settings, health) = match slot {
                Ok(Running { connection: it, .. }) => {
                    (it.settings.lock().clone(), it.health.lock().clone())
                }
                Err((settings, error)) => {
                    let health = Health {
                        state: ConnectionState::Failed,
                        error: Some(error.clone()),
                        ..Health::default()
                    };
                    (settings.clone(), health)
                }
            };
            ConnectionStatus::new(*service, settings, health)
        };
        let mut all = Vec::from_iter(self.slots.lock().iter().map(status));
        for status in &mut all {
            let undelivered = self.journal.undelivered(&status.service.to_string());
            status.health.undelivered = undelivered.unwrap_or_default();
        }
        all
    }

    /// Sends what can go at once. The rest waits for the next start.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        timeout(CLOSE_TIMEOUT, self.tasks.wait()).await.ok();
        self.slots.lock().clear();
    }

    fn connections(&self) -> Vec<Arc<LiveConnection>> {
        self.slots
            .lock()
            .values()
            .flatten()
            .map(|running| Arc::clone(&running.connection))
            .collect()
    }

    fn connection_of(&self, chat: &ChatKey) -> Option<(Arc<LiveConnection>, Arc<dyn Messenger>)> {
        let slots = self.slots.lock();
        let running = slots.get(&Service::of(chat)?)?.as_ref().ok()?;
        Some((
            Arc::clone(&running.connection),
            Arc::clone(&running.messenger),
        ))
    }

    /// Keeps the connection that ran `before`, if it works and has the same token.
    fn start(
        &self,
        service: Service,
        settings: &Connection,
        before: Option<Running>,
        on_message: &OnMessage,
        menu: &[MenuEntry],
    ) -> Result<Running, Report> {
        let vault = Vault::open(&self.layout, &self.agent, service)?;
        let credential = vault.credential()?.ok_or(ChatError::NoToken(service))?;
        if let Some(running) = before.filter(|running| {
            running.credential == credential
                && running.connection.health.lock().state != ConnectionState::Failed
        }) {
            // Read again under the connection's lock: it may have paired meanwhile.
            let mut own = running.connection.settings.lock();
            let config = self.settings.current();
            own.clone_from(config.connections.get(&service).unwrap_or(settings));
            drop(own);
            running.connection.outbox_changed.notify_one();
            return Ok(running);
        }
        let messenger = (service.profile().open)(credential.clone())?;
        let connection = Arc::new(LiveConnection {
            service,
            scope: format!("{service}:{}", credential.bot.id),
            agent: self.agent.clone(),
            journal: Arc::clone(&self.journal),
            settings: Shared::new(settings.clone()),
            health: Shared::new(Health {
                state: ConnectionState::Connecting,
                bot: Some(credential.bot.name.clone()),
                ..Health::default()
            }),
            outbox_changed: Notify::new(),
            sending: service.profile().sending,
            is_caught_up: watch::Sender::new(false),
            watched: Shared::default(),
        });
        let inbound = Inbound {
            connection: Arc::clone(&connection),
            pairing: Pairing::of(&vault),
            on_message: Arc::clone(on_message),
        };
        let closing = self.closing.clone();
        let running = run(inbound, Arc::clone(&messenger), menu.into(), closing);
        let task = self.tasks.spawn(running);
        Ok(Running {
            credential,
            connection,
            messenger,
            _task: AbortOnDropHandle::new(task),
        })
    }
}

async fn run(
    inbound: Inbound,
    messenger: Arc<dyn Messenger>,
    menu: Vec<MenuEntry>,
    closing: CancellationToken,
) {
    let sender = OutboxSender {
        connection: &inbound.connection,
        messenger: &*messenger,
    };
    tokio::select! {
        () = sender.run(&closing) => {}
        (never, ()) = join(keep_listening(&inbound, &*messenger), set_menu(&inbound, &*messenger, &menu)) => match never {},
    }
    messenger.closed().await;
}

/// Once the connection works. Commands can be typed without the menu.
async fn set_menu(inbound: &Inbound, messenger: &dyn Messenger, menu: &[MenuEntry]) {
    let connection = &inbound.connection;
    connection.caught_up().await;
    if let Err(fault) = with_retries(|| messenger.set_menu(menu)).await {
        let why = Report::from(fault).message;
        tracing::warn!("{}: cannot set the menu: {why}", connection.service);
    }
}

async fn keep_listening(inbound: &Inbound, messenger: &dyn Messenger) -> Infallible {
    let (connection, mut backoff) = (&inbound.connection, Backoff::default());
    loop {
        let began = Instant::now();
        let Err(fault) = messenger.listen(inbound).await;
        inbound.catching_up();
        if began.elapsed() >= STEADY {
            backoff = Backoff::default();
        }
        let wait = (!matches!(fault, Fault::Fatal(_))).then(|| backoff.after(&fault));
        let error = Report::from(fault);
        tracing::warn!("{}: {}", connection.service, error.message);
        {
            let mut health = connection.health.lock();
            health.state = wait.map_or(ConnectionState::Failed, |_| ConnectionState::Retrying);
            health.error = Some(error);
        }
        match wait {
            Some(wait) => sleep(wait).await,
            None => std::future::pending().await,
        }
    }
}
