//! What only a guest of `scripts/vm` is sure to have: Yama, and a cgroup v2 to delegate.

use std::fs;

use crate::limits::{tiers, world_in};
use crate::support::{Invocation, Machine, Tier, World, assert_has, read};

/// Marks a cgroup as systemd marks a delegated one, enters it, and becomes the command.
const IN_CGROUP: &str = "import os, sys
os.setxattr(sys.argv[1], 'user.delegate', b'1')
with open(sys.argv[1] + '/cgroup.procs', 'w') as members: members.write('0')
os.execv(sys.argv[2], sys.argv[2:])";

/// Takes 200 MiB that no process has mapped, which the watchdog does not see.
const HIDE_MEMORY: &str = "import os
hidden = os.memfd_create('hidden')
for _ in range(200): os.write(hidden, bytes(1 << 20))";

/// Starts up to 1,500 threads, which the watchdog does not count, and prints how many.
const START_THREADS: &str = "import ctypes
libc, thread, attributes = ctypes.CDLL(None), ctypes.c_ulong(), (ctypes.c_long * 16)()
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, 1 << 17)
start = lambda: libc.pthread_create(ctypes.byref(thread), attributes, libc.pause, None)
print(sum(start() == 0 for _ in range(1500)), end='')";

/// `lnk agent exec` of a Python script, in a new cgroup that is delegated to it.
fn python_in_cgroup(world: &World, script: &str) -> Invocation {
    let name = format!("/sys/fs/cgroup/tester/{}", rand::random::<u64>());
    fs::create_dir(&name).unwrap();
    let mut python = world.command("python3");
    python.args(["-c", IN_CGROUP, &name]);
    python.arg(world.bin().join("lnk"));
    python.args(["agent", "exec", "--", "python3", "-c", script]);
    Invocation::new(python)
}

#[test]
#[ignore = "needs a guest of scripts/vm"]
fn a_cgroup_holds_the_memory_and_the_threads_that_the_watchdog_does_not_see() {
    for tier in tiers() {
        let world = world_in(tier);
        world.lnk("agent config set limits.memory 128MiB").ok();
        world.lnk("agent config set limits.processes 16").ok();

        let without_cgroup = world.lnk("agent exec -- python3 -c");
        without_cgroup.arg(HIDE_MEMORY).ok();
        python_in_cgroup(&world, HIDE_MEMORY).fails_with("config set limits.memory SIZE");

        let threads = python_in_cgroup(&world, START_THREADS).ok();
        let ceiling = 16 * 4 + 1024;
        assert!(
            (1024..ceiling).contains(&threads.parse().unwrap()),
            "{threads}"
        );
    }
}

#[test]
#[ignore = "needs a guest of scripts/vm"]
fn yama_and_the_kernel_decide_the_tiers_as_documented() {
    assert!(!nix::unistd::getuid().is_root());
    let has_broker = match read("/proc/sys/kernel/yama/ptrace_scope").trim() {
        "0" => panic!("Yama is off"),
        scope => scope == "1",
    };

    let world = world_in(Tier::Native);
    let report = world.lnk("doctor").json();
    assert_eq!(report["tier"], "full");
    assert_eq!(report["gaps"].to_string().contains("openat2"), !has_broker);
    world
        .exec("touch program && chmod u+s program")
        .fails_with("Operation not permitted");

    let basic = World::empty_on(Machine {
        tier: Tier::Docker,
        as_nobody: false,
    });
    if has_broker && Tier::Docker.is_possible() {
        assert_eq!(basic.lnk("doctor").json()["tier"], "basic");
    } else {
        assert_has(&basic.lnk("doctor").fails(), "Link runs nothing unconfined");
    }
}
