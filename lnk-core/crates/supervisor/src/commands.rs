//! What the owner types, in any chat: a command of Link's, an answer to its question, or else a
//! message for the agent.

use std::sync::Arc;

use lnk_agent::journal::{Message, Outcome, Purpose};
use lnk_agent::text::count;
use lnk_agent::{ChatKey, Report};
use lnk_chats as chats;
use lnk_chats::Hear;
use strum::{EnumMessage, IntoEnumIterator};
use tokio::sync::{mpsc, oneshot};

use super::keeper::Order;
use super::protocol::{Reply, SlashCommand};
use super::questions::Answer;
use super::queue::{Accepted, check};
use super::storage::with_consequence;
use super::{Phase, Supervisor};

#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::EnumMessage, strum::EnumString)]
#[strum(prefix = "/", serialize_all = "lowercase", ascii_case_insensitive)]
enum Command {
    #[strum(message = "start this chat afresh; memory stays")]
    New,
    #[strum(message = "cancel what is running or waiting here")]
    Stop,
    #[strum(message = "restart the agent, cancelling its running turns")]
    Restart,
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
            Some(Command::Restart) => {
                // Stored first, so that a message that is handed over again restarts nothing.
                let accepted = self.answer_at_once(&message, "Restarting the agent.".into())?;
                self.restart_for(message.chat)?;
                return Ok(accepted);
            }
            Some(Command::Status) => self.describe(&message.chat)?,
            Some(Command::Budget) => {
                let amount = message
                    .text
                    .split_once(char::is_whitespace)
                    .unwrap_or_default()
                    .1;
                lnk_models::spend::budget_command(&self.agent, amount)
            }
            Some(Command::Help) => help(),
            None => match self.answer_question(&message) {
                Some(Answer::Chosen(choice)) => format!("You chose: {choice}."),
                Some(Answer::Ambiguous) => {
                    "Several questions are open, so reply with a number.".into()
                }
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
            let chat = message.chat.clone();
            let stored = match check(&message) {
                Ok(()) => supervisor.hear(message),
                // An error would have the service hand the message over again, which would not help.
                Err(error) => supervisor.answer_at_once(
                    &Message {
                        text: String::new(),
                        ..message
                    },
                    format!("Not answered: {error}."),
                ),
            };
            match stored.map_err(|error| supervisor.storage.explain(error)) {
                Ok(_) => {
                    supervisor.storage.resume(&chat);
                    Ok(())
                }
                Err(cause) => {
                    let later = "Link takes your messages once that has passed";
                    supervisor.warn_of_storage(&chat, &with_consequence(&cause, later));
                    Err(cause)
                }
            }
        });
        self.bridge.refresh(&hear);
    }

    pub fn slash_commands(&self) -> Vec<SlashCommand> {
        let own = Command::iter().map(|command| SlashCommand {
            name: command.to_string().trim_start_matches('/').into(),
            description: command.get_message().unwrap_or_default().into(),
            hint: matches!(command, Command::Budget).then(|| "amount".into()),
        });
        let mut harness = self
            .phase()
            .run()
            .map(|run| run.inbox.commands())
            .unwrap_or_default();
        for command in &mut harness {
            if command.name.parse::<Command>().is_ok() {
                command.name.insert(0, '/');
            }
        }
        own.chain(harness).collect()
    }

    fn answer_question(&self, message: &Message) -> Option<Answer> {
        self.questions.lock().answer(&message.chat, &message.text)
    }

    /// Restarts the harness, and tells `chat` what came of that.
    fn restart_for(self: &Arc<Self>, chat: ChatKey) -> Result<(), Report> {
        for turn in self.running_turns()? {
            self.cancel(turn.id)?;
        }
        let was_down = matches!(self.phase(), Phase::Failed { .. });
        let (answer, begun) = oneshot::channel();
        self.orders.send(Order::Restart(answer)).ok();
        let supervisor = Arc::clone(self);
        tokio::spawn(async move {
            supervisor.refresh_connections();
            begun.await.ok();
            // The keeper itself tells the owner when the agent goes down or comes back.
            let text = match supervisor.settled(|_| {}).await {
                Phase::Ready(_) if !was_down => "The agent has restarted.".into(),
                Phase::Failed { error, .. } if was_down => {
                    format!("The agent still cannot start: {error}")
                }
                _ => return,
            };
            if let Err(error) = supervisor.say(&chat, &text, &[]) {
                tracing::warn!("{}", error.message);
            }
        });
        Ok(())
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
