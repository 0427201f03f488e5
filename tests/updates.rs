//! A newer `lnk` with a newer pin.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::chat::with_provider;
use crate::support::{
    Invocation, Provider, Tier, World, assert_has, assert_lacks, eventually, files_holding, read,
    write,
};

/// Release 2.0 migrates the home so that 1.0 cannot start on it, and fails if `broken` exists.
const ON_START: &str = r#"case $LNK_RELEASE in
    *-1.0-*) ! test -e ~/migrated ;;
    *) echo tried >> "$LNK_FILES/tries"; touch ~/migrated; ! test -e "$LNK_FILES/broken" ||
        { : > ~/MEMORY.md; : > ~/settings; echo 'unknown key: colour' >&2; false; } ;;
esac"#;

/// By other processes: a file that this one has had open for writing may not be run.
fn shell(world: &World, script: &str) -> Invocation {
    let mut shell = world.command("sh");
    shell.current_dir(world.bin()).args(["-ec", script]);
    Invocation::new(shell)
}

pub fn pin(world: &World, release: &str) {
    shell(
        world,
        r#"cp lnk-fake new; printf @$0 >> new; mv new lnk-fake"#,
    )
    .arg(release)
    .ok();
}

fn lived_in() -> (World, Provider) {
    let (world, provider) = with_provider();
    write(world.harness_path("on-start"), ON_START);
    write(world.harness_path("settings"), "colour = by hand");
    write(world.harness_path("logs/old"), "");
    world
        .send("!sh echo '- The cat is Miso' >> ~/MEMORY.md; echo ok")
        .ok();
    pin(&world, "2.0");
    (world, provider)
}

#[track_caller]
fn assert_as_before(world: &World, provider: &Provider) {
    assert_eq!(world.status()["release"], "1.0");
    assert_eq!(read(world.harness_path("settings")), "colour = by hand");
    world.send("hi").ok();
    assert_has(&provider.last().text(), "- The cat is Miso\n");
}

#[track_caller]
fn kill_update_at(world: &World, step: &str) {
    let update = world.lnk("agent harness update");
    assert!(!update.env("LNK_TEST_KILL_AT", step).succeeds());
    assert!(
        world.path("Harnesses/fake/trial").exists(),
        "it did not get to {step}"
    );
}

fn stored(world: &World) -> Vec<String> {
    let names = fs::read_dir(world.home().join("Link/Store"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut releases = Vec::from_iter(
        names.filter_map(|name| Some(name.to_str()?.strip_prefix("fake-")?[..3].to_owned())),
    );
    releases.sort();
    releases
}

#[test]
fn the_next_start_updates_and_only_releases_that_are_wanted_are_kept() {
    let (world, _provider) = lived_in();
    assert_eq!(world.lnk("agent start").json()["release"], "2.0");
    let snapshot = world.harness_path("../previous/home");
    assert!(
        snapshot.join("settings").exists()
            && !snapshot.join("logs").exists()
            && !snapshot.join("migrated").exists()
    );
    assert_eq!(stored(&world), ["1.0", "2.0"]);

    pin(&world, "3.0");
    assert_has(
        &world.lnk("agent harness update").ok(),
        "Updated to Fake 3.0",
    );
    assert_eq!(stored(&world), ["2.0", "3.0"]);
}

#[test]
fn a_release_that_fails_is_undone_named_and_not_tried_at_every_start() {
    let (world, provider) = lived_in();
    write(world.path("Home/broken"), "");
    assert_has(
        &world.lnk("agent harness update").fails(),
        "unknown key: colour",
    );
    assert_as_before(&world, &provider);

    let restarted = world.lnk("agent restart").output();
    assert!(restarted.status.success());
    assert_has(
        &String::from_utf8_lossy(&restarted.stderr),
        "stays on 1.0 rather than Fake 2.0",
    );
    assert_eq!(read(world.path("Home/tries")).lines().count(), 1);

    fs::remove_file(world.path("Home/broken")).unwrap();
    world.lnk("agent harness update").ok();
    assert_eq!(world.status()["release"], "2.0");
}

#[test]
fn killed_during_an_update_program_and_state_both_go_back() {
    for step in ["snapshot", "migrated", "restoring"] {
        let (world, provider) = lived_in();
        write(world.path("Home/broken"), "");
        world.lnk("agent stop").ok();
        kill_update_at(&world, step);
        eventually("no process is left", || world.processes().is_empty());
        world.lnk("agent start").ok();
        assert_as_before(&world, &provider);
    }
}

#[test]
fn a_rollback_restores_program_and_state_and_keeps_what_was_gained() {
    let (world, provider) = lived_in();
    assert_has(
        &world.lnk("agent harness rollback").fails(),
        "nothing to go back to",
    );
    world.lnk("agent memory add").arg("The owner is tall").ok();
    world.lnk("agent start").ok();
    world.send("!sh echo '- The dog is Rex' >> ~/MEMORY.md; mkdir -p ~/skills/knots; touch ~/skills/knots/SKILL.md; echo ok").ok();
    world.send("I am flying to Oslo.").ok();

    world.lnk("agent harness rollback").ok();
    assert_as_before(&world, &provider);
    for gained in ["Miso\n- The dog is Rex", "Oslo", "knots", "is tall"] {
        assert_has(&provider.last().text(), gained);
    }
    assert_eq!(world.lnk("agent restart").json()["release"], "1.0");
}

#[test]
fn a_second_rollback_does_not_destroy_what_the_first_set_aside() {
    let (world, _provider) = lived_in();
    for text in ["First report", "Second report"] {
        world.lnk("agent harness update").ok();
        write(world.harness_path("reports/tax.md"), text);
        assert_has(&world.lnk("agent harness rollback").ok(), "Back on");
    }
    let saved = files_holding(&world.home().join("Link/Saved"), "First report");
    assert_eq!(saved.len(), 1);
    assert_eq!(
        read(world.harness_path("../rolled-back-home/reports/tax.md")),
        "Second report"
    );
}

#[test]
fn a_killed_rollback_keeps_the_newer_home_whatever_is_made_in_its_place() {
    let (world, _provider) = lived_in();
    world.lnk("agent harness update").ok();
    write(world.harness_path("tax.md"), "Tax is due");
    let rollback = world.lnk("agent harness rollback");
    assert!(!rollback.env("LNK_TEST_KILL_AT", "restoring").succeeds());
    world.exec("true").ok();
    assert_eq!(world.lnk("agent start").json()["release"], "1.0");
    assert_eq!(files_holding(&world.path(""), "Tax is due").len(), 1);
}

#[test]
fn a_home_that_a_snapshot_cannot_hold_whole_is_not_put_at_risk() {
    let (world, _provider) = lived_in();
    let deep = world.harness_path(&"d/".repeat(130)).join("tax.md");
    write(&deep, "Tax is due");
    write(world.path("Home/broken"), "");
    let error = world.lnk("agent harness update").fails();
    assert_eq!(read(deep), "Tax is due");
    assert_has(&error, "too many folders deep");
}

/// Has a plugin that offers an older OpenClaw, locked just now, fill the Store; and returns it.
fn older_openclaw(world: &World, release: &str) -> std::path::PathBuf {
    let printed = Invocation::new(world.command(world.bin().join("lnk-openclaw")))
        .arg("manifest")
        .ok();
    let mut manifest: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let package = json!({"private": true, "dependencies": {"openclaw": release}}).to_string();
    let project = world.home().join("lock");
    write(project.join("package.json"), &package);
    let runtime = world.install("openclaw").join("runtime/bin");
    world.npm(
        &runtime,
        &project,
        &[
            "install",
            "--package-lock-only",
            "--omit-lockfile-registry-resolved",
        ],
    );
    manifest["harnesses"][0]["release"] = release.into();
    manifest["harnesses"][0]["install"]["packages"] =
        json!({"npm": {"packageJson": package, "lock": read(project.join("package-lock.json"))}});

    let finish =
        r#"exec "$2/runtime/bin/node" "$2/app/node_modules/openclaw/openclaw.mjs" --version"#;
    write(
        world.home().join("plugin"),
        format!("#!/bin/sh\ntest $1 = manifest || {finish}\nexec tail -n 1 \"$0\"\n{manifest}\n"),
    );
    shell(
        world,
        r#"mv lnk-openclaw real; install "$HOME/plugin" lnk-openclaw"#,
    )
    .ok();
    let installed = world.install("openclaw");
    shell(world, "mv real lnk-openclaw").ok();
    installed
}

#[test]
#[ignore = "downloads a second OpenClaw and starts four times; see docs/updates.md"]
fn journey_between_two_real_openclaw_releases() {
    let mut world = World::real("openclaw", Tier::Native);
    let provider = Provider::for_world(&mut world);
    let (old, new) = (
        older_openclaw(&world, "2026.9.5"),
        world.install("openclaw"),
    );
    fs::create_dir_all(world.harness_path("")).unwrap();
    std::os::unix::fs::symlink(&old, world.harness_path("../release")).unwrap();
    let name = |release: &Path| release.file_name().unwrap().to_str().unwrap().to_owned();
    write(
        world.harness_path("../held.json"),
        json!({"release": name(&new), "reason": "not yet"}).to_string(),
    );
    // 2026.9.5 was never pinned. It empties NO_PROXY, and so would ask the proxy for the relay.
    write(
        world.harness_path(".openclaw/openclaw.json"),
        json!({"proxy": {"enabled": false}}).to_string(),
    );
    assert_eq!(
        world
            .lnk("agent start --model anthropic/claude-sonnet-4-6")
            .json()["release"],
        "2026.9.5"
    );
    world.send("I am flying to Oslo.").ok();

    world.lnk("agent harness update").ok();
    assert_eq!(
        read(world.harness_path(".lnk/openclaw-doctored")),
        "2026.9.6"
    );
    write(
        world.harness_path(".openclaw/workspace/MEMORY.md"),
        "- The cat is Miso\n",
    );
    world.send("Then on to Bergen.").ok();
    assert_has(&provider.last().text(), "Oslo");
    assert_lacks(&provider.last().text(), "User: I am flying");

    world.lnk("agent harness rollback").ok();
    assert_eq!(world.status()["release"], "2026.9.5");
    world.send("Where am I going?").ok();
    for kept in ["Oslo", "Bergen", "Miso"] {
        assert_has(&provider.last().text(), kept);
    }
}

#[test]
fn an_export_after_a_killed_update_is_of_the_agent_as_it_was() {
    let (world, _provider) = lived_in();
    world.lnk("agent stop").ok();
    kill_update_at(&world, "migrated");
    write(world.harness_path("MEMORY.md"), "");
    world.lnk("agent create twin --from main").ok();
    assert_has(&read(world.path("../twin/Memory/fake/MEMORY.md")), "Miso");
}
