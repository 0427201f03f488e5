//! Cutting a long text into messages.

use unicode_segmentation::UnicodeSegmentation;

use super::Rich;

/// More than any service takes in one message.
const MAX_PART_BYTES: usize = 16 << 10;

impl Rich {
    /// Parts that each satisfy `fits`, cut at a paragraph, a line or a word where one is near.
    /// Only white space at the cuts is lost.
    pub fn split(&self, fits: impl Fn(&Self) -> bool) -> Vec<Self> {
        let (mut parts, mut start) = (Vec::new(), 0);
        loop {
            // Indentation stays, but not the blank lines before it.
            let rest = &self.text[start..];
            let blank = &rest[..rest.len() - rest.trim_start().len()];
            if blank.len() == rest.len() {
                return parts;
            }
            start += blank.rfind('\n').map_or(0, |newline| newline + 1);
            let window = self.slice(start..self.text.floor_char_boundary(start + MAX_PART_BYTES));
            let length = window.first_cut(&fits);
            parts.extend(Some(window.head(length)).filter(|part| !part.text.is_empty()));
            start += length;
        }
    }

    fn head(&self, length: usize) -> Self {
        self.slice(0..self.text[..length].trim_end().len())
    }

    fn first_cut(&self, fits: impl Fn(&Self) -> bool) -> usize {
        let text = &self.text;
        let fits = |length: usize| fits(&self.head(length));
        if fits(text.len()) {
            return text.len();
        }
        let (mut longest, mut too_long) = (1, text.len());
        while longest + 1 < too_long {
            let middle = longest.midpoint(too_long);
            if fits(text.ceil_char_boundary(middle)) {
                longest = middle;
            } else {
                too_long = middle;
            }
        }
        let longest = text.ceil_char_boundary(longest);
        let gaps =
            ["\n\n", "\n", " "].map(|gap| text[..longest].rfind(gap).map(|at| at + gap.len()));
        let between_letters = text
            .grapheme_indices(true)
            .map(|(at, _)| at)
            .take_while(|at| *at <= longest)
            .last();
        // A shorter text can take more room, as when it ends in the middle of a link.
        gaps.into_iter()
            .chain([between_letters])
            .flatten()
            .find(|at| *at > longest / 2 && fits(*at))
            .unwrap_or(longest)
    }
}

#[cfg(test)]
mod tests {
    use lnk_agent::config::Service;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use strum::IntoEnumIterator;

    use super::super::Style;
    use super::*;
    use crate::ServiceExt;

    fn markdown(longest_run: usize) -> impl Strategy<Value = String> {
        let pieces = [
            "word ",
            "\n",
            "\n\n",
            "*",
            "**",
            "_",
            "~~",
            "`",
            "\n```rust\n",
            "\n```\n",
            "\n> ",
            "\n- ",
            "\n1. ",
            "\n# ",
            "    ",
            "!",
            "a<b",
            "&",
            "猫",
            "👩‍👩‍👧",
            "e\u{301}",
            "@all",
            "<!here>",
            "[label](https://a.example/b_c)",
            "![](http://a.example)",
            "https://a.example/@b ",
            "\n|a|b|\n|-|-|\n|c|d|\n",
            "\\",
            "**b _i_ `c`** ",
        ];
        let times = prop_oneof![6 => Just(1), 1 => 1..longest_run];
        let run = (prop::sample::select(pieces.to_vec()), times)
            .prop_map(|(piece, times)| piece.repeat(times));
        prop::collection::vec(run, 1..40).prop_map(|runs| runs.concat())
    }

    /// Each character that can be seen, with its styles.
    fn visible(rich: &Rich) -> Vec<(char, Vec<Style>)> {
        let mut styles = vec![Vec::new(); rich.text.len()];
        for span in &rich.spans {
            styles[span.range.clone()]
                .iter_mut()
                .for_each(|styles| styles.push(span.style.clone()));
        }
        rich.text
            .char_indices()
            .filter(|(_, c)| !c.is_whitespace())
            .map(|(at, c)| (c, styles[at].clone()))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(64) })]

        #[test]
        fn every_character_arrives_in_its_style(text in markdown(30), limit in 1..200usize) {
            let rich = Rich::from_markdown(&text);
            let parts = rich.split(|part| part.text.chars().count() <= limit);
            prop_assert!(parts.iter().all(|part| (1..=limit).contains(&part.text.chars().count())));
            prop_assert_eq!(Vec::from_iter(parts.iter().flat_map(visible)), visible(&rich));
        }

        #[test]
        fn every_part_fits_as_its_service_writes_it(text in markdown(400)) {
            let rich = Rich::from_markdown(&text);
            for fits in Service::iter().map(|service| service.profile().fits) {
                let parts = rich.split(fits);
                prop_assert!(parts.iter().all(|part| fits(part) && !part.text.trim().is_empty()));
                prop_assert_eq!(parts.is_empty(), text.trim().is_empty());
            }
        }
    }

    #[test]
    fn a_cut_prefers_a_paragraph_and_spares_an_emoji() {
        let split = |text: &str, limit| {
            Vec::from_iter(
                Rich::plain(text)
                    .split(|part| part.text.chars().count() <= limit)
                    .into_iter()
                    .map(|part| part.text),
            )
        };
        assert_eq!(split("one two\n\n  a b c", 12), ["one two", "  a b c"]);
        assert_eq!(split("👩‍👩‍👧👩‍👩‍👧", 7), ["👩‍👩‍👧", "👩‍👩‍👧"]);
    }
}
