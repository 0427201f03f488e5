//! A manifest that names a program which the user already has.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::own::add;
use crate::support::{World, assert_has, files_in, read, write};

const AGENT: &str = include_str!("program.sh");

fn write_program(path: &Path, version: &str) {
    write(path, AGENT.replace("VERSION", version));
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn manifest(program: &str) -> String {
    let name = program.rsplit('/').next().unwrap();
    format!("command = ['{name}']\ninstall.program = '{program}'")
}

#[test]
fn the_agent_runs_the_bytes_that_were_shown_until_the_manifest_is_added_again() {
    let mut world = World::empty();
    let (original, bin) = (world.home().join("mine-1.0"), world.home().join(".bin"));
    write_program(&original, "one");
    fs::create_dir(&bin).unwrap();
    symlink(&original, bin.join("mine")).unwrap();
    let path = format!("{}:/usr/bin:/bin", bin.display());
    world.env.push(("PATH".into(), path.into()));

    let shown = add(&world, &manifest("mine")).fails();
    assert_has(&shown, original.to_str().unwrap());
    assert_has(&shown, &hex::encode(Sha256::digest(read(&original))));
    assert!(!world.home().join("Link/Store").exists());
    add(&world, &manifest("mine")).arg("--yes").ok();

    write_program(&original, "two");
    world.lnk("agent create main --harness mine").ok();
    world.lnk("agent start --model echo").ok();
    assert_eq!(world.send("Which?").ok(), "one\n");
    let change = world.exec("echo >> \"$(command -v mine)\"");
    assert_has(&change.fails(), "runtime/bin/mine");

    add(&world, &manifest("~/.bin/mine")).arg("--yes").ok();
    world.lnk("agent harness update").ok();
    assert_eq!(world.send("Which?").ok(), "two\n");
    world.lnk("agent harness rollback --yes").ok();
    assert_eq!(world.send("Which?").ok(), "one\n");
}

#[test]
fn a_session_is_loaded_after_a_restart_unless_the_manifest_avoids_that() {
    for (avoid_load, answer) in [(false, "one, loaded\n"), (true, "one\n")] {
        let world = World::empty();
        write_program(&world.home().join("mine"), "one");
        let rest = format!("\nenv.LOADS = 'true'\nsession.avoid_load = {avoid_load}");
        add(&world, &(manifest("./mine") + &rest)).arg("--yes").ok();
        world.lnk("agent create main --harness mine").ok();
        world.lnk("agent start --model echo").ok();
        assert_eq!(world.send("Hello.").ok(), "one\n");
        world.lnk("agent restart").ok();
        assert_eq!(world.send("Again.").ok(), answer);
    }
}

#[test]
fn a_lost_copy_is_made_again_only_from_the_same_bytes() {
    let world = World::empty();
    let (original, store) = (world.home().join("mine"), world.home().join("Link/Store"));
    write_program(&original, "one");
    add(&world, &manifest("./mine")).arg("--yes").ok();
    fs::remove_dir_all(&store).unwrap();

    let install = || world.lnk("agent harness install --harness mine");
    write_program(&original, "two");
    assert_has(&install().fails(), "has changed or gone");
    fs::remove_file(&original).unwrap();
    assert_has(&install().fails(), "has changed or gone");
    assert!(!files_in(&store).iter().any(|file| file.ends_with("mine")));

    write_program(&original, "one");
    let copy = world.install("mine").join("runtime/bin/mine");
    assert_eq!(read(copy), read(&original));
}

#[test]
fn only_an_executable_file_is_taken() {
    let world = World::empty();
    write(world.home().join(".ssh/key"), "made up");
    for (program, complaint) in [
        ("absent", "not on your PATH"),
        ("~/.ssh/key", "not an executable file"),
        ("~/.ssh", "not an executable file"),
    ] {
        let refusal = add(&world, &manifest(program)).arg("--yes").fails();
        assert_has(&refusal, complaint);
        assert_has(&refusal, program);
    }
    let plugins = world.home().join("Link/Plugins");
    assert_eq!(files_in(&plugins), [plugins.join(".lock")]);
}
