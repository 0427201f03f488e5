//! `lnk agent exec` has what the agent's own shell has.

use crate::support::{Tier, World, assert_has};

#[test]
fn it_has_the_agents_path_and_its_link_command() {
    let world = World::started();
    let path = world.send("!sh echo $PATH").ok();
    assert_eq!(world.exec("echo $PATH").ok().trim(), path.trim());
    assert_has(
        &world.exec("link schedule add bins --at 20m Bins").ok(),
        "Scheduled bins",
    );
    assert_has(&world.lnk("agent schedule list").ok(), "bins");

    world.lnk("agent stop").ok();
    world
        .exec("link schedule list")
        .fails_with("the agent is not running");
}

#[test]
fn on_openclaw_it_has_the_program_and_its_switches() {
    let world = World::real("openclaw", Tier::Native);
    assert_has(
        &world.lnk("agent exec -- openclaw --version").ok(),
        "OpenClaw 20",
    );
    assert_eq!(world.exec("echo $OPENCLAW_NO_AUTO_UPDATE").ok(), "1\n");
}

#[test]
fn on_hermes_it_has_the_harnesss_variables() {
    let world = World::real("hermes", Tier::Native);
    let state = world.harness_path(".hermes");
    assert_eq!(
        world.exec("echo -n $HERMES_HOME").ok(),
        state.to_str().unwrap()
    );
}

#[test]
fn through_a_plugin_it_exits_as_a_shell_does_for_what_cannot_run() {
    let world = World::real("hermes", Tier::Native);
    world.exec("echo text > notes.txt").ok();
    for (program, code) in [("no-such-program", 127), ("./notes.txt", 126)] {
        let ended = world.lnk("agent exec --").arg(program).output();
        assert_eq!(ended.status.code(), Some(code));
    }
}

#[test]
#[ignore = "installs 600 MB; .ci/run runs it"]
fn on_a_harness_from_a_manifest_it_has_the_manifests_variables() {
    let world = World::real("codex", Tier::Native);
    assert_eq!(
        world.exec("echo $INITIAL_AGENT_MODE").ok(),
        "agent-full-access\n"
    );
}
