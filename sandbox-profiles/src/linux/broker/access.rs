//! `access` knows nothing of Landlock, and so calls folders writable that are not. Installers such
//! as pip choose where to install by it. Its answer is only advice, so this guards nothing.

use libc::c_long;
use nix::fcntl::AtFlags;

use super::caller::Caller;
use super::listener::Notification;
use super::writable::Writable;
use crate::linux::mount::is_folder;

/// Each call, with the position of its mode. The path comes just before that.
pub(super) const CALLS: &[(c_long, usize)] = &[
    (libc::SYS_faccessat, 2),
    (libc::SYS_faccessat2, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 1),
];

/// Whether the call asks about a folder outside the writable grants. `None` for another call.
pub(super) fn is_refused(writable: &Writable, call: &Notification) -> Option<bool> {
    let &(_, mode) = CALLS.iter().find(|(number, _)| *number == call.number)?;
    let folder = match mode {
        1 => libc::AT_FDCWD,
        _ => call.arguments[0] as libc::c_int,
    };
    let file = Caller(call.thread).file_at(folder, call.arguments[mode - 1], AtFlags::empty());
    Some(file.is_ok_and(|file| is_folder(&file) == Ok(true) && writable.admit(file).is_err()))
}
