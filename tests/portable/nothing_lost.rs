//! Reading an agent changes nothing of it, and removing a part of it destroys no document.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nix::unistd::getuid;

use super::lived_in;
use crate::support::{Machine, Tier, World, assert_has, files_holding, files_in, read, write};

const REPORT: &str = "mkdir -p ~/reports ~/.cache; echo 'Tax is due' > ~/reports/tax.md; \
    echo 'A cached page' > ~/.cache/page";

fn saved(world: &World, text: &str) -> usize {
    files_holding(&world.home().join("Link/Saved"), text).len()
}

/// Permissions mean nothing to root.
fn unprivileged() -> World {
    World::fake_on(Machine {
        tier: Tier::Native,
        as_nobody: getuid().is_root(),
    })
}

#[test]
fn delete_saves_all_that_the_archive_does_not_hold() {
    let (world, _provider) = lived_in();
    world.exec(REPORT).ok();
    let others = [
        (".git/HEAD", "ref: refs/heads/mine"),
        ("Résumé.md", "Ten years a pilot"),
        ("Tools/notes/graph.json", "A tool's records"),
        ("Harnesses/other/rolled-back-home/draft.md", "A draft"),
    ];
    for (name, text) in others {
        write(world.path(name), text);
    }
    let said = world.lnk("agent delete --yes").ok();
    assert_has(&said, "Link/Saved/main-");

    assert_eq!(saved(&world, "Tax is due"), 1);
    for (name, text) in others {
        assert_eq!(saved(&world, text), 1, "{name}");
    }
    assert_eq!(saved(&world, "A cached page"), 0);
    // What the archive has is only among Home's versions, which also hold what it lacks.
    let copies = files_holding(&world.home().join("Link/Saved"), "by train");
    assert!(
        matches!(&copies[..], [copy] if copy.to_string_lossy().contains(".lnk/versions.sqlite")),
        "{copies:?}"
    );
    let left = fs::read_dir(world.home().join("Link/Agents")).unwrap();
    assert_eq!(left.count(), 0);
}

#[test]
fn harness_delete_saves_the_documents_in_the_home() {
    let (world, _provider) = lived_in();
    world.exec(REPORT).ok();
    let deleted = world.lnk("agent harness delete --yes").json();
    let to = PathBuf::from(deleted["saved"][0]["to"].as_str().unwrap());
    assert_eq!(read(to.join("home/reports/tax.md")), "Tax is due\n");
    assert_eq!(saved(&world, "A cached page"), 0);
}

#[test]
fn tool_remove_saves_the_tools_files() {
    let world = World::fake();
    world.lnk("agent tool add notes -- cat").ok();
    write(world.path("Tools/notes/graph.json"), "A tool's records");
    assert_has(&world.lnk("agent tool remove notes").ok(), "Link/Saved/");
    assert_eq!(saved(&world, "A tool's records"), 1);
    assert!(!world.path("Tools/notes").exists());
}

#[test]
fn uninstall_keeps_the_homes_even_of_an_agent_without_settings() {
    let (world, _provider) = lived_in();
    world.exec(REPORT).ok();
    fs::remove_file(world.path("agent.toml")).unwrap();
    assert_has(&world.lnk("uninstall --yes").ok(), "Link/Agents/main");
    assert_eq!(world.processes(), []);
    assert_eq!(read(world.harness_path("reports/tax.md")), "Tax is due\n");
}

#[test]
fn deleting_an_agent_that_is_a_link_leaves_its_target_whole() {
    let world = World::fake();
    write(world.path("Home/plan.md"), "by train");
    let (folder, elsewhere) = (
        world.home().join("Link/Agents/main"),
        world.home().join("elsewhere"),
    );
    fs::rename(&folder, &elsewhere).unwrap();
    symlink(&elsewhere, &folder).unwrap();
    world.lnk("agent delete --yes").ok();
    assert!(!folder.exists());
    assert_eq!(read(elsewhere.join("Home/plan.md")), "by train");
}

#[test]
fn an_export_or_a_fork_changes_nothing_of_its_source() {
    let (world, _provider) = lived_in();
    world.lnk("agent stop").ok();
    write(world.harness_path("MEMORY.md"), "- The dog is Rex\n");
    let contents = || {
        let mut files = files_in(&world.path(""));
        files.retain(|file| !file.starts_with(world.path(".lnk")));
        let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        BTreeMap::from_iter(files.into_iter().map(|file| (file.clone(), text(file))))
    };
    let before = contents();
    world.lnk("agent export a.tar.gz").ok();
    world.lnk("agent create twin --from main").ok();
    assert_eq!(contents(), before);

    world.lnk("agent create restored --from a.tar.gz").ok();
    for copy in ["twin", "restored"] {
        let folder = world.path("..").join(copy);
        assert_has(&read(folder.join("Persona.md")), "like a pilot");
        assert_has(&read(folder.join("Memory/fake/MEMORY.md")), "Rex");
        assert!(folder.join("Skills/knots/SKILL.md").exists());
    }
}

#[test]
fn an_export_does_not_make_a_reset_home_look_like_forgetting() {
    let (world, provider) = lived_in();
    world.lnk("agent stop").ok();
    for part in ["sessions", ".lnk"] {
        fs::remove_dir_all(world.harness_path(part)).unwrap();
    }
    fs::remove_file(world.harness_path("MEMORY.md")).unwrap();
    world.lnk("agent export a.tar.gz").ok();
    world.lnk("agent start").ok();
    world.send("hello").ok();
    assert_has(&provider.last().text(), "Miso");
}

#[test]
fn an_unreadable_folder_is_named_by_an_export_and_saved_by_a_delete() {
    let world = unprivileged();
    let script = "mkdir locked; echo 'In the safe' > locked/a; echo open > b; chmod 0 locked";
    world.exec(script).ok();
    let left_out = world.lnk("agent export a.tar.gz").json()["left_out"].to_string();
    assert_has(&left_out, "Home/locked cannot be read; `chmod -R u+rX ");
    world.lnk("agent create restored --from a.tar.gz").ok();
    assert_eq!(read(world.path("../restored/Home/b")), "open\n");

    let deleted = world.lnk("agent delete --yes").json();
    let locked = PathBuf::from(deleted["saved"].as_str().unwrap()).join("Home/locked");
    let mut chmod = world.command("chmod");
    assert!(
        chmod
            .args(["-R", "u+rX"])
            .arg(&locked)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(read(locked.join("a")), "In the safe\n");
}

#[test]
fn a_damaged_journal_or_history_does_not_stop_an_export() {
    for name in ["history.sqlite", "journal.sqlite"] {
        let (world, _provider) = lived_in();
        world.lnk("agent stop").ok();
        write(world.path(".lnk").join(name), "not a database".repeat(500));
        world.lnk("agent export a.tar.gz").ok();
        world.lnk("agent create restored --from a.tar.gz").ok();
        assert_has(
            &world.lnk("agent memory list --agent restored").ok(),
            "Miso",
        );
        let kept = files_holding(&world.path(".lnk"), "not a database");
        assert_eq!(kept.len(), 1, "{name}");
    }
}
