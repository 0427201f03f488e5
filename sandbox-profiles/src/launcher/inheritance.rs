//! Sheds what the launcher inherited, so that none of it reaches the command.

use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{env, fs, io};

use crate::wire::CONTROL_VARIABLE;

/// Closes every descriptor but the standard three and the caller's socket, and returns that.
pub(super) fn keep_only_control() -> io::Result<UnixStream> {
    let open = open_descriptors()?;
    let control = env::var(CONTROL_VARIABLE)
        .ok()
        .and_then(|number| number.parse().ok())
        .filter(|number| open.contains(number))
        .ok_or_else(|| io::Error::other("it has no socket to a caller"))?;
    for descriptor in open.into_iter().filter(|&open| open != control) {
        // SAFETY: the process is fresh, so no value in it owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    // SAFETY: it is open and, as above, has no owner.
    let inherited = unsafe { UnixStream::from_raw_fd(control) };
    // The copy is closed on `exec`, and has a number low enough for `pselect`.
    inherited.try_clone()
}

fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let listing = cfg_select! {
        target_os = "linux" => "/proc/self/fd",
        _ => "/dev/fd",
    };
    let mut descriptors = Vec::new();
    for entry in fs::read_dir(listing)? {
        let name = entry?.file_name();
        descriptors.extend(name.to_str().and_then(|name| name.parse::<RawFd>().ok()));
    }
    // SAFETY: `F_GETFD` only looks. It weeds out the listing's own descriptor, closed by now.
    let is_open = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } != -1;
    descriptors.retain(|&descriptor| descriptor > libc::STDERR_FILENO && is_open(descriptor));
    Ok(descriptors)
}

/// An ignored signal stays ignored across `exec`, so each gets its default action back.
pub(super) fn reset_signals() {
    const HIGHEST_SIGNAL: libc::c_int = 64;
    // Numbers that do not exist or cannot be changed are refused, which is as good.
    (1..=HIGHEST_SIGNAL).for_each(restore_default);
}

/// Goes around the C library, which refuses to touch the signals that it reserves.
#[cfg(target_os = "linux")]
fn restore_default(signal: libc::c_int) {
    let default_action = [0_u64; 4];
    // SAFETY: the kernel reads a `sigaction` of at most these 32 bytes, where zeros mean `SIG_DFL`
    // with no flags and an empty mask. It writes nothing through the null pointer.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            default_action.as_ptr(),
            std::ptr::null_mut::<u64>(),
            size_of::<u64>(),
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn restore_default(signal: libc::c_int) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
