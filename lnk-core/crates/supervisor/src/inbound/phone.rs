//! What comes from a phone, where several messages can make one turn and buttons answer questions.

use std::sync::Arc;

use lnk_agent::Report;
use lnk_agent::journal::{Message, Part, Purpose};
use lnk_chats::Arrival;

use super::Inbound;
use crate::queue::{Accepted, check};
use crate::storage::with_consequence;

impl Inbound {
    /// After an error, the service hands the message over again.
    pub(super) fn on_phone_message(self: &Arc<Self>, arrival: Arrival) -> Result<(), Report> {
        let chat = arrival.chat().clone();
        let stored = match arrival {
            Arrival::Part(part) => self.on_part(*part).map(drop),
            Arrival::Press(press) => self.on_press(press).map(drop),
            Arrival::Deletion { turn, .. } => self.queue.cancel(turn).map_err(Report::from),
        };
        if let Err(error) = stored {
            let cause = self.outbound.storage.explain(error);
            let later = "Link takes your messages once that has passed";
            self.outbound
                .warn_of_storage(&chat, &with_consequence(&cause, later));
            return Err(cause);
        }
        self.outbound.storage.resume(&chat);
        Ok(())
    }

    fn on_part(self: &Arc<Self>, part: Part) -> Result<Option<Accepted>, Report> {
        let mut message = part.alone();
        if let Err(error) = check(&message) {
            message.text.clear();
            let answer = format!("Not answered: {error}.");
            return self.queue.answer_at_once(&message, answer);
        }
        if !part.is_only_words() {
            return self.accept_part(&part);
        }
        message.text.clone_from(&part.words);
        self.on_message(message, Some(part))
    }

    /// `None` if the part has joined an earlier turn.
    pub(super) fn accept_part(&self, part: &Part) -> Result<Option<Accepted>, Report> {
        match self.journal.add_part(part)? {
            Some(message) => self.queue.accept(&message, Purpose::Prompt),
            None => Ok(None),
        }
    }

    fn on_press(self: &Arc<Self>, mut press: Message) -> Result<Option<Accepted>, Report> {
        let Some((chat, number)) = self.outbound.take_press(&press.text) else {
            press.text = "(a button)".into();
            let answer = "That question is no longer open.".into();
            return self.queue.answer_at_once(&press, answer);
        };
        let answer = Message {
            source: press.source,
            reply_to: Some(chat.clone()),
            ..Message::new(chat, &number.to_string())
        };
        self.on_message(answer, None)
    }
}
