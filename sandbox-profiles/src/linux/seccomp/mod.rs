//! Compiles and applies seccomp filters. What they deny is decided in [`rules`].

mod rules;

use std::collections::BTreeMap;
use std::io;

use nix::unistd::Pid;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::tier::Mode;

/// With either bit, a program runs with the rights of its owner or group, whoever starts it.
pub(super) const SET_ID: libc::mode_t = libc::S_ISUID | libc::S_ISGID;

/// A system call that fails when all of the conditions hold: always, if there are none.
#[derive(Debug)]
pub(crate) struct Denial {
    pub call: libc::c_long,
    pub when: Vec<Condition>,
}

impl Denial {
    pub fn always(call: libc::c_long) -> Self {
        Self::when(call, [])
    }

    pub fn when(call: libc::c_long, conditions: impl IntoIterator<Item = Condition>) -> Self {
        let when = conditions.into_iter().collect();
        Self { call, when }
    }
}

/// A call's argument, by position.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Argument(pub u8);

#[derive(Debug, Clone)]
pub(crate) struct Condition(Argument, SeccompCmpOp, libc::c_int);

impl Argument {
    pub fn is(self, value: libc::c_int) -> Condition {
        Condition(self, SeccompCmpOp::Eq, value)
    }

    pub fn is_not(self, value: libc::c_int) -> Condition {
        Condition(self, SeccompCmpOp::Ne, value)
    }

    pub fn has(self, flag: libc::c_int) -> Condition {
        self.masked_is(flag, flag)
    }

    pub fn masked_is(self, mask: libc::c_int, value: libc::c_int) -> Condition {
        let mask = mask.cast_unsigned().into();
        Condition(self, SeccompCmpOp::MaskedEq(mask), value)
    }
}

impl Condition {
    /// Compares 32 bits, as the kernel does: junk in the upper half must not get a call through.
    fn compile(&self) -> Result<SeccompCondition, BackendError> {
        let Self(Argument(index), comparison, value) = self.clone();
        let value = value.cast_unsigned().into();
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value)
    }
}

/// `launcher` holds the id of each of the launcher's threads.
pub(super) fn restrict(mode: Mode, launcher: &[Pid]) -> io::Result<()> {
    apply(&compile(&rules::denials(mode, launcher), libc::EPERM).map_err(io::Error::other)?)
}

/// Binds this thread and its future children. It does not allocate, so it may follow a `fork`.
pub(crate) fn apply(program: &BpfProgram) -> io::Result<()> {
    seccompiler::apply_filter(program).map_err(|_| io::Error::last_os_error())
}

/// The program also kills a process that makes another architecture's calls.
pub(crate) fn compile(denials: &[Denial], errno: libc::c_int) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for denial in denials.iter().filter(|denial| !denial.when.is_empty()) {
        let conditions = denial.when.iter().map(Condition::compile);
        let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        rules.entry(denial.call).or_default().push(rule);
    }
    for denial in denials.iter().filter(|denial| denial.when.is_empty()) {
        rules.insert(denial.call, Vec::new());
    }
    let on_match = SeccompAction::Errno(errno.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, on_match, architecture)?;
    Ok([hide_unfilterable_calls(), filter.try_into()?].concat())
}

/// Answers "no such call" to `clone3`, whose flags a filter cannot read, so that programs fall back
/// to `clone`; and to x32 calls, which are the same calls under other numbers.
fn hide_unfilterable_calls() -> BpfProgram {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const CALL_NUMBER_OFFSET: u32 = 0;
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    const NO_SUCH_CALL: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

    let instruction = |code: u32, k, skip_if_true, skip_if_false| sock_filter {
        code: code as u16,
        jt: skip_if_true,
        jf: skip_if_false,
        k,
    };
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, CALL_NUMBER_OFFSET, 0, 0),
        instruction(BPF_JMP | BPF_JGE, FIRST_X32_CALL, 1, 0),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_clone3 as u32, 0, 1),
        instruction(BPF_RET, NO_SUCH_CALL, 0, 0),
    ]
}
