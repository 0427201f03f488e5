//! Hiding secrets in what a server sends back. Each byte becomes `*`, so lengths and offsets hold.

use std::sync::Arc;
use std::{io, mem};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use lnk_agent::config::VariableName;
use secrecy::{ExposeSecret, SecretString};

use super::request::escaped;

pub struct Mask {
    secrets: Vec<(VariableName, SecretString)>,
    /// Each way in which a secret may be written.
    forms: Vec<String>,
    finder: AhoCorasick,
}

impl Mask {
    pub fn new(secrets: Vec<(VariableName, SecretString)>) -> Self {
        let values = secrets.iter().map(|(_, value)| value.expose_secret());
        let forms = Vec::from_iter(values.flat_map(forms_of));
        Self::of_forms(secrets, forms)
    }

    fn of_forms(secrets: Vec<(VariableName, SecretString)>, mut forms: Vec<String>) -> Self {
        forms.retain(|form| !form.is_empty());
        forms.sort();
        forms.dedup();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            // The DFA of a long token takes megabytes.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&forms)
            .expect("its limits are billions of states");
        Self {
            secrets,
            forms,
            finder,
        }
    }

    /// A mask that hides `value` too, unless this one does.
    pub fn with(&self, name: &VariableName, value: &SecretString) -> Option<Self> {
        let mut known = self.secrets.iter();
        if known.any(|(_, known)| known.expose_secret() == value.expose_secret()) {
            return None;
        }
        let new = [(name.clone(), value.clone())];
        Some(Self::new([&self.secrets[..], &new].concat()))
    }

    /// Hides `values` too, which have no placeholder.
    pub fn add_unnamed(&mut self, values: &[SecretString]) {
        let values = values.iter().map(ExposeSecret::expose_secret);
        let new = values.filter(|value| !self.forms.iter().any(|form| form == value));
        let mut forms = Vec::from_iter(new.flat_map(forms_of));
        if !forms.is_empty() {
            forms.append(&mut self.forms);
            *self = Self::of_forms(mem::take(&mut self.secrets), forms);
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut masked = text.as_bytes().to_vec();
        self.cover(text.as_bytes(), &mut masked);
        String::from_utf8_lossy(&masked).into_owned()
    }

    /// `None` if the header holds no secret. In a query it becomes its placeholder again, so that
    /// a redirect or a link to the next page still works.
    pub fn header(&self, raw: &[u8]) -> Option<Vec<u8>> {
        self.finder.find(raw)?;
        let mut text = String::from_utf8_lossy(raw).into_owned();
        // The longest first, since one value may begin with another.
        let mut secrets = Vec::from_iter(&self.secrets);
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.expose_secret().len()));
        for (name, value) in secrets {
            let parameter = format!("={}", escaped(value.expose_secret()));
            text = text.replace(&parameter, &format!("={}", name.placeholder()));
        }
        Some(self.text(&text).into_bytes())
    }

    /// Holds back only an end that could be the beginning of a secret, so a stream still streams.
    pub fn stream(
        self: Arc<Self>,
        source: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> impl Stream<Item = io::Result<Bytes>> {
        stream::try_unfold(Some((source, Window::new(self))), |state| async move {
            let Some((mut source, mut window)) = state else {
                return Ok(None);
            };
            io::Result::Ok(Some(match source.try_next().await? {
                Some(chunk) => (window.push(&chunk), Some((source, window))),
                None => (Bytes::from(window.masked), None),
            }))
        })
    }

    /// Overwrites in `masked` each place where `raw` has a secret. Places may overlap.
    fn cover(&self, raw: &[u8], masked: &mut [u8]) {
        let mut from = 0;
        while let Some(found) = self.finder.find(Input::new(raw).range(from..)) {
            masked[found.range()].fill(b'*');
            from = found.start() + 1;
        }
    }

    /// Where the longest end of `raw` that a secret could go on from begins.
    fn undecided_from(&self, raw: &[u8]) -> usize {
        let could_go_on = |end: &[u8]| {
            let mut forms = self.forms.iter();
            forms.any(|form| form.len() > end.len() && form.as_bytes().starts_with(end))
        };
        let earliest = raw.len().saturating_sub(self.finder.max_pattern_len());
        let start = (earliest..raw.len()).find(|start| could_go_on(&raw[*start..]));
        start.unwrap_or(raw.len())
    }
}

/// The bytes of a stream that have not been passed on yet: as they came, and as they will go.
pub(super) struct Window {
    mask: Arc<Mask>,
    raw: Vec<u8>,
    masked: Vec<u8>,
}

impl Window {
    pub(super) fn new(mask: Arc<Mask>) -> Self {
        Self {
            mask,
            raw: Vec::new(),
            masked: Vec::new(),
        }
    }

    /// Returns what was held back, for when nothing can follow it.
    pub(super) fn flush(&mut self) -> Bytes {
        self.raw.clear();
        mem::take(&mut self.masked).into()
    }

    /// Returns what can now be passed on.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Bytes {
        self.raw.extend_from_slice(chunk);
        self.masked.extend_from_slice(chunk);
        self.mask.cover(&self.raw, &mut self.masked);
        let decided = self.mask.undecided_from(&self.raw);
        self.raw.drain(..decided);
        let rest = self.masked.split_off(decided);
        mem::replace(&mut self.masked, rest).into()
    }
}

/// As it is, in an address, in JSON, and in Basic credentials after a user's name of any length.
fn forms_of(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let mut forms = vec![
        secret.into(),
        escaped(secret),
        json.into(),
        json.replace('/', "\\/"),
    ];
    forms.extend((0..3).map(|before: usize| {
        // A character stands for six bits. Those at the edges depend on the neighbours too.
        let encoded = BASE64.encode(" ".repeat(before) + secret);
        let own = (before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6;
        encoded.get(own).unwrap_or_default().to_owned()
    }));
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(values: &[&str]) -> Arc<Mask> {
        let named = |value: &&str| ("KEY".parse().unwrap(), (*value).into());
        Arc::new(Mask::new(values.iter().map(named).collect()))
    }

    fn in_chunks(mask: &Arc<Mask>, text: &str, size: usize) -> String {
        let mut window = Window::new(Arc::clone(mask));
        let chunks = text.as_bytes().chunks(size);
        let mut passed = Vec::from_iter(chunks.flat_map(|chunk| window.push(chunk)));
        passed.extend(window.masked);
        String::from_utf8(passed).unwrap()
    }

    #[test]
    fn only_a_possible_beginning_is_held_back() {
        let mut window = Window::new(mask(&["open-sesame"]));
        assert_eq!(window.push(b"data: one\n\n"), "data: one\n\n");
        assert_eq!(window.push(b"the open"), "the ");
        assert_eq!(window.push(b" door, open-ses"), "open door, ");
        assert_eq!(window.push(b"ame!"), "***********!");
    }

    #[test]
    fn a_secret_in_a_query_becomes_its_placeholder_again() {
        let mask = mask(&["open/sesame"]);
        let masked = mask.header(b"/next?key=open%2Fsesame&page=2; open/sesame");
        assert_eq!(
            masked.unwrap(),
            b"/next?key=lnk-KEY-placeholder&page=2; ***********"
        );
        assert_eq!(mask.header(b"/next"), None);
    }

    mod fuzz {
        use proptest::prelude::*;

        use super::*;

        proptest! {
            #![proptest_config(lnk_agent::fuzz::config())]

            #[test]
            fn chunks_change_nothing_even_where_secrets_overlap(text in "(ab|abab|c|cd|x){0,30}", size in 1..20usize) {
                let secrets = ["abababab", "ababababcd", "cdababcd"];
                let mut expected = text.clone().into_bytes();
                for start in 0..text.len() {
                    for secret in secrets.iter().filter(|it| text[start..].starts_with(**it)) {
                        expected[start..start + secret.len()].fill(b'*');
                    }
                }
                prop_assert_eq!(in_chunks(&mask(&secrets), &text, size).into_bytes(), expected);
            }

            #[test]
            fn basic_credentials_are_masked_whatever_the_user(user in "[a-z]{0,9}", secret in "[!-~]{8,40}") {
                let encoded = BASE64.encode(format!("{user}:{secret}"));
                let masked = in_chunks(&mask(&[&secret]), &encoded, 5);
                prop_assert!(masked.matches('*').count() >= secret.len() * 4 / 3 - 1, "{masked}");
            }

            #[test]
            fn a_secret_is_masked_as_it_is_in_json_and_in_an_address(secret in "[ -)+-~é猫]{8,30}", size in 1..20usize) {
                let (mask, json) = (mask(&[&secret]), serde_json::json!(secret).to_string());
                for form in [&secret, &json[1..json.len() - 1], &escaped(&secret)] {
                    prop_assert_eq!(in_chunks(&mask, form, size), "*".repeat(form.len()));
                    let header = mask.header(format!("/a?b={form}").as_bytes());
                    prop_assert!(header.is_some_and(|it| !String::from_utf8_lossy(&it).contains(form)));
                }
            }
        }
    }
}
