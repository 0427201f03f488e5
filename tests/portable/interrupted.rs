//! What a killed command leaves, the next one clears.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tar::EntryType;

use super::archive;
use crate::support::{World, assert_has, eventually, files_holding, read, write};

fn hidden_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let hidden = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with('.'));
    hidden.map(|entry| entry.path()).collect()
}

#[track_caller]
fn assert_cleared_by_the_next_command(world: &World) {
    world.lnk("agent list").ok();
    for folder in ["Link/Agents", "Link/Archives", "Link/Saved", "out"] {
        assert_eq!(hidden_in(&world.home().join(folder)), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_restore_is_left_alone_while_it_runs_and_cleared_once_killed() {
    let world = World::empty();
    let (pipe, agents) = (world.home().join("pipe"), world.home().join("Link/Agents"));
    mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let whole = archive(
        "harness = 'fake'",
        &[(EntryType::Regular, "Home/a", "text")],
    );
    let mut writer = File::options().read(true).write(true).open(&pipe).unwrap();
    writer.write_all(&whole[..whole.len() - 4]).unwrap();
    let restore = world.lnk("agent create main --from pipe").spawn();
    eventually("it is unpacking", || {
        !files_holding(&agents, "text").is_empty()
    });
    world.lnk("agent list").ok();
    assert_eq!(files_holding(&agents, "text").len(), 1);

    restore.signal(Signal::SIGKILL);
    assert!(!restore.output().status.success());
    assert_cleared_by_the_next_command(&world);
    world.lnk("agent create main --harness fake").ok();
}

#[test]
fn an_interrupted_export_or_delete_leaves_the_agent_and_nothing_else() {
    let world = World::fake();
    write(world.path("Home/plan.md"), "by train");
    // It takes no room, and far longer to pack than the signal takes to arrive.
    let film = File::create(world.path("Home/film")).unwrap();
    film.set_len(7 << 30).unwrap();
    fs::create_dir(world.home().join("out")).unwrap();
    for (line, folder, signal) in [
        ("agent export out/a.tar.gz", "out", Signal::SIGTERM),
        ("agent delete --yes", "Link/Archives", Signal::SIGKILL),
    ] {
        let (command, folder) = (world.lnk(line).spawn(), world.home().join(folder));
        eventually("it is writing", || !hidden_in(&folder).is_empty());
        command.signal(signal);
        assert!(!command.output().status.success());
        assert_cleared_by_the_next_command(&world);
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
        assert_eq!(read(world.path("Home/plan.md")), "by train");
    }
}

#[test]
fn a_delete_that_is_killed_while_it_removes_is_finished() {
    let world = World::fake();
    // As earlier releases left them.
    for leftover in [
        "Agents/.deleted-old/Home/a",
        "Agents/.new-Ab12Cd/a",
        "Archives/.tmpAb12Cd",
    ] {
        write(world.home().join("Link").join(leftover), "");
    }
    assert_cleared_by_the_next_command(&world);

    let delete = world.lnk("agent delete --yes --no-archive");
    assert!(!delete.env("LNK_TEST_KILL_AT", "deleting").succeeds());
    assert_eq!(hidden_in(&world.home().join("Link/Agents")).len(), 1);
    assert_cleared_by_the_next_command(&world);
    world.lnk("agent create main --harness fake").ok();
}

const MEMORY_LOCK: &str = ".lnk/memory.lock";

/// Takes the agent's memory, and returns once the command that `start` begins is waiting for it.
fn held_up<T>(world: &World, start: impl FnOnce() -> T) -> (T, File) {
    let path = world.path(MEMORY_LOCK);
    let lock = File::create(&path).unwrap();
    lock.lock().unwrap();
    let command = start();
    eventually("it waits for its turn", || {
        world.processes().iter().any(|(pid, _)| {
            let open = fs::read_dir(format!("/proc/{pid}/fd"))
                .into_iter()
                .flatten();
            open.flatten()
                .any(|file| fs::read_link(file.path()).is_ok_and(|it| it == path))
        })
    });
    (command, lock)
}

#[test]
fn a_folder_that_is_written_in_during_a_delete_is_saved_too() {
    let world = World::fake();
    let (delete, lock) = held_up(&world, || world.lnk("agent delete --yes").spawn());
    let (late, held) = (world.path("Home/late.md"), SystemTime::now());
    eventually("the file system's clock has moved on", || {
        write(&late, "A late thought");
        late.metadata().unwrap().modified().unwrap() > held
    });
    drop(lock);
    delete.ok();
    let saved = files_holding(&world.home().join("Link/Saved"), "A late thought");
    assert_eq!(saved.len(), 1);
}

#[test]
fn a_note_that_is_added_during_a_delete_is_refused_and_leaves_no_husk() {
    let world = World::fake();
    let (add, lock) = held_up(&world, || world.lnk("agent memory add late").spawn());
    // The delete takes a lock of its own, and so goes first.
    fs::remove_file(world.path(MEMORY_LOCK)).unwrap();
    world.lnk("agent delete --yes").ok();
    drop(lock);
    assert_has(&add.fails(), "has been deleted");
    assert!(!world.path("").exists());
}

#[test]
fn a_husk_is_set_aside_and_does_not_block_a_restore() {
    let world = World::empty();
    write(world.path(".lnk/memory.lock"), "");
    write(world.path("Memory/notes.md"), "- A late note\n");
    write(
        world.home().join("a.tar.gz"),
        archive("harness = 'fake'", &[]),
    );
    world.lnk("agent create main --from a.tar.gz").ok();
    let saved = files_holding(&world.home().join("Link/Saved"), "A late note");
    assert_eq!(saved.len(), 1);
}
