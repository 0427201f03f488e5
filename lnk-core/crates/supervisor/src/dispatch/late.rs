//! What a harness sends after its turn has ended.

use std::sync::Arc;
use std::time::Duration;

use link_plugin::acp::Peer;
use lnk_agent::sync::unblock;
use tokio::time::timeout;

use super::Dispatcher;
use crate::outbound::is_silent;
use crate::run::{MAX_ANSWER_BYTES, Origin, Update, Updates};

/// The text is whole once this long has passed without more.
const PAUSE: Duration = Duration::from_secs(1);

impl Dispatcher {
    /// Passes it on until the session's next turn begins.
    pub(super) async fn forward_late(
        self: Arc<Self>,
        plugin: Peer,
        origin: Origin,
        mut updates: Updates,
    ) {
        let (stopping, mut text) = (&self.harness.stopping, String::new());
        loop {
            let next = stopping.run_until_cancelled(updates.recv());
            let update = if text.is_empty() {
                Ok(next.await)
            } else {
                timeout(PAUSE, next).await
            };
            let update = update.map(Option::flatten);
            let is_under_way = matches!(update, Ok(Some(Update::Text(_) | Update::Other)));
            if !is_under_way || text.len() >= MAX_ANSWER_BYTES {
                self.send_late(&origin, std::mem::take(&mut text)).await;
            }
            match update {
                Ok(None) => return,
                // Dropping a request declines it.
                Ok(Some(Update::Request(_))) if self.is_stopped(&origin) => {}
                Ok(Some(Update::Request(request))) => {
                    let asked =
                        (self.approvals).consult(origin.destination(), *request, Duration::MAX);
                    tokio::select! {
                        biased;
                        () = stopping.cancelled() => {}
                        () = plugin.closed() => {}
                        () = asked => {}
                    }
                }
                Ok(Some(update)) => text += &update.into_text(),
                Err(_) => {}
            }
        }
    }

    fn is_stopped(&self, origin: &Origin) -> bool {
        let run = self.harness.phase().run();
        run.is_ok_and(|run| run.background.is_stopped(origin))
    }

    async fn send_late(&self, origin: &Origin, text: String) {
        if self.is_stopped(origin) || is_silent(origin.quiet.as_deref(), &text) {
            return;
        }
        let (outbound, chat) = (Arc::clone(&self.outbound), origin.destination().clone());
        if let Err(error) = unblock(move || outbound.send_unasked(&chat, text.trim(), &[])).await {
            tracing::warn!("after a turn in {}: {}", origin.chat, error.message);
        }
    }
}
