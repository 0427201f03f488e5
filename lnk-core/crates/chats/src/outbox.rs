//! Emptying the outbox: each chat's messages in order, each part until the service has taken it.

use std::collections::HashMap;
use std::sync::Arc;

use lnk_agent::journal::{Button, Content, Journal, JournalError, OutboxItem};
use lnk_agent::{ChatKey, Report};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::connection::LiveConnection;
use crate::drafts::Drafts;
use crate::error::{Fault, Result};
use crate::files;
use crate::message::{ChatAddress, File};
use crate::messenger::Messenger;
use crate::retry::{Backoff, FIRST_WAIT};
use crate::services::ServiceExt;
use crate::status::ConnectionState;
use crate::text::Rich;

/// A longer answer goes as a file, rather than as dozens of messages.
const MAX_TEXT_BYTES: usize = 128 << 10;
/// After this many failures of a file while the connection works, the chat goes on without it.
const MAX_FILE_TRIES: u32 = 5;

pub struct OutboxSender<'a> {
    pub connection: &'a Arc<LiveConnection>,
    pub messenger: &'a dyn Messenger,
}

/// Why a chat's messages wait. The other chats' do not.
struct Hold {
    until: Instant,
    backoff: Backoff,
    reason: Report,
    /// How often its first item has failed while the connection worked.
    failures: u32,
}

impl OutboxSender<'_> {
    /// Returns once `closing` has come, and all that can go at once has gone.
    pub async fn run(&self, closing: &CancellationToken) {
        let mut holds = HashMap::new();
        let mut drafts = Drafts::open(self.connection, self.messenger).await;
        loop {
            // Read first, since a last message may be stored during the round.
            let is_closing = closing.is_cancelled();
            let delivered = self.round(&mut holds, &drafts).await;
            let reason = holds.values().next().map(|hold| hold.reason.clone());
            self.connection.health.lock().delivery_error = reason;
            let wake = match delivered {
                Ok(true) => continue,
                // Here, and not in a task of their own, so that no draft overtakes an answer.
                Ok(false) => match drafts.step(|chat| holds.contains_key(chat)).await {
                    Some(due) if due <= Instant::now() => continue,
                    _ if is_closing => return,
                    due => holds.values().map(|hold| hold.until).chain(due).min(),
                },
                Err(_) if is_closing => return,
                Err(fault) => {
                    tracing::error!("{}", Report::from(fault).message);
                    Some(Instant::now() + FIRST_WAIT)
                }
            };
            tokio::select! {
                () = self.connection.outbox_changed.notified() => {}
                () = closing.cancelled() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
        }
    }

    /// Tries each chat's first item, and returns whether any went.
    async fn round(&self, holds: &mut HashMap<ChatKey, Hold>, drafts: &Drafts<'_>) -> Result<bool> {
        let connection = self.connection;
        let read = |it: &LiveConnection| it.journal.outbox_heads(&it.service.to_string());
        let items = connection.on_disk(read).await?;
        let addressed = |item: OutboxItem| Some((connection.address(&item.chat)?, item));
        let items = Vec::from_iter(items.into_iter().filter_map(addressed));
        holds.retain(|chat, _| items.iter().any(|(_, item)| item.chat == *chat));
        let mut delivered = false;
        for (to, item) in items {
            if holds
                .get(&item.chat)
                .is_some_and(|hold| hold.until > Instant::now())
            {
                continue;
            }
            let (mut backoff, failures) = holds
                .remove(&item.chat)
                .map(|hold| (hold.backoff, hold.failures))
                .unwrap_or_default();
            let outcome = match drafts.pause_in(&item.chat) {
                Some(wait) => Err(Fault::RateLimit(wait)),
                None => self.deliver(&to, &item, failures).await,
            };
            match outcome {
                Ok(()) => {
                    self.record(move |journal| journal.delivered(item.id)).await;
                    delivered = true;
                }
                Err(fault) => {
                    let until = Instant::now() + backoff.after(&fault);
                    let counts = matches!(fault, Fault::Passing(_))
                        && connection.health.lock().state == ConnectionState::Connected;
                    let reason = Report::from(fault);
                    tracing::warn!("cannot yet deliver to {}: {}", item.chat, reason.message);
                    let hold = Hold {
                        until,
                        backoff,
                        reason,
                        failures: failures + u32::from(counts),
                    };
                    holds.insert(item.chat, hold);
                }
            }
        }
        Ok(delivered)
    }

    async fn deliver(&self, to: &ChatAddress, item: &OutboxItem, failures: u32) -> Result<()> {
        let limit = self.connection.service.profile().max_upload_bytes;
        let (name, file) = match &item.content {
            Content::Text(text) if text.len() <= MAX_TEXT_BYTES => {
                return self.send_text(to, item, text, &[]).await;
            }
            Content::Question(text, buttons) if text.len() <= MAX_TEXT_BYTES => {
                return self.send_text(to, item, text, buttons).await;
            }
            Content::Text(text) | Content::Question(text, _) => (
                "the answer",
                Ok(File {
                    name: "answer.md".into(),
                    bytes: text.clone().into(),
                }),
            ),
            Content::File(name) => {
                let path = name.clone();
                let read = move |it: &LiveConnection| files::read(&it.agent, &path, limit);
                (name.as_str(), self.connection.on_disk(read).await)
            }
        };
        let sent = match file {
            Ok(file) => self.messenger.send_file(to, &file, &item.nonce).await,
            Err(report) => Err(Fault::Rejected(report)),
        };
        // If the chat takes no text either, the file is not at fault, and is tried again.
        let why = match sent {
            Err(Fault::Rejected(report) | Fault::Barred(report)) => report,
            Err(Fault::Passing(report)) if failures + 1 >= MAX_FILE_TRIES => report,
            sent => return sent,
        };
        self.report_unsent(to, name, &why, &item.nonce).await
    }

    async fn send_text(
        &self,
        to: &ChatAddress,
        item: &OutboxItem,
        markdown: &str,
        buttons: &[Button],
    ) -> Result<()> {
        let parts = Rich::from_markdown(markdown).split(self.connection.service.profile().fits);
        for (index, part) in (0..).zip(&parts).skip(item.parts_sent as usize) {
            let nonce = format!("{}-{index}", item.nonce);
            let is_last = index as usize + 1 == parts.len();
            let buttons = if is_last { buttons } else { &[] };
            match self.messenger.send(to, part, buttons, &nonce).await {
                Err(Fault::Rejected(_)) => self.send_plainly(to, part, &nonce).await?,
                sent => sent?,
            }
            if !is_last {
                let id = item.id;
                self.record(move |journal| journal.sent_parts(id, index + 1))
                    .await;
            }
        }
        Ok(())
    }

    async fn send_plainly(&self, to: &ChatAddress, part: &Rich, nonce: &str) -> Result<()> {
        let fits = self.connection.service.profile().fits;
        for (index, piece) in part.unstyled().split(fits).iter().enumerate() {
            let piece_nonce = format!("{nonce}-{index}");
            match self.messenger.send(to, piece, &[], &piece_nonce).await {
                Err(Fault::Rejected(report)) => {
                    let what = "a part of the answer";
                    return self.report_unsent(to, what, &report, nonce).await;
                }
                sent => sent?,
            }
        }
        Ok(())
    }

    /// What can never be sent must not hold up the chat, nor vanish without a word.
    async fn report_unsent(
        &self,
        to: &ChatAddress,
        what: &str,
        why: &Report,
        nonce: &str,
    ) -> Result<()> {
        let text =
            lnk_agent::text::excerpt(&format!("Link could not send {what}: {}", why.message), 400);
        tracing::warn!("{}: {text}", self.connection.service);
        let nonce = format!("{nonce}!");
        match self
            .messenger
            .send(to, &Rich::plain(text), &[], &nonce)
            .await
        {
            Err(Fault::Rejected(_)) => Ok(()),
            sent => sent,
        }
    }

    /// Notes that something was sent. Going on without the note, as on a full disk, would send it
    /// again and again.
    async fn record(
        &self,
        write: impl Fn(&Journal) -> Result<(), JournalError> + Copy + Send + Sync + 'static,
    ) {
        let attempt = || self.connection.on_disk(move |it| write(&it.journal));
        let Err(error) = attempt().await else { return };
        tracing::error!("{}", link_plugin::describe(&error));
        while attempt().await.is_err() {
            sleep(FIRST_WAIT).await;
        }
    }
}
