//! What must hold for every service.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::fakes::{Note, Phone, Place, Quirk, Sent, Service, Trouble, Who};
use super::{messages, online};
use crate::support::{World, assert_has, assert_lacks, eventually, files_holding, read, write};

pub fn a_code_pairs_once(service: Service) {
    let mut world = World::fake();
    let phone = Phone::start(service, &mut world);
    world.lnk("agent start").ok();
    let before = world.processes();
    let offer = phone.connect(&world).json();
    assert_eq!(offer["state"], "connected");
    let code = offer["code"].as_str().unwrap();

    phone.say("too early");
    phone.post(Note {
        from: Who::Stranger,
        ..Note::new("BBBBBBBB")
    });
    assert_has(&phone.ask(code).text, "Paired");
    phone.post(Note {
        from: Who::Stranger,
        ..Note::new(code)
    });
    assert_eq!(phone.ask("!sh echo hello").text, "hello");

    assert_eq!(phone.status(&world)["owner"], phone.facts.owner);
    assert_eq!(messages(&world, &phone.chat()), ["!sh echo hello"]);
    let after = world.processes();
    assert!(
        before.iter().all(|process| after.contains(process)),
        "the harness was restarted"
    );
}

pub fn only_the_owner_is_heard_and_only_where_allowed(service: Service) {
    let (world, phone) = online(service);
    let mention = |place, from, text: &str| Note {
        place,
        from,
        mentions_bot: true,
        ..Note::new(text)
    };
    phone.post(Note {
        from: Who::Stranger,
        ..Note::new("forbidden")
    });
    phone.post(mention(Place::Group, Who::Owner, "forbidden"));
    let offer = phone.next();
    assert_eq!(offer.place, Place::Direct);
    assert_has(&offer.text, &format!("--group={}", phone.facts.group));

    let enable = || {
        world
            .lnk("agent connect")
            .arg(phone.facts.name)
            .arg("--group")
            .arg(phone.facts.group)
    };
    assert_has(&enable().fails(), "memory");
    enable().arg("--yes").ok();
    world.lnk("agent restart").ok();
    phone.post(mention(Place::Group, Who::Stranger, "forbidden"));
    phone.post(Note {
        place: Place::Group,
        ..Note::new("forbidden")
    });
    let has_threads = service != Service::Signal;
    for place in [Place::Group]
        .into_iter()
        .chain(has_threads.then_some(Place::Thread))
    {
        phone.post(mention(place, Who::Owner, "!sh echo here"));
        let answer = phone.next();
        assert_eq!((answer.place, answer.text.as_str()), (place, "here"));
    }
    let chats = world.lnk("agent chat list").json();
    assert_eq!(
        chats.as_array().unwrap().len(),
        2 + usize::from(has_threads),
        "{chats}"
    );
    assert_eq!(
        files_holding(&world.home(), "forbidden"),
        [] as [std::path::PathBuf; 0]
    );
}

pub fn answers_are_formatted_split_and_harmless(service: Service) {
    let (world, phone) = online(service);
    let answered_with = |markdown: &str| -> Vec<Sent> {
        write(world.path("Home/answer"), markdown);
        phone.say("!sh cat answer");
        phone.say("!sh echo END");
        std::iter::repeat_with(|| phone.next())
            .take_while(|sent| sent.text != "END")
            .collect()
    };

    let [styled] = &answered_with("😀 **bold** and `a<b`")[..] else {
        panic!("one message")
    };
    let marks = |bold: &str, code: &str| {
        vec![
            (bold.to_owned(), "bold".to_owned()),
            (code.to_owned(), "a<b".to_owned()),
        ]
    };
    let expected = match service {
        Service::Telegram => ("😀 bold and a<b", marks("bold", "code")),
        Service::Signal => ("😀 bold and a<b", marks("bold", "monospace")),
        Service::Slack => ("😀 *bold* and `a&lt;b`", Vec::new()),
        Service::Discord => ("😀 **bold** and `a<b`", Vec::new()),
    };
    assert_eq!((styled.text.as_str(), styled.styles.clone()), expected);

    for (character, times) in [('!', 4096), ('*', 1), ('😀', 2500)] {
        let parts = answered_with(&character.to_string().repeat(times));
        assert_eq!(
            parts
                .iter()
                .map(|part| part.text.matches(character).count())
                .sum::<usize>(),
            times
        );
    }
    let lines = Vec::from_iter((0..750).map(|number| format!("  x = {number:05}")));
    let parts = answered_with(&format!("```python\n{}\n```", lines.join("\n")));
    let code = parts.iter().flat_map(|part| match &part.styles[..] {
        [(_, code)] => code.lines(),
        _ => part
            .text
            .strip_prefix("```")
            .and_then(|block| block.split_once('\n')?.1.strip_suffix("```"))
            .expect("a whole block")
            .lines(),
    });
    assert!(parts.len() > 2);
    assert_eq!(Vec::from_iter(code), lines);

    answered_with(
        "@everyone <!channel> <@U0OWNER> <@42> (@someone) [me](tg://user?id=42) https://a.example/@someone",
    );
    assert!(
        phone
            .sent()
            .iter()
            .all(|sent| !sent.pings && !sent.previews)
    );

    phone.board.lock().typing.clear();
    phone.say("!hang");
    eventually("the bot shows that it works", || {
        phone.board.lock().typing.contains(&Place::Direct)
    });
}

pub fn an_answer_outlasts_trouble(service: Service) {
    let (world, phone) = online(service);
    // The parts that have gone do not go again.
    phone
        .board
        .will([Trouble::None, Trouble::RateLimit, Trouble::Outage]);
    phone.say("!sh seq 1000 1999");
    let mut numbers = Vec::new();
    while numbers.len() < 1000 {
        numbers.extend(
            phone
                .next()
                .text
                .lines()
                .map(|line| line.parse::<u32>().unwrap()),
        );
    }
    assert_eq!(numbers, Vec::from_iter(1000..2000));

    phone.board.will([Trouble::Rejection]);
    let plain = phone.ask("!sh echo '**bold** [label](https://a.example)'");
    assert_eq!(
        (plain.text.as_str(), plain.styles.len()),
        ("bold label (https://a.example)", 0)
    );
    phone.board.will([Trouble::Rejection; 2]);
    assert_has(
        &phone.ask("!sh echo refused").text,
        "could not send a part of the answer",
    );

    phone.board.will([Trouble::Outage; 1000]);
    phone.say("!sh echo kept");
    eventually("status shows the trouble", || {
        phone.status(&world)["delivery_error"].is_object()
    });
    assert_eq!(phone.status(&world)["undelivered"], 1);
    world.kill_supervisor();
    phone.board.lock().troubles.clear();
    world.lnk("agent start").ok();
    assert_eq!(phone.next().text, "kept");
}

pub fn an_outage_and_a_stop_are_caught_up_on(service: Service) {
    let (world, phone) = online(service);
    phone.board.behave(Quirk::Down);
    phone.wait_until(&world, "retrying");
    phone.say("!sh echo during the outage");
    phone.board.behave(Quirk::None);
    assert_eq!(phone.next().text, "during the outage");

    world.lnk("agent stop").ok();
    assert_eq!(phone.status(&world)["state"], "stopped");
    (0..20).for_each(|number| phone.say(&format!("!sh echo {number}")));
    world.lnk("agent start").ok();
    (0..20).for_each(|number| assert_eq!(phone.next().text, number.to_string()));
    assert!(phone.status(&world)["last_traffic"].is_string());
}

pub fn files_go_both_ways(service: Service) {
    let (world, phone) = online(service);
    let with = |name: &str, bytes: &[u8], text| Note {
        file: Some((name.into(), bytes.into())),
        ..Note::new(text)
    };
    let picture = b"\x89PNG\r\n\x1a\n made up";
    phone.post(with(
        "cat.png",
        picture,
        "!sh echo \"$PROMPT\" > prompt; echo seen",
    ));
    assert_eq!(phone.next().text, "seen");
    assert_has(
        &read(world.path("Home/prompt")),
        &format!(
            "picture \"image/png\" \"{}\"",
            BASE64_STANDARD.encode(picture)
        ),
    );

    phone.post(with("../../my $(notes).txt", b"\xff notes", ""));
    assert_has(
        &phone.next().text.replace('\\', ""),
        "Home/Inbox/my_notes.txt",
    );
    assert_eq!(
        fs::read(world.path("Home/Inbox/my_notes.txt")).unwrap(),
        b"\xff notes"
    );

    assert_eq!(
        phone
            .ask("!sh echo Here.; echo SEND-FILE: $PWD/Inbox/my_notes.txt")
            .text,
        "Here."
    );
    assert_eq!(
        phone.next().file,
        Some(("my_notes.txt".into(), b"\xff notes".into()))
    );

    phone.post(with(
        "big.bin",
        &vec![0; (20 << 20) + 1],
        "!sh echo without it",
    ));
    assert_has(&phone.next().text, "larger than the limit of 20 MiB");
    assert_eq!(phone.next().text, "without it");
}

pub fn the_token_stays_outside_and_a_dead_one_shows(service: Service) {
    let mut world = World::fake();
    let phone = Phone::connected(service, &mut world);
    let mut start = world.lnk("agent start");
    start.command.envs(phone.facts.tokens.iter().copied());
    start.ok();
    assert_eq!(phone.ask("!sh env > env; echo done").text, "done");
    let environment = fs::read(format!("/proc/{}/environ", world.status()["pid"])).unwrap();
    // Errors are where a token would slip out.
    phone.board.behave(Quirk::Down);
    phone.wait_until(&world, "retrying");
    phone.board.behave(Quirk::Revoked);
    phone.wait_until(&world, "failed");
    let status = world.lnk("agent status").ok();
    assert_has(&status, &format!("connect {}", phone.facts.name));

    let secrets = Vec::from_iter(
        phone
            .facts
            .tokens
            .iter()
            .map(|(_, token)| *token)
            .chain((service == Service::Signal).then_some("made-up-signal-keys")),
    );
    for secret in &secrets {
        assert_lacks(&status, secret);
        assert_lacks(&String::from_utf8_lossy(&environment), secret);
        let [file] = &files_holding(&world.home(), secret)[..] else {
            panic!("one file holds {secret}")
        };
        let folder = file
            .ancestors()
            .find(|folder| folder.ends_with(phone.facts.name))
            .unwrap();
        assert!(folder.starts_with(world.home().join(".config/lnk")));
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_lacks(
            &world
                .exec(&format!("cat '{}' 2>&1; true", file.display()))
                .ok(),
            secret,
        );
    }

    phone.board.behave(Quirk::None);
    world.lnk("agent start").ok();
    assert_eq!(phone.ask("!sh echo back").text, "back");
    world.lnk("agent disconnect").arg(phone.facts.name).ok();
    assert!(phone.status(&world).is_null());
    assert!(
        secrets
            .iter()
            .all(|secret| files_holding(&world.home(), secret).is_empty())
    );
}
