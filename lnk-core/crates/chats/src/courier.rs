//! Emptying the outbox: each chat's letters in order, each part until the service has taken it.

use std::collections::HashMap;

use lnk_agent::journal::{Content, JournalError, OutboxItem};
use lnk_agent::{ChatKey, Report};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::line::Line;
use super::service::{Address, Fault, File, Messenger, Result};
use super::text::Rich;
use super::{Backoff, FIRST_WAIT, files};
use crate::ServiceExt;

/// A longer answer goes as a file, rather than as dozens of messages.
const MAX_TEXT_BYTES: usize = 128 << 10;

pub struct OutboxSender<'a> {
    pub line: &'a Line,
    pub messenger: &'a dyn Messenger,
}

/// Why a chat's letters wait. The other chats' do not.
struct Hold {
    until: Instant,
    backoff: Backoff,
    reason: Report,
}

impl OutboxSender<'_> {
    /// Returns once `closing` has come, and all that can go at once has gone.
    pub async fn run(&self, closing: &CancellationToken) {
        let mut holds = HashMap::new();
        loop {
            let delivered = self.round(&mut holds).await;
            self.line.health.lock().delivery_error =
                holds.values().next().map(|hold| hold.reason.clone());
            let wake = match delivered {
                Ok(true) => continue,
                _ if closing.is_cancelled() => return,
                Ok(false) => holds.values().map(|hold| hold.until).min(),
                Err(fault) => {
                    tracing::error!("{}", Report::from(fault).message);
                    Some(Instant::now() + FIRST_WAIT)
                }
            };
            tokio::select! {
                () = self.line.mail.notified() => {}
                () = closing.cancelled() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
        }
    }

    /// Tries each chat's first letter, and returns whether any went.
    async fn round(&self, holds: &mut HashMap<ChatKey, Hold>) -> Result<bool> {
        let line = self.line;
        let letters = line.journal.first_letters(&line.service.to_string())?;
        let letters = Vec::from_iter(
            letters
                .into_iter()
                .filter_map(|letter| Some((line.address(&letter.chat)?, letter))),
        );
        holds.retain(|chat, _| letters.iter().any(|(_, letter)| letter.chat == *chat));
        let mut delivered = false;
        for (to, letter) in letters {
            if holds
                .get(&letter.chat)
                .is_some_and(|hold| hold.until > Instant::now())
            {
                continue;
            }
            let mut backoff = holds
                .remove(&letter.chat)
                .map(|hold| hold.backoff)
                .unwrap_or_default();
            match self.deliver(&to, &letter).await {
                Ok(()) => {
                    until_recorded(|| line.journal.delivered(letter.id)).await;
                    delivered = true;
                }
                Err(fault) => {
                    let until = Instant::now() + backoff.after(&fault);
                    let reason = Report::from(fault);
                    tracing::warn!("cannot yet deliver to {}: {}", letter.chat, reason.message);
                    holds.insert(
                        letter.chat,
                        Hold {
                            until,
                            backoff,
                            reason,
                        },
                    );
                }
            }
        }
        Ok(delivered)
    }

    async fn deliver(&self, to: &Address, letter: &OutboxItem) -> Result<()> {
        let profile = self.line.service.profile();
        let (name, file) = match &letter.content {
            Content::Text(text) if text.len() <= MAX_TEXT_BYTES => {
                return self.send_text(to, letter, text).await;
            }
            Content::Text(text) => (
                "the answer",
                Ok(File {
                    name: "answer.md".into(),
                    bytes: text.clone().into(),
                }),
            ),
            Content::File(path) => (
                path.as_str(),
                files::read(&self.line.agent, path, profile.max_upload_bytes),
            ),
        };
        let sent = match file {
            Ok(file) => self.messenger.send_file(to, &file, &letter.nonce).await,
            Err(report) => Err(Fault::Rejected(report)),
        };
        match sent {
            Err(Fault::Rejected(report)) => self.apologise(to, name, &report, &letter.nonce).await,
            sent => sent,
        }
    }

    async fn send_text(&self, to: &Address, letter: &OutboxItem, markdown: &str) -> Result<()> {
        let parts = Rich::from_markdown(markdown).split(self.line.service.profile().fits);
        for (index, part) in (0..).zip(&parts).skip(letter.parts_sent as usize) {
            let nonce = format!("{}-{index}", letter.nonce);
            match self.messenger.send(to, part, &nonce).await {
                Err(Fault::Rejected(_)) => self.send_plainly(to, part, &nonce).await?,
                sent => sent?,
            }
            if index as usize + 1 < parts.len() {
                until_recorded(|| self.line.journal.sent_parts(letter.id, index + 1)).await;
            }
        }
        Ok(())
    }

    async fn send_plainly(&self, to: &Address, part: &Rich, nonce: &str) -> Result<()> {
        for (index, piece) in part
            .unstyled()
            .split(self.line.service.profile().fits)
            .iter()
            .enumerate()
        {
            match self
                .messenger
                .send(to, piece, &format!("{nonce}-{index}"))
                .await
            {
                Err(Fault::Rejected(report)) => {
                    return self
                        .apologise(to, "a part of the answer", &report, nonce)
                        .await;
                }
                sent => sent?,
            }
        }
        Ok(())
    }

    /// What can never be sent must not hold up the chat, nor vanish without a word.
    async fn apologise(&self, to: &Address, what: &str, why: &Report, nonce: &str) -> Result<()> {
        let text =
            lnk_agent::text::excerpt(&format!("Link could not send {what}: {}", why.message), 400);
        tracing::warn!("{}: {text}", self.line.service);
        match self
            .messenger
            .send(to, &Rich::plain(text), &format!("{nonce}!"))
            .await
        {
            Err(Fault::Rejected(_)) => Ok(()),
            sent => sent,
        }
    }
}

/// Notes that something was sent. Going on without the note, as on a full disk, would send it
/// again and again.
async fn until_recorded(record: impl Fn() -> std::result::Result<(), JournalError>) {
    let Err(error) = record() else { return };
    tracing::error!("{}", link_plugin::describe(&error));
    while record().is_err() {
        sleep(FIRST_WAIT).await;
    }
}
