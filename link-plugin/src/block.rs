//! Link's block in a Markdown file that belongs to a harness.
//!
//! The markers carry a digest of the text between them, so no text inside or outside the block
//! can pass for a marker. A record of the block as last written finds it again after the agent
//! has edited it or damaged its markers. Every other byte of the file is left alone.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::files;

const BEGIN: &str = "<!-- lnk:begin ";
const END: &str = "<!-- lnk:end ";
const CLOSE: &str = " -->";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A harness's file, and the record of the block that Link last wrote in it.
pub struct BlockFile {
    pub path: PathBuf,
    pub record: PathBuf,
}

/// A file, taken apart.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parts {
    /// Everything but the block.
    pub own: Vec<u8>,
    /// The text between the markers as it now stands, if both are still there.
    pub block: Option<String>,
    /// The text between the markers as Link wrote it.
    pub written: String,
}

impl BlockFile {
    pub fn read(&self) -> io::Result<Parts> {
        let file = files::to_utf8(files::read(&self.path)?.unwrap_or_default());
        Ok(split(
            &file,
            &files::read_text(&self.record)?.unwrap_or_default(),
        ))
    }

    /// Makes `text` the block, keeping the rest. Empty text removes the block.
    pub fn set(&self, text: &str) -> io::Result<()> {
        self.write(&self.read()?.own, text)
    }

    /// The file's contents with `text` as the block, which comes first: a harness that cuts a
    /// long file keeps its beginning.
    pub fn contents(own: &[u8], text: &str) -> Vec<u8> {
        let mark = if own.starts_with(BYTE_ORDER_MARK) {
            BYTE_ORDER_MARK
        } else {
            b""
        };
        [mark, render(text).as_bytes(), &own[mark.len()..]].concat()
    }

    pub fn write(&self, own: &[u8], text: &str) -> io::Result<()> {
        let contents = Self::contents(own, text);
        if !contents.is_empty() || self.path.exists() {
            files::write(&self.path, contents)?;
        }
        // A kill before this line is harmless: an unedited block is known by its digest.
        files::write(&self.record, render(text)).map(drop)
    }
}

fn render(text: &str) -> String {
    let text = text.trim_end_matches(['\r', '\n']);
    if text.is_empty() {
        return String::new();
    }
    let tag = digest(&lines(text.as_bytes()));
    format!("{BEGIN}{tag}{CLOSE}\n{text}\n{END}{tag}{CLOSE}\n")
}

fn split(file: &[u8], record: &str) -> Parts {
    let mark = if file.starts_with(BYTE_ORDER_MARK) {
        BYTE_ORDER_MARK
    } else {
        b""
    };
    let (file, record) = (lines(&file[mark.len()..]), lines(record.as_bytes()));
    let text = |lines: &[&[u8]]| String::from_utf8_lossy(&lines.concat()).into_owned();
    let recorded_tag = record.first().and_then(|line| tag(line, BEGIN));
    let written = match record.as_slice() {
        [_, inner @ .., _] => text(inner),
        _ => String::new(),
    };

    let Some((begin, end)) = find(&file, recorded_tag) else {
        let own = [mark, &without_remains(&file, &record)].concat();
        return Parts {
            own,
            block: None,
            written,
        };
    };
    let block = text(&file[begin + 1..end]);
    Parts {
        own: [mark, &file[..begin].concat(), &file[end + 1..].concat()].concat(),
        written: if tag(file[begin], BEGIN) == recorded_tag {
            written
        } else {
            block.clone()
        },
        block: Some(block),
    }
}

/// The lines of the block's markers: the pair that was recorded, or else a pair on the first line
/// whose digest is right.
fn find(file: &[&[u8]], recorded_tag: Option<&[u8]>) -> Option<(usize, usize)> {
    let pair = |wanted: &[u8]| {
        let begin = file
            .iter()
            .position(|line| tag(line, BEGIN) == Some(wanted))?;
        let length = file[begin..]
            .iter()
            .position(|line| tag(line, END) == Some(wanted))?;
        Some((begin, begin + length))
    };
    let unedited = || {
        let first = tag(file.first()?, BEGIN)?;
        pair(first).filter(|&(_, end)| digest(&file[1..end]).as_bytes() == first)
    };
    unedited().or_else(|| pair(recorded_tag?))
}

/// Removes what is left of a block whose markers were damaged. A file that was written anew, and
/// only shares a few lines with the block, is kept whole.
fn without_remains(file: &[&[u8]], record: &[&[u8]]) -> Vec<u8> {
    let mut unseen = HashMap::<&[u8], usize>::new();
    for line in record
        .iter()
        .map(|line| line.trim_ascii())
        .filter(|line| !line.is_empty())
    {
        *unseen.entry(line).or_default() += 1;
    }
    // Not counting the markers.
    let recorded = unseen.values().sum::<usize>().saturating_sub(2);

    let (mut own, mut found, mut marker_found, mut inside) = (Vec::new(), 0, false, false);
    for line in file {
        match unseen.get_mut(line.trim_ascii()) {
            Some(count @ 1..) => {
                *count -= 1;
                found += 1;
                marker_found |= record
                    .first()
                    .into_iter()
                    .chain(record.last())
                    .any(|marker| marker.trim_ascii() == line.trim_ascii());
                inside = tag(line, END).is_none();
            }
            _ if inside && line.trim_ascii().is_empty() => {}
            _ => {
                inside = false;
                own.extend_from_slice(line);
            }
        }
    }
    if marker_found || found * 2 >= recorded {
        own
    } else {
        file.concat()
    }
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

fn tag<'a>(line: &'a [u8], marker: &str) -> Option<&'a [u8]> {
    line.trim_ascii()
        .strip_prefix(marker.as_bytes())?
        .strip_suffix(CLOSE.as_bytes())
}

/// Ignores line endings, which an editor may change.
fn digest(lines: &[&[u8]]) -> String {
    let mut hasher = Sha256::new();
    for line in lines {
        hasher.update(line.trim_ascii_end());
        hasher.update(b"\n");
    }
    hex::encode(&hasher.finalize()[..6])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT: &str = "## Facts\n\n- the cat is Miso\n- the dog is Rex\n- the car is red";

    fn awkward_text() -> impl Strategy<Value = String> {
        let pieces = [
            "\n",
            "\r\n",
            "fact",
            "猫 👩‍👩‍👧",
            " ",
            "\u{feff}",
            "<!-- lnk:begin 000000000000 -->\n",
            "<!-- lnk:end 000000000000 -->\n",
            "<!-- lnk:begin",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|p| p.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_rest_survives_any_block(own in awkward_text(), text in awkward_text()) {
            let own = [own.as_bytes(), b"\xff"].concat();
            let file = BlockFile::contents(&own, &text);
            for record in [render(&text), String::new()] {
                let parts = split(&file, &record);
                prop_assert_eq!(&parts.own, &own);
                let block = parts.block.unwrap_or_default();
                prop_assert_eq!(block.trim_end(), text.trim_end());
            }
        }
    }

    #[test]
    fn an_edited_block_is_found_by_its_record() {
        let file = format!("# Top\n{}own\n", render(TEXT).replace("Miso", "Mochi"));
        let parts = split(file.as_bytes(), &render(TEXT));
        assert_eq!(parts.own, b"# Top\nown\n");
        assert!(parts.block.unwrap().contains("Mochi"));
        assert!(parts.written.contains("Miso"));
    }

    #[test]
    fn a_block_is_found_after_an_editor_changed_the_line_endings() {
        let file = format!("{}own\n", render(TEXT)).replace('\n', "\r\n");
        assert_eq!(split(file.as_bytes(), "").own, b"own\r\n");
    }

    #[test]
    fn damaged_markers_neither_eat_own_text_nor_leave_links() {
        let block = render(TEXT);
        for lost in [&[BEGIN][..], &[END], &[BEGIN, END]] {
            let kept = |line: &&str| !lost.iter().any(|marker| line.starts_with(marker));
            let remains: String = block.split_inclusive('\n').filter(kept).collect();
            let parts = split(format!("{remains}own\n\nmore\n").as_bytes(), &block);
            assert_eq!(parts.own, b"own\n\nmore\n", "without {lost:?}");
            assert_eq!(parts.block, None);
        }
    }

    #[test]
    fn a_file_written_anew_is_kept_whole() {
        let file = b"## Facts\n\n- the bike is blue\n";
        assert_eq!(split(file, &render(TEXT)).own, file);
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TEXT: &str = "(- a|b|猫| |\r|\n|\n|\u{feff}|<!-- lnk:(begin|end) 0 -->\n){0,12}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damage_to_a_block_costs_no_own_line(text in TEXT, copies in prop::collection::vec(0..3usize, 16)) {
            let record = render(&text);
            let damaged = record.split_inclusive('\n').zip(copies).map(|(line, copies)| line.repeat(copies));
            let file = format!("above\n{}below\n", String::from_iter(damaged));
            let own = split(file.as_bytes(), &record).own;
            prop_assert!(own.starts_with(b"above\n") && own.ends_with(b"below\n"));
            prop_assert_eq!(split(&BlockFile::contents(&own, "new"), &render("new")).own, own);
        }

        #[test]
        fn a_file_without_a_block_is_all_own(file in prop::collection::vec(any::<u8>(), 0..64), more in TEXT) {
            let file = [more.as_bytes(), &file].concat();
            prop_assert_eq!(split(&file, "").own, file);
        }
    }
}
