//! Files on their way between a chat and the agent's Home.

use std::path::{Path, PathBuf};

use lnk_agent::config::Service;
use lnk_agent::journal::OutgoingMessage;
use lnk_agent::{Agent, ChatKey, Report, untrusted};

pub use crate::directives::contents;
use crate::error::ChatError;
use crate::message::File;

/// The largest file that passes between Home and a chat on this machine.
pub const MAX_LOCAL_BYTES: usize = 100 << 20;
const INBOX: &str = "Inbox";
const MAX_STEM_CHARS: usize = 48;
const MAX_EXTENSION_CHARS: usize = 10;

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
    let name = safe_name(name);
    let create =
        |name: &str| untrusted::create_beneath(&agent.files(), &Path::new(INBOX).join(name), bytes);
    let created = create(&name).or_else(|_| {
        create(&format!(
            "{}-{name}",
            hex::encode(rand::random::<[u8; 4]>())
        ))
    });
    created.map_err(Report::io)
}

/// The last part of `name`, with nothing in it that a shell, a header or a path gives meaning to.
pub fn safe_name(name: &str) -> String {
    let tame = |part: &str, limit| -> String {
        let words = part
            .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
            .filter(|word| !word.is_empty());
        Vec::from_iter(words)
            .join("_")
            .trim_matches(['.', '-'])
            .chars()
            .take(limit)
            .collect()
    };
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let (stem, extension) = last.rsplit_once('.').unwrap_or((last, ""));
    let stem = Some(tame(stem, MAX_STEM_CHARS))
        .filter(|stem| !stem.is_empty())
        .unwrap_or_else(|| "file".into());
    format!("{stem}.{}", tame(extension, MAX_EXTENSION_CHARS))
        .trim_end_matches('.')
        .into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_harmless_word() {
        for (given, safe) in [
            ("../../.bashrc", "file.bashrc"),
            ("..", "file"),
            ("-rf $(x)\n.tar.gz", "rf_x_.tar.gz"),
            ("Plán \"1\".pdf", "Plán_1.pdf"),
            ("", "file"),
        ] {
            assert_eq!(safe_name(given), safe);
        }
    }
}
