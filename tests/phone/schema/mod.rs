//! Each service's own definition of a message, field by field, with what Link does with each.
//! `scripts/check-chat-schemas.py` checks that a table names every field of its definitions.
//!
//! A row is `NAMES | OUTCOME | …`, and `$NAME` in it stands for each of its names in turn:
//!
//! - `read | SAMPLE | TEXT`: given a message with the fields of SAMPLE, the model gets TEXT.
//! - `told | SAMPLE | TEXT`: the owner is answered with TEXT.
//! - `silent | SAMPLE`: nobody wrote it, so nothing happens.
//! - `used | HOW`: it steers the message, or is read as a part of another field.
//! - `unused | WHY`: it says nothing that the agent needs.

use serde_json::Value;

use super::fakes::{Note, Service};
use super::with_model;

struct Sample {
    name: &'static str,
    outcome: &'static str,
    fields: Value,
    expected: String,
}

fn samples(service: Service, origin: &str) -> Vec<Sample> {
    let table = match service {
        Service::Telegram => include_str!("telegram.txt"),
        Service::Slack => include_str!("slack.txt"),
        Service::Discord => include_str!("discord.txt"),
        Service::Signal => include_str!("signal.txt"),
    };
    let mut samples = Vec::new();
    for row in table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with(['#', '[']))
    {
        let (names, outcome, fields, expected) = match Vec::from_iter(row.splitn(4, " | "))[..] {
            [names, outcome @ ("read" | "told"), fields, expected] => {
                (names, outcome, fields, expected)
            }
            [names, outcome @ "silent", fields] => (names, outcome, fields, ""),
            [_, "used" | "unused", _] => continue,
            _ => panic!("a bad row: {row}"),
        };
        for name in names.split(' ') {
            let filled = |text: &str| text.replace("$NAME", name).replace("$ORIGIN", origin);
            samples.push(Sample {
                name,
                outcome,
                fields: serde_json::from_str(&filled(fields)).expect(row),
                expected: filled(expected).replace("\\n", "\n"),
            });
        }
    }
    samples
}

pub fn every_field_is_read_or_answered_with_why_not(service: Service) {
    let (world, phone, provider) = with_model(service);
    let origin = phone.board.lock().origin.clone();
    let samples = samples(service, &origin);
    let of = |outcome| samples.iter().filter(move |it| it.outcome == outcome);
    let post = |sample: &Sample| {
        phone.post(Note {
            fields: sample.fields.clone(),
            ..Note::default()
        })
    };

    of("silent").for_each(post);
    assert_eq!(phone.ask("!sh echo only this").text, "only this");
    assert_eq!(world.turns(&phone.chat()).len(), 1);

    for sample in of("told") {
        post(sample);
        let said = phone.next().text;
        assert!(said.contains(&sample.expected), "{}: {said}", sample.name);
        if said.contains("could not take") || said.contains("the rest of your message") {
            assert_eq!(phone.next().text, "Noted.");
        }
    }

    of("read").for_each(post);
    phone.say("the last");
    provider.wait_for("the last");
    let seen = String::from_iter(provider.requests().iter().map(|it| it.newest_text()));
    let missing = of("read").filter(|sample| !seen.contains(&sample.expected));
    let missing = Vec::from_iter(missing.map(|sample| (sample.name, &sample.expected)));
    assert!(missing.is_empty(), "{missing:?} are not in:\n{seen}");
}
