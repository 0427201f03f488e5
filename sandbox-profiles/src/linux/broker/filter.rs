//! The filter that sends calls to the broker, and hides their variants that it does not serve.
//!
//! It is written by hand because seccompiler has no action for that. The filter of denials applies
//! as well: it checks the architecture, and its refusals take precedence.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W,
};
use libc::{seccomp_data, sock_filter};
use nix::errno::Errno;

use super::access;
use super::calls::{CHANGES, SET_ATTRIBUTES, SET_FLAGS, mode_changes};
use crate::Tier;
use crate::linux::seccomp::SET_ID;

type Code = Vec<sock_filter>;

/// `setxattrat`, from Linux 6.13. It and later calls, among them `removexattrat` and
/// `file_setattr`, seem not to exist, so programs use the older ones and no new one is a way out.
const FIRST_UNKNOWN_CALL: u32 = 463;

/// File systems have many requests of their own that change a file through a read-only descriptor,
/// so only listed ones pass. These groups are those of terminals, sockets and pidfds.
const HARMLESS_IOCTL_GROUPS: [u32; 3] = [0x5400, 0x8900, 0xff00];
const IOCTL_GROUP_MASK: u32 = 0xff00;
const HARMLESS_IOCTLS: [u32; 7] = [
    libc::FS_IOC_GETFLAGS as u32,
    libc::FS_IOC_GETVERSION as u32,
    0x801c_581f, // FS_IOC_FSGETXATTR
    0xc020_660b, // FS_IOC_FIEMAP
    0x8004_5200, // RNDGETENTCNT
    // These need a descriptor that is open for writing.
    libc::FICLONE as u32,
    libc::FICLONERANGE as u32,
];

/// Binds this thread and its future children, and returns where their calls arrive.
pub(super) fn install(tier: Tier, forwards: bool) -> io::Result<OwnedFd> {
    let mut code = program(tier, forwards);
    let program = libc::sock_fprog {
        len: code.len().try_into().map_err(io::Error::other)?,
        filter: code.as_mut_ptr(),
    };
    // Once the broker has a call, only death interrupts it, so none is carried out twice.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let operation = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `program` describes `code`, which outlives the call.
    let listener = unsafe { libc::syscall(libc::SYS_seccomp, operation, flags, &program) };
    let listener = Errno::result(listener)? as RawFd;
    // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

fn program(tier: Tier, forwards: bool) -> Code {
    [
        load(offset_of!(seccomp_data, nr)),
        when(BPF_JEQ, libc::SYS_openat2 as u32, notify()),
        when_any(forwards.then_some(libc::SYS_connect as u32), notify()),
        if tier == Tier::Full {
            set_id_modes()
        } else {
            all_that_landlock_misses()
        },
        allow(),
    ]
    .concat()
}

/// Mounts guard everything else, but a set-uid program would also be one outside the namespace.
fn set_id_modes() -> Code {
    let branch = |(call, mode): (_, u8)| notify_if_any_bit(call, mode.into(), SET_ID);
    mode_changes().flat_map(branch).collect()
}

fn notify_if_any_bit(call: libc::c_long, argument: usize, bits: u32) -> Code {
    let body = [
        load_argument(argument),
        when(BPF_JSET, bits, notify()),
        allow(),
    ];
    when(BPF_JEQ, call as u32, body.concat())
}

fn all_that_landlock_misses() -> Code {
    let changes = CHANGES.iter().map(|&(call, _)| call as u32);
    let asks_to_write = |&(call, mode)| notify_if_any_bit(call, mode, libc::W_OK as u32);
    [
        when(BPF_JGE, FIRST_UNKNOWN_CALL, fail(Errno::ENOSYS)),
        when(BPF_JEQ, libc::SYS_socket as u32, sockets()),
        when(BPF_JEQ, libc::SYS_ioctl as u32, ioctls()),
        when_any(changes, notify()),
        access::CALLS.iter().flat_map(asks_to_write).collect(),
    ]
    .concat()
}

fn sockets() -> Code {
    [
        load_argument(0),
        when(BPF_JEQ, libc::AF_INET as u32, notify()),
        // Binding to a link-local address would move an IPv6 socket off `lo`, with no capability.
        when(BPF_JEQ, libc::AF_INET6 as u32, fail(Errno::EAFNOSUPPORT)),
        allow(),
    ]
    .concat()
}

fn ioctls() -> Code {
    [
        load_argument(1),
        when_any([SET_FLAGS, SET_ATTRIBUTES], notify()),
        when_any(HARMLESS_IOCTLS, allow()),
        statement(BPF_ALU | BPF_AND, IOCTL_GROUP_MASK),
        when_any(HARMLESS_IOCTL_GROUPS, allow()),
        fail(Errno::ENOTTY),
    ]
    .concat()
}

/// Runs `body`, which returns, if the loaded value passes the comparison.
fn when(comparison: u32, value: u32, body: Code) -> Code {
    let mut code = statement(BPF_JMP | comparison, value);
    code[0].jf = u8::try_from(body.len()).expect("a branch of this filter is short");
    [code, body].concat()
}

fn when_any(values: impl IntoIterator<Item = u32>, body: Code) -> Code {
    let branch = |value| when(BPF_JEQ, value, body.clone());
    values.into_iter().flat_map(branch).collect()
}

/// Its lower half, which is all that the kernel reads of an `int`.
fn load_argument(index: usize) -> Code {
    const { assert!(cfg!(target_endian = "little")) };
    load(offset_of!(seccomp_data, args) + index * size_of::<u64>())
}

fn load(offset: usize) -> Code {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn allow() -> Code {
    statement(BPF_RET, libc::SECCOMP_RET_ALLOW)
}

fn notify() -> Code {
    statement(BPF_RET, libc::SECCOMP_RET_USER_NOTIF)
}

fn fail(errno: Errno) -> Code {
    statement(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn statement(code: u32, k: u32) -> Code {
    let (code, jt, jf) = (code as u16, 0, 0);
    vec![sock_filter { code, jt, jf, k }]
}

#[cfg(test)]
mod tests {
    use std::thread;

    use libc::{SYS_ioctl, SYS_socket, c_long};

    use super::*;

    /// Makes the call on a throwaway thread whose broker has gone.
    fn outcome(call: c_long, first: c_long, second: c_long) -> Errno {
        let filtered = thread::spawn(move || {
            nix::sys::prctl::set_no_new_privs().unwrap();
            drop(install(Tier::Basic, false).unwrap());
            // SAFETY: the tests pass no valid pointer or descriptor, which the kernel checks.
            let result = unsafe { libc::syscall(call, first, second, 0_usize, 0_usize, 0_usize) };
            Errno::result(result).unwrap_err()
        });
        filtered.join().unwrap()
    }

    #[test]
    fn without_a_broker_its_calls_fail() {
        for &(call, _) in CHANGES {
            assert_eq!(outcome(call, -1, 0), Errno::ENOSYS, "{call}");
        }
        assert_eq!(outcome(SYS_socket, libc::AF_INET.into(), 1), Errno::ENOSYS);
        let disguised = c_long::from(SET_FLAGS) | 1 << 32;
        assert_eq!(outcome(SYS_ioctl, -1, disguised), Errno::ENOSYS);
    }

    #[test]
    fn what_the_broker_does_not_serve_seems_not_to_exist() {
        let ioctl = |request| outcome(SYS_ioctl, -1, request as c_long);
        assert_eq!(ioctl(libc::TCGETS), Errno::EBADF);
        assert_eq!(ioctl(libc::FS_IOC_GETFLAGS), Errno::EBADF);
        assert_eq!(ioctl(libc::FS_IOC_SETVERSION), Errno::ENOTTY);
        assert_eq!(outcome(FIRST_UNKNOWN_CALL.into(), -1, 0), Errno::ENOSYS);
        let ipv6 = outcome(SYS_socket, libc::AF_INET6.into(), 1);
        assert_eq!(ipv6, Errno::EAFNOSUPPORT);
    }
}
