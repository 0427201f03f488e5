//! The ways in which one service alone goes wrong.

use std::time::Duration;

use super::fakes::{Note, Phone, Place, Quirk, Service, Trouble};
use super::{messages, online};
use crate::support::{World, assert_has, eventually};

/// Waits for `count` more attempts, and checks that each wait was longer than the last could be.
fn backs_off(phone: &Phone, kind: &str, since: usize, count: usize) {
    eventually("it has tried again", || {
        phone.board.attempts(kind).len() >= since + count
    });
    for (doublings, pair) in phone.board.attempts(kind)[since..since + count]
        .windows(2)
        .enumerate()
    {
        assert!(pair[1] - pair[0] >= Duration::from_millis(500 << doublings));
    }
}

fn error(phone: &Phone, world: &World) -> String {
    phone.status(world)["error"]["message"]
        .as_str()
        .unwrap_or_default()
        .into()
}

#[test]
fn telegram_backs_off_from_a_rival_poller_and_says_so() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    phone.board.behave(Quirk::Rival);
    world.lnk("agent start").ok();
    backs_off(&phone, "poll", 0, 3);
    assert_has(
        &world.lnk("agent status").ok(),
        "another program is polling this bot",
    );
    phone.board.behave(Quirk::None);
    assert_eq!(phone.ask("!sh echo mine").text, "mine");
    assert_eq!(phone.status(&world)["state"], "connected");
}

#[test]
fn slack_gives_one_turn_to_a_mention_that_comes_three_times() {
    let (world, phone) = online(Service::Slack);
    world
        .lnk("agent connect slack --yes --group")
        .arg(phone.facts.group)
        .ok();
    phone.board.behave(Quirk::Repeats);
    for word in ["once", "end"] {
        phone.post(Note {
            place: Place::Thread,
            mentions_bot: true,
            ..Note::new(&format!("!sh echo {word}"))
        });
        assert_eq!(phone.next().text, word);
    }
    eventually("every event is acknowledged", || {
        phone.board.lock().unacknowledged == 0
    });
    let chats = world.lnk("agent chat list").json();
    assert_eq!(chats.as_array().unwrap().len(), 1);
    assert_eq!(chats[0]["turns"], 2);
}

fn outlives_its_socket(service: Service, quirk: Quirk) -> Phone {
    let (world, phone) = online(service);
    phone.board.behave(quirk);
    assert_eq!(phone.ask("!sh echo missed").text, "missed");
    assert_eq!(messages(&world, &phone.chat()).len(), 1);
    let kind = if service == Service::Slack {
        ("socket", 2)
    } else {
        ("resume", 1)
    };
    eventually("there is a new socket", || {
        phone.board.attempts(kind.0).len() >= kind.1
    });
    assert_eq!(phone.ask("!sh echo next").text, "next");
    phone
}

#[test]
fn slack_leaves_a_silent_socket_and_fetches_what_it_missed() {
    outlives_its_socket(Service::Slack, Quirk::Silent);
}

#[test]
fn slack_moves_to_a_new_socket_when_asked() {
    outlives_its_socket(Service::Slack, Quirk::Refresh);
}

#[test]
fn discord_resumes_after_silence_and_when_asked() {
    for quirk in [Quirk::Silent, Quirk::Refresh] {
        assert_eq!(
            outlives_its_socket(Service::Discord, quirk)
                .board
                .attempts("identify")
                .len(),
            1
        );
    }
}

#[test]
fn discord_gives_up_resuming_and_identifies_afresh() {
    let (world, phone) = online(Service::Discord);
    phone.board.behave(Quirk::Down);
    phone.wait_until(&world, "retrying");
    phone.board.behave(Quirk::NoResume);
    assert_eq!(phone.ask("!sh echo missed").text, "missed");
    let resumes = phone.board.attempts("resume").len();
    assert!(resumes <= 2);
    backs_off(&phone, "resume", 0, resumes);
    assert_eq!(phone.board.attempts("identify").len(), 2);
}

#[test]
fn discord_spares_its_last_identifies_and_stops_at_a_refused_intent() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Discord, &mut world);
    phone.board.behave(Quirk::FewIdentifiesLeft);
    world.lnk("agent start").ok();
    phone.wait_until(&world, "retrying");
    assert_has(&error(&phone, &world), "the day's connections");
    assert!(phone.board.attempts("identify").is_empty());

    phone.board.behave(Quirk::Closes(4014));
    phone.wait_until(&world, "failed");
    assert_has(&error(&phone, &world), "DIRECT_MESSAGES");
    assert_eq!(phone.board.attempts("identify").len(), 1);
}

#[test]
fn discord_gets_no_repeat_when_its_answer_is_lost() {
    let (_world, phone) = online(Service::Discord);
    phone.board.will([Trouble::LostAnswer]);
    assert_eq!(phone.ask("!sh echo once").text, "once");
    assert_eq!(phone.ask("!sh echo end").text, "end");
}

#[test]
fn slack_keeps_its_token_from_a_file_that_is_elsewhere() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Slack, &mut world);
    let elsewhere = crate::support::Provider::start();
    phone.board.lock().origin.clone_from(&elsewhere.url);
    world.lnk("agent start").ok();
    phone.wait_until(&world, "connected");
    phone.post(Note {
        file: Some(("a.txt".into(), b"a".into())),
        ..Note::new("look")
    });
    assert_has(&phone.next().text, "kept outside Slack");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn signal_knows_its_owner_by_number_too() {
    let mut world = World::fake();
    let phone = Phone::start(Service::Signal, &mut world);
    let linked = phone.connect(&world).arg("--owner=+15550142").output();
    assert_has(&String::from_utf8_lossy(&linked.stderr), "█▀▀▀");
    world.lnk("agent start").ok();
    assert_eq!(phone.ask("!sh echo hello").text, "hello");
    assert_eq!(messages(&world, "signal:+15550142").len(), 1);
}
