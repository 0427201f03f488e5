//! Making, listing, configuring and deleting agents.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Machine, World, assert_has, assert_lacks, read, write};

#[test]
fn create_makes_the_folder_and_starts_nothing() {
    let world = World::fake();
    for name in [
        "agent.toml",
        "Persona.md",
        "Owner.md",
        "Instructions.md",
        "Skills",
        "Home",
    ] {
        assert!(world.path(name).exists(), "{name}");
    }
    assert_eq!(world.processes(), []);
    assert_eq!(world.lnk("agent list").json()[0]["state"], "stopped");
    assert_eq!(world.lnk("agent status").output().status.code(), Some(3));
    assert_has(
        &world.lnk("agent create main").fails(),
        "already an agent named main",
    );
}

#[test]
fn an_agent_whose_settings_are_missing_is_never_given_the_defaults() {
    let (has_run, only_made) = (World::started(), World::fake());
    has_run.lnk("agent stop").ok();
    // An earlier release kept no copy of the settings.
    fs::remove_file(has_run.path(".lnk/agent.last.toml")).ok();
    for world in [has_run, only_made] {
        let (file, away) = (world.path("agent.toml"), world.home().join("away"));
        write(world.home().join("work/SOUL.md"), "Speak like a pilot.");
        fs::rename(&file, &away).unwrap();
        for line in [
            "agent create main --harness fake --model echo",
            "agent create main --harness fake --from work",
            "agent start --model echo",
            "agent restart",
            "agent use --harness other",
            "agent config set model echo",
            "agent export a.tar.gz",
            "agent create twin --from main",
        ] {
            let error = world.lnk(line).fails();
            assert_has(&error, "agent.toml is missing");
            assert_has(&error, "hint: ");
            assert!(!file.exists(), "{line}");
        }
        world.lnk("agent harness adopt work --harness fake").ok();
        assert!(!file.exists());
        fs::rename(away, file).unwrap();
        world.lnk("agent start").ok();
    }
}

#[test]
fn a_folder_that_was_prepared_by_hand_becomes_an_agent() {
    for from in ["", "--from work"] {
        let world = World::empty();
        write(world.home().join("work/AGENTS.md"), "Use metric units.");
        write(world.path("Persona.md"), "You are terse.");
        write(world.path("Memory/notes.md"), "- The cat is Miso\n");
        let create = format!("agent create main --harness fake --model echo {from}");
        world.lnk(&create).ok();
        world.lnk("agent start").ok();
        let prompt = world.lnk("agent context --full").ok();
        assert_has(&prompt, "You are terse.");
        assert_has(&prompt, "Miso");
        assert_eq!(prompt.contains("metric"), !from.is_empty());
    }
}

#[test]
fn a_failed_create_leaves_nothing() {
    let world = World::empty();
    assert_has(
        &world.lnk("agent create work --harness nothing").fails(),
        "no plugin offers a harness named nothing",
    );
    assert_has(&world.lnk("agent create ../work").fails(), "is not a name");
    assert_has(
        &world.lnk("agent create work --model what/ever!").fails(),
        "is not a model",
    );
    assert_eq!(fs::read_dir(world.home()).unwrap().count(), 0);
}

#[test]
fn a_hint_names_the_agent_that_was_meant() {
    let world = World::empty();
    world
        .lnk("agent create work --harness fake --model echo")
        .ok();
    let error = world.lnk("agent chat send hi --agent work").fails();
    assert_eq!(
        error,
        "error: the agent is not running\nhint: start it with `lnk agent --agent work start`\n"
    );
    world.lnk("agent --agent work start").ok();
}

#[test]
fn config_keeps_comments_and_line_endings() {
    let world = World::fake();
    let file = world.path("agent.toml");
    write(
        &file,
        "\u{feff}# mine\r\nformat = 1\r\nharness = \"fake\"\r\nnetwork = \"public\" # for now\r\n",
    );
    world.lnk("agent config set network none").ok();
    world.lnk("agent config set context_window 50000").ok();
    assert_eq!(
        read(&file),
        "# mine\r\nformat = 1\r\nharness = \"fake\"\r\nnetwork = \"none\" # for now\r\ncontext_window = 50000\r\n"
    );
    assert_eq!(world.lnk("agent config get network").ok(), "none\n");
    assert_eq!(world.lnk("agent config get turn_timeout").ok(), "10m\n");
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    let world = World::fake();
    let before = read(world.path("agent.toml"));
    assert_has(
        &world.lnk("agent config set network lan").fails(),
        "expected",
    );
    assert_has(
        &world.lnk("agent config set netwrok none").fails(),
        "there is no setting netwrok",
    );
    assert_has(
        &world.lnk("agent config set turn_timeout soon").fails(),
        "not a length of time",
    );
    world
        .lnk("agent config set model")
        .arg("echo\"\nnetwork = \"none")
        .fails_with("model");
    assert_eq!(read(world.path("agent.toml")), before);

    write(
        world.path("agent.toml"),
        "format = 1\n\nnetwork = \"lan\"\n",
    );
    assert_has(&world.lnk("agent start").fails(), "agent.toml, line 3");
    write(world.path("agent.toml"), "format = 3\nnovelty = 1\n");
    assert_has(&world.lnk("agent start").fails(), "format 3");
}

#[test]
fn delete_asks_first_and_follows_no_link() {
    for machine in Machine::all().into_iter().take(2) {
        let world = World::fake_on(machine);
        world.lnk("agent start").ok();
        let precious = world.home().join("precious");
        write(precious.join("file"), "keep");
        symlink(&precious, world.path("Home/link")).unwrap();
        world
            .exec("mkdir -p cache/deep && touch cache/deep/file && chmod -R a-w cache")
            .ok();

        assert_has(&world.lnk("agent delete").fails(), "--yes");
        assert_eq!(world.status()["state"], "running");
        world.lnk("agent delete --yes").ok();
        assert_eq!(world.processes(), []);
        assert_eq!(
            fs::read_dir(world.home().join("Link/Agents"))
                .unwrap()
                .count(),
            0
        );
        assert_eq!(read(precious.join("file")), "keep");
    }
}

#[test]
fn context_says_what_reached_the_model_whole_or_cut() {
    let world = World::fake();
    write(world.path("Persona.md"), "\u{feff}You are terse.\r\n");
    write(
        world.path("Instructions.md"),
        (0..9000)
            .map(|n| format!("Rule {n}.\n"))
            .collect::<String>(),
    );
    let started = world.lnk("agent start").output();
    assert_has(
        &String::from_utf8_lossy(&started.stderr),
        "of the 9000 entries of Instructions.md",
    );

    let context = world.lnk("agent context").json();
    assert_eq!(
        (&context["files"][0]["name"], &context["files"][0]["reach"]),
        (&"Persona.md".into(), &"whole".into())
    );
    assert_eq!(context["files"][1]["reach"], "cut");
    assert_eq!(context["tools"][0], "shell");
    assert_lacks(&world.lnk("agent chat list").ok(), "dry");
    world.lnk("agent stop").ok();
    assert_has(&world.lnk("agent context --full").ok(), "You are terse.");
}

#[test]
fn a_file_that_is_not_utf8_is_named() {
    let world = World::fake();
    write(world.path("Owner.md"), b"caf\xe9");
    assert_has(&world.lnk("agent start").fails(), "Owner.md is not UTF-8");
    write(world.path("Owner.md"), "hi");
    world.lnk("agent start").ok();
}

#[test]
fn a_deep_lnk_home_works() {
    let mut world = World::empty();
    world.env.push((
        "LNK_HOME".into(),
        world.home().join("deep/".repeat(40)).into(),
    ));
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    world.lnk("agent start").ok();
    assert_has(&world.send("hello").ok(), "hello");
    world.lnk("agent stop").ok();
}
