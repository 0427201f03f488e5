//! What people and the bot say on a fake service.

use serde_json::Value;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Who {
    #[default]
    Owner,
    Stranger,
    Bot,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Place {
    /// The direct chat of whoever writes. The bot can write only to the owner's.
    #[default]
    Direct,
    Group,
    /// A thread or topic in that group.
    Thread,
}

/// What a person does. Each number is the index of the note that it is done to.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Act {
    #[default]
    Post,
    Edit(usize),
    Delete(usize),
    /// Presses the button whose value is the text.
    Press(usize),
    /// Picks the command that is the text from the menu.
    Command,
}

/// A message on the service, or something that is done to one.
#[derive(Debug, Clone, Default)]
pub struct Note {
    pub from: Who,
    pub place: Place,
    pub text: String,
    pub mentions_bot: bool,
    /// Whose words these are, if the sender only passes them on.
    pub forwarded_from: Option<&'static str>,
    pub file: Option<(String, Vec<u8>)>,
    /// Telegram has none: it sends each as a note of the same album.
    pub more_files: Vec<(String, Vec<u8>)>,
    pub album: Option<usize>,
    pub act: Act,
    /// The index of the note that it replies to.
    pub replies_to: Option<usize>,
    /// Put over the fields of the service's own JSON for it.
    pub fields: Value,
    /// When it was posted, which no two share.
    pub micros: u64,
}

impl Note {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Each file, after the id that the board finds it by.
    pub(super) fn files(&self, index: usize) -> impl Iterator<Item = (String, &String, usize)> {
        let files = self.file.iter().chain(&self.more_files).enumerate();
        files.map(move |(number, (name, bytes))| (format!("{index}-{number}"), name, bytes.len()))
    }

    pub(super) fn with_fields(&self, mut message: Value) -> Value {
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            message[name] = value.clone();
        }
        message
    }
}

/// A message from the bot.
#[derive(Debug, Clone, Default)]
pub struct Sent {
    pub place: Place,
    /// As it was sent, with the service's marks if it has any.
    pub text: String,
    /// For a service that takes styles beside the text: each one's name, and the text in it.
    pub styles: Vec<(String, String)>,
    pub file: Option<(String, Vec<u8>)>,
    /// `picture` or `voice`, if the service shows the file as that.
    pub shown_as: Option<&'static str>,
    /// Each one's label and value.
    pub buttons: Vec<(String, String)>,
    /// Its index among the notes.
    pub note: usize,
    /// What the service would do on getting it.
    pub pings: bool,
    pub previews: bool,
}
