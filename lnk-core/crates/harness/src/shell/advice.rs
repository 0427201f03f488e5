//! What the agent is told of its sandbox, so that it need not find out by failing.

use lnk_agent::config::Config;
use sandbox_profiles::{Sandbox, Tier};

const LOCAL: &str = "You have no root. `npm i -g` and `pip install` work, and what they install is \
    kept, as are `~/.local`, `~/.config` and `~/.ssh`. A skill may write beside itself, but a change \
    to a SKILL.md in `Local/Skills` is undone, so make your own skills elsewhere.";
const FULL: &str = "To show the owner a server of yours, have them run `lnk agent port open PORT`.";
const ONLY_BY_PROXY: &str = "Only programs that use `HTTP_PROXY`, and ssh, scp and sftp, reach other \
    hosts. For any other protocol, `link-connect HOST PORT` joins its standard streams to a host.";
const BASIC: &str = "Your sandbox has no `/tmp`: use `$TMPDIR`. It has no pseudo-terminals, UDP, \
    `/dev/shm` or, on most machines, Unix sockets, so use pipes, and threads or subprocesses in place \
    of Python's multiprocessing. A server can listen only on port 0, which picks a free port; the \
    owner can reach that port on this machine, but you cannot.";
const SEATBELT: &str = "Your sandbox has no `/tmp`: use `$TMPDIR`. You cannot start a TCP server, or \
    run `ps`.";

pub(crate) fn of_sandbox(sandbox: &Sandbox, config: Option<&Config>) -> String {
    let limits = config.map(|Config { limits, .. }| {
        format!(
            "A command is killed (status 137 or -9) if it takes your sandbox past {} of memory or \
             {} processes, or nearly fills the disk.",
            limits.memory, limits.processes.0
        )
    });
    let tier = match sandbox.tier() {
        Tier::Full => FULL,
        Tier::Basic => BASIC,
        Tier::Seatbelt => SEATBELT,
    };
    let network = (!sandbox.forwards()).then_some(ONLY_BY_PROXY);
    let sentences = [Some(LOCAL), limits.as_deref(), Some(tier), network];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}
