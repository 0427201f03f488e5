//! Gives up the powers of root, whether real or granted by a new user namespace.

use nix::errno::Errno;
use nix::sys::prctl;

pub(super) fn drop_all() -> nix::Result<()> {
    // Without this, root would get its capabilities back at the next `exec`.
    prctl::set_no_new_privs()?;
    empty_bounding_set()?;
    empty_own_sets()
}

fn empty_bounding_set() -> nix::Result<()> {
    for capability in 0..libc::c_ulong::from(u64::BITS) {
        // SAFETY: this `prctl` takes only numbers.
        match Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) }) {
            Ok(_) => {}
            // Past the last capability; or not allowed to, and then `no_new_privs` is enough.
            Err(Errno::EINVAL | Errno::EPERM) => break,
            Err(other) => return Err(other),
        }
    }
    Ok(())
}

/// The ambient set is a subset of these, so it is emptied with them.
fn empty_own_sets() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const THIS_THREAD: u32 = 0;
    let mut header = [VERSION_3, THIS_THREAD];
    let effective_permitted_inheritable = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layout that version 3 of `capset` prescribes.
    let result = unsafe {
        libc::syscall(
            libc::SYS_capset,
            header.as_mut_ptr(),
            effective_permitted_inheritable.as_ptr(),
        )
    };
    Errno::result(result).map(drop)
}
