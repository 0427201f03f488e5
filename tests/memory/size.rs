//! More memory than the prompt has room for.

use super::prompt;
use crate::chat::with_provider;
use crate::support::{assert_has, assert_lacks, eventually, read, write};

fn notes(count: usize) -> String {
    let note = |n| format!("- Old note number {n}, which is here to take up room.\n");
    (0..count).map(note).collect()
}

#[test]
fn the_newest_and_most_personal_notes_get_room_first() {
    let (world, provider) = with_provider();
    write(
        world.path("Memory/notes.md"),
        format!("## Diary\n{}", notes(1000)),
    );
    write(world.path("Memory/family.md"), "- Ann is my sister\n");
    write(world.path("Memory/old/USER.md"), "- I live in Oslo\n");
    write(
        world.path("Memory/old/MEMORY.md"),
        notes(1000) + "- The car is red\n",
    );
    world
        .lnk("agent memory add")
        .arg("I am allergic to nuts")
        .ok();

    let sent = prompt(&world, &provider);
    for wanted in [
        "allergic to nuts",
        "## Diary",
        "my sister",
        "Oslo",
        "is red",
    ] {
        assert_has(&sent, wanted);
    }
    assert_lacks(&sent, "number 0,");
}

#[test]
fn a_turn_reads_no_memory_that_has_not_changed() {
    let (world, provider) = with_provider();
    let large = notes(20_000);
    write(world.path("Memory/notes.md"), &large);
    let counters = format!("/proc/{}/io", world.status()["pid"]);
    let bytes_read = || {
        let counters = read(&counters);
        let first = counters.lines().find_map(|it| it.strip_prefix("rchar: "));
        first.unwrap().parse::<usize>().unwrap()
    };
    // A turn in the same chat begins only when all that follows the last one is done.
    eventually("three turns read less than the notes hold", || {
        let before = bytes_read();
        for _ in 0..3 {
            world.send("!sh echo ok").ok();
        }
        bytes_read() - before < large.len()
    });
    write(world.path("Memory/family.md"), "- Ann is my sister\n");
    assert_has(&prompt(&world, &provider), "my sister");
}

#[test]
fn a_turn_that_changes_the_harnesss_own_memory_reads_no_other_and_loses_none() {
    let (world, provider) = with_provider();
    let large = notes(20_000) + "- Ann is my sister\n";
    write(world.path("Memory/notes.md"), &large);
    let counters = format!("/proc/{}/io", world.status()["pid"]);
    let bytes_read = || {
        let counters = read(&counters);
        let first = counters.lines().find_map(|it| it.strip_prefix("rchar: "));
        first.unwrap().parse::<usize>().unwrap()
    };
    eventually("three such turns read less than the notes hold", || {
        let before = bytes_read();
        for _ in 0..3 {
            world
                .send("!sh echo \"- Fact $RANDOM\" >> ~/MEMORY.md; echo ok")
                .ok();
        }
        bytes_read() - before < large.len()
    });
    world
        .send("!sh echo '- Written anew' > ~/MEMORY.md; echo ok")
        .ok();
    world.send("hi").ok();
    assert_has(&provider.last().text(), "my sister");
    assert_has(&read(world.path("Memory/fake/MEMORY.md")), "Written anew");
}
