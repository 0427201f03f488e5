//! What goes out to a chat. It is stored first, and delivered from there; only the news that
//! nothing can be stored goes straight out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lnk_agent::config::Service;
use lnk_agent::journal::{Content, Outcome, OutgoingMessage, Turn};
use lnk_agent::text::excerpt;
use lnk_agent::{ChatKey, Report};
use lnk_chats as chats;
use lnk_chats::{ServiceExt, files};
use tokio::time::timeout;

use super::Supervisor;
use super::inbox::Updates;
use super::turn::MAX_ANSWER_BYTES;
use super::unasked::UnaskedError;

/// Text that comes after its turn is whole once this long has passed without more.
const LATE_PAUSE: Duration = Duration::from_secs(1);
/// For a chat whose service sets no limit.
const MAX_FILE_BYTES: usize = 100 << 20;

impl Supervisor {
    /// The owner's phone chat, or else the terminal's.
    pub fn owner_chat(&self) -> ChatKey {
        self.bridge.owner_chat().unwrap_or_else(ChatKey::main)
    }

    /// Says `text` in the terminal's chat and on the owner's phone.
    pub fn notify_owner(&self, text: &str) {
        let mut chats = vec![ChatKey::main(), self.owner_chat()];
        chats.dedup();
        for chat in &chats {
            if let Err(error) = self.say(chat, text, &[]) {
                tracing::error!("{}", error.message);
                self.bridge.send_unstored(chat, text);
            }
        }
    }

    /// Tells a phone chat that its message cannot be stored or answered, once while that lasts.
    pub fn warn_of_storage(&self, chat: &ChatKey, report: &Report) {
        if self.storage.should_warn(chat) {
            self.bridge
                .send_unstored(chat, &format!("Not answered yet: {report}"));
        }
    }

    /// [`say`](Self::say), for what the agent sends without having been asked.
    pub fn say_unasked(&self, chat: &ChatKey, text: &str, paths: &[&str]) -> Result<(), Report> {
        let files = paths.len() + files_named(text);
        let admitted = self.unasked.lock().admit(text, files, Instant::now());
        if admitted == Err(UnaskedError::Spent) {
            self.warn_of_unasked_limit();
        }
        admitted?;
        self.say(chat, text, paths)
    }

    pub fn warn_of_unasked_limit(&self) {
        let warning = self.unasked.lock().warning(Instant::now());
        if let Some(warning) = warning {
            self.notify_owner(&warning);
        }
    }

    pub fn check_reach(&self, chat: &ChatKey) -> Result<(), Report> {
        if Service::of(chat).is_some() && !self.bridge.reaches(chat) {
            return Err(Report::new(format!(
                "{chat} is neither the owner's chat nor in a group that is on"
            )));
        }
        Ok(())
    }

    /// Sends Markdown, and then files from Home. Returns once they are stored.
    pub fn say(&self, chat: &ChatKey, text: &str, paths: &[&str]) -> Result<(), Report> {
        let mut post = chats::post(chat.clone(), text);
        let service = Service::of(chat);
        self.check_reach(chat)?;
        for path in paths {
            files::read(
                &self.agent,
                path,
                service.map_or(MAX_FILE_BYTES, |service| service.profile().max_upload_bytes),
            )?;
            post.contents
                .extend(service.map(|_| Content::File((*path).into())));
            post.text += &format!("\n{} {path}", lnk_agent::journal::SEND_FILE);
        }
        self.journal.say(&post, None, None)?;
        self.bridge.wake();
        Ok(())
    }

    /// Passes on what the harness still says after `turn`, until its session's next one begins.
    pub fn follow(self: &Arc<Self>, turn: &Turn, mut updates: Updates) {
        let (supervisor, turn) = (Arc::clone(self), turn.clone());
        self.tasks.spawn(async move {
            let mut next = async || {
                supervisor
                    .stopping
                    .run_until_cancelled(updates.recv())
                    .await
                    .flatten()
            };
            while let Some(first) = next().await {
                let mut text = first.into_text();
                while text.len() < MAX_ANSWER_BYTES
                    && let Ok(Some(update)) = timeout(LATE_PAUSE, next()).await
                {
                    text += &update.into_text();
                }
                if !text.trim().is_empty()
                    && !is_quiet(&turn, &text)
                    && let Err(error) = supervisor.say_unasked(
                        turn.reply_to.as_ref().unwrap_or(&turn.chat),
                        text.trim(),
                        &[],
                    )
                {
                    tracing::warn!("after turn {}: {}", turn.id, error.message);
                }
            }
        });
    }
}

/// What a turn's outcome puts in the chat that it is to be answered in.
pub fn reply(turn: &Turn, outcome: &Outcome) -> Option<OutgoingMessage> {
    let chat = turn.reply_to.clone()?;
    let Some(error) = &outcome.error else {
        return (!is_quiet(turn, &outcome.answer)).then(|| chats::post(chat, &outcome.answer));
    };
    if turn.quiet.is_some() {
        return None;
    }
    let asked = excerpt(turn.message.as_deref().unwrap_or_default(), 40);
    let why = format!("Not answered (“{asked}”): {error}");
    // Apart, as half an answer may end in the middle of a block of code.
    let mut post = chats::post(chat.clone(), &outcome.answer);
    post.contents
        .retain(|content| matches!(content, Content::Text(_)));
    post.contents.extend(chats::post(chat, &why).contents);
    Some(OutgoingMessage { text: why, ..post })
}

/// How many files `text` has Link send.
pub fn files_named(text: &str) -> usize {
    let is_file = |content: &&Content| matches!(content, Content::File(_));
    files::contents(text).iter().filter(is_file).count()
}

/// Models like to dress a marker up.
pub fn is_quiet(turn: &Turn, answer: &str) -> bool {
    let bare = |text: &str| text.trim_matches(|c: char| !c.is_alphanumeric()).to_owned();
    turn.quiet
        .as_deref()
        .is_some_and(|marker| bare(marker) == bare(answer))
}

#[cfg(test)]
mod tests {
    use lnk_agent::journal::{Journal, Message, Purpose, TurnState};
    use lnk_agent::{Agent, Layout, Name};

    use super::*;

    #[test]
    fn a_quiet_message_is_stored_once_and_delivers_only_news() {
        let folder = tempfile::tempdir().unwrap();
        let here = || folder.path().to_owned();
        let layout = Layout {
            user_home: here(),
            root: here(),
            store: here(),
            secrets: here(),
            executable: here(),
        };
        let journal = Journal::open(&Agent::named(&layout, &Name::default_agent())).unwrap();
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
                    reply(&turn, &outcome).as_ref(),
                )
                .unwrap();
            assert_eq!(journal.by_source(source).unwrap().unwrap().outcome, outcome);
        }

        assert_eq!(journal.undelivered("telegram").unwrap(), 1);
        assert_eq!(
            journal.first_letters("telegram").unwrap()[0].content,
            Content::Text("NOTHING but rain".into())
        );
        assert_eq!(
            journal.latest(&phone, 9).unwrap()[0].outcome.answer,
            "NOTHING but rain"
        );
    }
}
