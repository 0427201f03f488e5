//! The ways in which one service alone goes wrong.

use std::time::Duration;

use serde_json::json;

use super::fakes::{Act, Note, Phone, Place, Quirk, Service, Trouble, Who};
use super::{messages, online};
use crate::support::{World, assert_has, eventually, files_in, write};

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
fn signal_knows_its_owner_by_number_too_even_if_that_is_hidden() {
    let mut world = World::fake();
    let phone = Phone::start(Service::Signal, &mut world);
    let linked = phone.connect(&world).arg("--owner=+15550142").output();
    assert_has(&String::from_utf8_lossy(&linked.stderr), "█▀▀▀");
    world.lnk("agent start").ok();
    assert_eq!(phone.ask("!sh echo hello").text, "hello");
    phone.board.behave(Quirk::HiddenNumber);
    assert_eq!(phone.ask("!sh echo again").text, "again");
    assert_eq!(messages(&world, "signal:+15550142").len(), 2);
}

#[test]
fn telegram_offers_to_delete_a_webhook_that_was_left_behind() {
    let (world, phone) = online(Service::Telegram);
    phone.board.behave(Quirk::Webhook);
    phone.wait_until(&world, "retrying");
    assert_has(&world.lnk("agent status").ok(), "connect telegram");
    let asked = phone.connect(&world).fails();
    assert_has(&asked, "messages to hooks.example,");
    assert_eq!(phone.board.lock().quirk, Quirk::Webhook);
    phone.connect(&world).arg("--yes").ok();
    assert_eq!(phone.ask("!sh echo mine").text, "mine");
}

#[test]
fn an_owner_who_cannot_be_heard_in_a_group_is_told_why() {
    for service in [Service::Telegram, Service::Discord] {
        let (world, phone) = online(service);
        let group = format!("--group={}", phone.facts.group);
        phone.connect(&world).arg(group).arg("--yes").ok();
        let in_group = |note| Note {
            place: Place::Group,
            ..note
        };
        if service == Service::Telegram {
            let fields = json!({"from": {"id": 1_087_968_824}, "sender_chat": {"id": -1005}});
            phone.post(in_group(Note {
                fields,
                mentions_bot: true,
                ..Note::new("hello")
            }));
            assert_has(&phone.next().text, "anonymous admin");
        } else {
            let replies_to = Some(phone.board.post(in_group(Note {
                from: Who::Bot,
                ..Note::new("news")
            })));
            phone.post(in_group(Note {
                replies_to,
                ..Note::new("hello")
            }));
            assert_has(&phone.next().text, "does not ping the bot");
        }
    }
}

#[test]
fn slack_takes_no_literal_mark_for_a_style() {
    let (_world, phone) = online(Service::Slack);
    let sent = phone.ask(r"!sh echo '**a** \*b\* `*c*`'");
    assert_eq!(sent.text, "*a* \u{ad}*b* `*c*`");
}

#[test]
fn signal_sends_a_large_file_and_lets_its_program_end_by_itself() {
    let (world, phone) = online(Service::Signal);
    let sent = phone.ask("!sh truncate -s 16M large; echo SEND-FILE: large");
    assert_eq!(sent.file.unwrap().1.len(), 16 << 20);
    world.lnk("agent stop").ok();
    eventually("it has ended", || phone.board.attempts("exit").len() == 1);
    let mut copies = files_in(&world.home().join(".config"));
    copies.retain(|path| path.ends_with("large"));
    assert!(copies.is_empty(), "{copies:?}");
}

#[test]
fn signal_says_how_to_accept_a_new_safety_number() {
    let (world, phone) = online(Service::Signal);
    phone.board.behave(Quirk::NewSafetyNumber);
    phone.say("hello");
    eventually("status shows the trouble", || {
        phone.status(&world)["delivery_error"].is_object()
    });
    let status = world.lnk("agent status").ok();
    assert_has(
        &status,
        &format!("/signal' -a +15550100 trust -a {}", phone.facts.owner),
    );
    phone.board.behave(Quirk::None);
    assert_has(&phone.next().text, "send it again");
}

#[test]
fn signal_hears_note_to_self_but_not_what_the_owner_writes_to_others() {
    let mut world = World::fake();
    let phone = Phone::start(Service::Signal, &mut world);
    phone.board.behave(Quirk::OwnAccount);
    phone.connect(&world).arg("--owner=+15550100").ok();
    world.lnk("agent start").ok();
    phone.post(Note {
        from: Who::Stranger,
        ..Note::new("!sh echo private")
    });
    phone.say("!stream |?go|done");
    let act = Act::Edit(phone.board.post(Note::new("!sh echo wrong")));
    phone.post(Note {
        act,
        ..Note::new("!sh echo right")
    });
    assert_has(&phone.ask("/status").text, "2 messages waiting or running");
    write(world.path("Home/go"), "");
    assert_eq!([phone.next().text, phone.next().text], ["done", "right"]);
}
