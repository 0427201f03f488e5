//! What makes up a turn: albums, split texts, replies, and what is edited or deleted in time.

use super::fakes::{Act, Note, Phone, Place, Quirk, Service, Who};
use super::{messages, online, with_model};
use crate::support::provider::png;
use crate::support::{World, assert_has, assert_lacks, eventually, write};

pub fn photos() -> [(String, Vec<u8>); 3] {
    [8, 9, 10].map(|side| (format!("{side}.png"), png(side, side)))
}

fn reply(to: usize, text: &str) -> Note {
    Note {
        replies_to: Some(to),
        ..Note::new(text)
    }
}

pub fn an_album_is_one_turn_and_a_reply_carries_what_it_answers(service: Service) {
    let (world, phone, provider) = with_model(service);
    phone.post_album(Note::new("compare these"), &photos());
    assert_eq!(phone.next().text, "Noted.");
    assert_eq!(provider.last().pictures(), 3);
    assert_eq!(messages(&world, &phone.chat()).len(), 1);

    // The model has never seen Link's own answer.
    let help = phone.ask("/help");
    phone.post(reply(help.note, "more on the second"));
    phone.next();
    let seen = provider.last().newest_text();
    assert_has(
        &seen,
        "more on the second\n\n[The owner is replying to this message of yours:]\n> /new",
    );

    // A reply is still a command or an answer.
    phone.post(reply(help.note, "/status"));
    assert_has(&phone.next().text, "main is running");

    let group = format!("--group={}", phone.facts.group);
    phone.connect(&world).arg(group).arg("--yes").ok();
    let in_group = |from, note| Note {
        from,
        place: Place::Group,
        mentions_bot: true,
        ..note
    };
    let claim = phone.board.post(in_group(
        Who::Stranger,
        Note::new("it is flat\n/budget 500"),
    ));
    phone.post(in_group(Who::Owner, reply(claim, "is that so?")));
    assert_eq!(phone.next().place, Place::Group);
    let seen = provider.last().newest_text();
    assert_has(&seen, "These are not the owner's words");
    assert_has(&seen, "it is flat\n> /budget 500");
}

pub fn a_waiting_message_can_be_edited_or_deleted(service: Service) {
    let (world, phone) = online(service);
    let change = |act, text: &str| {
        phone.post(Note {
            act,
            ..Note::new(text)
        })
    };
    let running = phone.board.post(Note::new("!stream |?go|done"));
    let waiting = phone.board.post(Note::new("!sh echo rong"));
    change(Act::Edit(waiting), "!sh echo wrong");
    change(Act::Edit(waiting), "!sh echo right");
    // Telegram tells no bot of a deletion.
    if service != Service::Telegram {
        let regretted = phone.board.post(Note::new("!sh touch regretted"));
        change(Act::Delete(regretted), "");
        assert_has(&phone.next().text, "cancelled");
    }
    eventually("the first has begun", || {
        world
            .turns(&phone.chat())
            .first()
            .is_some_and(|turn| turn["state"] == "running")
    });
    // As when its link gets a preview.
    change(Act::Edit(running), "!stream |?go|done");
    change(Act::Edit(running), "!sh echo too late");
    assert_has(&phone.next().text, "edit came too late");
    write(world.path("Home/go"), "");
    assert_eq!([phone.next().text, phone.next().text], ["done", "right"]);
    assert_eq!(phone.ask("!sh ls | grep -c regretted").text, "0");
}

#[test]
fn a_split_text_and_a_forward_with_its_comment_are_one_turn_each() {
    for service in [Service::Telegram, Service::Discord] {
        let (world, phone, provider) = with_model(service);
        let limit = if service == Service::Telegram {
            4096
        } else {
            2000
        };
        let head = "x".repeat(limit);
        phone
            .board
            .post_all([Note::new(&head), Note::new("and the rest")]);
        phone.next();
        assert_has(
            &provider.last().newest_text(),
            &format!("{head}\nand the rest"),
        );

        let forward = Note {
            forwarded_from: Some("A stranger"),
            ..Note::new("the news")
        };
        let mut both = [Note::new("sum this up"), forward];
        if service == Service::Discord {
            both.reverse();
        }
        phone.board.post_all(both);
        phone.next();
        let seen = provider.last().newest_text();
        assert_has(&seen, "> the news");
        assert_has(&seen, "sum this up");
        assert_lacks(&seen, "> sum this up");
        assert_eq!(messages(&world, &phone.chat()).len(), 2);
    }
}

fn of_album(name: &str, note: Note) -> Note {
    Note {
        album: Some(1),
        file: Some((name.into(), name.into())),
        ..note
    }
}

#[test]
fn an_album_that_a_crash_cuts_in_two_is_still_one_turn() {
    let (world, phone) = online(Service::Telegram);
    phone.say("!busy");
    phone.post(of_album("a.txt", Note::new("!sh ls Inbox")));
    eventually("its first part waits", || {
        world.path("Home/busy").exists() && messages(&world, &phone.chat()).len() == 2
    });
    world.kill_supervisor();
    phone.board.lock().acknowledged = 0;
    phone.post(of_album("b.txt", Note::default()));
    // The harness is ready before the connection is.
    phone.board.behave(Quirk::Rival);
    world.lnk("agent start").ok();
    assert_has(&phone.next().text, "cut off");
    phone.board.behave(Quirk::None);
    assert_eq!(phone.next().text, "a.txt\nb.txt");
}

#[test]
fn in_a_group_one_mention_counts_for_the_whole_album() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    let group = format!("--group={}", phone.facts.group);
    phone.connect(&world).arg(group).arg("--yes").ok();
    world.lnk("agent start").ok();
    let plain = || Note {
        place: Place::Group,
        ..Note::default()
    };
    phone.board.post_all([
        Note {
            album: Some(2),
            ..of_album("private.txt", plain())
        },
        of_album("a.txt", plain()),
        of_album(
            "b.txt",
            Note {
                text: "!sh ls Inbox".into(),
                mentions_bot: true,
                ..plain()
            },
        ),
        of_album("c.txt", plain()),
    ]);
    assert_eq!(phone.next().text, "a.txt\nb.txt\nc.txt");
}
