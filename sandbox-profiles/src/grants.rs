//! Checks a policy's paths and turns them, with the system's own, into real ones.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::route::{Detour, Route};
use crate::wire::raw_path;
use crate::{Error, Policy, Tier};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    Write,
    /// Reading and writing a device, without changing its node.
    Device,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// Free of symbolic links.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Grants {
    /// Sorted, so a folder comes before what it contains.
    pub paths: BTreeSet<Grant>,
    pub detours: BTreeSet<Detour>,
}

impl Grants {
    pub fn resolve<'a>(
        system: impl IntoIterator<Item = (&'a str, Access)>,
        policy: &Policy,
        tier: Tier,
    ) -> Result<Self, Error> {
        let mut grants = Self::of_system(system);
        for private in &policy.private {
            grants.check_hides(private)?;
        }

        let mut tmp_folder = policy.tmp_folder.as_deref().map(tmp_path).transpose()?;
        tmp_folder.take_if(|_| tier.has_private_tmp());
        if let Some(folder) = &tmp_folder {
            claim_folder(folder)?;
        }

        let read = policy.read.iter().map(|path| (path, Access::Read));
        let write = policy.write.iter().chain(&tmp_folder);
        let routes = read
            .chain(write.map(|path| (path, Access::Write)))
            .map(|(path, access)| Ok((path, route_to_grant(path)?, access)))
            .collect::<Result<Vec<_>, Error>>()?;
        for (_, route, access) in &routes {
            grants.add(route, *access);
        }
        for (path, route, _) in &routes {
            grants.check_cannot_redirect(path, route)?;
        }
        Ok(grants)
    }

    /// Machines differ, so what this one lacks is skipped.
    fn of_system<'a>(system: impl IntoIterator<Item = (&'a str, Access)>) -> Self {
        let mut grants = Self::default();
        for (path, access) in system {
            let Ok(route) = Route::to(Path::new(path)) else {
                continue;
            };
            if grants.covering(&route.real, access).is_some() {
                grants.detours.extend(route.detours);
            } else {
                grants.add(&route, access);
            }
        }
        grants
    }

    fn add(&mut self, route: &Route, access: Access) {
        let path = route.real.clone();
        self.paths.insert(Grant { path, access });
        self.detours.extend(route.detours.iter().cloned());
    }

    fn covering(&self, real: &Path, access: Access) -> Option<&Grant> {
        self.paths
            .iter()
            .find(|grant| grant.access == access && real.starts_with(&grant.path))
    }

    fn check_hides(&self, private: &Path) -> Result<(), Error> {
        // A folder that does not exist yet will appear beneath its nearest ancestor that does.
        let real = private.ancestors().find_map(|up| up.canonicalize().ok());
        match real.and_then(|real| self.covering(&real, Access::Read)) {
            Some(system) => Err(Error::PrivateInSystemFolder {
                private: private.to_owned(),
                system: system.path.clone(),
            }),
            None => Ok(()),
        }
    }

    /// A link that one run can rewrite would choose what the next run is granted.
    fn check_cannot_redirect(&self, path: &Path, route: &Route) -> Result<(), Error> {
        let is_writable = |link: &&Path| self.covering(link, Access::Write).is_some();
        match route.links().find(is_writable) {
            Some(link) => Err(Error::GrantThroughWritableLink {
                path: path.to_owned(),
                link: link.to_owned(),
            }),
            None => Ok(()),
        }
    }
}

fn route_to_grant(path: &Path) -> Result<Route, Error> {
    let (true, Some(parent), Some(name)) = (path.is_absolute(), path.parent(), path.file_name())
    else {
        return Err(Error::MalformedGrant(path.to_owned()));
    };
    let mut route = Route::to(parent).map_err(unreachable_grant(path))?;
    route.real.push(name);
    let metadata = fs::symlink_metadata(&route.real).map_err(unreachable_grant(path))?;
    if metadata.is_symlink() {
        return Err(Error::GrantIsLink(path.to_owned()));
    }
    Ok(route)
}

fn tmp_path(name: &str) -> Result<PathBuf, Error> {
    if Path::new(name).file_name() != Some(name.as_ref()) {
        return Err(Error::MalformedTmpFolder(name.to_owned()));
    }
    Ok(Path::new("/tmp").join(name))
}

/// Anyone can create names in `/tmp`; its sticky bit protects only those that are ours.
fn claim_folder(path: &Path) -> Result<(), Error> {
    const OWNER_ONLY: u32 = 0o700;
    match DirBuilder::new().mode(OWNER_ONLY).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        created => created.map_err(unreachable_grant(path))?,
    }
    let metadata = fs::symlink_metadata(path).map_err(unreachable_grant(path))?;
    if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() {
        return Err(Error::ForeignTmpFolder(path.to_owned()));
    }
    // It may be left over from a program that was less careful.
    fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY)).map_err(unreachable_grant(path))
}

fn unreachable_grant(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::UnreachableGrant {
        path: path.to_owned(),
        source,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;

    /// Holds `real/inner/` and `link`, which points to `real`.
    fn scratch() -> (TempDir, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("real/inner")).unwrap();
        symlink("real", root.join("link")).unwrap();
        (scratch, root)
    }

    fn resolve(read: PathBuf, write: Option<PathBuf>) -> Result<Grants, Error> {
        let policy = Policy {
            read: vec![read],
            write: Vec::from_iter(write),
            ..Policy::default()
        };
        Grants::resolve([], &policy, Tier::Full)
    }

    #[test]
    fn only_a_grants_ancestors_may_be_links() {
        let (_scratch, root) = scratch();
        let grants = resolve(root.join("link/inner"), None).unwrap();
        assert_eq!(grants.paths.first().unwrap().path, root.join("real/inner"));

        for spelling in ["link", "link/", "link/."] {
            let refused = resolve(root.join(spelling), None);
            assert!(matches!(refused, Err(Error::GrantIsLink(_))), "{spelling}");
        }
    }

    #[test]
    fn a_grant_may_not_lead_through_a_link_that_the_sandbox_can_rewrite() {
        let (_scratch, root) = scratch();
        let refused = resolve(root.join("link/inner"), Some(root));
        assert!(matches!(
            refused,
            Err(Error::GrantThroughWritableLink { .. })
        ));
    }

    #[test]
    fn a_grant_is_absolute_and_ends_in_a_name() {
        for path in ["", "usr", "/", "/usr/.."] {
            let refused = resolve(path.into(), None);
            assert!(matches!(refused, Err(Error::MalformedGrant(_))), "{path}");
        }
    }

    #[test]
    fn a_private_folder_may_not_lie_in_a_system_folder() {
        let (_scratch, root) = scratch();
        let system = root.join("real");
        let keep_private = |path: &str| {
            let policy = Policy {
                private: vec![root.join(path)],
                ..Policy::default()
            };
            let system = [(system.to_str().unwrap(), Access::Read)];
            Grants::resolve(system, &policy, Tier::Full)
        };

        assert!(keep_private("elsewhere").is_ok());
        for path in ["real", "link/inner", "link/not/yet"] {
            let refused = keep_private(path);
            assert!(matches!(refused, Err(Error::PrivateInSystemFolder { .. })));
        }
    }

    #[test]
    fn a_tmp_folder_is_one_name() {
        assert_eq!(tmp_path("locks").unwrap(), Path::new("/tmp/locks"));
        for name in ["", ".", "..", "a/b", "a/", "/a"] {
            assert!(tmp_path(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_claimed_folder_is_private_and_never_a_link() {
        let (_scratch, root) = scratch();
        let folder = root.join("new");
        claim_folder(&folder).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        claim_folder(&folder).unwrap();
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);

        let refused = claim_folder(&root.join("link"));
        assert!(matches!(refused, Err(Error::ForeignTmpFolder(_))));
    }
}
