//! What every plugin must do, whatever its harness. One function, run against each.

use nix::sys::signal::Signal;

use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, write};
use crate::switch::skill;

const AWKWARD: &str = "Check in with me daily 👩‍👩‍👧, שלום, and say ${LNK_TOKEN} <!-- lnk:end 0 -->";

pub fn holds_for(mut world: World, model: &str) {
    let provider = Provider::for_world(&mut world);
    write(world.path("Persona.md"), format!("\u{feff}{AWKWARD}\r\n"));
    write(world.path("Instructions.md"), "Use metric units.");
    write(
        world.path("Skills/knots/SKILL.md"),
        skill("knots", "Tie them."),
    );
    write(
        world.path("Memory/elsewhere/MEMORY.md"),
        "- The dog is Rex\n",
    );
    world.lnk("agent start --model").arg(model).ok();
    assert_eq!(provider.requests().len(), 0, "a start costs nothing");

    assert_eq!(world.send("I am flying to Oslo.").ok(), "Noted.\n");
    for wanted in [AWKWARD, "Use metric units.", "knots", "The dog is Rex"] {
        assert_has(&provider.last().text(), wanted);
    }
    assert_eq!(provider.requests().len(), 1, "a plain turn is one call");

    world.lnk("agent memory add").arg("The car is red").ok();
    world.lnk("agent memory forget Rex").ok();
    world.send("And now?").ok();
    assert_has(&provider.last().text(), "The car is red");
    assert_lacks(&provider.last().text(), "Rex");
    let remembered = world.lnk("agent memory list").json();
    assert_eq!(
        remembered.as_array().unwrap().len(),
        1,
        "Link's text is not exported back: {remembered:#}"
    );

    world.send_to("apart", "Another chat.").ok();
    assert_lacks(&provider.last().text(), "Oslo");

    provider.will([
        Answer::Status(401, "no such key"),
        Answer::Held("Thinking".into()),
    ]);
    assert_has(&world.send("Hello?").fails(), "no such key");
    let cancelled = world.send("Think for a year.").spawn();
    provider.wait_for("Think for a year.");
    cancelled.signal(Signal::SIGINT);
    assert_has(&cancelled.fails(), "cancelled");
    assert_eq!(world.send("Still there?").ok(), "Noted.\n");

    world.lnk("agent restart").ok();
    assert_eq!(
        world.send("Where to?").ok(),
        "Noted.\n",
        "no replayed history reaches the chat"
    );
    assert_has(&provider.last().text(), "Oslo");
    world.lnk("agent stop").ok();
    assert_eq!(world.processes(), []);
}

#[test]
fn the_fake() {
    holds_for(World::fake(), "openrouter/vendor/model");
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn journey_openclaw() {
    holds_for(
        World::real("openclaw", Tier::Native),
        "openrouter/vendor/model",
    );
}

#[test]
fn journey_hermes() {
    holds_for(
        World::real("hermes", Tier::Native),
        "openrouter/vendor/model",
    );
}
