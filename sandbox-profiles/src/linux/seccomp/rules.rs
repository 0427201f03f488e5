//! The system calls that a command is denied.

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM, c_int, c_long};
use nix::unistd::Pid;

use super::{Argument, Condition, Denial};
use crate::Tier;
use crate::linux::broker::mode_changes;
use crate::tier::Mode;

const NEVER: &[c_long] = &[
    // io_uring does its work without system calls, and so without this filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Reaching into other processes.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // The user's keyrings and the kernel's log.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // Much kernel code that a command has no use for.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // Changing or going around the view of the file system.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
];

/// System V IPC and POSIX queues, which are the host's unless there is a namespace.
const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// The calls that make a file, each with the positions of its flags, if it has any, and its mode.
/// The broker judges `openat2`, and `mkdir` ignores the bits in question.
const CREATIONS: &[(c_long, Option<u8>, u8)] = &[
    (libc::SYS_openat, Some(2), 3),
    (libc::SYS_mknodat, None, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Some(1), 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, None, 1),
];

const FAMILY: Argument = Argument(0);
const SOCKET_TYPE: Argument = Argument(1);
const PROTOCOL: Argument = Argument(2);

pub(super) fn denials(mode: Mode, launcher: &[Pid]) -> Vec<Denial> {
    let mut denials = in_every_tier();
    if !mode.brokered {
        // Only the broker can tell a folder, which may have these bits, from a program.
        denials.extend(mode_changes().flat_map(|(call, mode)| set_id(call, mode, None)));
    }
    if mode.tier == Tier::Basic {
        denials.extend(SHARED_IPC.iter().copied().map(Denial::always));
        // Pid 0 is the caller itself.
        denials.push(Denial::when(libc::SYS_prlimit64, [Argument(0).is_not(0)]));
        denials.extend(all_but_plain_tcp());
        if !mode.has_scopes() {
            denials.extend(launcher.iter().copied().flat_map(signals_to));
            denials.extend(signals_to_anyone());
        }
        if !mode.guards_unix_sockets() {
            denials.extend(addressable_unix_sockets());
        }
    }
    denials
}

fn in_every_tier() -> Vec<Denial> {
    let families = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];
    let new_listener = Argument(1).has(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int);
    let mut denials = vec![
        // With the launcher gone, a command could become its own broker and let every call through.
        Denial::when(libc::SYS_seccomp, [new_listener]),
        // A new user namespace would bring capabilities back.
        Denial::when(libc::SYS_unshare, [Argument(0).has(libc::CLONE_NEWUSER)]),
        Denial::when(libc::SYS_clone, [Argument(0).has(libc::CLONE_NEWUSER)]),
        // Typing into the user's terminal.
        Denial::when(libc::SYS_ioctl, [Argument(1).is(libc::TIOCSTI as c_int)]),
        Denial::when(libc::SYS_ioctl, [Argument(1).is(libc::TIOCLINUX as c_int)]),
        // Some families, such as vsock, ignore network namespaces.
        Denial::when(libc::SYS_socket, families.map(|known| FAMILY.is_not(known))),
        Denial::when(libc::SYS_socketpair, [FAMILY.is_not(AF_UNIX)]),
        // Runtimes list the network interfaces over `NETLINK_ROUTE`, and crash if they cannot.
        Denial::when(
            libc::SYS_socket,
            [FAMILY.is(AF_NETLINK), PROTOCOL.is_not(libc::NETLINK_ROUTE)],
        ),
    ];
    denials.extend(NEVER.iter().copied().map(Denial::always));
    for &(call, flags, mode) in CREATIONS {
        match flags {
            None => denials.extend(set_id(call, mode, None)),
            // Without one of these the mode is not read, and may be junk.
            Some(flags) => denials.extend(
                [libc::O_CREAT, libc::O_TMPFILE]
                    .into_iter()
                    .flat_map(|creates| set_id(call, mode, Some(Argument(flags).has(creates)))),
            ),
        }
    }
    denials
}

/// A set-uid or set-gid program would give the user's rights to whoever else runs it.
fn set_id(call: c_long, mode: u8, only_if: Option<Condition>) -> [Denial; 2] {
    [libc::S_ISUID, libc::S_ISGID].map(|bit| {
        let has_bit = Argument(mode).has(bit.cast_signed());
        Denial::when(call, [has_bit].into_iter().chain(only_if.clone()))
    })
}

/// Killed or stopped, the launcher would not end what the command leaves behind. A signal to either
/// of its threads does that, and it leads its own group.
fn signals_to(thread: Pid) -> [Denial; 6] {
    let thread = thread.as_raw();
    [
        (libc::SYS_kill, thread),
        (libc::SYS_kill, -thread),
        (libc::SYS_tkill, thread),
        (libc::SYS_tgkill, thread),
        (libc::SYS_rt_sigqueueinfo, thread),
        (libc::SYS_rt_tgsigqueueinfo, thread),
    ]
    .map(|(call, target)| Denial::when(call, [Argument(0).is(target)]))
}

/// The ways to signal the launcher without naming it.
fn signals_to_anyone() -> [Denial; 3] {
    const EVERY_PROCESS: c_int = -1;
    const F_SETSIG: c_int = 10;
    [
        Denial::when(libc::SYS_kill, [Argument(0).is(EVERY_PROCESS)]),
        // With this a descriptor that becomes ready sends any signal to any process.
        Denial::when(libc::SYS_fcntl, [Argument(1).is(F_SETSIG)]),
        // A filter cannot see whom a pidfd names.
        Denial::always(libc::SYS_pidfd_send_signal),
    ]
}

/// Landlock's port rules miss other protocols, and connections that begin without `connect`.
fn all_but_plain_tcp() -> Vec<Denial> {
    let mut denials = vec![
        Denial::when(libc::SYS_sendto, [Argument(3).has(libc::MSG_FASTOPEN)]),
        Denial::when(libc::SYS_sendmsg, [Argument(2).has(libc::MSG_FASTOPEN)]),
        Denial::when(libc::SYS_sendmmsg, [Argument(3).has(libc::MSG_FASTOPEN)]),
    ];
    for family in [AF_INET, AF_INET6].map(|family| FAMILY.is(family)) {
        let not_tcp = [
            family.clone(),
            PROTOCOL.is_not(0),
            PROTOCOL.is_not(libc::IPPROTO_TCP),
        ];
        denials.push(Denial::when(libc::SYS_socket, not_tcp));
        denials.extend(
            types_other_than(&[SOCK_STREAM])
                .map(|other| Denial::when(libc::SYS_socket, [family.clone(), other])),
        );
    }
    denials
}

/// These would reach D-Bus, Docker or ssh-agent. A connected pair can be pointed nowhere else.
fn addressable_unix_sockets() -> impl Iterator<Item = Denial> {
    types_other_than(&[SOCK_STREAM, SOCK_SEQPACKET])
        .map(|other| Denial::when(libc::SYS_socketpair, [other]))
        .chain([Denial::when(libc::SYS_socket, [FAMILY.is(AF_UNIX)])])
}

/// The type shares its argument with flags, and a masked comparison can only test for equality.
fn types_other_than(allowed: &[c_int]) -> impl Iterator<Item = Condition> {
    const TYPE_MASK: c_int = 0xf;
    (0..=TYPE_MASK)
        .filter(|candidate| !allowed.contains(candidate))
        .map(|denied| SOCKET_TYPE.masked_is(TYPE_MASK, denied))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use libc::{SOCK_CLOEXEC, SOCK_DGRAM, SOCK_RAW, SYS_socket, SYS_socketpair};
    use nix::errno::Errno;

    use super::*;

    const MODES: [(Tier, u8); 3] = [(Tier::Full, 2), (Tier::Basic, 9), (Tier::Basic, 8)];
    /// No process has this id.
    const LAUNCHER: c_int = c_int::MAX;
    const ALLOWED: [bool; 3] = [false; 3];
    const DENIED: [bool; 3] = [true; 3];
    const DENIED_IN_BASIC: [bool; 3] = [false, true, true];
    const DENIED_IN_OLD_BASIC: [bool; 3] = [false, false, true];

    /// Makes the call under the real filter, on a thread that is then thrown away.
    fn outcome((tier, abi): (Tier, u8), call: c_long, arguments: [c_long; 4]) -> Option<Errno> {
        let filtered = thread::spawn(move || {
            // Here the full tier is the one without a broker.
            let brokered = tier == Tier::Basic;
            let mode = Mode {
                tier,
                abi,
                brokered,
            };
            super::super::restrict(mode, &[Pid::from_raw(LAUNCHER)]).unwrap();
            let [a, b, c, d] = arguments;
            // SAFETY: the tests pass null for every pointer, which the kernel checks.
            Errno::result(unsafe { libc::syscall(call, a, b, c, d, 0_usize, 0_usize) }).err()
        });
        filtered.join().unwrap()
    }

    fn denied(call: c_long, arguments: [c_int; 4]) -> [bool; 3] {
        MODES.map(|mode| outcome(mode, call, arguments.map(c_long::from)) == Some(Errno::EPERM))
    }

    #[test]
    fn the_basic_tier_has_only_plain_tcp() {
        for family in [AF_INET, AF_INET6] {
            let socket = |kind, protocol| denied(SYS_socket, [family, kind, protocol, 0]);
            assert_eq!(socket(SOCK_STREAM | SOCK_CLOEXEC, 0), ALLOWED);
            assert_eq!(socket(SOCK_STREAM, libc::IPPROTO_TCP), ALLOWED);
            assert_eq!(socket(SOCK_STREAM, libc::IPPROTO_MPTCP), DENIED_IN_BASIC);
            assert_eq!(socket(SOCK_DGRAM | SOCK_CLOEXEC, 0), DENIED_IN_BASIC);
        }
        let send = |flags| denied(libc::SYS_sendto, [-1, 0, 0, flags]);
        assert_eq!(send(0), ALLOWED);
        assert_eq!(send(libc::MSG_FASTOPEN), DENIED_IN_BASIC);
    }

    #[test]
    fn unix_sockets_need_a_namespace_or_landlocks_guard() {
        let socket = denied(SYS_socket, [AF_UNIX, SOCK_STREAM, 0, 0]);
        assert_eq!(socket, DENIED_IN_OLD_BASIC);
        let pair = |kind| denied(SYS_socketpair, [AF_UNIX, kind, 0, 0]);
        assert_eq!(pair(SOCK_STREAM), ALLOWED);
        assert_eq!(pair(SOCK_DGRAM), DENIED_IN_OLD_BASIC);
        assert_eq!(pair(SOCK_RAW), DENIED_IN_OLD_BASIC);
    }

    #[test]
    fn of_other_families_only_route_netlink_is_allowed() {
        let netlink = |protocol| denied(SYS_socket, [AF_NETLINK, SOCK_RAW, protocol, 0]);
        assert_eq!(netlink(libc::NETLINK_ROUTE), ALLOWED);
        assert_eq!(netlink(libc::NETLINK_KOBJECT_UEVENT), DENIED);
        let vsock = denied(SYS_socket, [libc::AF_VSOCK, SOCK_STREAM, 0, 0]);
        assert_eq!(vsock, DENIED);
    }

    #[test]
    fn the_hosts_processes_and_ipc_are_out_of_reach() {
        let limits_of = |pid| denied(libc::SYS_prlimit64, [pid, 0, 0, 0]);
        assert_eq!(limits_of(0), ALLOWED);
        assert_eq!(limits_of(-1), DENIED_IN_BASIC);
        assert_eq!(denied(libc::SYS_shmctl, [-1, 0, 0, 0]), DENIED_IN_BASIC);
        let unshare = |flags| denied(libc::SYS_unshare, [flags, 0, 0, 0]);
        assert_eq!(unshare(0), ALLOWED);
        assert_eq!(unshare(libc::CLONE_NEWUSER), DENIED);
    }

    #[test]
    fn without_scopes_the_launcher_cannot_be_signalled() {
        let denied = |call, arguments: [c_int; 4]| {
            outcome((Tier::Basic, 5), call, arguments.map(c_long::from)) == Some(Errno::EPERM)
        };
        assert!(!denied(libc::SYS_kill, [LAUNCHER - 1, 0, 0, 0]));
        assert!(denied(libc::SYS_kill, [-LAUNCHER, 0, 0, 0]));
        assert!(denied(libc::SYS_tgkill, [LAUNCHER, LAUNCHER, 0, 0]));
        assert!(denied(libc::SYS_pidfd_send_signal, [-1, 0, 0, 0]));
        assert!(denied(libc::SYS_fcntl, [-1, 10, libc::SIGKILL, 0]));
        assert!(!denied(libc::SYS_fcntl, [-1, libc::F_GETFL, 0, 0]));
    }

    #[test]
    fn a_command_cannot_be_its_own_broker() {
        let add_filter = |flags| denied(libc::SYS_seccomp, [1, flags as c_int, 0, 0]);
        assert_eq!(add_filter(0), ALLOWED);
        assert_eq!(add_filter(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER), DENIED);
    }

    #[test]
    fn without_a_broker_no_mode_may_have_a_set_id_bit() {
        let chmod = |mode| denied(libc::SYS_fchmod, [-1, mode, 0, 0]);
        assert_eq!(chmod(0o1755), ALLOWED);
        assert_eq!(chmod(0o2755), [true, false, false]);
    }

    #[test]
    fn a_mode_counts_only_where_a_file_is_made() {
        let open = |flags| denied(libc::SYS_openat, [-1, 0, flags, 0o4755]);
        assert_eq!(open(libc::O_DIRECTORY), ALLOWED);
        assert_eq!(open(libc::O_CREAT), DENIED);
    }

    #[test]
    fn upper_bits_do_not_disguise_a_terminal_injection() {
        let ioctl = |request| outcome(MODES[0], libc::SYS_ioctl, [-1, request, 0, 0]);
        assert_eq!(ioctl(libc::TCGETS as c_long), Some(Errno::EBADF));
        assert_eq!(ioctl(libc::TIOCSTI as c_long | 1 << 32), Some(Errno::EPERM));
    }

    #[test]
    fn clone3_seems_not_to_exist() {
        let clone3 = outcome(MODES[0], libc::SYS_clone3, [0; 4]);
        assert_eq!(clone3, Some(Errno::ENOSYS));
    }
}
