//! The harness's life: crashes, kills, stops and neighbours.

mod control;
mod events;
mod messages;
mod recovery;
mod versions;

use std::net::TcpListener;

use nix::sys::signal::Signal;

use crate::chat::with_provider;
use crate::support::{
    Answer, Machine, World, assert_has, assert_lacks, eventually, files_in, read, write,
};

fn sleepers(world: &World) -> usize {
    world
        .processes()
        .iter()
        .filter(|(_, line)| line.starts_with("sleep 999"))
        .count()
}

#[test]
fn a_harness_that_always_exits_is_retried_with_growing_delays_and_then_fails() {
    let world = World::fake();
    write(
        world.harness_path("on-start"),
        "echo x >> ~/starts; echo the port is taken >&2; exit 1",
    );
    assert_has(&world.lnk("agent start").fails(), "the port is taken");

    assert!(read(world.harness_path("starts")).lines().count() >= 5);
    let logs = world.logs();
    let delays = Vec::from_iter(
        logs.lines()
            .filter_map(|line| Some(line.split_once("restarting in ")?.1)),
    );
    assert_eq!(delays, ["500ms", "1s", "2s", "4s"]);
    let mut status = world.status();
    eventually("it is between two tries", || {
        status = world.status();
        status["state"] == "failed"
    });
    assert_has(
        status["error"]["message"].as_str().unwrap(),
        "the port is taken",
    );
    let refusal = world.send("anyone?").fails();
    assert_has(&refusal, "] The agent has failed");
    assert_has(&refusal, "error: Fake: the port is taken");
    assert_eq!(
        world
            .turns("cli:main")
            .iter()
            .filter(|turn| turn["message"].is_null())
            .count(),
        1,
        "one notice"
    );

    write(world.harness_path("on-start"), "");
    world.lnk("agent start").ok();
}

#[test]
fn a_crash_cuts_the_turn_off_once_and_the_next_message_is_answered() {
    let world = World::started();
    assert_has(&world.send("!die").fails(), "may have partly run");
    assert_has(&world.send("back?").ok(), "back?");
    assert_eq!(
        Vec::from_iter(
            world
                .turns("cli:main")
                .iter()
                .map(|turn| turn["state"].clone())
        ),
        ["cut_off", "answered"]
    );
    assert_eq!(world.status()["restarts"], 1);
}

#[test]
fn a_harness_that_lives_on_but_cannot_answer_is_restarted() {
    let world = World::started();
    let starts = || world.logs().matches("starting Fake").count();
    assert_has(&world.send("!silent").fails(), "no answer came");
    world.send("still there?").ok();
    assert_eq!(starts(), 1);

    assert_has(&world.send("!break").fails(), "no answer came");
    assert_has(&world.send("back?").ok(), "back?");
    assert_eq!(starts(), 2);
}

#[test]
fn an_overlong_line_from_the_harness_is_refused_by_name() {
    let world = World::started();
    assert_has(&world.send("!flood").fails(), "limit of 64 MiB");
    assert_has(&world.send("back?").ok(), "back?");
}

#[test]
fn detached_children_end_with_a_crash_a_stop_and_a_killed_supervisor() {
    for machine in Machine::all() {
        let world = World::fake_on(machine);
        let detach = || {
            world.lnk("agent start").ok();
            world
                .send("!sh (setsid sleep 999 &>/dev/null &); echo done")
                .ok();
            eventually("it sleeps", || sleepers(&world) == 1);
        };
        detach();
        world.send("!die").fails_with("cut off");
        assert_eq!(sleepers(&world), 0);

        detach();
        world.kill_supervisor();
        assert_eq!(world.status()["state"], "stopped");

        detach();
        world.lnk("agent stop").ok();
        assert_eq!(sleepers(&world), 0);
        eventually("no process is left", || world.processes().is_empty());
    }
}

#[test]
fn a_harness_that_ignores_sigterm_is_killed_before_tighter_settings_start() {
    let world = World::started();
    write(world.harness_path("stubborn"), "");
    let old = Vec::from_iter(
        world
            .processes()
            .into_iter()
            .filter(|(_, line)| line.contains("lnk-fake")),
    );
    assert!(!old.is_empty());

    world.lnk("agent config set network none").ok();
    assert!(
        world
            .processes()
            .iter()
            .all(|process| !old.contains(process))
    );
    assert_eq!(world.status()["network"], "none");
    std::fs::remove_file(world.harness_path("stubborn")).unwrap();
}

#[test]
fn after_kill_9_the_running_turn_is_reported_and_the_waiting_one_runs() {
    let (world, provider) = with_provider();
    provider.will([Answer::Held("half".into())]);
    let running = world.send("pay the bill").spawn();
    provider.wait_for("pay the bill");
    let waiting = world.send("and then").spawn();
    eventually("the second waits", || world.turns("cli:main").len() == 2);
    world.kill_supervisor();
    assert_has(&running.fails(), "went away");
    assert_has(&waiting.fails(), "went away");

    world.lnk("agent start").ok();
    eventually("the second is answered", || {
        world.turns("cli:main")[1]["state"] == "answered"
    });
    assert_eq!(world.turns("cli:main")[0]["state"], "cut_off");
    assert_eq!(provider.requests().len(), 2, "nothing ran twice");
}

#[test]
fn stop_cuts_a_running_turn_off_and_says_so() {
    let (world, provider) = with_provider();
    provider.will([Answer::Held("half".into())]);
    let running = world.send("a long job").spawn();
    provider.wait_for("a long job");
    world.lnk("agent stop").ok();
    assert_has(&running.fails(), "cut off because the agent was stopped");
    assert_has(&world.lnk("agent stop").ok(), "was not running");
}

#[test]
fn agents_start_side_by_side_on_free_ports() {
    // OpenClaw's usual port. If this fails, something else already holds it.
    let _stranger = TcpListener::bind("127.0.0.1:18789");
    for machine in Machine::all()
        .into_iter()
        .filter(|machine| !machine.as_nobody)
    {
        let world = World::fake_on(machine);
        world
            .lnk("agent create work --harness fake --model echo")
            .ok();
        let starts =
            ["main", "work", "work"].map(|name| world.lnk("agent start --agent").arg(name).spawn());
        for start in starts {
            start.ok();
        }
        assert_eq!(
            world
                .processes()
                .iter()
                .filter(|(_, line)| line.contains("__supervise"))
                .count(),
            2
        );
        let agents = world.lnk("agent list").json();
        let port = agents[0]["ports"]["harness"].as_u64().unwrap();
        assert_ne!(port, 18789);
        assert_has(&world.lnk("agent status").ok(), &format!("harness {port}"));
        assert_has(&world.lnk("agent chat send one --agent main").ok(), "one");
        assert_has(&world.lnk("agent chat send two --agent work").ok(), "two");
    }
}

#[test]
fn start_leaves_a_running_agent_alone_and_restart_does_not() {
    let world = World::started();
    let processes = world.fakes();
    world.lnk("agent start").ok();
    assert_eq!(world.fakes(), processes);
    world.lnk("agent restart").ok();
    assert!(world.fakes() != processes);
}

#[test]
fn the_foreground_logs_to_stderr_and_ends_cleanly_on_sigterm() {
    let world = World::fake();
    let (provider, key) = (crate::support::Provider::start(), world.home().join("key"));
    write(&key, format!("{}\r\n", crate::support::provider::KEY));
    let foreground = world
        .lnk("agent start --foreground --model openai/x")
        .env("OPENAI_BASE_URL", &provider.url);
    let foreground = foreground.env("OPENAI_API_KEY_FILE", key).spawn();
    eventually("it runs", || world.status()["state"] == "running");
    assert_has(
        &world.lnk("agent start --foreground").fails(),
        "already running",
    );
    assert_eq!(world.send("hello").ok(), "Noted.\n");
    foreground.signal(Signal::SIGTERM);
    let output = foreground.output();
    assert!(output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stderr), "ready");
    assert_eq!(world.processes(), []);
}

#[test]
fn logs_are_bounded_and_hold_no_secret() {
    let world = World::fake();
    write(
        world.harness_path("on-start"),
        "yes $(printf '%01000d' 0) | head -6000; printf '%020000d\\033[2J\\n' 0; env; printf '\\033[2J\\n'",
    );
    world.lnk("agent start").ok();
    let token = world.send("!sh echo $LNK_TOKEN").ok();
    eventually("all is logged", || world.logs().contains("[2J"));

    let logs = world.logs();
    assert_has(&logs, "LNK_TOKEN=[secret]");
    assert_lacks(&logs, token.trim());
    assert_lacks(&logs, "\x1b");
    let size: u64 = files_in(&world.path(".lnk/logs"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(size < 4_300_000, "{size}");
}
