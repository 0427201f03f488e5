//! What kind of file something is, so that a phone can show or play it.

use std::time::Duration;

use crate::files::image_type;
use crate::message::File;

/// The extension of each media type that phones send or play. The first for either is preferred.
const TYPES: [(&str, &str); 16] = [
    ("jpg", "image/jpeg"),
    ("png", "image/png"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("heic", "image/heic"),
    ("ogg", "audio/ogg"),
    ("mp3", "audio/mpeg"),
    ("m4a", "audio/mp4"),
    ("m4a", "audio/x-m4a"),
    ("aac", "audio/aac"),
    ("wav", "audio/wav"),
    ("flac", "audio/flac"),
    ("mp4", "video/mp4"),
    ("mov", "video/quicktime"),
    ("webm", "video/webm"),
    ("pdf", "application/pdf"),
];
const OGG_PAGE: &[u8] = b"OggS";
/// Opus counts its samples at this rate, whatever was recorded.
const OPUS_RATE: f64 = 48_000.0;

impl File {
    pub fn media_type(&self) -> &'static str {
        let extension = self.name.rsplit_once('.').unwrap_or_default().1;
        let is_named = |(known, kind): &(&str, &str)| {
            known.eq_ignore_ascii_case(extension) && !kind.starts_with("image/")
        };
        image_type(&self.bytes)
            .or_else(|| Some(TYPES.into_iter().find(is_named)?.1))
            .unwrap_or("application/octet-stream")
    }

    /// Whether it goes as a voice note: it is Ogg Opus, and named so.
    pub fn is_voice(&self) -> bool {
        self.media_type() == "audio/ogg"
            && self.bytes.starts_with(OGG_PAGE)
            && self.bytes.get(28..36) == Some(b"OpusHead")
    }

    /// How long a voice note plays, which its last page says.
    pub fn duration(&self) -> Option<Duration> {
        let mut starts = self.bytes.windows(OGG_PAGE.len());
        let page = starts.rposition(|start| start == OGG_PAGE)?;
        let samples = u64::from_le_bytes(*self.bytes.get(page + 6..)?.first_chunk()?);
        Duration::try_from_secs_f64(samples as f64 / OPUS_RATE).ok()
    }
}

/// `name`, with the extension of `media_type` if it has none.
pub fn with_extension(name: &str, media_type: Option<&str>) -> String {
    let known = TYPES.iter().find(|(_, kind)| Some(*kind) == media_type);
    match known.filter(|_| !name.contains('.')) {
        Some((extension, _)) => format!("{name}.{extension}"),
        None => name.into(),
    }
}
