//! What `lnk agent context` says of skills is what the model's request holds, on every harness.

use serde_json::Value;

use crate::support::{Tier, World, assert_has, read, write};

/// Each skill, and the front matter after its name.
const SKILLS: [(&str, &str); 4] = [
    ("colon", "description: Ropes: ties and splices them."),
    ("marked", "description: Reads the barometer."),
    (
        "noted",
        "description: Mends the sails.\ncompatibility: Needs: a needle",
    ),
    (
        "routers",
        "description: Logs in to the routers.\nmetadata:\n  \
         { \"openclaw\": { \"requires\": { \"bins\": [\"pyats\"], \"env\": [\"TESTBED\"] } },\n    \
         \"hermes\": { \"requires_tools\": [\"telnet\"] } }",
    ),
];
const NEEDS: &str = "it needs the program pyats; the variable TESTBED; the tool telnet";

fn text_of(name: &str, rest: &str) -> String {
    let mark = if name == "marked" { "\u{feff}" } else { "" };
    format!("{mark}---\nname: {name}\n{rest}\n---\nSee notes.txt.\n")
}

/// Skills as people write them, and instructions that name one that cannot run.
pub fn write_skills(world: &World) {
    for (name, rest) in SKILLS {
        let folder = world.path("Skills").join(name);
        write(folder.join("SKILL.md"), text_of(name, rest));
        write(folder.join("notes.txt"), "Notes.");
    }
    write(world.path("Instructions.md"), "Your skills:\n\n- routers\n");
}

/// `checks_needs` is whether the harness leaves out a skill that cannot run.
pub fn assert_reported_truly(world: &World, checks_needs: bool) {
    let context = world.lnk("agent context").json();
    let prompt = context["system_prompt"].as_str().unwrap();
    for description in [
        "Ropes: ties and splices them.",
        "Reads the barometer.",
        "Mends the sails.",
    ] {
        assert_has(prompt, description);
    }
    assert_eq!(prompt.contains("Logs in to the routers."), !checks_needs);

    for (skill, (name, rest)) in context["skills"].as_array().unwrap().iter().zip(SKILLS) {
        let is_missing = checks_needs && name == "routers";
        assert_eq!(skill["name"], name);
        assert_eq!(skill["offered"], !is_missing, "{skill}");
        assert_eq!(skill["reason"], Value::from(is_missing.then_some(NEEDS)));
        let index = world.path("Skills").join(name).join("SKILL.md");
        assert_eq!(
            read(index),
            text_of(name, rest),
            "the user's file is changed"
        );
    }
    assert_eq!(context["skills"].as_array().unwrap().len(), SKILLS.len());
}

fn reports_truly(harness: &str, checks_needs: bool) -> World {
    let world = World::real(harness, Tier::Native);
    write_skills(&world);
    world.lnk("agent start").ok();
    assert_reported_truly(&world, checks_needs);
    world
}

#[test]
fn on_hermes() {
    let world = reports_truly("hermes", true);
    assert_has(&world.lnk("agent context").ok(), NEEDS);
}

#[test]
#[ignore = "installs nanobot; .ci/run runs it"]
fn on_nanobot() {
    let world = reports_truly("nanobot", true);
    let offered = world.harness_path(".nanobot/workspace/skills/colon");
    assert_eq!(read(offered.join("notes.txt")), "Notes.");

    write(
        world.path("Skills/colon/SKILL.md"),
        text_of("colon", "description: Ties ropes."),
    );
    world.lnk("agent restart").ok();
    assert_has(&world.lnk("agent context --full").ok(), "Ties ropes.");
}

#[test]
#[ignore = "installs 550 MB"]
fn on_claude_code() {
    reports_truly("claude-code", false);
}

#[test]
#[ignore = "installs 600 MB"]
fn on_codex() {
    reports_truly("codex", false);
}
