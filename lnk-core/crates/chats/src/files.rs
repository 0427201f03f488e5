//! Files on their way between a chat and the agent's Home.

use std::path::{Path, PathBuf};

use lnk_agent::config::Service;
use lnk_agent::journal::OutgoingMessage;
pub use lnk_agent::untrusted::safe_name;
use lnk_agent::{Agent, ChatKey, Report, untrusted};

pub use crate::directives::contents;
use crate::error::ChatError;
use crate::message::File;

/// The largest file that passes between Home and a chat on this machine.
pub const MAX_LOCAL_BYTES: usize = 100 << 20;
const INBOX: &str = "Inbox";
const SAVED_NOTE: (&str, &str) = (
    "[Link: a file came with this message, and is saved as `",
    "`.]",
);

/// The message that sends `text` to `chat`. A terminal's chat needs nothing sent.
pub fn outgoing(chat: ChatKey, text: &str) -> OutgoingMessage {
    let contents = Service::of(&chat)
        .map(|_| contents(text))
        .unwrap_or_default();
    OutgoingMessage {
        chat,
        text: text.into(),
        contents,
    }
}

/// A file in Home, named from there or in full.
pub fn read(agent: &Agent, path: &str, limit: usize) -> Result<File, Report> {
    let (home, path) = (agent.files(), Path::new(path));
    let inside = path.strip_prefix(&home).unwrap_or(path);
    let bytes = untrusted::read_beneath(&home, inside, limit).map_err(Report::io)?;
    if bytes.is_empty() {
        return Err(ChatError::EmptyFile.into());
    }
    Ok(File {
        name: safe_name(&path.to_string_lossy()),
        bytes,
    })
}

/// Puts a file in Home, over nothing that is there, and returns its path.
pub fn keep(agent: &Agent, name: &str, bytes: &[u8]) -> Result<PathBuf, Report> {
    untrusted::keep(&agent.files(), INBOX, name, bytes).map_err(Report::io)
}

/// The paragraph that tells the model, and the record of the chat, where a message's file is.
pub fn saved_note(path: &str) -> String {
    let (opening, closing) = SAVED_NOTE;
    [opening, path, closing].concat()
}

/// The path that a paragraph names, if it is a [`saved_note`].
pub fn path_in_note(paragraph: &str) -> Option<&str> {
    let (opening, closing) = SAVED_NOTE;
    paragraph.strip_prefix(opening)?.strip_suffix(closing)
}

/// The media type of a picture that models can see, going by its first bytes.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', ..] if bytes.get(8..12) == Some(b"WEBP") => Some("image/webp"),
        _ => None,
    }
}
