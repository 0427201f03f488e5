//! Pictures, and the providers' limits on them.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::ZlibEncoder;
use serde_json::Value;

use super::Model;
use super::api::{Api, Checked, Complaint, ensure};
use super::prompt::Block;
use super::request::{Request, text};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
/// A larger picture is scaled down to this.
const MAX_TOKENS: u64 = 1600;
const CLAUDE_MAX_BYTES: usize = 5 << 20;
const CLAUDE_MAX_PICTURES: usize = 100;

pub struct Picture {
    declared_type: String,
    /// Its length in base64.
    bytes: usize,
    /// `None` if it is no picture that a provider can open.
    header: Option<Header>,
}

struct Header {
    media_type: &'static str,
    sides: [u32; 2],
}

/// A real PNG, in shades of grey.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    let mut pixels = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    for row in 0..height {
        let shades = (0..width).map(|column| (row + column).to_le_bytes()[0]);
        let unfiltered = Vec::from_iter([0].into_iter().chain(shades));
        pixels.write_all(&unfiltered).unwrap();
    }
    let header = [
        &width.to_be_bytes()[..],
        &height.to_be_bytes(),
        &[8, 0, 0, 0, 0],
    ]
    .concat();
    let mut file = PNG.to_vec();
    for (name, data) in [
        (b"IHDR", header),
        (b"IDAT", pixels.finish().unwrap()),
        (b"IEND", Vec::new()),
    ] {
        let (chunk, mut crc) = ([&name[..], &data].concat(), flate2::Crc::new());
        crc.update(&chunk);
        file.extend(u32::try_from(data.len()).unwrap().to_be_bytes());
        file.extend(chunk);
        file.extend(crc.sum().to_be_bytes());
    }
    file
}

impl Picture {
    /// `None` for a link to one.
    pub fn in_part(part: &Value) -> Option<Self> {
        let (declared_type, data) = match part["source"]["data"].as_str() {
            Some(data) => (text(&part["source"]["media_type"]), data),
            None => {
                let url = part["image_url"].get("url").unwrap_or(&part["image_url"]);
                text(url).strip_prefix("data:")?.split_once(";base64,")?
            }
        };
        let file = BASE64_STANDARD.decode(data).unwrap_or_default();
        Some(Self {
            declared_type: declared_type.into(),
            bytes: data.len(),
            header: Header::of(&file),
        })
    }

    pub fn tokens(&self) -> u64 {
        let [width, height] = self.header.as_ref().map_or([0; 2], |it| it.sides);
        (u64::from(width) * u64::from(height) / 750).clamp(1, MAX_TOKENS)
    }

    fn check_for_claude(&self, at: &str, among: usize) -> Checked {
        let (at, bytes) = (format!("{at}.image.source.base64"), self.bytes);
        ensure(bytes <= CLAUDE_MAX_BYTES, || {
            format!("{at}: image exceeds 5 MB maximum: {bytes} bytes > {CLAUDE_MAX_BYTES} bytes")
        })?;
        let header = self.header.as_ref();
        let header = header.ok_or_else(|| Complaint::new("Could not process image"))?;
        let declared = &self.declared_type;
        ensure(declared == header.media_type, || {
            format!("{at}.data: Image does not match the provided media type {declared}")
        })?;
        let (most, of) = if among > 20 {
            (2000, " for many-image requests")
        } else {
            (8000, "")
        };
        ensure(header.sides.iter().all(|side| *side <= most), || {
            format!(
                "{at}.data: At least one of the image dimensions exceed max allowed size{of}: {most} pixels"
            )
        })
    }
}

impl Header {
    fn of(file: &[u8]) -> Option<Self> {
        let number = |at: usize, bytes: usize| {
            let digits = file.get(at..at + bytes)?.iter();
            Some(digits.fold(0, |sum, byte| sum << 8 | u32::from(*byte)))
        };
        if file.starts_with(PNG) && file.get(12..16)? == b"IHDR" {
            let sides = [number(16, 4)?, number(20, 4)?];
            return Some(Self {
                media_type: "image/png",
                sides,
            });
        }
        // A JPEG gives its size in the segment that starts its frame.
        let mut at = file.starts_with(b"\xff\xd8").then_some(2)?;
        while !(0xffc0..=0xffc2).contains(&number(at, 2)?) {
            at += 2 + number(at + 2, 2)? as usize;
        }
        let sides = [number(at + 7, 2)?, number(at + 5, 2)?];
        Some(Self {
            media_type: "image/jpeg",
            sides,
        })
    }
}

pub fn check(api: Api, model: Model, request: &Request, prompt: &[Block]) -> Checked {
    let count = prompt.iter().map(|block| block.pictures.len()).sum();
    if count > 0 && !model.sees_pictures {
        return Err(sees_none(api, request.model()));
    }
    ensure(api != Api::Messages || count <= CLAUDE_MAX_PICTURES, || {
        format!("Too much media: 0 document pages + {count} images > {CLAUDE_MAX_PICTURES}")
    })?;
    for block in prompt {
        for picture in &block.pictures {
            if api == Api::Messages {
                picture.check_for_claude(&block.at, count)?;
            } else if picture.header.is_none() {
                let message = "The image data you provided does not represent a valid image. Please check your input and try again.";
                return Err(Complaint::new(message).code("invalid_value"));
            }
        }
    }
    Ok(())
}

fn sees_none(api: Api, model: &str) -> Complaint {
    match api {
        Api::Messages => Complaint::new(format!("'{model}' does not support image input.")),
        Api::Responses => Complaint::new(format!(
            "Model '{model}' does not support image inputs. Try again with a vision model."
        )),
        Api::OpenRouter => {
            Complaint::new("No endpoints found that support image input").status(404)
        }
        Api::Chat | Api::Ollama => {
            Complaint::new("Invalid content type. image_url is only supported by certain models.")
        }
    }
}
