//! What goes out to a chat. It is stored first, and delivered from there; only the news that
//! nothing can be stored goes straight out.

mod buttons;
mod progress;
mod unasked;

use std::sync::Arc;
use std::time::Instant;

use lnk_agent::config::Service;
use lnk_agent::journal::{Content, Journal, Outcome, OutgoingMessage, SEND_FILE, Turn};
use lnk_agent::sync::Shared;
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, ChatKey, Report};
use lnk_chats::{ChatConnections, ServiceExt, files, outgoing};

use self::buttons::OpenQuestions;
use self::unasked::{UnaskedError, UnaskedLimit};
use crate::events::Events;
use crate::protocol::Event;
use crate::storage::Storage;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} is neither the owner's chat nor in a group that is on")]
#[diagnostic(code(denied))]
pub struct OutOfReach(ChatKey);

pub struct Outbound {
    pub chats: ChatConnections,
    pub storage: Storage,
    agent: Agent,
    journal: Arc<Journal>,
    events: Events,
    unasked: Shared<UnaskedLimit>,
    questions: OpenQuestions,
}

impl Outbound {
    pub fn new(
        agent: &Agent,
        journal: &Arc<Journal>,
        chats: ChatConnections,
        events: &Events,
    ) -> Self {
        Self {
            chats,
            storage: Storage::of(agent),
            agent: agent.clone(),
            journal: Arc::clone(journal),
            events: events.clone(),
            unasked: Shared::default(),
            questions: Arc::default(),
        }
    }

    /// The owner's phone chat, or else the terminal's.
    pub fn owner_chat(&self) -> ChatKey {
        self.chats.owner_chat().unwrap_or_else(ChatKey::main)
    }

    /// An error as a chat shows it: the commands in its hint name this agent.
    pub fn worded(&self, error: &Report) -> String {
        let hint = error
            .remedy
            .as_ref()
            .map(|it| it.for_shell(self.agent.name()));
        let hint = hint.map(|hint| format!("\nhint: {hint}"));
        format!("{}{}", error.message, hint.unwrap_or_default())
    }

    /// Sends `text` to the terminal's chat and to the owner's phone.
    pub fn notify_owner(&self, text: &str) {
        let mut chats = vec![ChatKey::main(), self.owner_chat()];
        chats.dedup();
        for chat in &chats {
            if let Err(error) = self.send(chat, text, &[]) {
                tracing::error!("{}", error.message);
                self.send_unstored(chat, text.into());
            }
        }
    }

    /// Tells a phone chat that its message cannot be stored or answered, once while that lasts.
    pub fn warn_of_storage(&self, chat: &ChatKey, report: &Report) {
        if self.storage.should_warn(chat) {
            self.send_unstored(chat, format!("Not answered yet: {}", self.worded(report)));
        }
    }

    pub fn send_unstored(&self, chat: &ChatKey, text: String) {
        self.chats.send_unstored(chat, &text);
        self.publish(chat, text);
    }

    /// [`send`](Self::send), for what the agent sends without having been asked.
    pub fn send_unasked(&self, chat: &ChatKey, text: &str, paths: &[&str]) -> Result<(), Report> {
        self.admit_unasked(text, paths.len() + files_named(text))?;
        self.send(chat, text, paths)
    }

    fn admit_unasked(&self, text: &str, files: usize) -> Result<(), Report> {
        let admitted = self.unasked.lock().admit(text, files, Instant::now());
        if admitted == Err(UnaskedError::Spent) {
            self.warn_of_unasked_limit();
        }
        Ok(admitted?)
    }

    /// Counts against the limit what has gone out as a turn's answer.
    pub fn count_unasked(&self, text: &str) {
        self.unasked
            .lock()
            .count(text, files_named(text), Instant::now());
    }

    /// Whether the agent may send more unasked. If not, the owner is told that it is held back.
    pub fn has_room_for_unasked(&self) -> bool {
        let is_spent = self.unasked.lock().is_spent(Instant::now());
        if is_spent {
            self.warn_of_unasked_limit();
        }
        !is_spent
    }

    fn warn_of_unasked_limit(&self) {
        let warning = self.unasked.lock().warning(Instant::now());
        if let Some(warning) = warning {
            self.notify_owner(&warning);
        }
    }

    pub fn check_reach(&self, chat: &ChatKey) -> Result<(), OutOfReach> {
        if Service::of(chat).is_some() && !self.chats.reaches(chat) {
            return Err(OutOfReach(chat.clone()));
        }
        Ok(())
    }

    /// Whether other people than the owner read the chat.
    pub fn is_group(&self, chat: &ChatKey) -> bool {
        Service::of(chat).is_some() && !self.chats.is_direct(chat)
    }

    /// Sends Markdown, and then files from Home. Returns once they are stored.
    pub fn send(&self, chat: &ChatKey, text: &str, paths: &[&str]) -> Result<(), Report> {
        let (mut message, service) = (outgoing(chat.clone(), text), Service::of(chat));
        self.check_reach(chat)?;
        for path in paths {
            let limit = service.map_or(files::MAX_LOCAL_BYTES, |it| it.profile().max_upload_bytes);
            files::read(&self.agent, path, limit)?;
            message
                .contents
                .extend(service.map(|_| Content::File((*path).into())));
            message.text += &format!("\n{SEND_FILE} {path}");
        }
        self.store(message)
    }

    fn store(&self, message: OutgoingMessage) -> Result<(), Report> {
        self.journal.record_outgoing(&message, None, None)?;
        self.chats.wake();
        self.publish(&message.chat, message.text);
        Ok(())
    }

    fn publish(&self, chat: &ChatKey, text: String) {
        let chat = chat.clone();
        self.events.publish(Event::Notice { chat, text });
    }

    /// What a turn's outcome puts in the chat that it is to be answered in.
    pub fn reply(&self, turn: &Turn, outcome: &Outcome) -> Option<OutgoingMessage> {
        let chat = turn.reply_to.clone()?;
        let Some(error) = &outcome.error else {
            return (!is_quiet(turn, &outcome.answer)).then(|| outgoing(chat, &outcome.answer));
        };
        if turn.quiet.is_some() {
            return None;
        }
        let asked = excerpt(turn.message.as_deref().unwrap_or_default(), 40);
        let why = format!("Not answered (“{asked}”): {}", self.worded(error));
        // Apart, as half an answer may end in the middle of a block of code.
        let mut message = outgoing(chat.clone(), &outcome.answer);
        message
            .contents
            .retain(|content| matches!(content, Content::Text(_)));
        message.contents.extend(outgoing(chat, &why).contents);
        Some(OutgoingMessage {
            text: why,
            ..message
        })
    }
}

/// How many files `text` has Link send.
fn files_named(text: &str) -> usize {
    let is_file = |content: &&Content| matches!(content, Content::File(_));
    files::contents(text).iter().filter(is_file).count()
}

/// Whether the turn's answer is to be kept from its chat.
pub fn is_quiet(turn: &Turn, answer: &str) -> bool {
    is_silent(turn.quiet.as_deref(), answer)
}

/// A turn that has a `marker` need not answer, and what it says on its way to silence is no news.
pub fn is_silent(marker: Option<&str>, answer: &str) -> bool {
    let said = lnk_chats::without_silence(answer);
    // Models like to dress a marker up.
    let bare = |text: &str| text.trim_matches(|c: char| !c.is_alphanumeric()).to_owned();
    said.trim().is_empty() || marker.is_some_and(|it| said != answer || bare(it) == bare(answer))
}

#[cfg(test)]
pub mod tests {
    use lnk_agent::journal::{Message, Purpose, TurnState};
    use lnk_agent::{Layout, Name, Settings};

    use super::*;
    use crate::client::ClientError;

    /// An agent `work` in a scratch folder, with no harness and no chat service.
    pub struct Fixture {
        pub journal: Arc<Journal>,
        pub events: Events,
        pub outbound: Arc<Outbound>,
        _folder: tempfile::TempDir,
    }

    impl Fixture {
        pub fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let here = || folder.path().to_owned();
            let layout = Layout {
                user_home: here(),
                root: here(),
                store: here(),
                secrets: here(),
                executable: here(),
            };
            let agent = Agent::named(&layout, &"work".parse().unwrap());
            agent.create(&Name::default_harness(), None).unwrap();
            let (journal, events) = (Arc::new(Journal::open(&agent).unwrap()), Events::default());
            let chats =
                ChatConnections::new(&layout, &agent, &Settings::open(&agent).unwrap(), &journal);
            Self {
                outbound: Arc::new(Outbound::new(&agent, &journal, chats, &events)),
                journal,
                events,
                _folder: folder,
            }
        }
    }

    #[test]
    fn a_hint_that_goes_to_a_phone_names_its_agent() {
        let Fixture {
            journal, outbound, ..
        } = &Fixture::new();
        let phone: ChatKey = "telegram:42".parse().unwrap();
        let message = Message {
            reply_to: Some(phone.clone()),
            ..Message::new(phone, "hello")
        };
        let id = journal.accept(&message, Purpose::Prompt).unwrap().unwrap();
        let failed = Outcome::failed(ClientError::NotRunning.into());
        let reply = outbound.reply(&journal.turn(id).unwrap(), &failed).unwrap();
        assert!(
            reply
                .text
                .ends_with("hint: start it with `lnk agent --agent work start`")
        );
    }

    #[test]
    fn a_quiet_message_is_stored_once_and_delivers_only_news() {
        let Fixture {
            journal, outbound, ..
        } = &Fixture::new();
        let phone: ChatKey = "telegram:42".parse().unwrap();

        for (source, outcome) in [
            ("nothing", Outcome::answered("**NOTHING**.".into())),
            ("failure", Outcome::failed(Report::new("no"))),
            ("news", Outcome::answered("NOTHING but rain".into())),
        ] {
            let message = Message {
                source: Some(source.into()),
                reply_to: Some(phone.clone()),
                quiet: Some("NOTHING".into()),
                ..Message::new("schedule:weather".parse().unwrap(), "any news?")
            };
            let accept = || journal.accept(&message, Purpose::Prompt).unwrap();
            let turn = journal.turn(accept().unwrap()).unwrap();
            assert_eq!(accept(), None);
            journal
                .finish(
                    &turn,
                    TurnState::Queued,
                    &outcome,
                    outbound.reply(&turn, &outcome).as_ref(),
                )
                .unwrap();
            assert_eq!(journal.by_source(source).unwrap().unwrap().outcome, outcome);
        }

        assert_eq!(journal.undelivered("telegram").unwrap(), 1);
        assert_eq!(
            journal.outbox_heads("telegram").unwrap()[0].content,
            Content::Text("NOTHING but rain".into())
        );
        assert_eq!(
            journal.latest(&phone, 9).unwrap()[0].outcome.answer,
            "NOTHING but rain"
        );
    }
}
