//! Scaling to zero.

use crate::schedules::{set_clock, with_clock};
use crate::support::{World, assert_has, eventually, write};

#[track_caller]
pub fn wait_for(world: &World, state: &str) {
    eventually(&format!("it is {state}"), || {
        world.status()["state"] == state
    });
}

#[test]
fn an_idle_harness_sleeps_and_a_message_wakes_it() {
    let world = World::started();
    world.lnk("agent config set sleep_after 1s").ok();
    wait_for(&world, "asleep");
    eventually("only the supervisor is left", || {
        world.processes().len() == 1
    });
    world.lnk("agent status").ok();
    world.lnk("agent memory add").arg("The cat is Miso").ok();
    assert_eq!(world.status()["state"], "asleep");
    assert_has(&world.send("hello").ok(), "hello");
    assert_eq!(world.status()["restarts"], 0);
}

#[test]
fn it_does_not_sleep_while_a_background_command_runs() {
    let world = World::started();
    world
        .send("!sh (until test -e go; do sleep 0.1; done; touch finished) &>/dev/null & echo begun")
        .ok();
    world.lnk("agent config set sleep_after 1s").ok();
    // Once an agent that starts later has fallen asleep, `main` has had its chance.
    world
        .lnk("agent create twin --harness fake --model echo")
        .ok();
    world
        .lnk("agent config set sleep_after 1s --agent twin")
        .ok();
    world.lnk("agent start --agent twin").ok();
    eventually("an idle twin sleeps", || {
        world.lnk("agent list").json()[1]["state"] == "asleep"
    });
    assert_eq!(world.status()["state"], "running");
    write(world.path("Home/go"), "");
    wait_for(&world, "asleep");
    assert!(world.path("Home/finished").exists());
}

#[test]
fn it_wakes_ahead_of_a_schedule() {
    let mut world = World::fake();
    with_clock(&mut world);
    set_clock(&world, "2026-06-01T08:00Z");
    world.lnk("agent config set sleep_after 1s").ok();
    world
        .lnk("agent schedule add job --tz UTC --at 09:00 hello")
        .ok();
    world.lnk("agent start").ok();
    wait_for(&world, "asleep");
    set_clock(&world, "2026-06-01T08:58:40Z");
    wait_for(&world, "running");
    assert_eq!(world.turns("schedule:job").len(), 0);
}
