//! The YAML at the top of a `SKILL.md`. People write it by hand, and it is often not quite YAML.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// What a skill says of itself.
#[derive(Debug, Clone, Default)]
pub struct FrontMatter {
    /// Empty if it gives none, as is the description.
    pub name: String,
    pub description: String,
    /// Every key that could be read.
    pub fields: Value,
    /// Every other key, with the mistake under it.
    pub mistakes: BTreeMap<String, String>,
}

impl FrontMatter {
    /// A mistake under one key costs only that key.
    pub fn parse(skill: &str) -> Self {
        let skill = mend(skill);
        let block = split(&skill).map_or("", |(_, block, _)| block);
        let mut mistakes = BTreeMap::new();
        let fields = table(block).unwrap_or_else(|| {
            let mut fields = Map::new();
            for entry in entries(block) {
                let read: Result<Map<String, Value>, _> = serde_saphyr::from_str(entry);
                match read {
                    Ok(read) => fields.extend(read),
                    Err(error) => {
                        let key = entry.split(':').next().unwrap_or_default();
                        let error = error.to_string();
                        // Its other lines quote the YAML.
                        let line = error.lines().next().unwrap_or_default();
                        let mistake = line.trim_start_matches("error: ");
                        mistakes.insert(key.to_owned(), mistake.to_owned());
                    }
                }
            }
            fields
        });
        let fields = Value::Object(fields);
        let text = |key| fields[key].as_str().unwrap_or_default().trim().to_owned();
        Self {
            name: text("name"),
            description: text("description"),
            fields,
            mistakes,
        }
    }
}

/// The same skill, as a strict reader takes it: with no byte-order mark, and with quotes around
/// each text that YAML cannot read without them, such as one that holds a colon.
pub fn mend(skill: &str) -> String {
    let skill = skill.trim_start_matches('\u{feff}');
    let Some((opening, block, rest)) = split(skill).filter(|(_, block, _)| table(block).is_none())
    else {
        return skill.into();
    };
    let mended = entries(block).into_iter().map(|entry| {
        match entry.split_once(':') {
            // `metadata` is a table, in whatever dialect its harness reads.
            Some((key, text)) if key != "metadata" && is_text(text) && table(entry).is_none() => {
                let text = Vec::from_iter(text.split_whitespace()).join(" ");
                format!("{key}: {}\n", Value::from(text))
            }
            _ => entry.into(),
        }
    });
    format!("{opening}{}{rest}", String::from_iter(mended))
}

/// Whether a value begins on its key's line, which a nested table or list does not.
fn is_text(value: &str) -> bool {
    (value.lines().next()).is_some_and(|line| !line.trim().is_empty())
}

/// The opening `---`, the front matter, and the rest from the closing `---` on.
fn split(skill: &str) -> Option<(&str, &str, &str)> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = skill.split_inclusive('\n');
    let opening = lines.next().filter(is_fence)?;
    let length = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
    let (block, rest) = skill[opening.len()..].split_at(length);
    (!rest.is_empty()).then_some((opening, block, rest))
}

/// Each top-level key, with the lines under it.
fn entries(block: &str) -> Vec<&str> {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let (mut entries, mut start, mut end) = (Vec::new(), 0, 0);
    for line in block.split_inclusive('\n') {
        if end > start && line.split_once(':').is_some_and(|(key, _)| is_key(key)) {
            entries.push(&block[start..end]);
            start = end;
        }
        end += line.len();
    }
    entries.push(&block[start..]);
    entries
}

fn table(yaml: &str) -> Option<Map<String, Value>> {
    serde_saphyr::from_str(yaml).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_or_a_byte_order_mark_loses_nothing() {
        let skill = "\u{feff}---\r\nname: tides\r\ndescription: Use when: the \"sea\"\r\n  moves: ever\r\n\
                     metadata:\r\n  a: {bins: [x]}\r\n---\r\nBody: as: is\r\n";
        let mended = mend(skill);
        assert!(mended.starts_with("---\r\nname: tides\r\n"), "{mended}");
        assert!(mended.ends_with("---\r\nBody: as: is\r\n"), "{mended}");
        assert!(table(split(&mended).unwrap().1).is_some(), "{mended}");
        let read = FrontMatter::parse(skill);
        assert_eq!(read.description, "Use when: the \"sea\" moves: ever");
        assert_eq!(read.fields["metadata"]["a"]["bins"][0], "x");
    }

    #[test]
    fn what_is_sound_or_has_no_front_matter_stays_as_it_is() {
        for skill in [
            "---\ndescription: >\n  a: b\n---\n",
            "---\na: b: c\n",
            "a: b: c",
            "",
        ] {
            assert_eq!(mend(skill), skill);
        }
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What people write after a key, YAML or not.
    const VALUE: &str =
        r##"(a|猫| |: |:|#|"|'|\[|\]|\{|\}|- |\||>|&a|\*a|!|@|`|%|,|\\|\t|\n  |\r\n  ){1,10}"##;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_mistake_costs_no_other_key_and_none_of_the_body(key in "summary|metadata", value in VALUE) {
            let body = "---\nBody: as: is\n---\n";
            let skill = format!("---\nname: tides\n{key}: {value}\ndescription: Sea\n{body}");
            let read = FrontMatter::parse(&skill);
            prop_assert_eq!([read.name, read.description], ["tides", "Sea"]);
            prop_assert!(mend(&skill).ends_with(body));
        }

        #[test]
        fn a_mended_description_is_yaml(start in "[a猫]", rest in VALUE) {
            let mended = mend(&format!("---\nname: tides\ndescription: {start}{rest}\n---\n"));
            let fields = split(&mended).and_then(|(_, block, _)| table(block));
            prop_assert!(fields.is_some(), "{mended}");
            prop_assert!(FrontMatter::parse(&mended).description.starts_with(&start));
            prop_assert_eq!(&mend(&mended), &mended);
        }
    }
}
