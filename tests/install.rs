//! Filling the Store, from a server of the test's own.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Invocation, World, assert_has, eventually, files_in, read, serve, write};

/// Adds a harness `script`, whose runtime is an archive, and returns how often that was fetched.
/// `finish` is the shell code that finishes its install, in the folder `$2`.
fn offer(world: &World, sha256: Option<&str>, finish: &str) -> Arc<AtomicUsize> {
    let shell = |script: &str| {
        Invocation::new(world.command("sh"))
            .arg("-c")
            .arg(script)
            .ok()
    };
    let digest = shell(
        "mkdir -p top/bin && echo program > top/bin/run && tar czf r.tar.gz top && sha256sum r.tar.gz",
    );
    let (archive, fetches) = (
        fs::read(world.home().join("r.tar.gz")).unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let counter = Arc::clone(&fetches);
    let url = serve(axum::Router::new().fallback(async move || {
        counter.fetch_add(1, Ordering::SeqCst);
        archive
    }));
    let runtime = json!({"archive": {"url": url, "sha256": sha256.unwrap_or(&digest[..64])}});
    offer_runtime(world, runtime, finish);
    fetches
}

fn offer_runtime(world: &World, runtime: Value, finish: &str) {
    let platform = format!("{}-{}", env::consts::OS, env::consts::ARCH);
    let manifest = json!({"protocol": 1, "version": env!("CARGO_PKG_VERSION"), "harnesses": [{
        "name": "script", "title": "Script", "release": "1",
        "install": {"runtime": {platform: runtime}},
        "model": {"dialects": ["openai-chat"], "minWindow": 1},
    }]});
    write(
        world.home().join("plugin"),
        format!("#!/bin/sh\ncase $1 in\nmanifest) echo '{manifest}';;\nfinish) {finish};;\nesac\n"),
    );
    // By another process: a file that this one has had open for writing may not be run.
    assert!(
        Command::new("install")
            .arg(world.home().join("plugin"))
            .arg(world.bin().join("lnk-script"))
            .status()
            .unwrap()
            .success()
    );
}

fn install(world: &World) -> Invocation {
    world.lnk("agent harness install --harness script")
}

fn is_installed(world: &World) -> bool {
    let listed = world.lnk("agent harness list").json();
    listed
        .as_array()
        .unwrap()
        .iter()
        .find(|harness| harness["harness"] == "script")
        .unwrap()["installed"]
        == true
}

fn stored_files(world: &World) -> usize {
    files_in(&world.home().join("Link/Store"))
        .iter()
        .filter(|file| file.ends_with("bin/run"))
        .count()
}

#[test]
fn concurrent_and_later_installs_share_one_download() {
    let world = World::empty();
    let fetches = offer(&world, None, "sleep 0.3");
    assert!(!is_installed(&world));
    let [first, second] = [install(&world).spawn(), install(&world).spawn()];
    assert_eq!(first.ok(), second.ok());
    let release = install(&world).json();
    assert_eq!(
        read(format!(
            "{}/runtime/bin/run",
            release["path"].as_str().unwrap()
        )),
        "program\n"
    );
    assert!(is_installed(&world));
    assert_eq!(fetches.load(Ordering::SeqCst), 1);
}

#[test]
fn a_wrong_hash_is_named_and_leaves_nothing() {
    let world = World::empty();
    offer(&world, Some(&"0".repeat(64)), "true");
    assert_has(&install(&world).fails(), "hash");
    assert_eq!((is_installed(&world), stored_files(&world)), (false, 0));
}

#[test]
fn a_killed_install_is_not_installed_and_the_next_one_succeeds() {
    let world = World::empty();
    let finish = r#"touch "$2/begun"; sleep 999"#;
    offer(&world, None, finish);
    let doomed = install(&world).spawn();
    eventually("it is finishing", || {
        files_in(&world.home().join("Link/Store"))
            .iter()
            .any(|file| file.ends_with("begun"))
    });
    doomed.signal(Signal::SIGKILL);
    doomed.output();
    eventually("no process is left", || world.processes().is_empty());
    assert!(!is_installed(&world));

    offer(&world, None, "true");
    install(&world).ok();
    assert_eq!(stored_files(&world), 1);
}

#[test]
fn a_harnesss_own_install_step_runs_in_the_sandbox() {
    let world = World::empty();
    let outside = world.home().join("outside");
    offer(
        &world,
        None,
        &format!(r#"touch "$2/inside" && touch '{}'"#, outside.display()),
    );
    assert_has(&install(&world).fails(), "outside");
    assert!(!outside.exists() && !is_installed(&world));
}

#[test]
fn a_runtime_for_a_newer_glibc_is_refused_before_its_download() {
    let world = World::empty();
    let empty_channel = serve(axum::Router::new());
    for (glibc, cause) in [
        ("9.0", "needs glibc 9.0 or later"),
        ("2.9", "cannot download"),
    ] {
        let package = json!({
            "name": "a", "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64",
            "fn": "a-1-0.conda", "sha256": "0".repeat(64), "size": 1,
            "depends": [format!("__glibc >={glibc},<10")],
        });
        offer_runtime(&world, json!({"conda": [package]}), "true");
        let install = install(&world).env("LNK_CONDA_CHANNEL", &empty_channel);
        install.fails_with(cause);
    }
}
