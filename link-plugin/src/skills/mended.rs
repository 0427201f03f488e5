//! Stand-ins for the skills whose `SKILL.md` a harness might misread. The user's files stay as
//! they are.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::{INDEX, children, front_matter, set_links};
use crate::files;

/// Makes `into` hold a stand-in for each such skill in `folder`: a mended `SKILL.md` among links to
/// its other files. Returns them by name.
pub fn mend(folder: Option<&Path>, into: &Path) -> io::Result<BTreeMap<OsString, PathBuf>> {
    let mut others = folder.map(children).transpose()?.unwrap_or_default();
    let texts = BTreeMap::from_iter(others.iter().filter_map(|(name, skill)| {
        let text = mended_text(&skill.join(INDEX))?;
        Some((name.clone(), (skill.clone(), text)))
    }));
    // A skill may use files in a folder beside its own.
    others.retain(|_, other| !texts.is_empty() && !other.join(INDEX).exists());
    for (name, path) in children(into)? {
        if !texts.contains_key(&name) && !path.is_symlink() {
            files::remove(&path)?;
        }
    }
    set_links(into, others, Path::is_symlink)?;

    let mut stand_ins = BTreeMap::new();
    for (name, (skill, text)) in texts {
        let (stand_in, mut parts) = (into.join(&name), children(&skill)?);
        parts.retain(|name, _| name != INDEX);
        set_links(&stand_in, parts, Path::is_symlink)?;
        files::write(&stand_in.join(INDEX), text)?;
        stand_ins.insert(name, stand_in);
    }
    Ok(stand_ins)
}

/// `None` if the file needs no mending, or cannot be read as text.
fn mended_text(index: &Path) -> Option<String> {
    let bytes = files::read(index).ok()??;
    let text = front_matter::mend(&files::decode(bytes.clone(), index).ok()?);
    (text.as_bytes() != bytes).then_some(text)
}
