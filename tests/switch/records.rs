//! A harness's own record of the chats, which Link keeps and only ever adds to.

use std::fs;

use serde_json::json;

use crate::chat::with_provider;
use crate::support::{Answer, Provider, Tier, World, assert_has, files_in, read, write};

/// How often each of `texts` is in a harness's record of the terminal's chat.
fn counts<const N: usize>(world: &World, harness: &str, texts: [&str; N]) -> [usize; N] {
    let record = read(world.path(&format!("Conversations/{harness}/cli main.jsonl")));
    texts.map(|text| record.matches(text).count())
}

#[test]
fn a_record_keeps_what_the_harness_has_dropped_and_repeats_nothing() {
    let (world, _provider) = with_provider();
    let round_trip = || ["other", "fake"].map(|harness| world.switch(harness).ok());
    world.send("first").ok();
    round_trip();
    world.send("second").ok();
    round_trip();
    for session in files_in(&world.harness_path("sessions")) {
        fs::remove_file(session).unwrap();
    }
    world.send("third").ok();
    round_trip();
    world.send("/new").ok();
    world.send("fourth").ok();
    round_trip();
    assert_eq!(
        counts(
            &world,
            "fake",
            ["first", "second", "third", "fourth", "Noted."]
        ),
        [1, 1, 1, 1, 4]
    );
}

#[test]
fn a_record_is_added_to_without_a_switch() {
    let (world, _provider) = with_provider();
    for turn in 0..27 {
        world.send(&format!("message {turn}.")).ok();
    }
    assert_eq!(
        counts(&world, "fake", ["message 0.", "message 24."]),
        [1, 1]
    );
}

#[test]
fn a_harness_cannot_add_files_for_chats_that_never_were() {
    let (world, _provider) = with_provider();
    world.send("hello").ok();
    for number in 0..50 {
        let name = hex::encode(format!("cli:invented{number}"));
        write(world.harness_path("sessions").join(name), "[1]");
    }
    assert_has(&world.switch("other").ok(), "50 sessions outside");
    assert_eq!(files_in(&world.path("Conversations/fake")).len(), 1);
}

#[test]
fn hermess_record_has_its_tool_calls_and_its_history_has_what_a_tool_replaced() {
    let mut world = World::real("hermes", Tier::Native);
    let provider = Provider::for_world(&mut world);
    let memory = world.harness_path(".hermes/memories/MEMORY.md");
    write(&memory, "The car is red.");
    world
        .lnk("agent start --model anthropic/claude-sonnet-4-6")
        .ok();

    let facts: String = (0..140).map(|n| format!("\nFact {n}.")).collect();
    write(&memory, read(&memory) + &facts);
    let replace = json!({"action": "replace", "target": "memory", "old_text": "car is red", "content": "The car is blue."});
    provider.will([
        Answer::Tool("memory", replace),
        Answer::Tool("terminal", json!({"command": "echo $((6 * 7))nd"})),
    ]);
    world.send("Do it.").ok();
    assert_eq!(read(&memory).trim(), "The car is blue.");
    assert_has(&world.lnk("agent memory log --json").ok(), "Fact 139.");

    world.switch("fake").ok();
    assert_eq!(
        counts(&world, "hermes", ["Do it.", "6 * 7", "42nd"]),
        [1; 3]
    );
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn openclaws_record_has_the_turns_from_before_its_last_start() {
    let mut world = World::real("openclaw", Tier::Native);
    let provider = Provider::for_world(&mut world);
    // Its own memory alone is past its cap on a file.
    let own: String = (0..4000)
        .map(|n| format!("- Own fact number {n}, to take up room.\n"))
        .collect();
    write(world.harness_path(".openclaw/workspace/MEMORY.md"), own);
    write(world.harness_path(".lnk/openclaw-doctored"), "2026.9.6");
    write(world.path("Memory/notes.md"), "- I am allergic to nuts\n");
    let start = world.lnk("agent start --model anthropic/claude-sonnet-4-6");
    start.slow().ok();
    world.send("I am flying to Oslo.").slow().ok();
    assert_has(&provider.last().text(), "allergic to nuts");
    world.lnk("agent restart").slow().ok();
    world.send("Then on to Bergen.").slow().ok();
    world.switch("fake").ok();
    assert_eq!(counts(&world, "openclaw", ["Oslo", "Bergen"]), [1; 2]);
}
