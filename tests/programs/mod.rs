//! The agent's programs, from a channel of the test's own and from the owner's folders.

mod channel;
mod registries;
mod scripts;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::json;

use self::channel::{Channel, list_with_lock};
use crate::support::{Machine, Tier, World, assert_has, assert_lacks, read, write};

/// The programs in the Store.
fn stored(world: &World) -> Vec<PathBuf> {
    let entries = fs::read_dir(world.home().join("Link/Store/programs"));
    Vec::from_iter(entries.into_iter().flatten().map(|it| it.unwrap().path()))
}

/// What `lnk agent start` warns of, having succeeded.
fn start(world: &World) -> String {
    let output = world.lnk("agent start").output();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    warnings
}

fn in_tier(tier: Tier) -> World {
    World::fake_on(Machine {
        tier,
        as_nobody: false,
    })
}

#[test]
#[ignore = "needs bzip2; .ci/run runs it"]
fn a_program_reaches_a_running_harness_read_only_and_no_script_of_its_runs() {
    for tier in [Tier::Native, Tier::Ubuntu] {
        let mut world = in_tier(tier);
        let channel = Channel::for_world(&mut world);
        world.lnk("agent start").ok();
        let harness = world.fakes();
        assert_has(&world.send("!sh greet").ok(), "not found");

        let packages = ["greet", "dependency"].map(|name| channel.publish(&world, name));
        list_with_lock(&world, "greet", json!({"conda": packages}));
        assert_lacks(&start(&world), "warning");
        assert_eq!(world.send("!sh greet 'a  b'").ok(), "greet says a  b\n");
        assert_eq!(world.fakes(), harness);
        assert_has(&world.send("!sh dependency").ok(), "not found");
        assert!(!world.root().join("script-ran").exists());
        let prompt = world.lnk("agent context --full").ok();
        assert_has(&prompt, "these commands for you: greet.");

        let program = stored(&world)[0].join("runtime/bin/greet");
        for path in [program, world.path(".lnk/programs/bin/greet")] {
            let path = path.display();
            world.exec(&format!("cat '{path}'")).ok();
            assert!(!world.exec(&format!("echo >> '{path}'")).succeeds());
        }
        world.lnk("agent program remove greet").ok();
        assert_has(&world.send("!sh greet").ok(), "not found");
    }
}

#[test]
#[ignore = "needs bzip2; .ci/run runs it"]
fn agents_share_a_program_until_the_last_lets_go_and_a_restore_installs_it_again() {
    let mut world = World::fake();
    let channel = Channel::for_world(&mut world);
    let package = channel.publish(&world, "greet");
    list_with_lock(&world, "greet", json!({"conda": [package]}));
    assert_has(&world.lnk("agent program list").ok(), "greet  missing");
    start(&world);
    assert_eq!(world.lnk("agent program list").ok(), "greet  2.0  greet\n");
    world.lnk("agent export main.tar.gz").ok();

    world.lnk("agent create twin --from main").ok();
    assert_eq!((stored(&world).len(), channel.downloads()), (1, 1));
    world.lnk("agent program remove greet").ok();
    assert!(!world.path("programs.lock").exists());
    let greeting = |agent| world.lnk(&format!("agent exec --agent {agent} -- greet hi"));
    assert_eq!(greeting("twin").ok(), "greet says hi\n");
    world.lnk("agent delete --agent twin --yes").ok();
    assert!(stored(&world).is_empty());

    world.lnk("agent create wary --from main.tar.gz").ok();
    assert!(!greeting("wary").succeeds());
    world.lnk("agent create back --from main.tar.gz --yes").ok();
    assert_eq!(greeting("back").ok(), "greet says hi\n");
    assert_eq!(channel.downloads(), 2);

    world.lnk("uninstall --yes").ok();
    assert!(!world.home().join("Link/Store").exists());
}

#[test]
#[ignore = "needs bzip2; .ci/run runs it"]
fn a_wrong_hash_a_failed_download_or_a_hostile_lock_is_named_and_leaves_nothing() {
    let mut world = World::fake();
    let channel = Channel::for_world(&mut world);
    let package = channel.publish(&world, "greet");
    let with = |field: &str, value: &str| {
        let mut package = package.clone();
        package[field] = value.into();
        json!({"conda": [package]})
    };
    let from_git = json!({"packages": {"npm": {
        "packageJson": json!({"dependencies": {"greet": "someone/greet"}}).to_string(),
        "lock": json!({"lockfileVersion": 3, "packages": {}}).to_string(),
    }}});
    for (program, lock, cause) in [
        ("greet", with("sha256", &"0".repeat(64)), "pinned hash"),
        ("greet", with("fn", "gone-1-0.conda"), "cannot download"),
        ("greet", with("build", "0/../../up"), "not a plain name"),
        ("npm:greet", from_git, "away from the registry"),
    ] {
        list_with_lock(&world, program, lock);
        let warnings = start(&world);
        assert_has(&warnings, &format!("cannot install {program}"));
        assert_has(&warnings, cause);
        assert!(stored(&world).is_empty());
        assert!(!world.home().join("Link/Store/.program.staging").exists());
    }

    let settings = read(world.path("agent.toml"));
    let add = |name| world.lnk("agent program add").arg(name);
    add("jq").fails_with("cannot download");
    add("other::jq").fails_with("is not a program");
    let remove = world.lnk("agent program remove jq");
    remove.fails_with("has no program jq");
    assert_eq!(read(world.path("agent.toml")), settings);
}

fn write_program(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_owners_homebrew_nvm_and_pipx_programs_run_and_nothing_beside_them_is_readable() {
    for tier in [Tier::Native, Tier::Ubuntu] {
        let world = in_tier(tier);
        let home = world.home();
        // Each command is a link into its package, and reads another file of that installation.
        for (command, program, library) in [
            (
                "brew/bin/brewed",
                "brew/Cellar/a/1/bin/brewed",
                "brew/Cellar/b/1/lib/text",
            ),
            (
                ".nvm/versions/node/v24/bin/noded",
                ".nvm/versions/node/v24/lib/node_modules/a/cli.js",
                ".nvm/versions/node/v24/lib/node_modules/b/text",
            ),
            (
                ".local/bin/piped",
                ".local/share/pipx/venvs/a/bin/piped",
                ".local/share/pipx/venvs/a/lib/text",
            ),
        ] {
            let [command, program, library] = [command, program, library].map(|it| home.join(it));
            write(&library, "ran\n");
            write_program(&program, &format!("cat '{}'", library.display()));
            fs::create_dir_all(command.parent().unwrap()).unwrap();
            symlink(program, command).unwrap();
        }
        write(home.join(".local/share/pipx/venvs/a/pyvenv.cfg"), "");
        let private = ["brew/etc/password", ".local/share/diary"].map(|it| home.join(it));
        private.iter().for_each(|path| write(path, "mine"));

        world.lnk("agent start").ok();
        for folder in ["brew", ".nvm/versions/node/v24/bin", "~/.local/bin"] {
            world.lnk("agent program add --folder").arg(folder).ok();
        }
        let ran = world.send("!sh brewed; noded; piped").ok();
        assert_eq!(ran, "ran\nran\nran\n");
        for path in private {
            assert!(!world.exec(&format!("cat '{}'", path.display())).succeeds());
        }
        let plant = format!("touch '{}/.local/bin/planted'", home.display());
        assert!(!world.exec(&plant).succeeds());

        world.lnk("agent program remove brew").ok();
        assert_has(&world.send("!sh brewed").ok(), "not found");
    }
}

#[test]
fn a_folder_of_credentials_of_no_programs_or_that_the_agent_can_write_is_refused() {
    let world = World::fake();
    for folder in [".ssh", "project/bin"] {
        write_program(&world.home().join(folder).join("run"), "");
    }
    write(world.home().join("papers/one.txt"), "");
    world.lnk("agent share add project").ok();
    for (folder, cause) in [
        (".ssh", "credentials"),
        ("papers", "holds no programs"),
        ("project/bin", "inside a share"),
        ("absent", "No such file"),
    ] {
        let add = world.lnk("agent program add --folder").arg(folder);
        add.fails_with(cause);
    }
    assert_eq!(world.lnk("agent program list").json(), json!([]));
}
