//! Resolves a path as the kernel would, remembering the way.
//!
//! Rules and mounts apply to real paths. The full tier also rebuilds the way there, so that a path
//! works inside just as it was spelled outside.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::wire::raw_path;

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// Where a path really leads, and what it depends on besides the ancestors of that place.
#[derive(Debug, Default)]
pub(crate) struct Route {
    pub real: PathBuf,
    pub detours: Vec<Detour>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Detour {
    /// A folder that was left again by `..`.
    Folder(#[serde(with = "raw_path")] PathBuf),
    Link {
        #[serde(with = "raw_path")]
        path: PathBuf,
        #[serde(with = "raw_path")]
        target: PathBuf,
    },
}

impl Route {
    /// Follows an absolute path.
    pub fn to(path: &Path) -> io::Result<Self> {
        let mut route = Self::default();
        route.follow(path)?;
        Ok(route)
    }

    pub fn links(&self) -> impl Iterator<Item = &Path> {
        self.detours.iter().filter_map(|detour| match detour {
            Detour::Link { path, .. } => Some(path.as_path()),
            Detour::Folder(_) => None,
        })
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        if self.links().count() > MAX_LINKS {
            return Err(Errno::ELOOP.into());
        }
        for component in path.components() {
            match component {
                Component::RootDir => self.real = PathBuf::from("/"),
                Component::CurDir | Component::Prefix(_) => {}
                Component::ParentDir => {
                    self.detours.push(Detour::Folder(self.real.clone()));
                    self.real.pop();
                }
                Component::Normal(name) => self.enter(self.real.join(name))?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, path: PathBuf) -> io::Result<()> {
        if !fs::symlink_metadata(&path)?.is_symlink() {
            self.real = path;
            return Ok(());
        }
        let target = fs::read_link(&path)?;
        self.detours.push(Detour::Link {
            path,
            target: target.clone(),
        });
        self.follow(&target)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_route_ends_where_the_kernel_does_and_lists_its_links() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("real/inner")).unwrap();
        symlink(root.join("real/inner"), root.join("absolute")).unwrap();
        symlink("absolute/..", root.join("relative")).unwrap();

        let path = root.join("relative/inner");
        let route = Route::to(&path).unwrap();

        assert_eq!(route.real, path.canonicalize().unwrap());
        assert_eq!(
            route.links().collect::<Vec<_>>(),
            [root.join("relative"), root.join("absolute")]
        );
    }

    #[test]
    fn a_loop_of_links_is_an_error() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("loop");
        symlink("loop", &link).unwrap();

        let error = Route::to(&link).unwrap_err();

        assert_eq!(error.raw_os_error(), Some(libc::ELOOP));
    }
}
