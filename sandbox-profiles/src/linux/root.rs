//! Builds the full tier's root: an empty file system holding only what was granted.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::fstat;
use nix::unistd::{chdir, dup2_stderr, dup2_stdin, dup2_stdout, gethostname, pivot_root};

use super::mount::{Tree, open_real};
use crate::error::During;
use crate::grants::{Access, Grants};
use crate::limits::Ceilings;
use crate::route::Detour;
use crate::wire::SCRATCH_FOLDERS;
use crate::{Failure, Step};

/// Where the new root is begun. Any folder would do: the mount is not seen outside.
const STAGE: &str = "/tmp";
/// Where the launcher answers for names, if it forwards connections.
pub(super) const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// A file takes the kernel's memory even if it is empty.
const BYTES_PER_SCRATCH_FILE: u64 = 4096;
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// What this module adds to the grants, for Landlock to permit.
pub(super) const OWN_MOUNTS: [(&str, Access); 6] = [
    ("/etc/hosts", Access::Read),
    ("/etc/resolv.conf", Access::Read),
    ("/proc", Access::Read),
    ("/tmp", Access::Write),
    ("/dev/shm", Access::Write),
    ("/dev/pts", Access::Device),
];

const NO_DEVICES: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

/// Returns the scratch folders.
pub(super) fn switch_to(
    grants: &Grants,
    ceilings: Option<Ceilings>,
) -> Result<Vec<OwnedFd>, Failure> {
    change_root_mount(MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    let mut trees = Vec::new();
    for grant in &grants.paths {
        let tree = Tree::of(&grant.path, grant.access).during(mounting(&grant.path))?;
        trees.push((grant.path.as_path(), tree));
    }

    enter_empty_root()?;
    let scratch = mount_scratch(ceilings)?;
    mount_terminals()?;
    write_name_settings().during(mounting("/etc"))?;
    // All of this is drawn before any grant is attached, so none of it can land on the host.
    for (path, tree) in &trees {
        draw_mount_point(path, tree).during(mounting(path))?;
    }
    grants.detours.iter().try_for_each(draw_detour)?;
    for folder in SCRATCH_FOLDERS {
        seal_contents(folder).during(mounting(folder))?;
    }

    for (path, tree) in trees {
        tree.attach(path).during(mounting(path))?;
    }
    change_root_mount(MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | NO_DEVICES)?;
    reopen_null_streams().during(mounting("/dev/null"))?;
    Ok(scratch)
}

fn enter_empty_root() -> Result<(), Failure> {
    mount_new("tmpfs", STAGE, NO_DEVICES, "mode=755").during(mounting("/"))?;
    // The kernel allows a new `/proc` only while the old one is in sight. It is read-only because
    // root needs no capability to write the kernel's settings there.
    let flags = NO_DEVICES | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY;
    mount_new("proc", &format!("{STAGE}/proc"), flags, "").during(mounting("/proc"))?;

    // Pivoting onto the same folder stacks the old root on top, from where it is detached.
    chdir(STAGE)
        .and_then(|()| pivot_root(".", "."))
        .and_then(|()| umount2(".", MntFlags::MNT_DETACH))
        .and_then(|()| chdir("/"))
        .during(Step::SwitchRoot)
}

fn mount_scratch(ceilings: Option<Ceilings>) -> Result<Vec<OwnedFd>, Failure> {
    let sizes = [ceilings.map(|it| it.tmp), ceilings.map(|it| it.shm)];
    let mount = |(folder, size): (&str, Option<u64>)| {
        let limits = size.map(|it| format!(",size={it},nr_inodes={}", it / BYTES_PER_SCRATCH_FILE));
        let options = format!("mode=1777{}", limits.unwrap_or_default());
        mount_new("tmpfs", folder, NO_DEVICES, &options).during(mounting(folder))?;
        open_real(folder.as_ref()).during(mounting(folder))
    };
    SCRATCH_FOLDERS.into_iter().zip(sizes).map(mount).collect()
}

/// The machine's own would turn a name into an address before the proxy could see it.
fn write_name_settings() -> io::Result<()> {
    fs::create_dir_all("/etc")?;
    let machine = gethostname()?;
    let hosts = format!("127.0.0.1 localhost {}\n", machine.display());
    fs::write("/etc/hosts", hosts)?;
    fs::write(
        "/etc/resolv.conf",
        format!("nameserver {NAME_SERVER}\nsearch .\n"),
    )
}

fn mount_terminals() -> Result<(), Failure> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    mount_new("devpts", "/dev/pts", flags, "ptmxmode=666,mode=620").during(mounting("/dev/pts"))?;
    DEVICE_LINKS
        .into_iter()
        .try_for_each(|(path, target)| symlink(target, path).during(mounting(path)))
}

fn draw_mount_point(path: &Path, tree: &Tree) -> io::Result<()> {
    if path.exists() {
        Ok(())
    } else if tree.is_folder()? {
        fs::create_dir_all(path)
    } else {
        create_parent(path)?;
        File::create(path).map(drop)
    }
}

fn draw_detour(detour: &Detour) -> Result<(), Failure> {
    match detour {
        Detour::Folder(path) => fs::create_dir_all(path).during(mounting(path)),
        Detour::Link { path, .. } if path.symlink_metadata().is_ok() => Ok(()),
        Detour::Link { path, target } => create_parent(path)
            .and_then(|()| symlink(target, path))
            .during(mounting(path)),
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Makes the ancestors of grants read-only even in a scratch folder, where a write beside a grant
/// would otherwise seem to succeed and then vanish.
fn seal_contents(folder: &str) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            Tree::of(&entry.path(), Access::Read)?.attach(&entry.path())?;
        }
    }
    Ok(())
}

/// A stream on the host's `/dev/null` would let root `fchmod` that node, past the read-only mount.
fn reopen_null_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let device = null.metadata()?.rdev();
    if fstat(io::stdin())?.st_rdev == device {
        dup2_stdin(&null)?;
    }
    if fstat(io::stdout())?.st_rdev == device {
        dup2_stdout(&null)?;
    }
    if fstat(io::stderr())?.st_rdev == device {
        dup2_stderr(&null)?;
    }
    Ok(())
}

fn mount_new(kind: &str, path: &str, flags: MsFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(path)?;
    Ok(mount(Some(kind), path, Some(kind), flags, Some(options))?)
}

fn change_root_mount(flags: MsFlags) -> Result<(), Failure> {
    mount(None::<&str>, "/", None::<&str>, flags, None::<&str>).during(mounting("/"))
}

fn mounting(path: impl AsRef<Path>) -> Step {
    Step::Mount(path.as_ref().display().to_string())
}
