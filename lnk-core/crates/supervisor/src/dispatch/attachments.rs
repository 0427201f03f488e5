//! Bringing the files that came with a message into Home, and before the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use link_plugin::acp::schema::{ContentBlock, ImageContent};
use lnk_agent::journal::Turn;
use lnk_chats::files;

use super::Dispatcher;

/// Encoded, it is just within what the providers take.
const MAX_PICTURE_BYTES: usize = 3_700_000;
const MAX_PICTURES: usize = 5;

impl Dispatcher {
    /// The turn's text with a line about each file, and the pictures among them.
    pub(super) async fn unpack(&self, turn: &Turn) -> (String, Vec<ContentBlock>) {
        let (mut text, mut pictures) = (turn.message.clone().unwrap_or_default(), Vec::new());
        for attachment in &turn.attachments {
            let kept = async {
                let bytes = self.outbound.chats.download(&turn.chat, attachment).await?;
                if let Some(kind) = files::image_type(&bytes)
                    .filter(|_| bytes.len() <= MAX_PICTURE_BYTES && pictures.len() < MAX_PICTURES)
                {
                    pictures.push(ContentBlock::Image(ImageContent::new(
                        BASE64_STANDARD.encode(&bytes),
                        kind,
                    )));
                }
                files::keep(&self.agent, &attachment.name, &bytes)
            };
            let note = match kept.await {
                Ok(path) => format!(
                    "[Link: a file came with this message, and is saved as `{}`.]",
                    path.display()
                ),
                Err(error) => {
                    let loss = format!(
                        "could not take the file {}: {}",
                        files::safe_name(&attachment.name),
                        error.message
                    );
                    self.outbound
                        .send(&turn.chat, &format!("Link {loss}."), &[])
                        .ok();
                    format!("[Link {loss}.]")
                }
            };
            text.extend([if text.is_empty() { "" } else { "\n\n" }, &note]);
        }
        if !turn.attachments.is_empty() {
            // Failing this, only the record of the chat lacks the files' names.
            self.journal.amend(turn.id, &text).ok();
        }
        (text, pictures)
    }
}
