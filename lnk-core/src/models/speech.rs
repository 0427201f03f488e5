//! Checking a provider's speech model when the owner names it.

use lnk_agent::Agent;
use lnk_agent::config::Voice;
use lnk_agent::keys::{ChosenKey, Keys};
use lnk_agent::model::{Provider, Providers, Service};

use crate::{Cause, Context};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("Link knows of no speech model at {0}")]
#[diagnostic(
    code(unsupported),
    help(
        "`lnk provider list` shows which providers transcribe; whisper-base runs on this machine"
    )
)]
struct NoSpeech(Provider);

/// The key that the model needs, for the caller to save.
pub(crate) fn check_voice(
    context: Context<'_>,
    agent: &Agent,
    voice: &Voice,
) -> Result<Option<ChosenKey>, Cause> {
    let Some(provider) = voice.hosted().and_then(|model| model.provider()) else {
        return Ok(None);
    };
    let profile = Providers::load(context.layout).and_then(|all| all.get(provider));
    let profile = profile.map_err(Cause::of)?;
    if !profile.services.contains_key(&Service::Transcription) {
        return Err(Cause::of(NoSpeech(provider.clone())));
    }
    Ok(Some(Keys::of(context.layout, agent).choose(&profile)?))
}
