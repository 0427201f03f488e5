//! How many tokens a request has, before the provider has counted them.
//!
//! A request mostly repeats an earlier one, whose exact count is known. Only what is new has to be
//! judged by its bytes.

use std::collections::{HashMap, VecDeque};
use std::iter::Sum;
use std::time::{Duration, Instant};

use lnk_agent::sync::Shared;
use serde_json::Value;

use super::cache;
use super::parts::{self, FILES, Fingerprint, IMAGES, NESTED, fingerprint};
use crate::spend::{Input, Usage};

/// Settings that bring in text which the provider has stored.
const STORED: [&str; 3] = [
    "/previous_response_id",
    "/conversation",
    "/thread/previous_message_id",
];
/// What a provider adds to a prompt, as to explain the tools.
const FRAME_TOKENS: u64 = 1000;
const CLAUDE_IMAGE_TOKENS: u64 = 5000;
const IMAGE_TOKENS: u64 = 50_000;
/// A photo, or a page of a PDF.
const USUAL_ATTACHMENT_TOKENS: u64 = 2000;
const USUAL_FILE_BYTES_A_TOKEN: u64 = 50;
/// The shortest time for which a provider keeps a prompt.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);
const REMEMBERED_CALLS: usize = 32;
const MAX_REMEMBERED_PIECES: usize = 10_000;

#[derive(Clone, Copy, Default)]
struct Size {
    /// No token is shorter than a byte. `u64::MAX` where the bytes say nothing.
    most: u64,
    likely: u64,
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |sum, size| Self {
            most: sum.most.saturating_add(size.most),
            likely: sum.likely.saturating_add(size.likely),
        })
    }
}

/// A request as its messages, tools and other fields: the size of each, and how often it occurs.
pub struct Pieces(HashMap<Fingerprint, (Size, usize)>);

impl Pieces {
    pub fn of(request: &Value, messages_key: &str) -> Self {
        let image_tokens = if cache::is_claude(request) {
            CLAUDE_IMAGE_TOKENS
        } else {
            IMAGE_TOKENS
        };
        let mut pieces = HashMap::new();
        for (key, field) in request.as_object().into_iter().flatten() {
            let image_tokens = (key == messages_key).then_some(image_tokens);
            let items = field
                .as_array()
                .map_or(std::slice::from_ref(field), Vec::as_slice);
            for item in items {
                let piece = pieces.entry(fingerprint(item));
                piece.or_insert_with(|| (measure(item, image_tokens), 0)).1 += 1;
            }
        }
        if STORED
            .iter()
            .any(|at| request.pointer(at).is_some_and(|it| !it.is_null()))
        {
            // What is stored grows, so this piece is like no earlier one.
            let unknown = Size {
                most: u64::MAX,
                likely: 0,
            };
            pieces.insert(rand::random(), (unknown, 1));
        }
        Self(pieces)
    }

    /// The size of the pieces that `other` lacks.
    fn beyond(&self, other: Option<&Self>) -> Size {
        let new = self.0.iter().flat_map(|(piece, (size, times))| {
            let known = other.and_then(|it| it.0.get(piece)).map_or(0, |it| it.1);
            std::iter::repeat_n(*size, times.saturating_sub(known))
        });
        new.sum()
    }
}

/// A request that the provider has counted.
struct Counted {
    pieces: Pieces,
    usage: Usage,
    at: Instant,
}

/// The latest exact counts.
#[derive(Default)]
pub struct Counts(Shared<VecDeque<Counted>>);

impl Counts {
    pub fn remember(&self, pieces: Pieces, usage: Usage) {
        if usage.read() > 0 && pieces.0.len() <= MAX_REMEMBERED_PIECES {
            let mut latest = self.0.lock();
            latest.truncate(REMEMBERED_CALLS - 1);
            let at = Instant::now();
            latest.push_front(Counted { pieces, usage, at });
        }
    }

    /// What the model will read of `request`. A harness keeps its requests within `window`.
    pub fn predict(&self, request: &Pieces, window: u64) -> Input {
        let Size { most, likely } = request.beyond(None);
        let afresh = Input {
            most,
            likely,
            cached: 0,
        };
        let latest = self.0.lock();
        let nearest = latest
            .iter()
            .map(|it| (it, request.beyond(Some(&it.pieces))))
            .min_by_key(|(it, added)| (it.usage.read().saturating_add(added.most), added.likely));
        let by_count = nearest.map(|(Counted { pieces, usage, at }, added)| {
            let dropped = pieces.beyond(Some(request));
            let kept = usage.read().saturating_sub(dropped.likely);
            let cached = usage.cache_read + usage.cache_write;
            // A cache holds a prompt's beginning, so most changes lose all of it.
            let is_cached = at.elapsed() < CACHE_LIFETIME && dropped.most < FRAME_TOKENS;
            Input {
                most: usage.read().saturating_add(added.most),
                likely: kept + added.likely,
                cached: if is_cached { cached.min(kept) } else { 0 },
            }
        });
        let best = by_count.filter(|it| (it.most, it.likely) <= (most, likely));
        let best = best.unwrap_or(afresh);
        let most = best.most.saturating_add(FRAME_TOKENS);
        let most = most.min(window.max(best.likely));
        Input {
            most,
            likely: best.likely.min(most),
            ..best
        }
    }
}

/// `image_tokens` is given where `value` is a message or one of its parts, and so may be an
/// attachment. The arguments of a tool call are only text, whatever they look like.
fn measure(value: &Value, image_tokens: Option<u64>) -> Size {
    let punctuation = Size { most: 3, likely: 0 };
    match (value, image_tokens) {
        (_, Some(most)) if IMAGES.contains(&parts::kind(value)) => Size {
            most,
            likely: USUAL_ATTACHMENT_TOKENS,
        },
        (_, Some(_))
            if FILES.contains(&parts::kind(value)) || value["type"] == "item_reference" =>
        {
            Size {
                most: u64::MAX,
                likely: USUAL_ATTACHMENT_TOKENS
                    + value.to_string().len() as u64 / USUAL_FILE_BYTES_A_TOKEN,
            }
        }
        (Value::Array(items), _) => {
            let items = items.iter().map(|item| measure(item, image_tokens));
            items.chain([punctuation]).sum()
        }
        (Value::Object(fields), _) => {
            let fields = fields.iter().flat_map(|(key, field)| {
                let image_tokens = image_tokens.filter(|_| NESTED.contains(&key.as_str()));
                [measure_text(key), measure(field, image_tokens)]
            });
            fields.chain([punctuation]).sum()
        }
        (Value::String(text), _) => measure_text(text),
        (scalar, _) => measure_text(&scalar.to_string()),
    }
}

/// Tokenizers cut text where its kind of character changes, so dense text has more tokens.
fn measure_text(text: &str) -> Size {
    let class = |byte: &u8| {
        (
            byte.is_ascii_lowercase(),
            byte.is_ascii_uppercase(),
            byte.is_ascii_digit(),
            byte.is_ascii_whitespace(),
            byte.is_ascii(),
        )
    };
    let runs = text.as_bytes().chunk_by(|a, b| class(a) == class(b));
    let likely = runs.map(|run| match run[0] {
        b' ' if run.len() == 1 => 0,
        b'a'..=b'z' | b' ' => ((run.len() + 2) / 4).max(1),
        _ => run.len().div_ceil(3),
    });
    // As JSON, in which a model may be shown it.
    let escapes = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        ..b' ' => 5,
        _ => 0,
    });
    Size {
        most: (text.len() + escapes.sum::<usize>() + 3) as u64,
        likely: likely.sum::<usize>().max(text.len() / 4) as u64,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WINDOW: u64 = 200_000;

    fn request(parts: &[&Value]) -> Pieces {
        let messages = Value::from_iter(parts.iter().map(|part| json!({"content": [part]})));
        Pieces::of(
            &json!({"model": "claude", "messages": messages}),
            "messages",
        )
    }

    fn text(text: &str, times: usize) -> Value {
        json!({"type": "text", "text": text.repeat(times)})
    }

    #[test]
    fn an_image_counts_by_its_kind_and_dense_text_as_more_than_prose() {
        let input = |part: Value| Counts::default().predict(&request(&[&part]), WINDOW);
        let image = |size| json!({"type": "image", "source": {"data": "A".repeat(size)}});
        assert_eq!(input(image(4)).most, input(image(1 << 20)).most);
        assert!(input(image(4)).most > CLAUDE_IMAGE_TOKENS);
        assert!(input(json!({"type": "tool_use", "input": image(90_000)})).most > 90_000);
        assert!(input(text("猫", 9000)).most > 27_000);
        assert!(input(text("aZ3+", 1000)).likely > 2 * input(text("the ", 1000)).likely);
    }

    #[test]
    fn only_what_is_new_since_an_exact_count_is_judged_by_its_bytes() {
        let (counts, pdf) = (Counts::default(), json!({"type": "document"}));
        let long = text("word ", 10_000);
        let most = |parts: &[&Value]| counts.predict(&request(parts), WINDOW).most;
        assert_eq!(most(&[&pdf, &long]), WINDOW);
        let usage = Usage {
            input: 12_000,
            ..Usage::default()
        };
        counts.remember(request(&[&pdf, &long]), usage);
        assert!((12_000..14_000).contains(&most(&[&pdf, &long, &text("Go on.", 1)])));
        assert!((62_000..64_000).contains(&most(&[&pdf, &long, &long])));
        assert_eq!(most(&[&pdf, &pdf]), WINDOW);
    }
}
