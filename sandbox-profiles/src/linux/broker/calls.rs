//! Turns each form of a call into the broker's own copy of what it asks for.

use std::os::fd::OwnedFd;

use libc::{c_int, c_long};
use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::time::TimeSpec;

use super::caller::Caller;
use super::change::Change;

pub(super) const SET_FLAGS: u32 = libc::FS_IOC_SETFLAGS as u32;
/// `FS_IOC_FSSETXATTR`, which reads a `struct fsxattr`.
pub(super) const SET_ATTRIBUTES: u32 = 0x401c_5820;
const FSXATTR_SIZE: usize = 28;
const LARGEST_XATTR: u64 = 65536;
/// The same on every architecture; the `libc` crate lacks it on some.
const SYS_FCHMODAT2: c_long = 452;

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
pub(super) enum Names {
    Descriptor,
    Path,
    /// A path whose last link is not followed.
    Link,
    /// A folder and a path, and the position of the flags if there are any.
    At(Option<usize>),
}

/// What the arguments after those say.
#[derive(Clone, Copy)]
pub(super) enum Sets {
    Mode,
    Owner,
    Times(Precision),
    Xattr,
    NoXattr,
}

#[derive(Clone, Copy)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, reason = "only old calls are less precise")
)]
pub(super) enum Precision {
    Seconds,
    Micros,
    Nanos,
}

/// Every call, `ioctl` aside, that changes a file's metadata.
#[rustfmt::skip]
pub(super) const CHANGES: &[(c_long, (Names, Sets))] = &[
    (libc::SYS_fchmod,       (Names::Descriptor,  Sets::Mode)),
    (libc::SYS_fchmodat,     (Names::At(None),    Sets::Mode)),
    (SYS_FCHMODAT2,          (Names::At(Some(3)), Sets::Mode)),
    (libc::SYS_fchown,       (Names::Descriptor,  Sets::Owner)),
    (libc::SYS_fchownat,     (Names::At(Some(4)), Sets::Owner)),
    (libc::SYS_utimensat,    (Names::At(Some(3)), Sets::Times(Precision::Nanos))),
    (libc::SYS_setxattr,     (Names::Path,        Sets::Xattr)),
    (libc::SYS_lsetxattr,    (Names::Link,        Sets::Xattr)),
    (libc::SYS_fsetxattr,    (Names::Descriptor,  Sets::Xattr)),
    (libc::SYS_removexattr,  (Names::Path,        Sets::NoXattr)),
    (libc::SYS_lremovexattr, (Names::Link,        Sets::NoXattr)),
    (libc::SYS_fremovexattr, (Names::Descriptor,  Sets::NoXattr)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod,        (Names::Path,        Sets::Mode)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown,        (Names::Path,        Sets::Owner)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown,       (Names::Link,        Sets::Owner)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime,        (Names::Path,        Sets::Times(Precision::Seconds))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes,       (Names::Path,        Sets::Times(Precision::Micros))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat,    (Names::At(None),    Sets::Times(Precision::Micros))),
];

/// The calls that change a mode, each with the position of that among its arguments.
pub(in crate::linux) fn mode_changes() -> impl Iterator<Item = (c_long, u8)> {
    CHANGES.iter().filter_map(|&(call, form)| match form {
        (Names::At(_), Sets::Mode) => Some((call, 2)),
        (_, Sets::Mode) => Some((call, 1)),
        _ => None,
    })
}

pub(super) fn decode(
    caller: Caller,
    number: c_long,
    arguments: [u64; 6],
) -> nix::Result<(OwnedFd, Change)> {
    let [first, second, third, ..] = arguments;
    match number {
        libc::SYS_ioctl => {
            let file = caller.descriptor(first as c_int)?;
            let change = match second as u32 {
                SET_FLAGS => Change::Flags(SET_FLAGS, caller.bytes(third, size_of::<c_int>())?),
                SET_ATTRIBUTES => Change::Flags(SET_ATTRIBUTES, caller.bytes(third, FSXATTR_SIZE)?),
                _ => return Err(Errno::ENOTTY),
            };
            Ok((file, change))
        }
        _ => {
            let form = CHANGES.iter().find(|&&(call, _)| call == number);
            let &(_, (names, sets)) = form.ok_or(Errno::ENOSYS)?;
            let rest = match names {
                Names::At(_) => &arguments[2..],
                _ => &arguments[1..],
            };
            let file = file(caller, names, sets, arguments)?;
            Ok((file, change(caller, sets, rest)?))
        }
    }
}

fn file(caller: Caller, names: Names, sets: Sets, arguments: [u64; 6]) -> nix::Result<OwnedFd> {
    let [first, second, ..] = arguments;
    match names {
        Names::Descriptor => caller.descriptor(first as c_int),
        Names::Path => caller.file_at(libc::AT_FDCWD, first, AtFlags::empty()),
        Names::Link => caller.file_at(libc::AT_FDCWD, first, AtFlags::AT_SYMLINK_NOFOLLOW),
        // This is how `futimens` is spelled.
        Names::At(_) if second == 0 && matches!(sets, Sets::Times(_)) => {
            caller.descriptor(first as c_int)
        }
        Names::At(position) => {
            let flags = position.map_or(0, |position| arguments[position] as c_int);
            if flags & !(libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH) != 0 {
                return Err(Errno::EINVAL);
            }
            caller.file_at(first as c_int, second, AtFlags::from_bits_truncate(flags))
        }
    }
}

fn change(caller: Caller, sets: Sets, arguments: &[u64]) -> nix::Result<Change> {
    Ok(match sets {
        Sets::Mode => Change::Mode(arguments[0] as libc::mode_t),
        Sets::Owner => Change::Owner(arguments[0] as libc::uid_t, arguments[1] as libc::gid_t),
        Sets::Times(precision) => Change::Times(times(caller, arguments[0], precision)?),
        Sets::Xattr if arguments[2] > LARGEST_XATTR => return Err(Errno::E2BIG),
        Sets::Xattr => Change::Xattr {
            name: caller.string(arguments[0])?,
            value: caller.bytes(arguments[1], arguments[2] as usize)?,
            flags: arguments[3] as c_int,
        },
        Sets::NoXattr => Change::NoXattr(caller.string(arguments[0])?),
    })
}

/// The time of access, and that of modification.
fn times(caller: Caller, address: u64, precision: Precision) -> nix::Result<[TimeSpec; 2]> {
    if address == 0 {
        return Ok([TimeSpec::UTIME_NOW; 2]);
    }
    let (words_each, nanos_per_unit) = match precision {
        Precision::Seconds => (1, 0),
        Precision::Micros => (2, 1000),
        Precision::Nanos => (2, 1),
    };
    let bytes = caller.bytes(address, 2 * words_each * size_of::<i64>())?;
    let (words, _) = bytes.as_chunks();
    Ok([0, words_each].map(|start| {
        let [seconds, fraction] =
            [start, start + words_each - 1].map(|index| i64::from_ne_bytes(words[index]));
        // The kernel refuses a fraction that is out of range.
        TimeSpec::new(seconds, fraction.saturating_mul(nanos_per_unit))
    }))
}
