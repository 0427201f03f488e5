//! Landlock: which files and TCP ports the command may use.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::fstat;

use super::mount::{is_folder, open_real};
use super::root::OWN_MOUNTS;
use crate::error::During;
use crate::grants::Access;
use crate::tier::Mode;
use crate::wire::Request;
use crate::{Failure, Step, Tier};

pub(super) fn restrict(request: &Request) -> Result<(), Failure> {
    let mode = request.mode;
    let abi = abi_of(mode);
    let mut rules = deny_everything(mode).map_err(refused)?;

    for grant in &request.grants.paths {
        allow_path(&mut rules, &grant.path, rights(grant.access), abi)?;
    }
    if mode.tier == Tier::Full {
        for (path, access) in OWN_MOUNTS {
            allow_path(&mut rules, Path::new(path), rights(access), abi)?;
        }
        // The root holds nothing but grants and the folders that lead to them.
        allow_path(&mut rules, Path::new("/"), AccessFs::ReadDir.into(), abi)?;
    }
    allow_reopening(&mut rules, io::stdin().as_fd(), abi);
    allow_reopening(&mut rules, io::stdout().as_fd(), abi);
    allow_reopening(&mut rules, io::stderr().as_fd(), abi);

    for (port, rights) in port_rules(mode, &request.own_ports, &request.service_ports) {
        rules = rules
            .add_rule(NetPort::new(port, rights))
            .map_err(refused)?;
    }
    rules.restrict_self().map(drop).map_err(refused)
}

fn deny_everything(mode: Mode) -> Result<RulesetCreated, RulesetError> {
    let abi = abi_of(mode);
    // A right that the kernel cannot enforce is an error, not a silent omission.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if guards_ports(mode) {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if mode.has_scopes() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    ruleset.create()
}

/// In the full tier every port is the sandbox's own.
fn guards_ports(mode: Mode) -> bool {
    mode.tier != Tier::Full
}

fn port_rules(mode: Mode, own: &[u16], services: &[u16]) -> Vec<(u16, BitFlags<AccessNet>)> {
    if !guards_ports(mode) {
        return Vec::new();
    }
    let connect = BitFlags::from(AccessNet::ConnectTcp);
    let own = own.iter().map(|&port| (port, connect | AccessNet::BindTcp));
    let services = services.iter().map(|&port| (port, connect));
    // Port 0 lets the kernel pick one, which cannot be one that a program of the user's expects.
    let any_free = (0, AccessNet::BindTcp.into());
    own.chain(services).chain([any_free]).collect()
}

/// None includes `ResolveUnix`, which is needed only for sockets that were bound outside.
fn rights(access: Access) -> BitFlags<AccessFs> {
    let read = make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute});
    match access {
        Access::Read => read,
        Access::Write => {
            read | make_bitflags!(AccessFs::{
                WriteFile | Truncate | RemoveFile | RemoveDir | Refer
                    | MakeReg | MakeDir | MakeSym | MakeFifo | MakeSock
            })
        }
        Access::Device => make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | IoctlDev}),
    }
}

fn allow_path(
    rules: &mut RulesetCreated,
    path: &Path,
    rights: BitFlags<AccessFs>,
    abi: ABI,
) -> Result<(), Failure> {
    let mut allow = || {
        let file = open_real(path)?;
        let applicable = if is_folder(&file)? {
            AccessFs::from_all(abi)
        } else {
            AccessFs::from_file(abi)
        };
        let rule = PathBeneath::new(file, rights & applicable);
        rules.add_rule(rule).map(drop).map_err(io::Error::other)
    };
    allow().during(Step::Grant(path.display().to_string()))
}

/// Opening `/dev/stdout` opens the file behind it anew, so that file gets the stream's own rights.
fn allow_reopening(rules: &mut RulesetCreated, stream: BorrowedFd<'_>, abi: ABI) {
    let (Ok(stat), Ok(flags)) = (fstat(stream), fcntl(stream, FcntlArg::F_GETFL)) else {
        return;
    };
    // A rule on a folder would open up everything in it.
    if stat.st_mode & libc::S_IFMT == libc::S_IFDIR {
        return;
    }
    let rights = stream_rights(OFlag::from_bits_truncate(flags)) & AccessFs::from_file(abi);
    // Pipes and sockets can have no rule, and need none.
    let _ = rules.add_rule(PathBeneath::new(stream, rights));
}

fn stream_rights(flags: OFlag) -> BitFlags<AccessFs> {
    let read = make_bitflags!(AccessFs::{ReadFile | IoctlDev});
    let write = make_bitflags!(AccessFs::{WriteFile | Truncate | IoctlDev});
    match flags & OFlag::O_ACCMODE {
        OFlag::O_RDWR => read | write,
        OFlag::O_WRONLY => write,
        _ => read,
    }
}

fn abi_of(mode: Mode) -> ABI {
    ABI::from(i32::from(mode.abi))
}

fn refused(error: RulesetError) -> Failure {
    Step::Landlock.failed(io::Error::other(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_changes_nothing() {
        let changes = AccessFs::from_write(ABI::V10);
        assert!(!rights(Access::Read).intersects(changes));
        assert!(!stream_rights(OFlag::O_RDONLY).intersects(changes & !AccessFs::IoctlDev));
    }

    #[test]
    fn writing_is_everything_but_devices_and_outside_sockets() {
        assert_eq!(
            AccessFs::from_all(ABI::V10) & !rights(Access::Write),
            make_bitflags!(AccessFs::{MakeChar | MakeBlock | IoctlDev | ResolveUnix})
        );
    }

    #[test]
    fn a_log_given_for_appending_cannot_be_read_back() {
        let rights = stream_rights(OFlag::O_WRONLY | OFlag::O_APPEND);
        assert!(rights.contains(AccessFs::WriteFile));
        assert!(!rights.contains(AccessFs::ReadFile));
    }

    #[test]
    fn a_services_port_cannot_be_bound() {
        let rules = |tier| {
            port_rules(
                Mode {
                    tier,
                    abi: 4,
                    brokered: true,
                },
                &[1],
                &[2],
            )
        };
        let own = AccessNet::BindTcp | AccessNet::ConnectTcp;
        assert_eq!(
            rules(Tier::Basic),
            [
                (1, own),
                (2, AccessNet::ConnectTcp.into()),
                (0, AccessNet::BindTcp.into())
            ]
        );
        assert_eq!(rules(Tier::Full), []);
    }
}
