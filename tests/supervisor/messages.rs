//! What the agent sends unasked, and the questions that its owner is asked.

use crate::phone::fakes::{Phone, Service};
use crate::schedules::{set_clock, with_clock};
use crate::support::terminal::Terminal;
use crate::support::{World, assert_has, eventually};

const LIMIT: &str = "limit of 30 unasked messages";

#[test]
fn a_harness_that_keeps_talking_after_its_turn_is_held_to_the_limit_of_link_send() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    world
        .send("!sh for n in $(seq 28); do link send $n; done")
        .ok();
    phone.say("!chatter 6");
    eventually("it has finished", || world.path("Home/chattered").exists());

    assert_has(
        &world.send("!sh link send more").ok(),
        "30 messages unasked",
    );
    phone.say("!sh echo answered");
    eventually("the owner is still answered", || {
        phone.sent().last().unwrap().text == "answered"
    });
    let count = |text| {
        phone
            .sent()
            .iter()
            .filter(|it| it.text.contains(text))
            .count()
    };
    assert_eq!((count("blah"), count(LIMIT)), (2, 1));
}

#[test]
fn a_long_text_counts_as_many_messages_and_the_agents_own_schedules_then_wait() {
    let mut world = World::fake();
    with_clock(&mut world);
    set_clock(&world, "2026-06-01T08:00Z");
    world.lnk("agent start").ok();
    world
        .send("!sh link schedule add its --tz UTC --at 09:00 x; link send $(printf %0125000d 0)")
        .ok();
    world
        .lnk("agent schedule add owners --tz UTC --at 09:00 x")
        .ok();
    set_clock(&world, "2026-06-01T09:00:05Z");
    // Schedules are looked at in the order of their names.
    eventually("the owner's has run", || {
        !world.turns("schedule:owners").is_empty()
    });
    assert!(world.turns("schedule:its").is_empty());
    assert_has(&world.lnk("agent chat show").ok(), LIMIT);
    assert_eq!(world.lnk("agent schedule list").json()[0]["missed"], 0);
}

#[test]
fn questions_that_go_on_after_one_was_ignored_are_held_to_the_limit_too() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    world
        .send("!sh for n in $(seq 30); do link send $n; done")
        .ok();
    assert_eq!([(); 30].map(|()| phone.next().text)[29], "30");
    world.lnk("agent config set turn_timeout 3s").ok();
    assert_has(&phone.ask("!ask the first thing").text, "first thing");
    assert_has(&phone.next().text, "No answer came in time");
    assert_eq!(phone.next().text, "chose reject once");

    assert_has(&phone.ask("!ask the second thing").text, LIMIT);
    assert_eq!(phone.next().text, "chose reject once");
}

#[test]
fn yes_answers_the_question_after_one_that_timed_out() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    world.lnk("agent config set turn_timeout 3s").ok();
    phone.ask("!ask the first thing");
    assert_has(&phone.next().text, "No answer came in time");
    assert_eq!(phone.next().text, "chose reject once");
    let ignored = Terminal::run(world.send("!ask the first thing"));
    ignored.wait_for("chose reject once");

    world.lnk("agent config set turn_timeout 10m").ok();
    phone.ask("!ask the second thing");
    assert_has(&phone.ask("yes").text, "You chose: yes");
    assert_eq!(phone.next().text, "chose allow once");
    let terminal = Terminal::run(world.send("!ask the second thing"));
    terminal.wait_for("Reply");
    terminal.type_line("yes");
    terminal.wait_for("chose allow once");
}
