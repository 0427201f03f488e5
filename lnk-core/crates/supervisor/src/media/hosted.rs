//! Speech by a provider, in the form that OpenAI's audio endpoints have.

use lnk_agent::{ChatKey, Report};
use lnk_models::own_calls::{Offering, OwnCall};
use lnk_tools::media::Transcript;
use serde_json::json;

use super::File;

/// At 16 kbit/s. Little speech is packed tighter, so a length is rarely taken for too short.
const BYTES_A_MINUTE: f64 = 120_000.0;
const MAX_BYTES: usize = 25_000_000;
const VOICE: &str = "alloy";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the provider's answer is no transcript")]
#[diagnostic(code(failed))]
struct NoTranscript(#[source] serde_json::Error);

/// The extension by which a provider knows the file's format, if it takes the file.
pub fn extension(file: &File) -> Option<&str> {
    let extension = match file.name.rsplit_once('.')?.1 {
        "oga" | "opus" => "ogg",
        other => other,
    };
    let is_taken = ["flac", "m4a", "mp3", "mp4", "ogg", "wav", "webm"].contains(&extension);
    (is_taken && file.bytes.len() <= MAX_BYTES).then_some(extension)
}

pub async fn transcribe(
    offering: &Offering,
    chat: &ChatKey,
    audio: &[u8],
    extension: &str,
) -> Result<Transcript, Report> {
    let boundary = format!("{:032x}", rand::random::<u128>());
    let field = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
    let head = format!(
        "{field}\"model\"\r\n\r\n{}\r\n{field}\"file\"; filename=\"audio.{extension}\"\r\n\
         Content-Type: application/octet-stream\r\n\r\n",
        offering.model
    );
    let tail = format!("\r\n--{boundary}--\r\n");
    let call = OwnCall {
        chat: chat.as_str(),
        endpoint: "/audio/transcriptions",
        content_type: &format!("multipart/form-data; boundary={boundary}"),
        body: [head.as_bytes(), audio, tail.as_bytes()].concat(),
        units: audio.len() as f64 / BYTES_A_MINUTE,
        max_input: 0,
        max_output: 0,
    };
    let reply = offering.call(call).await?;
    Ok(serde_json::from_slice(&reply).map_err(NoTranscript)?)
}

/// Returns an Ogg Opus file.
pub async fn speak(offering: &Offering, chat: &ChatKey, text: &str) -> Result<Vec<u8>, Report> {
    let body = json!({
        "model": offering.model, "input": text, "voice": VOICE, "response_format": "opus",
    });
    let call = OwnCall {
        chat: chat.as_str(),
        endpoint: "/audio/speech",
        content_type: "application/json",
        body: body.to_string().into(),
        units: text.chars().count() as f64 / 1000.0,
        max_input: 0,
        max_output: 0,
    };
    Ok(offering.call(call).await?.into())
}
