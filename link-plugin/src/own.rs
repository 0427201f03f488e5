//! A harness's own Markdown file, apart from Link's block and the template that it began as.

use std::io;

use crate::asp::Correction;
use crate::block::{BlockFile, Parts};
use crate::{carry, markdown};

pub struct OwnFile {
    pub file: BlockFile,
    /// What the file held before the agent or the user touched it.
    pub seed: String,
    /// Whether what the agent changes inside Link's block counts. If not, Link restores the block.
    pub keeps_corrections: bool,
}

/// What such a file holds.
pub struct Own {
    /// The harness's own text, with the lines that the agent added to Link's block.
    pub text: String,
    /// What the agent changed in Link's block.
    pub struck: Vec<Correction>,
    /// The same as it is written in the file, seed and all.
    bytes: Vec<u8>,
}

impl OwnFile {
    pub fn read(&self) -> io::Result<Own> {
        let Parts {
            own: mut bytes,
            block,
            written,
        } = self.file.read()?;
        let block = block.filter(|block| self.keeps_corrections && *block != written);
        let struck = block
            .map(|block| carry::corrections(&written, &block))
            .unwrap_or_default();
        for Correction { given, now } in &struck {
            let added = markdown::without(now, given);
            if !added.trim().is_empty() {
                bytes = markdown::merge("", &String::from_utf8_lossy(&bytes), &added).into_bytes();
            }
        }
        let text = markdown::without(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'),
            &self.seed,
        );
        Ok(Own {
            text,
            struck,
            bytes,
        })
    }
}

impl Own {
    /// The file's contents without a block: as they are, or changed so that its own text is `wanted`.
    pub fn into_bytes(self, wanted: Option<&str>) -> Vec<u8> {
        match wanted {
            Some(wanted) if wanted != self.text => {
                markdown::merge(&self.text, &String::from_utf8_lossy(&self.bytes), wanted)
                    .into_bytes()
            }
            _ => self.bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files;

    #[test]
    fn a_correction_in_the_block_becomes_the_harnesss_own() {
        let scratch = tempfile::tempdir().unwrap();
        let file = BlockFile {
            path: scratch.path().join("MEMORY.md"),
            record: scratch.path().join("record"),
        };
        file.write(
            b"# Seed\nKeep notes.\n- own",
            "## Notes that your owner gave Link\n- the cat is Miso\n- the dog is Rex",
        )
        .unwrap();
        let edited = files::read_text(&file.path)
            .unwrap()
            .unwrap()
            .replace("Miso", "Mochi");
        files::write(&file.path, edited).unwrap();

        let own = OwnFile {
            file,
            seed: "# Seed\nKeep notes.\n".into(),
            keeps_corrections: true,
        }
        .read()
        .unwrap();
        assert_eq!(own.text, "- the cat is Mochi\n# Seed\n- own");
        assert_eq!(own.struck[0].given, "- the cat is Miso\n- the dog is Rex\n");
        assert_eq!(
            own.into_bytes(Some("- the cat is Mochi\n")),
            b"- the cat is Mochi\n# Seed\nKeep notes.\n"
        );
    }
}
