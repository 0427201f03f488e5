//! What a file is taken for, going by its first bytes and then its name.

use std::path::Path;

/// Providers take this for each picture, however many a request has.
const MAX_PICTURE_EDGE: usize = 2000;
/// Encoded, it is just within what the providers take.
const MAX_PICTURE_BYTES: usize = 3_700_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Document(Format),
    Audio,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Pdf,
    Word,
    Spreadsheet,
    Slides,
    Picture,
}

impl Kind {
    /// `None` for a file that Link does not decode, such as plain text.
    pub fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let extension = Path::new(name).extension().unwrap_or_default();
        let extension = extension.to_string_lossy().to_lowercase();
        Some(Self::Document(match extension.as_str() {
            _ if bytes.starts_with(b"%PDF-") => Format::Pdf,
            _ if picture_type(bytes).is_some() => Format::Picture,
            "pdf" => Format::Pdf,
            "docx" | "docm" | "doc" => Format::Word,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Spreadsheet,
            "pptx" | "ppt" => Format::Slides,
            "jpg" | "jpeg" | "png" | "gif" | "webp" | "heic" | "heif" | "avif" | "tif" | "tiff"
            | "bmp" => Format::Picture,
            "ogg" | "oga" | "opus" | "mp3" | "m4a" | "aac" | "wav" | "flac" | "amr" | "caf" => {
                return Some(Self::Audio);
            }
            _ => return None,
        }))
    }
}

/// The media type of a picture that providers take as it is, if it is not too many bytes.
pub fn sendable_picture(bytes: &[u8]) -> Option<&'static str> {
    picture_type(bytes).filter(|_| bytes.len() <= MAX_PICTURE_BYTES)
}

/// Reads the header alone.
pub fn has_long_edge(bytes: &[u8]) -> bool {
    imagesize::blob_size(bytes).is_ok_and(|size| size.width.max(size.height) > MAX_PICTURE_EDGE)
}

fn picture_type(bytes: &[u8]) -> Option<&'static str> {
    use imagesize::ImageType;

    match imagesize::image_type(bytes).ok()? {
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Png => Some("image/png"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}
