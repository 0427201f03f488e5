//! Pushing an agent to an OCI registry, and making one of an artifact.

mod credentials;
mod network;
mod registry;
mod tokens;
mod untrusted;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use self::registry::{Registry, oras};
use crate::chat::with_provider;
use crate::secrets::server::TOKEN;
use crate::support::provider::KEY;
use crate::support::{
    Invocation, Provider, World, assert_has, assert_lacks, files_holding, files_in, read, write,
};
use crate::switch::skill;

const PERSONA: &str = "Speak like a pilot.\n";

/// With an agent that has only a persona.
fn author() -> World {
    let world = World::fake();
    write(world.path("Persona.md"), PERSONA);
    world
}

fn push(world: &World, reference: &str) -> Invocation {
    world.lnk("agent push --yes").arg(reference)
}

fn pull(world: &World, name: &str, reference: &str) -> Invocation {
    let line = format!("agent create {name} --harness fake --model echo --from oci://{reference}");
    world.lnk(&line)
}

/// A new user's agent of the artifact, and what its model is sent.
fn answer_from(reference: &str) -> (World, String) {
    let mut world = World::empty();
    let provider = Provider::for_world(&mut world);
    pull(&world, "main", reference).ok();
    world.lnk("agent start --model anthropic/claude-test").ok();
    world.send("Who are you?").ok();
    (world, provider.last().text())
}

fn names_beneath(folder: &Path) -> Vec<String> {
    let files = files_in(folder).into_iter();
    Vec::from_iter(files.map(|it| it.strip_prefix(folder).unwrap().display().to_string()))
}

fn is_executable(path: impl AsRef<Path>) -> bool {
    fs::metadata(path).unwrap().permissions().mode() & 0o100 != 0
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_push_publishes_what_it_showed_and_memory_only_if_asked() {
    let (registry, (world, _provider)) = (Registry::open(), with_provider());
    write(world.harness_path("SOUL.md"), PERSONA);
    write(world.harness_path("MEMORY.md"), "- The cat is Miso\n");
    write(world.path("Instructions.md"), "Use metric units.\n");
    write(world.path("Owner.md"), "I teach physics.\n");
    write(world.path("Contract.md"), "Never mention Zanzibar.\n");
    write(world.path("Home/trip.txt"), "by train");
    write(world.path("Skills/knots/SKILL.md"), skill("knots", "Tie."));
    let script = world.path("Skills/knots/bin/tie");
    write(&script, "#!/bin/sh\n");
    fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    world.send("I am flying to Oslo.").ok();

    let reference = registry.reference("crew/pilot:v1");
    let shown = world.lnk("agent push").arg(&reference).fails();
    assert_has(&shown, "--yes");
    assert!(registry.is_empty());
    let pushed = push(&world, &reference).json();
    oras(&world, "pull --output pulled").arg(&reference).ok();
    let pulled = world.home().join("pulled");
    let names = [
        "Instructions.md",
        "Persona.md",
        "Skills/knots/SKILL.md",
        "Skills/knots/bin/tie",
    ];
    assert_eq!(names_beneath(&pulled), names);
    assert_eq!(pushed["files"], serde_json::json!(names));
    names.iter().for_each(|name| assert_has(&shown, name));
    assert!(is_executable(pulled.join(names[3])));
    assert_eq!(push(&world, &reference).json()["pinned"], pushed["pinned"]);

    // The tag moves, and the digest stays.
    push(&world, &reference).arg("--memory").ok();
    for (from, has_memory) in [
        (pushed["pinned"].as_str().unwrap(), false),
        (&reference, true),
    ] {
        let (there, prompt) = answer_from(from);
        for kept in ["like a pilot", "metric units", "knots"] {
            assert_eq!(prompt.matches(kept).count(), 1, "{kept} in {prompt}");
        }
        for personal in ["Miso", "physics"] {
            assert_eq!(prompt.contains(personal), has_memory, "{personal}");
        }
        for never in ["Oslo", "by train", "Zanzibar"] {
            let holding = files_holding(&there.path(""), never);
            assert!(holding.is_empty(), "{never} is in {holding:?}");
        }
        assert!(is_executable(there.path(names[3])));
    }
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_push_publishes_no_secret() {
    let (registry, (world, _provider)) = (Registry::open(), with_provider());
    crate::secrets::add(&world, "--host api.example");
    let pasted = format!("ghp_{}", "a1".repeat(18));
    let in_skill = |name: &str| world.path("Skills/keys").join(name);
    write(in_skill("SKILL.md"), skill("keys", "Ask api.example."));
    write(world.path("Persona.md"), format!("Your key is {KEY}.\n"));
    write(world.path("Memory/notes.md"), format!("- {pasted}\n"));
    let wide = format!("\u{feff}{TOKEN}");
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    write(in_skill("wide.txt"), wide);
    write(in_skill("cache.bin"), [b"\xff", TOKEN.as_bytes()].concat());
    let unknown = [".env.production", ".git/config", "credentials.json"];
    for name in unknown {
        write(in_skill(name), "hunter2");
    }
    write(world.home().join("diary"), "hunter2");
    symlink(world.home().join("diary"), in_skill("linked")).unwrap();

    let reference = registry.reference("keys:v1");
    let left_out = push(&world, &reference).arg("--memory").json()["left_out"].to_string();
    oras(&world, "pull --output pulled").arg(&reference).ok();
    let pulled = world.home().join("pulled");
    for secret in [KEY, TOKEN, &pasted, "hunter2"] {
        let holding = files_holding(&pulled, secret);
        assert!(holding.is_empty(), "{secret} is in {holding:?}");
        assert_lacks(&left_out, secret);
    }
    assert_eq!(read(pulled.join("Persona.md")), "Your key is [secret].\n");
    assert_eq!(read(pulled.join("Skills/keys/wide.txt")), "[secret]");
    assert_has(&read(pulled.join("Skills/keys/SKILL.md")), "api.example");
    for name in ["notes.md", "cache.bin", ".env", ".git", "cred", "linked"] {
        assert_has(&left_out, name);
    }
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn a_workspace_that_oras_pushed_in_any_way_becomes_an_agent() {
    let (registry, world) = (Registry::open(), World::empty());
    let folder = world.home().join("personas/pilot");
    write(folder.join("SOUL.md"), PERSONA);
    write(folder.join("AGENTS.md"), "Use metric units.\n");
    write(folder.join("skills/knots/SKILL.md"), skill("knots", "Tie."));
    write(folder.join("charts/oslo.txt"), "runway 01L");
    let each = "SOUL.md AGENTS.md skills ./charts/oslo.txt";
    for (place, what) in [
        (&world.home(), "personas/pilot/"),
        (&folder, "."),
        (&folder, each),
    ] {
        let reference = registry.reference("pilot:v1");
        let mut pushing = oras(&world, &format!("push {reference} {what}"));
        pushing.command.current_dir(place);
        pushing.ok();
        let (there, prompt) = answer_from(&reference);
        for kept in ["like a pilot", "metric units", "knots"] {
            assert_eq!(prompt.matches(kept).count(), 1, "{kept} of {what}");
        }
        there.exec("grep runway persona/charts/oslo.txt").ok();
    }
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn the_markdown_of_a_folder_with_no_known_layout_is_the_persona() {
    let (registry, world) = (Registry::open(), World::empty());
    write(world.home().join("pilot/voice.md"), PERSONA);
    write(world.home().join("pilot/history.md"), "You flew mail.");
    write(world.home().join("pilot/README.md"), "How to build this.");
    let reference = registry.reference("pilot:v1");
    oras(&world, &format!("push {reference} pilot")).ok();
    let (_there, prompt) = answer_from(&reference);
    assert_has(&prompt, "You flew mail.");
    assert_has(&prompt, "like a pilot");
    assert_lacks(&prompt, "How to build");

    oras(&world, &format!("push {reference} pilot/README.md")).ok();
    pull(&world, "main", &reference).fails_with("found no persona");
    pull(&world, "main", &registry.reference("pilot:v2")).fails_with("there is no 127.0.0.1");
}

#[test]
fn a_push_that_cannot_work_is_refused_before_it_asks() {
    let world = World::fake();
    let refusal = |reference: &str| world.lnk("agent push").arg(reference).fails();
    assert_has(&refusal("https://registry.test/a"), "leave out its http");
    assert_has(&refusal("acme/pilot"), "does not begin with a registry");
    let pinned = format!("registry.invalid/pilot@sha256:{}", "0".repeat(64));
    assert_has(&refusal(&pinned), "takes a tag");
    // A new agent's files hold only examples.
    assert_has(&refusal("registry.invalid/pilot"), "no persona");
}
