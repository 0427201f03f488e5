//! What a turn needs of its chat's connection: the rest of its message, and a place for its progress.

use std::sync::Arc;
use std::time::Duration;

use lnk_agent::ChatKey;
use lnk_agent::journal::{JournalError, Wait};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::ChatConnections;
use crate::connection::{LiveConnection, Progress, Watched};

/// How long the first part of an album waits for a connection that could bring the rest.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

/// A turn's progress is shown until this is dropped.
pub struct Watch {
    connection: Arc<LiveConnection>,
    turn: i64,
}

impl Drop for Watch {
    /// The turn's outcome wakes the outbox, which then sends the answer before it deletes the draft.
    fn drop(&mut self) {
        self.connection.watched.lock().remove(&self.turn);
    }
}

impl ChatConnections {
    /// Returns once no further part of the message from `source` is expected.
    pub async fn wait_for_rest(&self, chat: &ChatKey, source: &str) -> Result<(), JournalError> {
        let Some((connection, _)) = self.connection_of(chat) else {
            return Ok(());
        };
        let deadline = Instant::now() + CATCH_UP_TIME;
        loop {
            let (was_caught_up, source) = (*connection.is_caught_up.borrow(), source.to_owned());
            let read = move |it: &LiveConnection| it.journal.wait_of(&source);
            let (wait, left) = connection.on_disk(read).await?;
            if !left.is_zero() {
                sleep(left).await;
            } else if wait != Wait::ForRest
                || was_caught_up
                || timeout_at(deadline, connection.caught_up()).await.is_err()
            {
                return Ok(());
            }
        }
    }

    /// Shows that the message from `source` is being answered, until the guard is dropped.
    pub fn show_work(&self, chat: &ChatKey, source: &str) -> Option<DropGuard> {
        let (connection, messenger) = self.connection_of(chat)?;
        let to = connection.address(chat)?;
        let message = source.strip_prefix(&connection.scoped(""))?.to_owned();
        let done = CancellationToken::new();
        let guard = done.clone().drop_guard();
        self.tasks
            .spawn(async move { messenger.show_work(&to, &message, &done).await });
        Some(guard)
    }

    /// Shows in `chat` what `view` gives, as often as the service allows, if the turn takes long.
    /// `view` is told whether only the owner reads the chat.
    pub fn show_progress(
        &self,
        chat: &ChatKey,
        turn: i64,
        view: impl Fn(bool) -> Option<Progress> + Send + Sync + 'static,
    ) -> Option<Watch> {
        let (connection, _) = self.connection_of(chat)?;
        let to = connection.address(chat)?;
        let is_direct = to.is_direct;
        let watched = Watched {
            chat: chat.clone(),
            to,
            view: Arc::new(move || view(is_direct)),
        };
        connection.watched.lock().insert(turn, watched);
        connection.outbox_changed.notify_one();
        Some(Watch { connection, turn })
    }
}
