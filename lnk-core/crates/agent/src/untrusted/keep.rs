//! Saving a file whose name a stranger chose.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::new_file;

const MAX_STEM_CHARS: usize = 48;
const MAX_EXTENSION_CHARS: usize = 10;

/// Saves `contents` in a folder of `root`, whole and over nothing that is there. Returns its path.
pub fn keep(root: &Path, folder: &str, name: &str, mut contents: impl Read) -> io::Result<PathBuf> {
    let create = |name: String| Ok((new_file(root, &Path::new(folder).join(&name))?, name));
    let name = safe_name(name);
    let ((parent, mut file), name) = create(name.clone()).or_else(|_: io::Error| {
        create(format!("{}-{name}", hex::encode(rand::random::<[u8; 4]>())))
    })?;
    io::copy(&mut contents, &mut file).inspect_err(|_| drop(parent.remove_file(&name)))?;
    Ok(root.join(folder).join(name))
}

/// The last part of `name`, with nothing in it that a shell, a header or a path gives meaning to.
pub fn safe_name(name: &str) -> String {
    let tame = |part: &str, limit| -> String {
        let words = part
            .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
            .filter(|word| !word.is_empty());
        Vec::from_iter(words)
            .join("_")
            .trim_matches(['.', '-'])
            .chars()
            .take(limit)
            .collect()
    };
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let (stem, extension) = last.rsplit_once('.').unwrap_or((last, ""));
    let stem = Some(tame(stem, MAX_STEM_CHARS))
        .filter(|stem| !stem.is_empty())
        .unwrap_or_else(|| "file".into());
    format!("{stem}.{}", tame(extension, MAX_EXTENSION_CHARS))
        .trim_end_matches('.')
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_harmless_word() {
        for (given, safe) in [
            ("../../.bashrc", "file.bashrc"),
            ("..", "file"),
            ("-rf $(x)\n.tar.gz", "rf_x_.tar.gz"),
            ("Plán \"1\".pdf", "Plán_1.pdf"),
            ("", "file"),
        ] {
            assert_eq!(safe_name(given), safe);
        }
    }
}
