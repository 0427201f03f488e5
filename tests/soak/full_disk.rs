//! The agent fills its disk.

use super::disk::{self, Disk};
use crate::phone::fakes::{Phone, Quirk, Service};
use crate::support::{World, assert_has, eventually};

#[test]
fn a_full_disk_is_reported_everywhere_and_loses_nothing() {
    if disk::ran_in_own_namespace() {
        return;
    }
    let mut world = World::empty();
    let Some(_disk) = Disk::mount(&world.home().join("Link")) else {
        return;
    };
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    let count = |text| {
        phone
            .sent()
            .iter()
            .filter(|it| it.text.contains(text))
            .count()
    };

    // So that this is delivered only when its delivery can no longer be noted.
    phone.board.lock().quirk = Quirk::Down;
    world.send("!sh link send 'from before'").ok();
    world
        .send("!sh cat /dev/zero > big 2>&-; echo filled")
        .fails_with("the disk is full");
    phone.board.lock().quirk = Quirk::None;

    world
        .send_to("work", "hello")
        .fails_with("the disk is full");
    let status = world.status();
    assert_eq!(status["state"], "stalled");
    assert_has(&status["error"].to_string(), "the disk is full");
    phone.say("!sh echo from the phone");
    eventually("the phone is told", || {
        count("Not answered yet: the disk is full") == 1 && count("from before") > 0
    });

    std::fs::remove_file(world.path("Home/big")).unwrap();
    eventually("the phone is answered", || count("from the phone") == 1);
    eventually("the answer that was held is stored", || {
        world.turns("cli:main")[1]["answer"] == "filled"
    });
    eventually("it runs", || world.status()["state"] == "running");
    assert_eq!((count("from before"), count("Not answered yet")), (1, 1));
}
