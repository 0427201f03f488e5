//! `Local/`: what the agent installs or logs into by itself, on whichever harness.
//!
//! A sandbox can write there. So, like `untrusted`, this module follows no link.

mod dotfiles;
mod skills;

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::Dir;

pub use self::dotfiles::share_dotfiles;
pub use self::skills::{copy_skills, skills_folder};
use crate::Agent;
use crate::folder::local_name::LOCK;
pub use crate::folder::local_name::NAME;
use crate::untrusted::{self, Node, remove_in};

/// Whether it holds a file that Link did not put there.
pub fn is_used(agent: &Agent) -> bool {
    let (seeds, mut is_used) = (dotfiles::seeds(agent), false);
    let is_links = |path: &Path| {
        let is_seed = |(name, text): &(&str, String)| {
            let read = || untrusted::read_beneath(&agent.local(), path, text.len());
            path == Path::new(name) && read().is_ok_and(|found| found == text.as_bytes())
        };
        let copied = path.strip_prefix(skills::NAME);
        seeds.iter().any(is_seed)
            || copied.is_ok_and(|path| agent.skills().join(path).symlink_metadata().is_ok())
    };
    let walked = untrusted::walk(&agent.local(), &mut |path, node| {
        is_used |= !matches!(node, Node::Folder) && !is_links(path);
        Ok(!is_used)
    });
    is_used || walked.is_err()
}

/// `Local/`, held against other `lnk` processes until the file is dropped.
fn open(agent: &Agent) -> io::Result<(Dir, fs_err::File)> {
    agent.make_folders()?;
    let lock = fs_err::File::create(agent.private().join(LOCK))?;
    lock.lock()?;
    let local = Dir::open_ambient_dir(agent.local(), ambient_authority())?;
    Ok((local, lock))
}

/// Opens a folder, first making it in place of whatever else has that name.
fn make_folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    if !parent.symlink_metadata(name).is_ok_and(|it| it.is_dir()) {
        remove_in(parent, name)?;
        parent.create_dir(name)?;
    }
    parent.open_dir_nofollow(name)
}

/// What the agent has made unusable in its own folder must not keep it from starting.
fn warn_of(result: io::Result<()>, name: &OsStr) {
    if let Err(error) = result {
        tracing::warn!("cannot bring {name:?} up to date in {NAME}/: {error}");
    }
}
