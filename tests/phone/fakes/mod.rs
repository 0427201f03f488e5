//! Loopback stand-ins for the chat services, which keep to their limits and their rules of
//! acknowledgement. All four show one [`Board`], each in its own protocol.
//!
//! ```ignore
//! let phone = Phone::connected(Service::Telegram, &mut world);
//! assert_has(&phone.ask("hello").text, "hello");
//! ```

mod board;
mod discord;
mod drafts;
mod note;
mod signal;
mod slack;
mod telegram;
mod web;

use std::cell::Cell;
use std::ffi::OsString;
use std::sync::Arc;

use serde_json::Value;

pub use self::board::{Board, Quirk, Trouble};
pub use self::drafts::Draft;
pub use self::note::{Act, Note, Place, Sent, Who};
use crate::support::{Invocation, World, eventually};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Service {
    Telegram,
    Slack,
    Discord,
    Signal,
}

/// The names and secrets of one fake.
pub struct Facts {
    pub name: &'static str,
    pub tokens: &'static [(&'static str, &'static str)],
    pub owner: &'static str,
    pub group: &'static str,
}

pub struct Phone {
    pub service: Service,
    pub facts: &'static Facts,
    pub url: String,
    pub board: Arc<Board>,
    /// How many of the bot's messages the test has read.
    read: Cell<usize>,
}

impl Phone {
    /// Starts the service, where `world` can find it.
    pub fn start(service: Service, world: &mut World) -> Self {
        let board = Arc::new(Board::default());
        let (facts, url) = match service {
            Service::Telegram => (&telegram::FACTS, telegram::serve(&board)),
            Service::Slack => (&slack::FACTS, slack::serve(&board)),
            Service::Discord => (&discord::FACTS, discord::serve(&board)),
            Service::Signal => (&signal::FACTS, signal::serve(&board)),
        };
        if service == Service::Signal {
            std::os::unix::fs::symlink("lnk-fake", world.bin().join("signal-cli")).unwrap();
            let mut path = OsString::from(world.bin());
            path.push(":/usr/bin:/bin");
            world.env.extend([
                ("PATH".into(), path),
                ("FAKE_SIGNAL".into(), url.clone().into()),
            ]);
        }
        Self {
            service,
            facts,
            url,
            board,
            read: Cell::new(0),
        }
    }

    /// With the agent `main`, running or not, connected to it and the owner known.
    pub fn connected(service: Service, world: &mut World) -> Self {
        let phone = Self::start(service, world);
        phone
            .connect(world)
            .arg("--owner")
            .arg(phone.facts.owner)
            .ok();
        phone
    }

    /// `lnk agent connect`, with the tokens and the address.
    pub fn connect(&self, world: &World) -> Invocation {
        let mut connect = world.lnk("agent connect").arg(self.facts.name);
        connect.command.envs(self.facts.tokens.iter().copied());
        if self.service == Service::Signal {
            connect
        } else {
            connect.arg("--api-url").arg(&self.url)
        }
    }

    /// The key of the owner's direct chat.
    pub fn chat(&self) -> String {
        format!("{}:{}", self.facts.name, self.facts.owner)
    }

    /// The owner writes in the direct chat.
    pub fn say(&self, text: &str) {
        self.post(Note::new(text));
    }

    pub fn post(&self, note: Note) {
        self.board.post(note);
    }

    /// The owner sends several files at once, with one caption.
    pub fn post_album(&self, caption: Note, files: &[(String, Vec<u8>)]) {
        let (first, rest) = files.split_first().unwrap();
        let mut first = Note {
            file: Some(first.clone()),
            ..caption
        };
        if self.service != Service::Telegram {
            first.more_files = rest.into();
            return self.post(first);
        }
        first.album = Some(self.board.lock().notes.len());
        let rest = Vec::from_iter(rest.iter().map(|file| Note {
            file: Some(file.clone()),
            album: first.album,
            place: first.place,
            ..Note::default()
        }));
        self.board.post_all([first].into_iter().chain(rest));
    }

    /// Presses the button with that label, under one of the bot's messages.
    #[track_caller]
    pub fn press(&self, from: Who, question: &Sent, label: &str) {
        let button = question.buttons.iter().find(|(its, _)| its == label);
        self.post(Note {
            from,
            place: question.place,
            act: Act::Press(question.note),
            ..Note::new(&button.expect("there is such a button").1)
        });
    }

    pub fn drafts(&self) -> Vec<Draft> {
        self.board.lock().drafts.clone()
    }

    /// The bot's next message. A draft is none.
    #[track_caller]
    pub fn next(&self) -> Sent {
        let index = self.read.replace(self.read.get() + 1);
        eventually("the bot sends a message", || {
            self.board.lock().sent.len() > index
        });
        self.board.lock().sent[index].clone()
    }

    #[track_caller]
    pub fn ask(&self, text: &str) -> Sent {
        self.say(text);
        self.next()
    }

    /// Everything that the bot has sent.
    pub fn sent(&self) -> Vec<Sent> {
        self.board.lock().sent.clone()
    }

    /// The connection, as `lnk agent status` has it.
    pub fn status(&self, world: &World) -> Value {
        let status = world.status();
        status["connections"]
            .as_array()
            .unwrap()
            .iter()
            .find(|connection| connection["service"] == self.facts.name)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_until(&self, world: &World, state: &str) {
        eventually(&format!("the connection is {state}"), || {
            self.status(world)["state"] == state
        });
    }
}

impl Drop for Phone {
    fn drop(&mut self) {
        let offences = self.board.lock().offences.clone();
        if std::thread::panicking() {
            let sent = Vec::from_iter(self.sent().into_iter().rev().take(5));
            println!(
                "--- offences: {offences:?}\n--- last sent: {:.2000}",
                format!("{sent:?}")
            );
        } else {
            assert!(
                offences.is_empty(),
                "the service's rules were broken: {offences:?}"
            );
        }
    }
}
