//! Makes this machine look like a more restrictive one, for tests.
//!
//! To imitate an older kernel, set `LNK_TEST_LANDLOCK_ABI` for a debug build.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::linux::seccomp::{self, Argument, Denial};

/// A machine on which the full tier does not work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// Namespaces cannot be created, and another process's descriptors cannot be copied. As under
    /// containerd 1.6, its memory can be read only through `/proc`.
    Docker,
    /// Namespaces can be created, but nothing can be mounted in them.
    Ubuntu,
    /// The kernel has no Landlock.
    NoLandlock,
}

/// Makes `command`, and all that it starts, run as on `machine`.
///
/// # Panics
///
/// On a processor architecture for which no seccomp filter can be compiled.
pub fn restrict(command: &mut Command, machine: Machine) {
    let (denials, errno) = match machine {
        Machine::Docker => {
            let mut denials = new_namespaces();
            denials.extend(
                [
                    libc::SYS_pidfd_getfd,
                    libc::SYS_kcmp,
                    libc::SYS_process_vm_readv,
                ]
                .map(Denial::always),
            );
            (denials, libc::EPERM)
        }
        Machine::Ubuntu => (vec![Denial::always(libc::SYS_mount)], libc::EACCES),
        Machine::NoLandlock => (
            vec![Denial::always(libc::SYS_landlock_create_ruleset)],
            libc::ENOSYS,
        ),
    };
    let program = seccomp::compile(&denials, errno).expect("this architecture supports seccomp");
    // SAFETY: applying a compiled filter makes two system calls and does not allocate.
    unsafe { command.pre_exec(move || seccomp::apply(&program)) };
}

fn new_namespaces() -> Vec<Denial> {
    [
        libc::CLONE_NEWUSER,
        libc::CLONE_NEWNS,
        libc::CLONE_NEWPID,
        libc::CLONE_NEWIPC,
        libc::CLONE_NEWNET,
    ]
    .into_iter()
    .map(|flag| Denial::when(libc::SYS_clone, [Argument(0).has(flag)]))
    .chain([Denial::always(libc::SYS_unshare)])
    .collect()
}
