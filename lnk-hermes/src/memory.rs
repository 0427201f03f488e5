//! Hermes's own memory files, as Markdown: one list item for each entry.

use std::io;
use std::path::PathBuf;

use fs_err as fs;
use link_plugin::setup::Place;
use link_plugin::{files, markdown};

use crate::layout;

pub const FILES: [&str; 2] = ["MEMORY.md", "USER.md"];
const SEPARATOR: &str = "\n§\n";

pub fn entries(place: &Place, name: &str) -> io::Result<Vec<String>> {
    let text = files::read_text(&path(place, name))?;
    Ok(split(&text.unwrap_or_default()))
}

pub fn read(place: &Place, name: &str) -> io::Result<String> {
    Ok(to_markdown(&entries(place, name)?))
}

pub fn write(place: &Place, name: &str, markdown: &str) -> io::Result<()> {
    let wanted = from_markdown(markdown);
    if entries(place, name)? == wanted {
        return Ok(());
    }
    // Hermes's own lock: it reviews its memory in the background, between turns too.
    fs::create_dir_all(path(place, ""))?;
    let lock = fs::File::create(path(place, &format!("{name}.lock")))?;
    lock.file().lock()?;
    files::write(&path(place, name), wanted.join(SEPARATOR)).map(drop)
}

pub fn path(place: &Place, name: &str) -> PathBuf {
    layout::state(place).join("memories").join(name)
}

pub fn split(text: &str) -> Vec<String> {
    // Python reads every kind of line ending as one.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    tidy(text.split(SEPARATOR))
}

pub fn to_markdown(entries: &[String]) -> String {
    entries.iter().map(|entry| markdown::item(entry)).collect()
}

fn from_markdown(text: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in text.lines() {
        match (entries.last_mut(), line.strip_prefix("  ")) {
            (Some(entry), Some(more)) => entry.extend(["\n", more]),
            (Some(entry), None) if line.is_empty() => entry.push('\n'),
            _ => entries.push(line.strip_prefix("- ").unwrap_or(line).to_owned()),
        }
    }
    tidy(entries.iter().map(String::as_str))
}

fn tidy<'a>(entries: impl Iterator<Item = &'a str>) -> Vec<String> {
    entries
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_entry_is_one_list_item() {
        let text = to_markdown(&split("Miso is a cat.\r\n\r\nGrey.\r\n§\r\nSee § 4 👩‍💻\n"));
        assert_eq!(text, "- Miso is a cat.\n  \n  Grey.\n- See § 4 👩‍💻\n");
        assert_eq!(markdown::entries(&text).len(), 2);
    }

    #[test]
    fn markdown_that_a_person_wrote_becomes_entries() {
        assert_eq!(
            from_markdown("# Pets\r\n\r\n- Miso\r\n\r\n  is grey\r\nRex"),
            ["# Pets", "Miso\n\nis grey", "Rex"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn entries_come_back_as_they_were(file in "(- |# |```|  |\t|\r\n|\r|\n|\n§\n|§|猫|a){0,30}") {
            let entries = split(&file);
            prop_assert_eq!(from_markdown(&to_markdown(&entries)), entries);
        }
    }
}
