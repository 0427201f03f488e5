//! What is the same whatever the service, tried on one.

use std::os::unix::fs::symlink;

use super::fakes::{Note, Service};
use super::{messages, online, with_model};
use crate::support::terminal::Terminal;
use crate::support::{Answer, World, assert_has, assert_lacks, eventually, files_in, read, write};

#[test]
fn a_kill_at_any_stage_of_a_message_reruns_nothing() {
    let (world, phone) = online(Service::Telegram);
    phone.say("!sh echo ran >> log; sleep 600");
    phone.say("!sh echo waited");
    eventually("one runs and one waits", || {
        world.path("Home/log").exists() && messages(&world, &phone.chat()).len() == 2
    });
    world.kill_supervisor();
    // As if no acknowledgement had arrived.
    phone.board.lock().acknowledged = 0;
    world.lnk("agent start").ok();
    assert_has(&phone.next().text, "cut off");
    assert_eq!(phone.next().text, "waited");

    eventually("all is delivered", || {
        phone.status(&world)["undelivered"] == 0
    });
    world.kill_supervisor();
    phone.board.lock().acknowledged = 0;
    world.lnk("agent start").ok();
    assert_eq!(phone.ask("!sh echo end").text, "end");
    assert_eq!(read(world.path("Home/log")), "ran\n");
}

#[test]
fn a_failed_turn_and_a_failed_agent_tell_the_chat_why() {
    let (world, phone, provider) = with_model(Service::Telegram);
    provider.will([Answer::Status(402, "out of credit")]);
    assert_has(&phone.ask("hello").text, "out of credit");

    write(world.harness_path("on-start"), "echo no more >&2; false");
    assert_has(&phone.ask("!die").text, "cut off");
    assert_has(&phone.next().text, "The agent has failed");
    assert_has(&phone.ask("anybody?").text, "no more");
    assert_has(&phone.ask("/status").text, "main is failed");
}

#[test]
fn a_message_sent_during_a_switch_waits_and_is_answered() {
    let (world, phone) = online(Service::Telegram);
    write(
        world.path("Harnesses/other/home/on-start"),
        format!(
            "cd '{}'; touch starting; until [ -e go ]; do sleep 0.05; done",
            world.path("Home").display()
        ),
    );
    let switch = world.lnk("agent use --harness other").spawn();
    eventually("the switch is under way", || {
        world.path("Home/starting").exists()
    });
    phone.say("!sh echo answered");
    eventually("the message waits", || {
        messages(&world, &phone.chat()).len() == 1
    });
    write(world.path("Home/go"), "");
    switch.ok();
    assert_eq!(phone.next().text, "answered");
    assert_eq!(world.turns(&phone.chat())[0]["harness"], "other");
}

#[test]
fn new_leaves_the_conversation_behind_on_every_harness() {
    let (world, phone, provider) = with_model(Service::Telegram);
    phone.ask("the old topic");
    assert_has(&phone.ask("/new@link_bot").text, "afresh");
    phone.ask("the new topic");
    assert_lacks(&provider.last().text(), "old topic");
    // One takes turns in, and the other gets a recap.
    for (harness, said) in [("other", "the new topic"), ("fake", "on other")] {
        phone.ask("/help");
        world.lnk("agent use --harness").arg(harness).ok();
        phone.ask(&format!("on {harness}"));
        let told = provider.last().text();
        assert_has(&told, said);
        ["old topic", "afresh", "/help"]
            .iter()
            .for_each(|unwanted| assert_lacks(&told, unwanted));
    }

    world.lnk("agent export copy.tar.gz").ok();
    world.lnk("agent create copy --from copy.tar.gz").ok();
    world.lnk("agent start --agent copy").ok();
    world
        .lnk("agent chat send --agent copy hello --chat")
        .arg(phone.chat())
        .ok();
    assert_has(&provider.last().text(), "the new topic");
    assert_lacks(&provider.last().text(), "old topic");
}

#[test]
fn commands_work_in_every_chat_and_others_pass_through() {
    let (world, phone, provider) = with_model(Service::Telegram);
    assert_has(&phone.ask("/start").text, "/stop: cancel");
    assert_has(&world.send("/help").ok(), "/help: show this");
    assert_has(
        &world.lnk("agent chat").stdin("/status\n").ok(),
        "main is running",
    );
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| !request.text().contains("/help"))
    );
    for (typed, passed) in [("/compact", "/compact"), ("//status", "\n/status")] {
        phone.ask(typed);
        assert_has(&provider.last().text(), passed);
    }

    phone.say("!hang");
    phone.say("!sh touch ran");
    assert_has(&phone.ask("/status").text, "2 messages waiting or running");
    phone.say("/stop");
    let replies = [(); 3].map(|()| phone.next().text).join("\n");
    assert_has(&replies, "Stopped 2 messages");
    assert_eq!(replies.matches("cancelled").count(), 2);
    assert_has(&phone.ask("/stop").text, "Nothing is running");
    assert!(!world.path("Home/ran").exists());
}

#[test]
fn a_permission_is_asked_in_the_chat_and_denied_on_timeout() {
    let (world, phone) = online(Service::Telegram);
    for (answer, outcome) in [("Yes", "chose allow once"), ("2", "chose reject once")] {
        assert_has(
            &phone.ask("!ask rm -r **all**").text,
            "rm -r **all**\n\nReply 1 for yes, or 2 for no.",
        );
        assert_has(&phone.ask(answer).text, "You chose");
        assert_eq!(phone.next().text, outcome);
    }

    world.lnk("agent config set turn_timeout 3s").ok();
    phone.ask("!ask the first thing");
    assert_has(&phone.next().text, "No answer came in time");
    assert_eq!(phone.next().text, "chose reject once");
    world.lnk("agent config set turn_timeout 10m").ok();
    assert_has(
        &phone.ask("!ask the second thing").text,
        "3 for yes, or 4 for no",
    );
    phone.say("1");
    assert_has(&phone.ask("4").text, "You chose: no");
    assert_eq!(phone.next().text, "chose reject once");
}

#[test]
fn a_permission_is_asked_in_a_terminal_and_denied_without_one() {
    let world = World::started();
    assert_eq!(world.send("!ask a thing").ok(), "chose reject once\n");
    let terminal = Terminal::run(world.send("!ask a thing"));
    terminal.wait_for("Reply");
    terminal.type_line("yes");
    terminal.wait_for("chose allow once");
}

#[test]
fn a_result_after_its_turn_still_arrives() {
    let (world, phone) = online(Service::Telegram);
    assert_eq!(phone.ask("!later result").text, "working on it");
    write(world.path("Home/result"), "");
    assert_eq!(phone.next().text, "result is there");
}

#[test]
fn only_regular_files_in_home_are_read_or_written() {
    let (world, phone) = online(Service::Telegram);
    let outside = world.home().join("outside");
    write(outside.join("secret"), "secret");
    symlink(outside.join("secret"), world.path("Home/link")).unwrap();
    symlink(&outside, world.path("Home/Inbox")).unwrap();
    world
        .exec("mkfifo pipe; truncate -s 51M huge; echo fine > fine")
        .ok();
    for path in [
        "link",
        "Inbox/secret",
        "../agent.toml",
        outside.join("secret").to_str().unwrap(),
        "pipe",
        "huge",
        "absent",
    ] {
        assert_has(
            &phone.ask(&format!("!sh echo 'SEND-FILE: {path}'")).text,
            "Link could not send",
        );
    }
    assert_eq!(
        phone.ask("!sh echo SEND-FILE: ./fine").file,
        Some(("fine".into(), b"fine\n".into()))
    );

    let post = |contents: &str| {
        phone.post(Note {
            file: Some(("a.txt".into(), contents.into())),
            ..Note::new("!sh echo done")
        })
    };
    post("through the link");
    assert_has(&phone.next().text, "could not take the file a.txt");
    assert_eq!(phone.next().text, "done");
    assert_eq!(files_in(&outside).len(), 1);
    std::fs::remove_file(world.path("Home/Inbox")).unwrap();
    for contents in ["first", "second"] {
        post(contents);
        phone.next();
    }
    assert_eq!(
        (
            files_in(&world.path("Home/Inbox")).len(),
            read(world.path("Home/Inbox/a.txt"))
        ),
        (2, "first".into())
    );
}

#[test]
fn a_huge_answer_comes_as_a_file() {
    let (_world, phone) = online(Service::Telegram);
    let (name, bytes) = phone.ask("!sh seq 100000 139999").file.unwrap();
    assert_eq!((name.as_str(), bytes.len()), ("answer.md", 40_000 * 7 - 1));
}
