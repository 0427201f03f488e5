//! Hermes's own skills, and a folder of links to those that Link offers.
//!
//! Hermes refuses to load a skill whose name it finds twice, and the agent's folder holds copies
//! of Hermes's own. So it is shown only the others.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use link_plugin::asp::{Kind, Omission};
use link_plugin::setup::Place;
use link_plugin::{carry, files};

use crate::layout;

const INDEX: &str = "SKILL.md";

pub fn own_folder(place: &Place) -> PathBuf {
    layout::state(place).join("skills")
}

/// Returns the skills that a different one of Hermes's own stands in for.
pub fn offer(place: &Place, folder: Option<&Path>) -> io::Result<Vec<Omission>> {
    let own = own_indexes(&own_folder(place))?;
    let (mut wanted, mut omissions) = (BTreeMap::new(), Vec::new());
    let offered = folder.filter(|folder| folder.is_dir()).map(fs::read_dir);
    for entry in offered.transpose()?.into_iter().flatten() {
        let entry = entry?;
        let (name, skill) = (entry.file_name(), entry.path());
        match own.get(&name) {
            None if skill.is_dir() => drop(wanted.insert(name, skill)),
            Some(index) if fs::read(index).ok() != fs::read(skill.join(INDEX)).ok() => {
                omissions.push(Omission {
                    kind: Kind::Skills,
                    reason: format!(
                        "Hermes has a different skill of its own named {}, and uses that one",
                        name.display()
                    ),
                });
            }
            _ => {}
        }
    }

    let links = layout::given(place).join("skills");
    fs::create_dir_all(&links)?;
    for entry in fs::read_dir(&links)? {
        let entry = entry?;
        let target = wanted.get(&entry.file_name());
        if target.is_some() && fs::read_link(entry.path()).ok().as_ref() == target {
            wanted.remove(&entry.file_name());
        } else {
            files::remove(&entry.path())?;
        }
    }
    for (name, skill) in wanted {
        fs::os::unix::fs::symlink(skill, links.join(name))?;
    }
    Ok(omissions)
}

/// Each skill's `SKILL.md`, by the name of its folder. Hidden folders hold archived skills.
fn own_indexes(folder: &Path) -> io::Result<BTreeMap<OsString, PathBuf>> {
    let is_hidden = |file: &Path| {
        let mut parts = file.iter().skip(folder.iter().count());
        parts.any(|part| part.as_encoded_bytes().starts_with(b"."))
    };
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
        let place = crate::scratch_place(scratch.path());
        let folder = scratch.path().join("Skills");
        for name in ["copied", "changed", "archived", "new"] {
            files::write(&folder.join(name).join(INDEX), "text").unwrap();
        }
        assert_eq!(offer(&place, Some(&folder)).unwrap(), []);

        for (name, text) in [
            ("group/copied", "text"),
            ("changed", "other"),
            (".archive/archived", "text"),
        ] {
            files::write(&own_folder(&place).join(name).join(INDEX), text).unwrap();
        }
        let omissions = offer(&place, Some(&folder)).unwrap();
        assert!(matches!(&omissions[..], [only] if only.reason.contains("named changed")));
        let links = layout::given(&place).join("skills");
        let offered =
            ["copied", "changed", "archived", "new"].map(|name| links.join(name).exists());
        assert_eq!(offered, [false, false, true, true]);
    }
}
