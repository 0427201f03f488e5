//! `link need`: the agent asks, and the owner answers from a phone.

use super::hub::{Entry, Hub};
use super::plain;
use crate::phone::fakes::{Phone, Service};
use crate::support::{World, assert_has, eventually};

/// The next two messages, which may come in either order.
fn next_two(phone: &Phone) -> String {
    [phone.next().text, phone.next().text].join("\n")
}

#[test]
fn a_skill_is_fetched_only_after_a_yes_and_a_secret_is_never_asked_for_in_the_chat() {
    let mut world = World::fake();
    let hub = Hub::for_world(&mut world);
    hub.publish(Entry::new("tides", vec![("SKILL.md", plain("tides", ""))]));
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    phone.wait_until(&world, "connected");

    let question = phone.ask("!sh link need program jq npm:left-pad").text;
    assert_has(&question, "npm:left-pad");
    let another = world.exec("link need skill clawhub:tides");
    another.fails_with("still open");
    phone.say("no");
    assert_has(&next_two(&phone), "the owner said no");
    assert_eq!(world.lnk("agent program list").ok(), "");

    // The request outlives the command, and the turn.
    let asker = world.exec("link need skill clawhub:tides").spawn();
    assert_has(&phone.next().text, "clawhub:tides");
    asker.signal(nix::sys::signal::Signal::SIGTERM);
    asker.output();
    assert!(hub.lock().requests.is_empty());
    phone.say("yes");
    assert_has(&next_two(&phone), "The agent now has the skill");
    assert_has(&world.lnk("agent skill list").ok(), "ready");

    let secret = "link need secret TIDES_KEY --host api.example.org";
    eventually("the last request has closed", || {
        world.exec(secret).succeeds()
    });
    let told = phone.next().text;
    assert_has(&told, "Do not type it into a chat");
    assert_has(
        &told,
        "lnk agent secret add TIDES_KEY --host api.example.org",
    );

    for (request, cause) in [
        ("skill .", "must be clawhub:NAME or an https URL"),
        (
            "skill file:///source",
            "must be clawhub:NAME or an https URL",
        ),
        ("program 'a` b'", "is not a program"),
        ("program a b c d e f g h i", "from 1 to 8"),
        ("secret KEY --host 'a.test;b'", "is not one host"),
    ] {
        world
            .exec(&format!("link need {request}"))
            .fails_with(cause);
    }
}

#[test]
#[ignore = "downloads from conda-forge; .ci/run runs it"]
fn an_approved_program_runs_in_the_same_command() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk_online("agent start").ok();
    phone.wait_until(&world, "connected");
    let question = phone.ask("!sh link need program ripgrep && rg --version");
    assert_has(&question.text, "from conda-forge");
    assert_has(&phone.ask("yes").text, "You chose");
    assert_has(&next_two(&phone), "Installed: rg.\nripgrep ");
}
