//! Chooses the tier.

use std::{io, ptr};

use nix::errno::Errno;

use crate::tier::Mode;
use crate::{Error, Failure, Step, Tier};

/// Before ABI 2, Landlock forbids moving a file to another folder.
const FULL_TIER_ABI: u8 = 2;
/// Before ABI 4, Landlock cannot restrict TCP, and only a namespace keeps the network out.
const BASIC_TIER_ABI: u8 = 4;
/// The newest ABI whose rights this crate knows.
const NEWEST_ABI: u8 = 10;

/// The best mode that `rehearse` gets through, and what stopped the full tier if it is not that.
pub(crate) fn best_mode(
    rehearse: impl Fn(Mode) -> Result<(), Error>,
) -> Result<(Mode, Option<Failure>), Error> {
    let abi = kernel_abi().map_err(Error::NoLandlock)?;
    choose(abi.min(abi_ceiling()), rehearse)
}

fn choose(
    abi: u8,
    rehearse: impl Fn(Mode) -> Result<(), Error>,
) -> Result<(Mode, Option<Failure>), Error> {
    if abi < FULL_TIER_ABI {
        return Err(Error::OldLandlock);
    }
    let [full, basic] = [Tier::Full, Tier::Basic].map(|tier| Mode {
        tier,
        abi,
        brokered: true,
    });
    let why_not_full = match rehearse(full) {
        Ok(()) => return Ok((full, None)),
        // Yama may forbid reading a child, and a container may have taken seccomp's one listener.
        Err(Error::Setup(failure)) if matches!(failure.step, Step::Seccomp | Step::ReadCommand) => {
            let unbrokered = Mode {
                brokered: false,
                ..full
            };
            return match rehearse(unbrokered) {
                Ok(()) => Ok((unbrokered, None)),
                Err(Error::Setup(failure)) => Err(Error::CannotConfine(failure)),
                Err(other) => Err(other),
            };
        }
        Err(Error::Setup(failure)) => failure,
        // A launcher that does not work says nothing about the machine.
        Err(other) => return Err(other),
    };
    if abi < BASIC_TIER_ABI {
        return Err(Error::NoTier { why_not_full, abi });
    }
    match rehearse(basic) {
        Ok(()) => Ok((basic, Some(why_not_full))),
        Err(Error::Setup(failure)) => Err(Error::CannotConfine(failure)),
        Err(other) => Err(other),
    }
}

fn kernel_abi() -> io::Result<u8> {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<u8>(),
            0_usize,
            ASK_FOR_VERSION,
        )
    };
    Ok(u8::try_from(Errno::result(version)?).unwrap_or(u8::MAX))
}

/// Tests lower it to see how an older kernel is served. A release build cannot be weakened so.
fn abi_ceiling() -> u8 {
    if cfg!(debug_assertions)
        && let Ok(ceiling) = std::env::var("LNK_TEST_LANDLOCK_ABI")
        && let Ok(ceiling) = ceiling.parse()
    {
        return NEWEST_ABI.min(ceiling);
    }
    NEWEST_ABI
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_among(abi: u8, working: &[Tier]) -> Result<(Tier, Option<Step>), Error> {
        let (mode, why_not_full) = choose(abi, |mode| {
            if working.contains(&mode.tier) {
                return Ok(());
            }
            Err(Step::MapUser.failed(Errno::EPERM).into())
        })?;
        Ok((mode.tier, why_not_full.map(|failure| failure.step)))
    }

    #[test]
    fn the_full_tier_is_preferred() {
        let chosen = choose_among(2, &[Tier::Full, Tier::Basic]);
        assert_eq!(chosen.unwrap(), (Tier::Full, None));
    }

    #[test]
    fn the_basic_tier_comes_with_its_reason() {
        let chosen = choose_among(4, &[Tier::Basic]);
        assert_eq!(chosen.unwrap(), (Tier::Basic, Some(Step::MapUser)));
    }

    #[test]
    fn the_full_tier_does_without_a_broker_where_it_must_and_says_so() {
        let (mode, _) = choose(10, |mode| {
            if mode.brokered {
                return Err(Step::ReadCommand.failed(Errno::EPERM).into());
            }
            Ok(())
        })
        .unwrap();
        assert_eq!(mode.tier, Tier::Full);
        assert!(mode.gaps().iter().any(|gap| gap.contains("set-uid")));
    }

    #[test]
    fn anything_weaker_is_refused() {
        let too_old = choose_among(1, &[Tier::Full, Tier::Basic]);
        assert!(matches!(too_old, Err(Error::OldLandlock)));
        let open_network = choose_among(3, &[Tier::Basic]);
        assert!(matches!(open_network, Err(Error::NoTier { abi: 3, .. })));
        let nothing_works = choose_among(10, &[]);
        assert!(matches!(nothing_works, Err(Error::CannotConfine(_))));
    }

    #[test]
    fn a_broken_launcher_is_no_reason_for_a_weaker_tier() {
        let chosen = choose(10, |mode| match mode.tier {
            Tier::Full => Err(Error::LostLauncher(io::ErrorKind::UnexpectedEof.into())),
            _ => Ok(()),
        });
        assert!(matches!(chosen, Err(Error::LostLauncher(_))));
    }
}
