//! What a harness sends after its turn has ended.

use std::sync::Arc;
use std::time::Duration;

use lnk_agent::journal::Turn;
use lnk_agent::sync::unblock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::outbound::{Outbound, is_quiet};
use crate::run::{MAX_ANSWER_BYTES, Updates};

/// The text is whole once this long has passed without more.
const PAUSE: Duration = Duration::from_secs(1);

/// Passes it on until the session's next turn begins.
pub async fn forward(
    outbound: Arc<Outbound>,
    stopping: CancellationToken,
    turn: Turn,
    mut updates: Updates,
) {
    let mut next = async || stopping.run_until_cancelled(updates.recv()).await.flatten();
    while let Some(first) = next().await {
        let mut text = first.into_text();
        while text.len() < MAX_ANSWER_BYTES
            && let Ok(Some(update)) = timeout(PAUSE, next()).await
        {
            text += &update.into_text();
        }
        if text.trim().is_empty() || is_quiet(&turn, &text) {
            continue;
        }
        let chat = turn.reply_to.as_ref().unwrap_or(&turn.chat).clone();
        let outbound = Arc::clone(&outbound);
        if let Err(error) = unblock(move || outbound.send_unasked(&chat, text.trim(), &[])).await {
            tracing::warn!("after turn {}: {}", turn.id, error.message);
        }
    }
}
