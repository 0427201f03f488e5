//! What the owner types, in any chat: a command of Link's, an answer to its question, or else a
//! message for the agent.

use std::sync::Arc;

use strum::{EnumMessage, IntoEnumIterator};
use tokio::sync::mpsc;

use super::Supervisor;
use super::protocol::Reply;
use super::queue::{Accepted, check};
use crate::chats::{self, Hear};
use crate::journal::{ChatKey, Message, Outcome, Purpose};
use crate::report::Report;
use crate::text::count;

#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::EnumMessage, strum::EnumString)]
#[strum(prefix = "/", serialize_all = "lowercase", ascii_case_insensitive)]
enum Command {
    #[strum(message = "start this chat afresh; memory stays")]
    New,
    #[strum(message = "cancel what is running or waiting here")]
    Stop,
    #[strum(message = "show how the agent is")]
    Status,
    #[strum(message = "show the daily budget, or with an amount set it")]
    Budget,
    // Telegram sends `/start` when a chat is opened.
    #[strum(to_string = "help", serialize = "start", message = "show this")]
    Help,
}

impl Command {
    fn called_by(text: &str) -> Option<Self> {
        text.strip_prefix('/')?
            .split(char::is_whitespace)
            .next()?
            .parse()
            .ok()
    }
}

impl Supervisor {
    /// [`accept`](Self::accept), for the owner's own words.
    pub fn hear(self: &Arc<Self>, mut message: Message) -> Result<Option<Accepted>, Report> {
        if let Some(source) = &message.source
            && self.journal.by_source(source)?.is_some()
        {
            return Ok(None);
        }
        let answer = match Command::called_by(&message.text) {
            Some(Command::New) => return self.enqueue(&message, Purpose::NewThread),
            Some(Command::Stop) => self.stop_chat(&message.chat)?,
            Some(Command::Status) => self.describe(&message.chat)?,
            Some(Command::Budget) => {
                let amount = message
                    .text
                    .split_once(char::is_whitespace)
                    .unwrap_or_default()
                    .1;
                crate::spend::budget_command(&self.agent, amount)
            }
            Some(Command::Help) => help(),
            None => match self.answer_question(&message.chat, &message.text) {
                Some(choice) => format!("You chose: {choice}."),
                None => {
                    // `//status` is the harness's own `/status`.
                    if message
                        .text
                        .strip_prefix('/')
                        .and_then(Command::called_by)
                        .is_some()
                    {
                        message.text.remove(0);
                    }
                    return self.accept(&message);
                }
            },
        };
        self.answer_at_once(&message, answer)
    }

    /// Has the bridge take up the agent's connections as they now are.
    pub fn refresh_connections(self: &Arc<Self>) {
        let supervisor = Arc::downgrade(self);
        let hear: Hear = Arc::new(move |message| {
            let supervisor = supervisor.upgrade().ok_or_else(super::stopping)?;
            // An error here has the service hand the message over again, which would not help.
            match check(&message) {
                Ok(()) => supervisor.hear(message).map(drop),
                Err(error) => supervisor
                    .answer_at_once(
                        &Message {
                            text: String::new(),
                            ..message
                        },
                        format!("Not answered: {error}."),
                    )
                    .map(drop),
            }
        });
        self.bridge.refresh(&hear);
    }

    fn answer_at_once(
        &self,
        message: &Message,
        answer: String,
    ) -> Result<Option<Accepted>, Report> {
        let mut post = chats::post(message.chat.clone(), &answer);
        post.contents.retain(|_| message.reply_to.is_some());
        let stored = self
            .journal
            .say(&post, Some(&message.text), message.source.as_deref())?;
        self.bridge.wake();
        let (sender, replies) = mpsc::unbounded_channel();
        sender.send(Reply::Outcome(Outcome::answered(answer))).ok();
        Ok(stored.map(|id| Accepted { id, replies }))
    }

    fn stop_chat(&self, chat: &ChatKey) -> Result<String, Report> {
        let waiting = self.journal.waiting(chat)?;
        waiting.iter().try_for_each(|id| self.cancel(*id))?;
        Ok(match waiting.len() {
            0 => "Nothing is running here.".into(),
            number => format!("Stopped {}.", count(number, "message")),
        })
    }

    fn describe(&self, chat: &ChatKey) -> Result<String, Report> {
        let status = self.status();
        let mut lines = vec![format!("{} is {}.", status.agent, status.state)];
        lines.extend(status.harness.map(|harness| format!("Harness: {harness}")));
        lines.extend(status.model.map(|model| format!("Model: {model}")));
        lines.push(format!(
            "This chat: {chat}, with {} waiting or running",
            count(self.journal.waiting(chat)?.len(), "message")
        ));
        lines.extend(
            status
                .error
                .map(|error| format!("Last error: {}", error.message)),
        );
        Ok(lines.join("\n"))
    }
}

fn help() -> String {
    let line =
        |command: Command| format!("{command}: {}\n", command.get_message().unwrap_or_default());
    Command::iter().map(line).collect::<String>()
        + "Any other command goes to the harness. For its own /status, write //status."
}
