//! Buttons, drafts, pictures, voice notes and the menu, each in its service's own way.

use super::fakes::{Act, Note, Phone, Place, Quirk, Service, Trouble, Who};
use super::online;
use crate::support::provider::png;
use crate::support::{assert_has, assert_lacks, eventually, write};

/// The headers of two pages of Ogg Opus, of which the last ends after one second.
fn voice_note() -> Vec<u8> {
    let page = |samples: u64| [&b"OggS\0\0"[..], &samples.to_le_bytes(), &[0; 14]].concat();
    [page(0), b"OpusHead".into(), page(48_000)].concat()
}

fn wait_for_draft(phone: &Phone, words: &str) {
    eventually(&format!("a draft shows {words}"), || {
        let mut texts = phone.drafts().into_iter().flat_map(|draft| draft.texts);
        texts.any(|text| text.contains(words))
    });
}

pub fn a_long_turn_shows_its_text_and_its_answer_comes_whole(service: Service) {
    let (world, phone) = online(service);
    assert_eq!(phone.ask("!sh echo quick").text, "quick");
    write(world.path("Home/a.txt"), "a");
    phone.say(
        r"!stream Ask @everyone.\n**SEND-FILE:** a.|?more|txt\nSo far |?last|so good |?end|and done.",
    );
    wait_for_draft(&phone, "Ask @");
    write(world.path("Home/more"), "");
    wait_for_draft(&phone, "So far");

    // The draft meets a rate limit, which the answer must respect and outlast.
    phone
        .board
        .lock()
        .draft_troubles
        .push_back(Trouble::RateLimit);
    write(world.path("Home/last"), "");
    eventually("the draft is turned away", || {
        phone.board.lock().draft_troubles.is_empty()
    });
    write(world.path("Home/end"), "");
    assert_has(&phone.next().text, "everyone.\nSo far so good and done.");
    assert_eq!(phone.next().file.unwrap().0, "a.txt");
    eventually("no draft is left", || {
        phone.drafts().iter().all(|it| it.is_gone)
    });
    for text in phone.drafts().iter().flat_map(|draft| &draft.texts) {
        assert_lacks(text, "SEND");
    }
}

#[test]
fn a_draft_names_the_tool_only_to_the_owner_and_hides_a_word_for_silence() {
    let (world, phone) = online(Service::Telegram);
    let group = format!("--group={}", phone.facts.group);
    phone.connect(&world).arg(group).arg("--yes").ok();
    let wait = "!sh until [ -e go ]; do sleep 0.1; done; echo done";
    let in_place = |place, text| Note {
        place,
        mentions_bot: true,
        ..Note::new(text)
    };
    phone.post(in_place(Place::Thread, "!stream NO_RE|?go|PLY, it said"));
    phone.post(in_place(Place::Group, wait));
    phone.say(wait);
    wait_for_draft(&phone, "⏳ shell");
    wait_for_draft(&phone, "⏳ Working…");
    write(world.path("Home/go"), "");
    eventually("all are answered, and no draft is left", || {
        phone.sent().len() == 3 && phone.drafts().iter().all(|it| it.is_gone)
    });
    for draft in phone.drafts() {
        // On a slow machine, the owner's draft too begins before the tool does.
        let says_more = Vec::from_iter(draft.texts.iter().filter(|it| *it != "⏳ Working…"));
        match (draft.place, &says_more[..]) {
            (Place::Direct, [text]) => assert!(text.starts_with("⏳ shell"), "{text}"),
            (place, texts) => assert!(place != Place::Direct && texts.is_empty(), "{draft:?}"),
        }
    }
}

#[test]
fn a_button_answers_only_its_own_question_and_only_for_the_owner() {
    for service in [Service::Telegram, Service::Slack, Service::Discord] {
        let (_world, phone) = online(service);
        let first = phone.ask("!ask the first thing");
        phone.press(Who::Stranger, &first, "no");
        phone.press(Who::Owner, &first, "yes");
        let said = [phone.next().text, phone.next().text].join("\n");
        assert_has(&said, "You chose: yes");
        assert_has(&said, "chose allow once");
        eventually("its buttons are gone", || {
            phone.board.lock().cleared == [first.note]
        });

        // Both questions number their choices from 1.
        let second = phone.ask("!ask the second thing");
        phone.press(Who::Owner, &first, "yes");
        assert_has(&phone.next().text, "no longer open");
        phone.press(Who::Owner, &second, "no");
        assert_has(
            &[phone.next().text, phone.next().text].join("\n"),
            "chose reject once",
        );

        // Slack's one command is in the app's manifest.
        eventually("the menu is set", || {
            service == Service::Slack || phone.board.lock().menu.contains(&"budget".into())
        });
        let pick = |from, text| Note {
            from,
            act: Act::Command,
            ..Note::new(text)
        };
        phone.post(pick(Who::Stranger, "/budget 500"));
        phone.post(pick(Who::Owner, "/budget 7"));
        assert_has(&phone.next().text, "$7");
    }
}

pub fn media_go_as_such_and_no_file_holds_up_the_chat(service: Service) {
    let (world, phone) = online(service);
    write(world.path("Home/chart.png"), png(8, 8));
    write(world.path("Home/speech.ogg"), voice_note());
    write(world.path("Home/fake.png"), "no picture");
    let send = |name: &str| phone.ask(&format!("!sh echo SEND-FILE: {name}"));
    let voice = (service != Service::Slack).then_some("voice");
    assert_eq!(
        ["chart.png", "speech.ogg", "fake.png"].map(|name| send(name).shown_as),
        [Some("picture"), voice, None]
    );
    phone.board.behave(Quirk::NoVoiceNotes);
    assert_eq!(send("speech.ogg").file.unwrap().1, voice_note());

    phone.board.behave(Quirk::NoFiles);
    assert_has(&send("chart.png").text, "Link could not send chart.png");
    assert_eq!(phone.ask("!sh echo still here").text, "still here");
}
