//! Nothing lost and nothing twice, whenever the supervisor is killed.

use std::thread::sleep;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::fakes::{Note, Phone, Sent, Service, Who};
use super::online;
use crate::support::{World, assert_has, eventually, read, write};

const KILLS: usize = 20;
const MESSAGES: usize = 200;
const BATCH: usize = MESSAGES / KILLS;

/// What the owner's message of that number is. Only the first of a batch can need more of the owner.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Album,
    /// Its answer comes in pieces. The kill falls in the middle of it, or after it.
    Stream {
        is_killed: bool,
    },
    /// It asks for permission. The kill falls before the owner chooses, or after.
    Question {
        is_killed: bool,
    },
}

fn kind(number: usize) -> Kind {
    match (number / BATCH, number % BATCH) {
        (batch @ (3 | 11), 0) => Kind::Stream {
            is_killed: batch == 3,
        },
        (batch @ (5 | 6 | 14 | 17), 0) => Kind::Question {
            is_killed: batch % 2 == 1,
        },
        (batch, place) if batch % 2 == 0 && place == 1 + batch % (BATCH - 1) => Kind::Album,
        _ => Kind::Plain,
    }
}

fn text(number: usize) -> String {
    match kind(number) {
        Kind::Plain | Kind::Album => format!("!sh echo n{number}n | tee -a ran"),
        Kind::Stream { .. } => {
            format!("!stream n{number}n |?more{number}|goes on |?end{number}|and ends")
        }
        Kind::Question { .. } => format!("!ask n{number}n"),
    }
}

fn send(phone: &Phone, number: usize) {
    if kind(number) == Kind::Album {
        let files = ["a", "b", "c"].map(|name| (format!("{number}{name}.txt"), name.into()));
        phone.post_album(Note::new(&text(number)), &files);
    } else {
        phone.say(&text(number));
    }
}

/// Waits for a message with that in it, among those after the first `skipped`.
fn sent_with(phone: &Phone, skipped: usize, text: &str) -> Sent {
    let find = || {
        phone
            .sent()
            .into_iter()
            .skip(skipped)
            .find(|it| it.text.contains(text))
    };
    eventually(&format!("the bot says {text}"), || find().is_some());
    find().unwrap()
}

/// Sends the message, and takes its turn as far as the kill. Returns a question that is left open.
fn begin(world: &World, phone: &Phone, number: usize) -> Option<Sent> {
    send(phone, number);
    let mark = format!("n{number}n");
    let shows = |words: &str| {
        eventually(&format!("a draft shows {words}"), || {
            let texts = phone.drafts().into_iter().flat_map(|draft| draft.texts);
            texts.into_iter().any(|text| text.starts_with(words))
        });
    };
    match kind(number) {
        Kind::Plain | Kind::Album => {}
        Kind::Stream { is_killed } => {
            shows(&mark);
            write(world.path(&format!("Home/more{number}")), "");
            shows(&format!("{mark} goes on"));
            if !is_killed {
                write(world.path(&format!("Home/end{number}")), "");
                sent_with(phone, 0, "and ends");
            }
        }
        Kind::Question { is_killed: true } => return Some(sent_with(phone, 0, &mark)),
        Kind::Question { is_killed: false } => {
            let (question, before) = (sent_with(phone, 0, &mark), phone.sent().len());
            match phone.service {
                Service::Signal => phone.say("yes"),
                _ => phone.press(Who::Owner, &question, "yes"),
            }
            sent_with(phone, before, "chose allow once");
        }
    }
    None
}

pub fn two_hundred_messages_survive_twenty_kills(service: Service) {
    let (world, phone) = online(service);
    let mut random = StdRng::seed_from_u64(service as u64);
    for first in (0..MESSAGES).step_by(BATCH) {
        // Some come while it runs, the rest while it is dead. Any moment must do for the kill.
        let (alive, before) = (random.random_range(1..=BATCH), phone.sent().len());
        let left_open = begin(&world, &phone, first);
        (first + 1..first + alive).for_each(|number| send(&phone, number));
        if random.random_bool(0.7) && kind(first) == Kind::Plain {
            eventually("it is at work", || phone.sent().len() > before);
        }
        sleep(Duration::from_millis(random.random_range(0..150)));
        world.kill_supervisor();
        (first + alive..first + BATCH).for_each(|number| send(&phone, number));
        world.lnk("agent start").ok();
        if let Some(question) = left_open.filter(|_| service != Service::Signal) {
            phone.wait_until(&world, "connected");
            let before = phone.sent().len();
            phone.press(Who::Owner, &question, "yes");
            sent_with(&phone, before, "no longer open");
        }
    }
    phone.say("!sh echo END");
    eventually("all is answered, and no draft is left", || {
        phone.sent().iter().any(|sent| sent.text == "END")
            && phone
                .drafts()
                .iter()
                .all(|draft| draft.is_gone || !draft.texts[0].starts_with('n'))
    });

    let mut turns = world.turns(&phone.chat());
    turns.retain(|turn| !turn["harness"].is_null());
    assert_eq!(turns.len(), MESSAGES + 1);
    let (sent, ran) = (phone.sent(), read(world.path("Home/ran")));
    let turns = || turns.iter().take(MESSAGES).enumerate();
    let repeats: usize = turns()
        .map(|(number, turn)| check(number, turn, &sent, &ran))
        .sum();
    let cut_off = turns()
        .filter(|(_, turn)| turn["state"] != "answered")
        .count();
    println!("{service:?}: {cut_off} cut off, {repeats} replies repeated");
    // A kill can fall between a service's taking a reply and Link's noting that.
    let most_repeats = if service == Service::Discord {
        0
    } else {
        KILLS
    };
    assert!(cut_off <= KILLS && repeats <= most_repeats);
}

/// Returns how often the turn's reply was repeated.
fn check(number: usize, turn: &Value, sent: &[Sent], ran: &str) -> usize {
    let (message, mark) = (turn["message"].as_str().unwrap(), format!("n{number}n"));
    assert_eq!(message.lines().next().unwrap(), text(number));
    let is_reply = |sent: &&Sent| sent.text.contains(&mark) && !sent.text.contains("permission");
    let (runs, replies) = (
        ran.matches(&mark).count(),
        Vec::from_iter(sent.iter().filter(is_reply)),
    );
    let is_answered = turn["state"] == "answered";
    let (answer, due_runs) = match kind(number) {
        Kind::Stream { is_killed } => {
            assert_ne!(is_answered, is_killed, "{turn}");
            (format!("{mark} goes on and ends"), 0)
        }
        Kind::Question { is_killed: false } => {
            assert_eq!(turn["answer"], "chose allow once");
            return 0;
        }
        Kind::Album if is_answered => {
            for name in ["a", "b", "c"] {
                assert_has(message, &format!("Inbox/{number}{name}.txt"));
            }
            (mark.clone(), 1)
        }
        _ => (mark.clone(), 1),
    };
    let is_right = |reply: &&Sent| match is_answered {
        true => runs == due_runs && reply.text == answer,
        false => runs <= due_runs && reply.text.contains("cut off"),
    };
    assert!(
        !replies.is_empty() && replies.iter().all(is_right),
        "{mark} ran {runs} times: {replies:?}"
    );
    replies.len() - 1
}
