//! Which chats are being worked through, and who waits for each turn.

use std::collections::{HashMap, HashSet};

use lnk_agent::{ChatKey, Report};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::protocol::Reply;

#[derive(Default)]
pub struct Queues {
    /// The chats that a task is working through.
    pub busy: HashSet<ChatKey>,
    pub tickets: HashMap<i64, Ticket>,
}

impl Queues {
    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Ends the wait of whoever waits in `chat`, or in any chat. Their messages stay queued.
    pub fn dismiss(&mut self, chat: Option<&ChatKey>, why: &Report) {
        for ticket in self.tickets.values_mut() {
            if chat.is_none_or(|chat| *chat == ticket.chat) {
                ticket.tell(Reply::Failed(why.clone()));
                ticket.replies = None;
            }
        }
    }
}

/// The link between a turn and whoever waits for it.
#[derive(Clone)]
pub struct Ticket {
    chat: ChatKey,
    replies: Option<mpsc::UnboundedSender<Reply>>,
    /// When this supervisor learned of the message.
    pub issued: Instant,
    pub cancel: CancellationToken,
}

impl Ticket {
    pub fn new(chat: &ChatKey, replies: Option<mpsc::UnboundedSender<Reply>>) -> Self {
        Self {
            chat: chat.clone(),
            replies,
            issued: Instant::now(),
            cancel: CancellationToken::new(),
        }
    }

    /// Returns whether anybody waits.
    pub fn tell(&self, reply: Reply) -> bool {
        self.replies
            .as_ref()
            .is_some_and(|replies| replies.send(reply).is_ok())
    }
}
