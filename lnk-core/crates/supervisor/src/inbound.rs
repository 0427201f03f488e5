//! What the owner types, in any chat: a command of Link's, an answer to its question, or else a
//! message for the agent.

mod activity;
mod phone;

use std::sync::Arc;

use lnk_agent::journal::{Journal, Message, Part, Purpose};
use lnk_agent::text::count;
use lnk_agent::{Agent, ChatKey, Report, Settings};
use lnk_chats::{MenuEntry, OnMessage};
use strum::{EnumMessage, IntoEnumIterator};

use crate::approvals::{Answer, Approvals};
use crate::harness::{HarnessHandle, NotReady, Order, Phase};
use crate::model_command::ModelCommand;
use crate::outbound::Outbound;
use crate::protocol::SlashCommand;
use crate::queue::{Accepted, MessageError, TurnQueue, check};
use crate::status::StatusReporter;
use crate::storage::with_consequence;
use crate::threads;

#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::EnumMessage, strum::EnumString)]
#[strum(prefix = "/", serialize_all = "lowercase", ascii_case_insensitive)]
enum Command {
    #[strum(message = "start this chat afresh; memory stays")]
    New,
    #[strum(message = "cancel what is running or waiting here")]
    Stop,
    #[strum(message = "take back a turn's changes to the files, after asking")]
    Undo,
    #[strum(message = "restart the agent, cancelling its running turns")]
    Restart,
    #[strum(message = "show how the agent is")]
    Status,
    #[strum(message = "show what the agent did in its last turns")]
    Activity,
    #[strum(message = "show the daily budget, or with an amount set it")]
    Budget,
    #[strum(message = "show the model, or with a name change it")]
    Model,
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

/// What follows a command.
fn argument(text: &str) -> &str {
    let (_, rest) = text.split_once(char::is_whitespace).unwrap_or_default();
    rest.trim()
}

pub struct Inbound {
    pub agent: Agent,
    pub settings: Settings,
    pub journal: Arc<Journal>,
    pub queue: Arc<TurnQueue>,
    pub harness: Arc<HarnessHandle>,
    pub approvals: Arc<Approvals>,
    pub outbound: Arc<Outbound>,
    pub status: Arc<StatusReporter>,
    pub model: Arc<ModelCommand>,
}

impl Inbound {
    /// Has the chat services take up the agent's connections as they now are.
    pub fn refresh_connections(self: &Arc<Self>) {
        let inbound = Arc::downgrade(self);
        let on_message: OnMessage = Arc::new(move |message| {
            let inbound = inbound.upgrade().ok_or(NotReady::Stopping)?;
            inbound.on_phone_message(message)
        });
        let menu = Vec::from_iter(Self::own_commands().map(|command| MenuEntry {
            name: command.name,
            description: command.description,
            argument: command.hint,
        }));
        self.outbound.chats.refresh(&on_message, &menu);
    }

    pub async fn on_client_message(self: &Arc<Self>, message: Message) -> Result<Accepted, Report> {
        check(&message)?;
        if let Some(chat) = &message.reply_to {
            self.outbound.check_reach(chat)?;
        }
        let stored = match (Command::called_by(&message.text), argument(&message.text)) {
            // Unlike a phone, a client waits for the outcome.
            (Some(Command::Model), name) if !name.is_empty() => {
                let answer = self.model.change(name).await?;
                self.queue.answer_at_once(&message, answer)
            }
            _ => self.on_message(message, None),
        };
        let stored = stored.map_err(|error| {
            let cause = self.outbound.storage.explain(error);
            with_consequence(&cause, "send the message again later")
        })?;
        Ok(stored.ok_or(MessageError::Duplicate)?)
    }

    /// Carries out what was typed at a terminal's question, if it is one of Link's commands, and
    /// returns Link's answer. It does not wait, since the asking turn may be in the way.
    pub fn on_command_at_question(
        self: &Arc<Self>,
        chat: &ChatKey,
        text: &str,
    ) -> Result<Option<String>, Report> {
        if Command::called_by(text).is_none() {
            return Ok(None);
        }
        let stored = self.on_message(Message::new(chat.clone(), text), None)?;
        let id = stored.ok_or(MessageError::Duplicate)?.id;
        Ok(Some(self.journal.turn(id)?.outcome.answer))
    }

    /// `None` if a message with its source has been stored before. From a phone, `message` has
    /// only the owner's own words of `part`.
    fn on_message(
        self: &Arc<Self>,
        mut message: Message,
        part: Option<Part>,
    ) -> Result<Option<Accepted>, Report> {
        if let Some(source) = &message.source
            && self.journal.by_source(source)?.is_some()
        {
            return Ok(None);
        }
        let answer = match Command::called_by(&message.text) {
            Some(Command::New) => return self.queue.accept(&message, Purpose::NewThread),
            Some(Command::Undo) => return self.queue.accept(&message, Purpose::Undo),
            Some(Command::Stop) => self.stop_chat(&message.chat)?,
            Some(Command::Restart) => {
                // Stored first, so that a message that is handed over again restarts nothing.
                let accepted = self
                    .queue
                    .answer_at_once(&message, "Restarting the agent.".into())?;
                self.restart_for(message.chat)?;
                return Ok(accepted);
            }
            Some(Command::Status) => self.describe(&message.chat)?,
            Some(Command::Activity) => self.activity(&message.chat, argument(&message.text)),
            Some(Command::Budget) => {
                let (layout, amount) = (&self.status.sandboxer.layout, argument(&message.text));
                lnk_models::spend::budget_reply(layout, &self.agent, &self.settings, amount)
            }
            Some(Command::Model) if argument(&message.text).is_empty() => self.model.show(),
            Some(Command::Model) => {
                let accepted = self
                    .queue
                    .answer_at_once(&message, "Changing the model.".into())?;
                self.change_model_for(message);
                return Ok(accepted);
            }
            Some(Command::Help) => help(),
            // Files cannot go into an answer.
            None if !message.attachments.is_empty() && part.is_none() => {
                return self.queue.accept(&message, Purpose::Prompt);
            }
            None => match self.approvals.answer(&message.chat, &message.text) {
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
                    return match part {
                        Some(part) => self.accept_part(&Part {
                            words: message.text,
                            ..part
                        }),
                        None => self.queue.accept(&message, Purpose::Prompt),
                    };
                }
            },
        };
        self.queue.answer_at_once(&message, answer)
    }

    fn own_commands() -> impl Iterator<Item = SlashCommand> {
        Command::iter().map(|command| SlashCommand {
            name: command.to_string().trim_start_matches('/').into(),
            description: command.get_message().unwrap_or_default().into(),
            hint: match command {
                Command::Activity => Some("turns".into()),
                Command::Budget => Some("amount".into()),
                Command::Model => Some("model".into()),
                Command::Undo => Some("turn".into()),
                _ => None,
            },
        })
    }

    pub fn slash_commands(&self) -> Vec<SlashCommand> {
        let mut harness = self
            .harness
            .phase()
            .run()
            .map(|run| run.inbox.commands())
            .unwrap_or_default();
        for command in &mut harness {
            if command.name.parse::<Command>().is_ok() {
                command.name.insert(0, '/');
            }
        }
        Self::own_commands().chain(harness).collect()
    }

    /// Restarts the harness, and tells `chat` what came of that.
    fn restart_for(self: &Arc<Self>, chat: ChatKey) -> Result<(), Report> {
        self.cancel_running()?;
        let was_down = matches!(self.harness.phase(), Phase::Failed { .. });
        let (begun, inbound) = (self.harness.order(Order::Restart), Arc::clone(self));
        threads::spawn(async move {
            inbound.refresh_connections();
            begun.await.ok();
            // A turn may have begun before the manager took the order.
            inbound.cancel_running().ok();
            // The manager itself tells the owner when the agent goes down or comes back.
            let text = match inbound.harness.settled(drop).await {
                Phase::Ready(_) if !was_down => "The agent has restarted.".into(),
                Phase::Failed { error, .. } if was_down => {
                    format!(
                        "The agent still cannot start: {}",
                        inbound.outbound.worded(&error)
                    )
                }
                _ => return,
            };
            if let Err(error) = inbound.outbound.send(&chat, &text, &[]) {
                tracing::warn!("{}", error.message);
            }
        });
        Ok(())
    }

    /// Changes the model, and tells the message's chat what came of that.
    fn change_model_for(self: &Arc<Self>, message: Message) {
        let inbound = Arc::clone(self);
        threads::spawn(async move {
            let changed = inbound.model.change(argument(&message.text)).await;
            let text = changed.unwrap_or_else(|error| {
                format!(
                    "The model stays as it was: {}",
                    inbound.outbound.worded(&error)
                )
            });
            if let Err(error) = inbound.outbound.send(&message.chat, &text, &[]) {
                tracing::warn!("{}", error.message);
            }
        });
    }

    fn cancel_running(&self) -> Result<(), Report> {
        for turn in self.queue.running()? {
            self.queue.cancel(turn.id)?;
        }
        Ok(())
    }

    fn stop_chat(&self, chat: &ChatKey) -> Result<String, Report> {
        let waiting = self.journal.waiting(chat)?;
        // The running one last, or its worker could begin the next.
        let mut in_order = waiting.iter().skip(1).chain(waiting.first());
        in_order.try_for_each(|id| self.queue.cancel(*id))?;
        let tasks = self
            .harness
            .phase()
            .run()
            .map_or(0, |run| run.stop_tasks(chat));
        let had_questions = self.approvals.decline_all(chat);
        let stopped = [(waiting.len(), "message"), (tasks, "background task")].into_iter();
        let stopped = stopped
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun));
        Ok(match Vec::from_iter(stopped).as_slice() {
            [] if had_questions => "Declined what the agent asked.".into(),
            [] => "Nothing is running here.".into(),
            stopped => format!("Stopped {}.", stopped.join(" and ")),
        })
    }

    fn describe(&self, chat: &ChatKey) -> Result<String, Report> {
        let status = self.status.status();
        let mut lines = vec![format!("{} is {}.", status.agent, status.state)];
        lines.extend(status.harness.map(|harness| format!("Harness: {harness}")));
        lines.extend(status.model.iter().map(|model| format!("Model: {model}")));
        lines.extend(status.model.and_then(|it| self.model.outages.describe(&it)));
        lines.push(format!(
            "This chat: {chat}, with {} waiting or running",
            count(self.journal.waiting(chat)?.len(), "message")
        ));
        if let Ok(run) = self.harness.phase().run() {
            let tasks = run.background.tasks(Some(chat)).into_iter();
            lines.extend(
                tasks.map(|task| format!("In the background: `{}`", task.name.replace('`', "'"))),
            );
        }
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
