//! The agent's files as people make them: by hand, in any editor, and now and then damaged.

use std::fs;

use super::{prompt, remembering};
use crate::chat::with_provider;
use crate::support::{World, assert_has, assert_lacks, eventually, files_in, read, write};

/// What Link has said in the terminal's chat by itself.
fn notices(world: &World) -> Vec<String> {
    let turns = world.turns("cli:main").into_iter();
    let unasked = turns.filter(|turn| turn["message"].is_null());
    unasked.map(|turn| turn["answer"].to_string()).collect()
}

/// The notices, once there is one. The supervisor passes them on each second.
fn awaited_notices(world: &World) -> Vec<String> {
    eventually("the owner is told", || !notices(world).is_empty());
    notices(world)
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn utf16_with_its_mark_reads_like_utf8() {
    let (world, provider) = remembering();
    for (order, to_bytes) in [u16::to_le_bytes, u16::to_be_bytes].into_iter().enumerate() {
        let files = [
            "Persona.md",
            "Owner.md",
            "Instructions.md",
            "Memory/notes.md",
            "Memory/other/MEMORY.md",
            "Harnesses/fake/home/MEMORY.md",
            "Skills/knots/SKILL.md",
        ];
        let text = |name: &str| format!("- Café 猫 {order} in {name}\r\n");
        for name in files {
            write(world.path(name), utf16(&text(name), to_bytes));
        }
        let sent = prompt(&world, &provider);
        for name in &files[..6] {
            assert_has(&sent, text(name).trim());
        }
        assert_eq!(read(world.path(files[6])), text(files[6]));
        assert_has(&world.lnk("agent memory log").ok(), "+ Café 猫");
    }
    assert_eq!(notices(&world), [""; 0]);
}

#[test]
fn a_file_that_cannot_be_read_keeps_its_last_good_text_and_holds_up_no_other() {
    let (world, provider) = remembering();
    write(world.path("Persona.md"), "You are Ada.\n");
    assert_has(&prompt(&world, &provider), "You are Ada.");

    // Caught in the middle of the save.
    write(world.path("Persona.md"), "");
    world.lnk("agent memory log").ok();
    write(world.path("Persona.md"), b"You run a caf\xe9.\n");
    write(world.path("Instructions.md"), "Use metric units.\n");
    world.lnk("agent memory forget Rex").ok();
    for _ in 0..2 {
        let sent = prompt(&world, &provider);
        assert_has(&sent, "You are Ada.");
        assert_has(&sent, "Use metric units.");
        assert_lacks(&sent, "Rex");
        world.lnk("agent restart").ok();
    }
    write(
        world.home_of("other").join("SOUL.md"),
        "Speak like a pilot.\n",
    );
    world.switch("other").ok();
    world.switch("fake").ok();
    assert_eq!(
        fs::read(world.path("Persona.md")).unwrap(),
        b"You run a caf\xe9.\n"
    );
    let told = awaited_notices(&world);
    assert_eq!(told.len(), 1, "{told:?}");
    assert_has(&told[0], "Persona.md is not UTF-8");

    write(world.path("Persona.md"), "You run a café.\n");
    let sent = prompt(&world, &provider);
    assert_has(&sent, "You run a café.");
    assert_lacks(&sent, "You are Ada.");
}

#[test]
fn what_changes_while_a_note_cannot_be_read_is_put_into_it_when_it_is_mended() {
    let (world, provider) = with_provider();
    let notes = world.path("Memory/notes.md");
    write(&notes, "- The dog is Rex\n- The car is red\n");
    assert_has(&prompt(&world, &provider), "Rex");

    write(&notes, b"- The dog is Rex\n- The car is red\n- Caf\xe9\n");
    world.lnk("agent memory forget Rex").ok();
    world.lnk("agent memory add").arg("The bike is blue").ok();
    let sent = prompt(&world, &provider);
    assert!(sent.contains("is red") && sent.contains("is blue") && !sent.contains("Rex"));

    write(&notes, "- The dog is Rex\n- The car is red\n- Café\n");
    assert_lacks(&prompt(&world, &provider), "Rex");
    assert_eq!(
        read(&notes),
        "- The car is red\n- Café\n- The bike is blue\n"
    );
}

#[test]
fn a_linked_folder_that_is_away_is_not_taken_for_forgotten() {
    let (world, provider) = remembering();
    let [vault, away] = ["vault", "away"].map(|name| world.home().join(name));
    fs::rename(world.path("Memory/fake"), &vault).unwrap();
    std::os::unix::fs::symlink(&vault, world.path("Memory/fake")).unwrap();
    assert_has(&prompt(&world, &provider), "is red");

    fs::rename(&vault, &away).unwrap();
    write(world.path("Persona.md"), "You are Ada.\n");
    let sent = prompt(&world, &provider);
    assert!(sent.contains("is red") && sent.contains("You are Ada."));
    assert_has(
        &awaited_notices(&world)[0],
        "Memory/fake is a link that leads nowhere",
    );
    fs::rename(&away, &vault).unwrap();
    assert_has(&prompt(&world, &provider), "is red");
}

#[test]
fn a_file_made_by_hand_in_memory_is_memory() {
    let (world, provider) = remembering();
    let files = [
        "family.md",
        "Shopping.TXT",
        "my people/ann.md",
        "link/cars.md",
        "fake/extra.md",
    ];
    for (number, name) in files.iter().enumerate() {
        write(
            world.path("Memory").join(name),
            format!("- Handmade {number}\n"),
        );
    }
    write(world.path("Memory/cv.docx"), "PK\u{3}\u{4}");
    for harness in ["fake", "other", "fake"] {
        world.switch(harness).ok();
        let sent = prompt(&world, &provider);
        for number in 0..files.len() {
            assert_eq!(
                sent.matches(&format!("Handmade {number}")).count(),
                1,
                "{sent}"
            );
        }
    }
    assert_has(
        &awaited_notices(&world)[0],
        "cv.docx is neither Markdown nor plain text",
    );
    assert_has(&world.lnk("agent memory list").ok(), "Memory/family.md");

    world.lnk("agent memory forget Handmade --yes").ok();
    assert_lacks(&prompt(&world, &provider), "Handmade");
    assert_eq!(read(world.path("Memory/link/cars.md")), "");
}

#[test]
fn a_damaged_record_of_what_a_harness_holds_is_begun_again() {
    let (world, provider) = remembering();
    world.lnk("agent stop").ok();
    write(world.path(".lnk/mirror/fake/memory.json"), "[{\"sour");
    world.lnk("agent start").ok();
    assert_eq!(prompt(&world, &provider).matches("is red").count(), 1);
}

#[test]
fn a_damaged_history_is_named_and_set_aside_and_what_can_be_read_is_kept() {
    // How much of the file is overwritten, and whether the first note's change is still there.
    for (length, is_kept) in [(200, true), (usize::MAX, false)] {
        let world = World::fake();
        world.lnk("agent memory add").arg("The dog is Rex").ok();
        world.lnk("agent memory add").arg("The car is red").ok();
        world.lnk("agent memory forget Rex").ok();
        let path = world.path(".lnk/history.sqlite");
        let mut damaged = fs::read(&path).unwrap();
        damaged
            .iter_mut()
            .take(length)
            .for_each(|byte| *byte = b'x');
        write(&path, &damaged);

        let started = world.lnk("agent start").output();
        assert!(started.status.success(), "{started:?}");
        eventually("the owner is told", || {
            let told = notices(&world).concat() + &String::from_utf8_lossy(&started.stderr);
            told.contains("history.sqlite.damaged-")
        });
        let mut aside = files_in(&world.path(".lnk"));
        aside.retain(|path| path.to_str().unwrap().contains("history.sqlite.damaged-"));
        assert_eq!(fs::read(&aside[0]).unwrap(), damaged);

        let log = world.lnk("agent memory log").ok();
        assert_has(&log, "+ The car is red");
        assert_eq!(log.contains("+ The dog is Rex"), is_kept, "{log}");
        world.lnk("agent export out.tar.gz").ok();
    }
}
