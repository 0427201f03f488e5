//! `limits.memory`, `limits.processes` and the disk.

mod journey;

use crate::support::{Invocation, Machine, Tier, World, assert_has, eventually, read, write};

/// Both tiers, where the kernel has them.
pub fn tiers() -> impl Iterator<Item = Tier> {
    let both = [Tier::Native, Tier::Ubuntu];
    both.into_iter().filter(|tier| tier.is_possible())
}

pub fn world_in(tier: Tier) -> World {
    let as_nobody = nix::unistd::getuid().is_root();
    World::fake_on(Machine { tier, as_nobody })
}

/// A command that holds so many megabytes until it is ended. Its name is `tail`.
fn hog(megabytes: u32) -> String {
    format!("(head -c {megabytes}M /dev/zero; sleep 999) | tail")
}

#[track_caller]
fn await_notice(world: &World, text: &str) {
    eventually("the owner is told", || {
        let turns = world.turns("cli:main");
        let mut unasked = turns.iter().filter(|turn| turn["message"].is_null());
        unasked.any(|turn| turn["answer"].to_string().contains(text))
    });
}

#[test]
fn the_command_that_exceeds_a_limit_ends_and_nothing_else_does() {
    for tier in tiers() {
        let world = world_in(tier);
        world.lnk("agent config set limits.memory 128MiB").ok();
        world.lnk("agent config set limits.processes 40").ok();
        world.lnk("agent start").ok();
        let harness = world.fakes();
        let running = |command: &str| {
            let processes = world.processes();
            processes.iter().filter(|it| it.1.trim() == command).count()
        };
        world
            .send("!sh setsid sleep 777 &>/dev/null & echo begun")
            .ok();

        world.send(&format!("!sh echo begun; {}", hog(300))).ok();
        await_notice(&world, "ended the command `tail`");
        await_notice(&world, "its limit of 128MiB of memory");

        let swarm = "!sh echo begun; for _ in {1..200}; do sleep 888 &>/dev/null & done";
        world.send(swarm).ok();
        await_notice(&world, "its limit of 40 processes");
        eventually("the swarm is gone", || running("sleep 888") < 40);

        assert_eq!(world.send("!sh echo alive").ok(), "alive\n");
        assert_eq!((world.fakes(), running("sleep 777")), (harness, 1));
    }
}

#[test]
fn scratch_files_are_memory_and_forked_pages_count_once() {
    let world = World::fake();
    world.lnk("agent config set limits.memory 256MiB").ok();
    let forks = r#"text=$(head -c 20M /dev/zero | tr '\0' x)
        for _ in {1..20}; do (sleep 1; true) & done; wait; echo whole"#;
    assert_eq!(world.exec(forks).ok(), "whole\n");
    if world.lnk("doctor").json()["tier"] != "full" {
        // The other tiers have neither folder, which `sandbox::tiers` shows.
        return;
    }

    let fill = "for at in /tmp /dev/shm; do head -c 200M /dev/zero >$at/big; done";
    let sizes = world.exec(&format!("{fill}; du -m /tmp/big /dev/shm/big"));
    assert_eq!(sizes.ok(), "64\t/tmp/big\n32\t/dev/shm/big\n");
    let ended = world.exec(&format!("{fill}; {}", hog(200))).output();
    assert_eq!(ended.status.code(), Some(137));
    let said = String::from_utf8_lossy(&ended.stderr);
    assert_has(&said, "config set limits.memory SIZE");
}

#[test]
fn a_bad_limit_is_refused_and_a_restore_raises_none_unasked() {
    let world = World::fake();
    for (setting, cause) in [
        ("memory lots", "such as 4GiB"),
        ("memory 4096", "at least 64MiB"),
        ("processes 0", "at least 16"),
    ] {
        let set = format!("agent config set limits.{setting}");
        world.lnk(&set).fails_with(cause);
    }
    let settings = read(world.path("agent.toml")) + "[limits]\nmemory = '1GiB'\nprocesses = 9000\n";
    write(world.path("agent.toml"), settings);
    world.lnk("agent export main.tar.gz").ok();
    world.lnk("agent create copy --from main.tar.gz").ok();
    assert_eq!(
        world.lnk("agent config get limits --agent copy").json(),
        serde_json::json!({"memory": "1GiB", "processes": 512})
    );
}

#[test]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn a_command_that_fills_the_disk_ends_and_link_goes_on() {
    let world = World::empty();
    let mut unshare = world.command("unshare");
    unshare.args(["-Urm", "bash", "-c", include_str!("disk.sh")]);
    let printed = Invocation::new(unshare).arg(world.bin().join("lnk")).ok();
    assert_has(&printed, "which was filling the disk");
    assert_has(&printed, "space that it had set aside");
    assert_eq!(printed.lines().filter(|it| *it == "answered").count(), 2);
}
