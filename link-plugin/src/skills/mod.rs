//! Offering the agent's skills to a harness, as links in a folder that it searches.
//!
//! The agent's folder holds copies of the harness's own skills, and a harness may refuse a name
//! that it finds twice. So it is shown only the others.

mod front_matter;
mod mended;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

pub use self::front_matter::FrontMatter;
pub use self::mended::mend;
use crate::asp::{Kind, Omission};
use crate::{carry, files};

pub const INDEX: &str = "SKILL.md";
/// Beside the links. It ends as the agent's folder does, by which [`is_offer`] knows a link to it.
const MENDED: &str = ".lnk-mended/Skills";

pub struct Shelf {
    /// Where the harness keeps the skills that it made.
    pub own: PathBuf,
    /// Where the links go. It may be `own`.
    pub links: PathBuf,
}

impl Shelf {
    /// Returns the skills that a different one of the harness's own stands in for.
    pub fn offer(&self, folder: Option<&Path>) -> io::Result<Vec<Omission>> {
        let own = indexes(&self.own)?;
        let mut mended = mend(folder, &self.links.with_file_name(MENDED))?;
        let (mut wanted, mut omissions) = (BTreeMap::new(), Vec::new());
        for (name, skill) in folder.map(children).transpose()?.unwrap_or_default() {
            match own.get(&name) {
                None if skill.is_dir() => {
                    let skill = mended.remove(&name).unwrap_or(skill);
                    wanted.insert(name, skill);
                }
                Some(index) if fs::read(index).ok() != fs::read(skill.join(INDEX)).ok() => {
                    omissions.push(Omission {
                        kind: Kind::Skills,
                        reason: format!(
                            "it has a different skill of its own named {}, and uses that one",
                            name.display()
                        ),
                    });
                }
                _ => {}
            }
        }
        set_links(&self.links, wanted, is_offer)?;
        Ok(omissions)
    }
}

/// What `folder` holds, by name; nothing if it is no folder.
pub fn children(folder: &Path) -> io::Result<BTreeMap<OsString, PathBuf>> {
    let entries = folder.is_dir().then(|| fs::read_dir(folder)).transpose()?;
    (entries.into_iter().flatten())
        .map(|entry| entry.map(|entry| (entry.file_name(), entry.path())))
        .collect()
}

/// Makes `folder` hold the `wanted` links, and no others that are `ours`.
fn set_links(
    folder: &Path,
    wanted: BTreeMap<OsString, PathBuf>,
    ours: fn(&Path) -> bool,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for (name, link) in children(folder)? {
        if ours(&link) && fs::read_link(&link).ok().as_ref() != wanted.get(&name) {
            files::remove(&link)?;
        }
    }
    for (name, target) in wanted {
        let link = folder.join(name);
        if link.symlink_metadata().is_err() {
            fs::os::unix::fs::symlink(target, link)?;
        }
    }
    Ok(())
}

/// Whether `path` is a link that [`Shelf::offer`] made, here or before the agent was moved.
pub(crate) fn is_offer(path: &Path) -> bool {
    let tail = Path::new("Skills").join(path.file_name().unwrap_or_default());
    fs::read_link(path).is_ok_and(|target| target.is_absolute() && target.ends_with(tail))
}

/// Each skill's `SKILL.md`, by the name of its folder. Hidden folders hold archived skills.
pub fn indexes(folder: &Path) -> io::Result<BTreeMap<OsString, PathBuf>> {
    let is_hidden = |file: &Path| file.strip_prefix(folder).is_ok_and(carry::is_hidden);
    Ok(carry::walk(folder, &mut drop)?
        .into_iter()
        .filter(|file| file.ends_with(INDEX) && !is_hidden(file))
        .filter_map(|file| Some((file.parent()?.file_name()?.to_owned(), file)))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_offered_twice() {
        let scratch = tempfile::tempdir().unwrap();
        let [folder, own, links] = ["Skills", "own", "links"].map(|name| scratch.path().join(name));
        let shelf = Shelf { own, links };
        for name in ["copied", "changed", "archived", "new"] {
            files::write(&folder.join(name).join(INDEX), "text").unwrap();
        }
        assert_eq!(shelf.offer(Some(&folder)).unwrap(), []);

        for (name, text) in [
            ("group/copied", "text"),
            ("changed", "other"),
            (".archive/archived", "text"),
        ] {
            files::write(&shelf.own.join(name).join(INDEX), text).unwrap();
        }
        let omissions = shelf.offer(Some(&folder)).unwrap();
        assert!(matches!(&omissions[..], [only] if only.reason.contains("named changed")));
        let offered =
            ["copied", "changed", "archived", "new"].map(|name| shelf.links.join(name).exists());
        assert_eq!(offered, [false, false, true, true]);
    }

    #[test]
    fn links_among_the_harnesss_own_skills_are_not_exported() {
        let scratch = tempfile::tempdir().unwrap();
        let [folder, own] = ["Skills", "own"].map(|name| scratch.path().join(name));
        files::write(&folder.join("given").join(INDEX), "text").unwrap();
        files::write(&own.join("made").join(INDEX), "text").unwrap();
        let shelf = Shelf {
            links: own.clone(),
            own,
        };
        shelf.offer(Some(&folder)).unwrap();
        assert!(shelf.own.join("given").exists());

        let mut omissions = Vec::new();
        let exported = carry::skills(&shelf.own, &mut omissions).unwrap();
        assert!(matches!(&exported[..], [only] if only.name.as_str() == "made"));
        assert_eq!(omissions, []);
        shelf.offer(None).unwrap();
        assert!(shelf.own.join("made").exists() && !shelf.own.join("given").exists());
    }
}
