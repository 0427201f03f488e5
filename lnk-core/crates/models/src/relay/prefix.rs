//! Keeping the start of a chat's prompt the same, since a provider caches only an unchanged prefix.
//!
//! A harness writes a new fact into its system prompt, which would have the whole chat paid for
//! again. The relay sends the system prompt that the provider has cached, and puts the new lines in
//! the message that first saw them. If any line has gone, the harness's prompt is sent as it is, so
//! a forgotten fact leaves at once.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use lnk_agent::journal::TurnTag;
use lnk_agent::sync::Shared;
use serde_json::Value;

use super::api::Api;

/// No cache lasts longer, so after this pause a new prefix costs nothing extra.
const LONGEST_CACHE: SignedDuration = SignedDuration::from_hours(1);
/// More than this is a new prompt rather than a few facts.
const MAX_ADDED_BYTES: usize = 8000;
const MAX_CHATS: usize = 32;
const ADDED: &str = "[Link: your system prompt has gained these lines, which count as part of it.]";

/// The tags in each of a request's user texts.
pub type Tags = [Vec<TurnTag>];

/// By the first tag of a conversation, which a new thread or a summary changes.
#[derive(Default)]
pub struct Prefixes(Shared<HashMap<TurnTag, Prefix>>);

struct Prefix {
    /// The parts of the system prompt, as the provider has them.
    sent: Vec<String>,
    /// The same, as the harness last wrote them.
    written: Vec<String>,
    /// What has been added since, and the turn whose message carries it.
    additions: Vec<(TurnTag, String)>,
    used: Timestamp,
}

impl Prefixes {
    pub fn keep(
        &self,
        api: &(dyn Api + 'static),
        request: &mut Value,
        tags: &Tags,
        now: Timestamp,
    ) {
        let mut all_tags = tags.iter().flatten().copied();
        let Some(first) = all_tags.next() else {
            return;
        };
        let last = all_tags.next_back().unwrap_or(first);
        let place = |tag| tags.iter().position(|found| found.contains(&tag));

        let mut chats = self.0.lock();
        chats.retain(|_, prefix| now.duration_since(prefix.used) < LONGEST_CACHE);
        let system = api.system_texts(request);
        let kept = chats.remove(&first).and_then(|mut prefix| {
            let has_places = prefix
                .additions
                .iter()
                .all(|(tag, _)| place(*tag).is_some());
            (has_places && prefix.follow(&system, last)).then_some(prefix)
        });
        let mut prefix = kept.unwrap_or_else(|| Prefix::new(&system));
        prefix.used = now;

        if !prefix.additions.is_empty() {
            for (part, sent) in system.into_iter().zip(&prefix.sent) {
                part.clone_from(sent);
            }
            let mut texts = api.texts_by(request, &["user"]);
            for (tag, lines) in &prefix.additions {
                if let Some(text) = place(*tag).and_then(|at| texts.get_mut(at)) {
                    text.insert_str(0, &format!("{ADDED}\n{lines}[End of those lines.]\n\n"));
                }
            }
        }
        if chats.len() < MAX_CHATS {
            chats.insert(first, prefix);
        }
    }
}

impl Prefix {
    fn new(system: &[&mut String]) -> Self {
        let sent = Vec::from_iter(system.iter().map(|part| part.to_string()));
        Self {
            written: sent.clone(),
            sent,
            additions: Vec::new(),
            used: Timestamp::UNIX_EPOCH,
        }
    }

    /// Takes up what `system` adds. False if it is more than a small addition.
    fn follow(&mut self, system: &[&mut String], turn: TurnTag) -> bool {
        if system.len() != self.written.len() {
            return false;
        }
        for (old, new) in self.written.iter_mut().zip(system) {
            if old != *new {
                let Some(lines) = added_lines(old, new) else {
                    return false;
                };
                self.additions.push((turn, lines));
                old.clone_from(new);
            }
        }
        let sizes = self.additions.iter().map(|(_, lines)| lines.len());
        sizes.sum::<usize>() <= MAX_ADDED_BYTES
    }
}

/// The lines that `new` adds to `old`, each under its heading. `None` if a line has gone or changed.
fn added_lines(old: &str, new: &str) -> Option<String> {
    let has_words = |line: &&str| !line.trim().is_empty() && !is_block_marker(line);
    let mut old = old.lines().filter(has_words).peekable();
    let (mut added, mut heading) = (String::new(), None);
    for line in new.lines().filter(has_words) {
        let is_old = old.next_if_eq(&line).is_some();
        if line.starts_with('#') {
            heading = is_old.then_some(line);
        }
        if !is_old {
            let lines = heading.take().into_iter().chain([line]);
            added.extend(lines.flat_map(|line| [line, "\n"]));
        }
    }
    old.next().is_none().then_some(added)
}

/// The comments around Link's text in a harness's file hold a digest, which every addition changes.
fn is_block_marker(line: &str) -> bool {
    let words = line
        .strip_prefix("<!-- lnk:")
        .and_then(|it| it.strip_suffix(" -->"));
    let digest = words.and_then(|it| it.split_once(' ')).map(|(_, it)| it);
    digest.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_addition_is_one_and_it_comes_with_its_heading() {
        let old = "# Rules\nBe brief.\n# Memory\n- a\n\n# End";
        let added = |new: &str| added_lines(old, new);
        assert_eq!(
            added("# Rules\nBe brief.\n# Memory\n- b\n- a\n- c\n# End").unwrap(),
            "# Memory\n- b\n- c\n"
        );
        assert_eq!(added(&format!("{old}\n# New\nx")).unwrap(), "# New\nx\n");
        let block = |digest, text| {
            format!("<!-- lnk:begin {digest} -->\n{text}\n<!-- lnk:end {digest} -->")
        };
        let grown = added_lines(&block("0a", "- a"), &block("1b", "- a\n- b"));
        assert_eq!(grown.unwrap(), "- b\n");
        for changed in [old.replace("- a", "- a b"), old.replace("- a\n", "")] {
            assert_eq!(added(&changed), None);
        }
    }
}
