//! Voice notes, in and out.

use std::path::Path;
use std::sync::Arc;

use lnk_agent::config::{VoiceModel, Whisper};
use lnk_agent::model::ModelName;
use lnk_agent::{ChatKey, Report, untrusted};
use lnk_models::own_calls::{Offering, Service};
use lnk_tools::media::Transcript;

use super::{File, MediaReader, hosted};

const OUTBOX: &str = "Outbox";
/// About four minutes of speech. The text has gone out whole.
const MAX_SPOKEN_CHARS: usize = 4000;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum VoiceError {
    #[error("the voice on this machine speaks only English")]
    #[diagnostic(
        code(unsupported),
        help("an agent that uses OpenAI can speak other languages, unless `voice.model` is local")
    )]
    OnlyEnglish,
}

impl MediaReader {
    pub async fn transcribe(
        &self,
        chat: &ChatKey,
        file: &File,
        on_install: &(dyn Fn(&str) + Sync),
    ) -> Result<Transcript, Report> {
        let voice = self.settings.current().voice.clone();
        let whisper = match (&voice.model, hosted::extension(file)) {
            (Some(VoiceModel::Local(whisper)), _) => *whisper,
            (_, None) => Whisper::default(),
            (chosen, Some(extension)) => {
                let offering = self.offering(Service::Transcription, voice.hosted());
                if let Some(offering) = offering.await? {
                    match hosted::transcribe(&offering, chat, &file.bytes, extension).await {
                        // A gateway at the provider's address may have no speech.
                        Err(error) if chosen.is_none() => {
                            tracing::warn!("voice: {}", error.message)
                        }
                        transcript => return transcript,
                    }
                }
                Whisper::default()
            }
        };
        let (media, audio) = (self.media(on_install), Arc::clone(&file.bytes));
        Ok(media.transcribe(whisper, audio).await?)
    }

    /// Follows the answer to a voice note in `language` with a spoken one.
    pub async fn reply_aloud(
        &self,
        chat: &ChatKey,
        turn: i64,
        answer: &str,
        language: Option<&str>,
    ) {
        let text = lnk_chats::spoken(answer, MAX_SPOKEN_CHARS);
        if text.is_empty() {
            return;
        }
        let sent = async {
            let ogg = self.speak(chat, &text, language).await?;
            let path = format!("{OUTBOX}/voice-{turn}-{:04x}.ogg", rand::random::<u16>());
            untrusted::create_beneath(&self.agent.files(), Path::new(&path), &ogg)
                .map_err(Report::io)?;
            self.outbound.send(chat, "", &[&path])
        };
        if let Err(error) = sent.await {
            let why = self.outbound.worded(&error);
            let text = format!("Link could not say that aloud: {why}");
            self.outbound.send(chat, &text, &[]).ok();
        }
    }

    /// Unless it is `chosen`, only the provider of the agent's own model counts, and no fallback's.
    async fn offering(
        &self,
        service: Service,
        chosen: Option<&ModelName>,
    ) -> Result<Option<Offering>, Report> {
        let config = self.settings.current();
        let wanted = chosen
            .or(config.model.as_ref())
            .and_then(ModelName::provider);
        let found = self.own_calls.find(service, chosen).await?;
        Ok(found.filter(|it| Some(&it.provider) == wanted))
    }

    async fn speak(
        &self,
        chat: &ChatKey,
        text: &str,
        language: Option<&str>,
    ) -> Result<Vec<u8>, Report> {
        let is_local = matches!(
            self.settings.current().voice.model,
            Some(VoiceModel::Local(_))
        );
        if !is_local && let Some(offering) = self.offering(Service::Speech, None).await? {
            return hosted::speak(&offering, chat, text).await;
        }
        if language.is_some_and(|language| language != "en") {
            return Err(VoiceError::OnlyEnglish.into());
        }
        Ok(self.media(&|_| {}).speak(text).await?)
    }
}
