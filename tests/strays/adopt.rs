//! Bringing a stray or a workspace into an agent.

use std::fs;
use std::path::PathBuf;

use super::{KEY, link, put, snapshot, stray_openclaw};
use crate::chat::with_provider;
use crate::support::terminal::Terminal;
use crate::support::{Provider, World, assert_has, assert_lacks, files_holding, read, write};
use crate::switch::skill;

#[test]
fn adopting_reaches_a_running_agents_model_and_takes_no_key() {
    let (world, provider) = with_provider();
    let state = stray_openclaw(&world);
    write(world.home().join("private.md"), "- Not for the agent\n");
    link(
        world.home().join("private.md"),
        state.join("workspace/USER.md"),
    );
    put(
        &world.home().join(".hermes"),
        &[("memories/MEMORY.md", "The dog is Rex\n§\nRex is old")],
    );
    write(world.path("Persona.md"), "You are Ada.\n");
    let before = snapshot(&state);

    let adopted = world.lnk("agent harness adopt --harness openclaw").ok();
    for named in [
        "openclaw.json",
        ".env",
        "a key in MEMORY.md",
        "USER.md is a link",
        "kept both",
    ] {
        assert_has(&adopted, named);
    }
    world.lnk("agent harness adopt --harness hermes").ok();
    world.lnk("agent memory forget kayak").ok();
    world.lnk("agent harness adopt --harness openclaw").ok();
    world.send("hello").ok();
    let sent = provider.last().text();
    for fact in [
        "You are Ada",
        "like a pilot",
        "metric units",
        "Miso 🐈",
        "- Rex is old",
        "knots",
    ] {
        assert_eq!(sent.matches(fact).count(), 1, "{fact}");
    }
    assert_lacks(&sent, "kayak");
    for secret in [KEY, "hunter2", "Not for the agent"] {
        assert_eq!(files_holding(&world.path(""), secret), [] as [PathBuf; 0]);
    }
    assert_eq!(snapshot(&state), before);

    // A new install in the same place has not forgotten what the old one knew.
    fs::rename(&state, world.home().join("old")).unwrap();
    put(&state, &[("workspace/MEMORY.md", "- A new fact\n")]);
    world.lnk("agent harness adopt --harness openclaw").ok();
    assert_has(&world.lnk("agent memory list").ok(), "Miso");
}

#[test]
fn an_agent_is_made_from_a_workspace() {
    let mut world = World::empty();
    let provider = Provider::for_world(&mut world);
    let five = ["IDENTITY", "SOUL", "AGENTS", "USER", "TOOLS"];
    let netclaw = five.map(|name| format!("{name}.md")).to_vec();
    let nanobot =
        ["SOUL.md", "USER.md", "memory/MEMORY.md"].map(|name| format!("workspace/{name}"));
    let hermes = ["SOUL.md", "memories/USER.md"].map(String::from);
    for (name, files) in [
        ("netclaw", &netclaw[..]),
        ("nanobot", &nanobot),
        ("hermes", &hermes),
    ] {
        for file in files {
            write(
                world.home().join(name).join(file),
                format!("\u{feff}A line of {file}\r\n"),
            );
        }
        world
            .lnk(&format!("agent create {name} --from {name} --harness fake"))
            .ok();
        world.lnk("agent start --agent").arg(name).ok();
        world.lnk("agent chat send hello --agent").arg(name).ok();
        for file in files {
            assert_has(&provider.last().text(), &format!("A line of {file}"));
        }
    }

    write(world.home().join("latin/SOUL.md"), b"caf\xe9");
    for (folder, cause) in [("latin", "is not UTF-8"), (".", "holds Link's own folders")] {
        assert_has(
            &world.lnk("agent create main --from").arg(folder).fails(),
            cause,
        );
        assert!(!world.path("").exists());
    }
}

#[test]
fn what_skills_share_comes_with_them_from_a_workspace_or_a_harness() {
    let files = [
        ("skills/notes/SKILL.md", &*skill("notes", "Keep them.")),
        (
            "skills/notes/run",
            "cat \"$(dirname \"$(dirname \"$0\")\")/shared/store.py\"",
        ),
        ("skills/shared/store.py", "the store"),
        ("skills/loose.py", ""),
    ];
    let run = |world: &World| world.exec("bash ../Skills/notes/run").ok();

    let world = World::fake();
    put(&world.home().join("work"), &files);
    let said = world
        .lnk("agent harness adopt work --harness openclaw")
        .ok();
    assert_eq!(run(&world), "the store");
    assert_has(&said, "1 skill.");
    assert_has(&said, "loose.py lies in no skill's folder");

    let world = World::started();
    put(&world.harness_path(""), &files);
    world.switch("other").ok();
    assert_eq!(run(&world), "the store");
}

#[test]
fn the_first_start_adopts_only_on_a_yes() {
    let has_adopted = |world: &World| read(world.path("Persona.md")).contains("pilot");
    let world = || {
        let world = World::fake();
        stray_openclaw(&world);
        world
    };
    let notes =
        |world: &World| String::from_utf8(world.lnk("agent start").output().stderr).unwrap();

    let script = world();
    assert_has(
        &notes(&script),
        "`lnk agent harness adopt --harness openclaw`",
    );
    assert_lacks(&notes(&script), "adopt");
    assert!(!has_adopted(&script) && script.lnk("agent status").succeeds());

    for answer in ["y", "n"] {
        let person = world();
        let terminal = Terminal::run(person.lnk("agent start"));
        terminal.wait_for("Copy that into this agent?");
        terminal.enter(answer);
        terminal.running.ok();
        assert_eq!(has_adopted(&person), answer == "y");
    }
}
