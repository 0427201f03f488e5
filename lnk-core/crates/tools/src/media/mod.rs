//! Documents as text, pictures at a size that models take, and speech both ways, on this machine.
//!
//! A stranger may have made the file, so each is decoded in a sandbox of its own.

mod decoder;
mod error;
mod kind;
mod models;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lnk_agent::config::Whisper;
use lnk_agent::ui::Unattended;
use lnk_harness::sandbox::Sandboxer;
use lnk_install::Store;
use sandbox_profiles::Policy;
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::decoder::Job;
pub use self::error::MediaError;
pub use self::kind::{Format, Kind, has_long_edge, sendable_picture};
use self::models::Model;
use crate::bundle::{Bundle, installer};

/// The largest file that is decoded.
pub const MAX_BYTES: usize = 50 << 20;
const DOCUMENT_TIME: Duration = Duration::from_secs(60);
const SPEECH_TIME: Duration = Duration::from_mins(20);
const VOICE: &str = "piper-ljspeech";
const DOCUMENT_PACKAGES: &str = include_str!("../../pins/documents/requirements.txt");
const SPEECH_PACKAGES: &str = include_str!("../../pins/speech/requirements.txt");

/// Each kind of work takes turns, so that an agent cannot fill the memory with decoders.
static DOCUMENTS: Semaphore = Semaphore::const_new(2);
static SPEECH: Semaphore = Semaphore::const_new(1);

#[derive(Debug, Deserialize)]
pub struct Decoded {
    pub text: String,
    /// JPEG files, in base64.
    pub pictures: Vec<String>,
    /// Whether the text ends before the file does.
    pub is_cut: bool,
}

#[derive(Debug, Deserialize)]
pub struct Transcript {
    pub text: String,
    /// Such as `en`, if the model says.
    pub language: Option<String>,
}

pub struct Media<'a> {
    pub sandboxer: Sandboxer,
    /// Called with what it is for, before a download that somebody has to wait for.
    pub on_install: &'a (dyn Fn(&str) + Sync),
}

impl Media<'_> {
    /// A PDF gives at most `pictures` of its pages without text as pictures.
    pub async fn decode(
        &self,
        format: Format,
        input: Arc<[u8]>,
        pictures: usize,
    ) -> Result<Decoded, MediaError> {
        check_size(&input)?;
        let bundle = Bundle::python("documents", DOCUMENT_PACKAGES);
        if !bundle.is_installed(&self.sandboxer.layout)? {
            (self.on_install)("reading documents and large pictures");
        }
        let bundle = bundle.install(&self.sandboxer, &Unattended).await?;
        let _permit = DOCUMENTS.acquire().await;
        let pictures = pictures.to_string();
        let job = Job {
            bundle: &bundle,
            call: &["documents", "decode", format.into(), &pictures].map(AsRef::as_ref),
            input,
            policy: Policy::default(),
            time_limit: DOCUMENT_TIME,
        };
        job.run(&self.sandboxer).await
    }

    pub async fn transcribe(
        &self,
        whisper: Whisper,
        audio: Arc<[u8]>,
    ) -> Result<Transcript, MediaError> {
        check_size(&audio)?;
        let model = whisper.to_string();
        self.with_model(&model, "transcribe", "hearing speech", audio)
            .await
    }

    /// Returns an Ogg Opus file. The voice is an English one.
    pub async fn speak(&self, text: &str) -> Result<Vec<u8>, MediaError> {
        let text = text.as_bytes().into();
        let ogg: String = self.with_model(VOICE, "speak", "speaking", text).await?;
        BASE64_STANDARD.decode(ogg).map_err(|_| MediaError::Crashed)
    }

    async fn with_model<T: serde::de::DeserializeOwned>(
        &self,
        name: &str,
        function: &str,
        purpose: &str,
        input: Arc<[u8]>,
    ) -> Result<T, MediaError> {
        let (bundle, model) = self.install_speech(name, purpose).await?;
        let _permit = SPEECH.acquire().await;
        let job = Job {
            bundle: &bundle,
            call: &["speech".as_ref(), function.as_ref(), model.as_ref()],
            input,
            policy: Policy {
                read: vec![model.clone()],
                ..Policy::default()
            },
            time_limit: SPEECH_TIME,
        };
        job.run(&self.sandboxer).await
    }

    /// Returns the folders of the bundle and of the model.
    async fn install_speech(
        &self,
        name: &str,
        purpose: &str,
    ) -> Result<(PathBuf, PathBuf), MediaError> {
        let layout = &self.sandboxer.layout;
        let (store, model) = (Store::new(layout.store.clone()), Model::named(name)?);
        let (bundle, pinned) = (Bundle::python("speech", SPEECH_PACKAGES), model.pinned()?);
        if !bundle.is_installed(layout)? || !pinned.folder(&store)?.exists() {
            (self.on_install)(purpose);
        }
        let bundle = bundle.install(&self.sandboxer, &Unattended).await?;
        let convert = async |staged: &Path| {
            if name == VOICE {
                return Ok(());
            }
            let job = Job {
                bundle: &bundle,
                call: &["convert".as_ref(), "whisper".as_ref(), staged.as_ref()],
                input: Arc::default(),
                policy: Policy {
                    write: vec![staged.into()],
                    ..Policy::default()
                },
                time_limit: SPEECH_TIME,
            };
            job.run(&self.sandboxer).await
        };
        let installer = installer(&store, &Unattended);
        let model = installer.install_files(&pinned, convert).await?;
        Ok((bundle, model))
    }
}

fn check_size(input: &[u8]) -> Result<(), MediaError> {
    match input.len() {
        0 => Err(MediaError::Unreadable("it is empty".into())),
        1..=MAX_BYTES => Ok(()),
        _ => Err(MediaError::TooLarge),
    }
}
