//! Nothing leaves memory without a question or a way back.

use super::{prompt, remembering};
use crate::chat::with_provider;
use crate::support::terminal::Terminal;
use crate::support::{World, assert_has, assert_lacks, read, write};

const NOTES: &str = "- Al is my brother\n- Penicillin allergy\n- The car is red\n";

fn with_notes() -> World {
    let world = World::fake();
    write(world.path("Memory/notes.md"), NOTES);
    world
}

fn last_change(world: &World) -> String {
    world.lnk("agent memory log").json()[0]["id"].to_string()
}

#[test]
fn several_matches_are_shown_and_confirmed_before_they_are_forgotten() {
    let world = with_notes();
    let refused = world.lnk("agent memory forget Al").fails();
    for shown in ["Al is my brother", "Penicillin allergy", "--yes"] {
        assert_has(&refused, shown);
    }
    assert_eq!(read(world.path("Memory/notes.md")), NOTES);

    // What is written while the question is open was not shown, so it stays.
    let terminal = Terminal::run(world.lnk("agent memory forget Al"));
    terminal.wait_for("Forget all 2");
    world.lnk("agent memory add").arg("Alice called").ok();
    terminal.enter("y");
    terminal.running.ok();
    assert_eq!(
        read(world.path("Memory/notes.md")),
        "- The car is red\n- Alice called\n"
    );
}

#[test]
fn a_list_marker_is_no_part_of_an_entry() {
    let world = World::fake();
    let notes = "# Plans\n- Buy milk\n* Call Ann\n1. Pack\n2. Take bus 1\n";
    write(world.path("Memory/notes.md"), notes);
    for marker in ["-", "*", "1.", "#"] {
        let forget = world.lnk("agent memory forget --yes --").arg(marker);
        forget.fails_with("only a list or heading marker");
    }
    assert_eq!(read(world.path("Memory/notes.md")), notes);

    world.lnk("agent memory forget 1").ok();
    world.lnk("agent memory forget").arg("- Buy milk").ok();
    assert_eq!(
        read(world.path("Memory/notes.md")),
        "# Plans\n* Call Ann\n1. Pack\n"
    );
}

#[test]
fn a_restore_shows_what_else_would_go_and_asks() {
    let world = with_notes();
    let before = last_change(&world);
    world.lnk("agent memory forget Penicillin").ok();
    write(world.path("Persona.md"), "You are Ada.\n");

    let refused = world.lnk("agent memory restore").arg(&before).fails();
    for shown in [
        "+ Penicillin allergy",
        "Persona.md",
        "- You are Ada.",
        "undo",
    ] {
        assert_has(&refused, shown);
    }
    assert_eq!(read(world.path("Persona.md")), "You are Ada.\n");

    world.lnk("agent memory restore --yes").arg(&before).ok();
    assert_eq!(read(world.path("Memory/notes.md")), NOTES);
    assert_lacks(&read(world.path("Persona.md")), "You are Ada.");
    world.lnk("agent memory undo").arg(last_change(&world)).ok();
    assert_eq!(read(world.path("Persona.md")), "You are Ada.\n");
}

#[test]
fn one_change_is_undone_alone_in_every_source() {
    let (world, provider) = remembering();
    let forgotten = world.lnk("agent memory forget miso --yes").json()["change"].to_string();
    write(world.path("Persona.md"), "You are Ada.\n");
    world.lnk("agent memory forget Rex").ok();
    world
        .send("!sh echo '- The bike is blue' >> ~/MEMORY.md; echo ok")
        .ok();

    let undo = || world.lnk("agent memory undo").arg(&forgotten).ok();
    assert_has(&undo(), "+ MISO likes fish");
    let sent = prompt(&world, &provider);
    for kept in ["cat is Miso", "likes fish", "You are Ada.", "bike is blue"] {
        assert_eq!(sent.matches(kept).count(), 1, "{kept}\n{sent}");
    }
    assert_lacks(&sent, "Rex");
    assert_has(&undo(), "Nothing is left");
    world
        .lnk("agent memory undo 999")
        .fails_with("no change 999");
    world
        .lnk("agent memory undo 0")
        .fails_with("before change 0");
}

#[test]
fn what_was_written_into_a_harnesss_memory_is_in_the_history_before_a_turn_overwrites_it() {
    let (world, _provider) = with_provider();
    let facts: String = (0..140).map(|n| format!("- Fact {n}\n")).collect();
    write(world.harness_path("MEMORY.md"), facts);
    world
        .send("!sh echo '- One fact' > ~/MEMORY.md; echo ok")
        .ok();
    assert_has(&world.lnk("agent memory log --json").ok(), "Fact 139");

    world.lnk("agent memory undo").arg(last_change(&world)).ok();
    assert_has(&read(world.harness_path("MEMORY.md")), "- Fact 139\n");
}

#[test]
fn one_entry_is_reworded_in_its_place_or_removed_without_those_that_contain_it() {
    let world = World::fake();
    let notes = world.path("Memory/notes.md");
    write(
        &notes,
        "# Food\n- Tea\n  1. Tea with milk\n- Tea at five\nRed car\n",
    );
    let edit = |old: &str, new: &str| world.lnk("agent memory edit").arg(old).arg(new);
    edit("te", "x").fails_with("3 entries contain");
    edit("milk", "x").fails_with("--yes");
    edit("milk", "- Black\ncoffee").arg("--yes").ok();
    edit("red car", "Blue car").ok();
    edit("tea", "Drinks").ok();
    assert_eq!(
        read(&notes),
        "# Food\n- Drinks\n  1. Black\n     coffee\n- Tea at five\nBlue car\n"
    );
    let found = world.lnk("agent memory list FIVE tea").json();
    assert_eq!(found.as_array().unwrap().len(), 1, "{found}");

    world.lnk("agent memory add Tea").ok();
    edit("Tea", "").ok();
    assert!(read(&notes).ends_with("- Tea at five\nBlue car\n"));

    write(&notes, "# Mother\n- No nuts\n# Father\n- No nuts\n");
    edit("No nuts", "").fails_with("--yes");
}
