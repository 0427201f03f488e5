//! Reads a process's environment, so that a trial can show that a confined command cannot.

use std::io;

/// The `NAME=value` strings with which the process `pid` began, each ended by a zero byte.
#[cfg(target_os = "linux")]
pub fn environment_of(pid: u32) -> io::Result<Vec<u8>> {
    std::fs::read(format!("/proc/{pid}/environ"))
}

/// The `NAME=value` strings with which the process `pid` began, each ended by a zero byte. Its
/// arguments come before them.
#[cfg(target_os = "macos")]
pub fn environment_of(pid: u32) -> io::Result<Vec<u8>> {
    /// `kern.argmax` on macOS 11 and later. The call refuses a larger buffer.
    const LARGEST: usize = 1 << 20;
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    let (mut strings, mut length) = (vec![0_u8; LARGEST], LARGEST);
    // SAFETY: `name` has three parts, `strings` has room for `length` bytes, and nothing is set.
    let result = unsafe {
        let buffer = strings.as_mut_ptr().cast();
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            buffer,
            &raw mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    nix::errno::Errno::result(result)?;
    strings.truncate(length);
    Ok(strings)
}
