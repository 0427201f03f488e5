//! Turning a file into what a model can take in, whichever harness runs.

mod hosted;
mod voice;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use link_plugin::acp::schema::ImageContent;
use lnk_agent::sync::unblock;
use lnk_agent::{Agent, ChatKey, Report, Settings};
use lnk_chats::files;
use lnk_harness::sandbox::Sandboxer;
use lnk_models::own_calls::OwnCalls;
use lnk_tools::media::{self, Format, Kind, Media, MediaError};

use crate::outbound::Outbound;

/// What a request may hold of pictures that have not been scaled.
const UNSCALED_BYTES: usize = 12 << 20;
const MAX_PICTURES: usize = 10;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(code(invalid))]
enum ReadError {
    #[error("`link read` takes a PDF, Word, Excel, PowerPoint or audio file")]
    OtherKind,
    #[error("a message shows the model at most {MAX_PICTURES} pictures")]
    TooManyPictures,
}

pub struct MediaReader {
    pub agent: Agent,
    pub settings: Settings,
    pub sandboxer: Sandboxer,
    pub own_calls: OwnCalls,
    pub outbound: Arc<Outbound>,
}

pub struct File {
    pub name: String,
    pub bytes: Arc<[u8]>,
}

/// The pictures of one message.
#[derive(Default)]
pub struct Pictures {
    pub all: Vec<ImageContent>,
    unscaled_bytes: usize,
}

impl Pictures {
    fn room(&self) -> usize {
        MAX_PICTURES.saturating_sub(self.all.len())
    }

    fn add_unscaled(&mut self, bytes: &[u8], media_type: &str) {
        self.unscaled_bytes += bytes.len();
        let picture = ImageContent::new(BASE64_STANDARD.encode(bytes), media_type);
        self.all.push(picture);
    }

    fn add_jpegs(&mut self, encoded: Vec<String>) {
        let pictures = encoded.into_iter();
        self.all
            .extend(pictures.map(|it| ImageContent::new(it, "image/jpeg")));
    }
}

impl MediaReader {
    /// For `link read`: the text of a file in Home.
    pub async fn read_in_home(&self, chat: &ChatKey, path: String) -> Result<String, Report> {
        let agent = self.agent.clone();
        let read = move || {
            files::read(&agent, &path, media::MAX_BYTES).map_err(|cause| Report {
                message: format!("cannot read {path}: {}", cause.message),
                ..cause
            })
        };
        let file = unblock(read).await?;
        let file = File {
            name: file.name,
            bytes: file.bytes.into(),
        };
        match Kind::of(&file.name, &file.bytes) {
            None | Some(Kind::Document(Format::Picture)) => Err(ReadError::OtherKind.into()),
            Some(Kind::Audio) => Ok(self.transcribe(chat, &file, &|_| {}).await?.text),
            Some(Kind::Document(format)) => {
                let decoded = self.media(&|_| {}).decode(format, file.bytes, 0).await?;
                Ok(text_of(decoded.text, decoded.is_cut))
            }
        }
    }

    /// A document's text. Pages that have none are added to `pictures`.
    pub async fn read_document(
        &self,
        format: Format,
        file: &File,
        pictures: &mut Pictures,
        on_install: &(dyn Fn(&str) + Sync),
    ) -> Result<String, Report> {
        let (media, bytes) = (self.media(on_install), Arc::clone(&file.bytes));
        let decoded = media.decode(format, bytes, pictures.room()).await?;
        pictures.add_jpegs(decoded.pictures);
        Ok(text_of(decoded.text, decoded.is_cut))
    }

    pub async fn add_picture(
        &self,
        file: &File,
        pictures: &mut Pictures,
        on_install: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Report> {
        if pictures.room() == 0 {
            return Err(ReadError::TooManyPictures.into());
        }
        let bytes = &file.bytes;
        let has_room = pictures.unscaled_bytes + bytes.len() <= UNSCALED_BYTES;
        let media_type = media::sendable_picture(bytes).filter(|_| has_room);
        if let Some(media_type) = media_type.filter(|_| !media::has_long_edge(bytes)) {
            pictures.add_unscaled(bytes, media_type);
            return Ok(());
        }
        let media = self.media(on_install);
        match (
            media.decode(Format::Picture, Arc::clone(bytes), 1).await,
            media_type,
        ) {
            (Ok(decoded), _) => pictures.add_jpegs(decoded.pictures),
            // A provider takes a few pictures with a long edge, and scales them itself.
            (Err(MediaError::Install(_)), Some(it)) => pictures.add_unscaled(bytes, it),
            (Err(error), _) => return Err(error.into()),
        }
        Ok(())
    }

    fn media<'a>(&self, on_install: &'a (dyn Fn(&str) + Sync)) -> Media<'a> {
        Media {
            sandboxer: (self.sandboxer).for_agent(&self.agent, &self.settings.current()),
            on_install,
        }
    }
}

fn text_of(mut text: String, is_cut: bool) -> String {
    if is_cut {
        text += "\n[Link reads no further, but the file goes on.]";
    }
    text
}
