//! A journal that a bad disk or a careless tool has damaged.

use std::fs;

use crate::phone::fakes::{Phone, Service};
use crate::support::{World, assert_has, eventually, files_in};

const PAGE: usize = 4096;
const TURNS: usize = 12;

type Damage = fn(&mut Vec<u8>);

/// Each with the fewest turns that can still be read.
const DAMAGES: [(&str, Damage, usize); 4] = [
    ("the header", |file| file[..200].fill(b'x'), TURNS),
    (
        "the end",
        |file| file.truncate(file.len() - PAGE),
        TURNS - 3,
    ),
    (
        "a page of turns",
        |file| {
            let at = file
                .windows(9)
                .rposition(|text| text == b"message 5")
                .unwrap();
            file[at / PAGE * PAGE..][..PAGE].fill(b'x');
        },
        TURNS - 3,
    ),
    ("everything", |file| file.fill(b'x'), 0),
];

/// Returns the file as it then is.
fn damage_journal(world: &World, damage: Damage) -> Vec<u8> {
    world.lnk("agent stop").ok();
    // Any command's end empties the write-ahead log into the file.
    world.lnk("agent chat list").ok();
    let path = world.path(".lnk/journal.sqlite");
    let mut file = fs::read(&path).unwrap();
    damage(&mut file);
    fs::write(path, &file).unwrap();
    file
}

#[test]
fn a_damaged_journal_is_named_and_set_aside_and_what_can_be_read_is_kept() {
    for (what, damage, readable) in DAMAGES {
        println!("damaging {what}");
        let world = World::started();
        for number in 0..TURNS {
            world
                .send(&format!("message {number} {}", "word ".repeat(150)))
                .ok();
        }
        let damaged = damage_journal(&world, damage);

        world.lnk("agent start").ok();
        assert_has(&world.send("still there?").ok(), "still there?");
        let turns = world.turns("cli:main");
        let is_old = |turn: &&serde_json::Value| {
            turn["message"]
                .as_str()
                .is_some_and(|text| text.starts_with("message "))
        };
        assert!(
            turns.iter().filter(is_old).count() >= readable,
            "{}",
            turns.len()
        );
        world.lnk("agent export out.tar.gz").ok();

        let mut aside = files_in(&world.path(".lnk"));
        aside.retain(|path| {
            path.to_str().unwrap().contains("journal.sqlite.damaged-")
                && !path.to_str().unwrap().ends_with("-wal")
        });
        let [aside] = &aside[..] else {
            panic!("{aside:?}")
        };
        assert_eq!(fs::read(aside).unwrap()[..PAGE], damaged[..PAGE]);
    }
}

#[test]
fn the_phone_is_told_and_its_old_messages_do_not_run_again() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Slack, &mut world);
    world.lnk("agent start").ok();
    assert_eq!(phone.ask("!sh echo >>ran; echo once").text, "once");
    eventually("the answer has left the outbox", || {
        phone.status(&world)["undelivered"] == 0
    });
    damage_journal(&world, |file| file.fill(b'x'));

    world.lnk("agent start").ok();
    assert_has(&phone.next().text, "journal.sqlite");
    phone.wait_until(&world, "connected");
    assert_eq!(phone.ask("!sh wc -l <ran").text, "1");
}
