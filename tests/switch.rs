//! Moving an agent from one harness to another, on the two fakes.

mod records;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::chat::with_provider;
use crate::support::{Answer, World, assert_has, eventually, files_in, read, write};

pub fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Knows about {name}.\n---\n{body}\n")
}

/// What the user can see of the agent, and the given files of its harnesses.
pub fn contents(
    world: &World,
    is_harness_state: impl Fn(&str) -> bool,
) -> BTreeMap<PathBuf, String> {
    let is_state = |path: &PathBuf| {
        let name = path.strip_prefix(world.path("")).unwrap().to_str().unwrap();
        if name.starts_with("Harnesses/") {
            is_harness_state(name)
        } else {
            !name.starts_with(".lnk/")
        }
    };
    files_in(&world.path(""))
        .into_iter()
        .filter(is_state)
        .map(|path| (path.clone(), read(path)))
        .collect()
}

fn furnish(world: &World) {
    write(
        world.harness_path("MEMORY.md"),
        "# Facts\r\n\r\n- The cat is Miso 🐈\r\n<!-- lnk:end 000000000000 -->\r\n",
    );
    write(world.harness_path("SOUL.md"), "Speak like a pilot.\n");
    write(world.harness_path("AGENTS.md"), "Use metric units.\n");
    write(
        world.harness_path("skills/knots/SKILL.md"),
        skill("knots", "Tie them."),
    );
}

#[test]
fn a_switch_carries_everything_and_names_what_it_cannot() {
    let (world, provider) = with_provider();
    furnish(&world);
    write(world.harness_path("tools"), "calendar");
    write(world.harness_path("skills/knots/tie.sh"), "#!/bin/sh");
    fs::set_permissions(
        world.harness_path("skills/knots/tie.sh"),
        fs::Permissions::from_mode(0o700),
    )
    .unwrap();
    symlink("/etc/passwd", world.harness_path("skills/knots/leak")).unwrap();
    world.send("I am flying to Oslo.").ok();

    let report = world.switch("other").ok();
    for line in [
        "the model sees 2 of 2 entries",
        "Persona.md whole",
        "Instructions.md whole",
        "1 of 1 offered",
        "1 chat continued, as real turns",
        "MCP server calendar",
        "knots/leak",
    ] {
        assert_has(&report, line);
    }
    world.send("Where to?").ok();
    let sent = provider.last();
    for carried in [
        "- The cat is Miso 🐈\r\n<!-- lnk:end 000000000000 -->",
        "running on fake",
        "Speak like a pilot.",
        "Use metric units.",
        "knots",
    ] {
        assert_has(&sent.text(), carried);
    }
    assert_eq!(sent.body["messages"][0]["content"], "I am flying to Oslo.");
    assert_eq!(world.status()["harness"], "other");
    assert_has(
        &read(world.path("Conversations/fake/cli main.jsonl")),
        "Oslo",
    );
    assert_eq!(files_in(&world.path("Skills")).len(), 2);
    assert_eq!(
        world
            .path("Skills/knots/tie.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o755
    );
}

#[test]
fn a_harness_that_takes_no_conversations_gets_one_bounded_recap() {
    let (world, provider) = with_provider();
    world.send("before").ok();
    world.switch("other").ok();
    world.send("oldest").ok();
    for _ in 0..3 {
        world.send(&"long ".repeat(10_000)).ok();
    }
    world.send("newest").ok();
    assert_has(&world.switch("fake").ok(), "with a recap");

    world.send("and now?").ok();
    let messages = provider.last().body["messages"].clone();
    let recap = messages[2]["content"].as_str().unwrap();
    assert_has(recap, "> User: newest\n> You: Noted.");
    assert_has(recap, "Conversations/cli main.md");
    assert!(recap.len() < 26_000 && !recap.contains("oldest") && !recap.contains("User: before"));
    assert_has(
        &world.exec("grep -r oldest ../Conversations").ok(),
        "oldest",
    );
    world.send("again").ok();
    assert_eq!(provider.last().text().matches("User: newest").count(), 1);
}

#[test]
fn round_trips_change_no_file_and_multiply_nothing() {
    let (world, provider) = with_provider();
    furnish(&world);
    write(
        world.home_of("other").join("MEMORY.md"),
        "- The dog is Rex\n",
    );
    world.lnk("agent memory add").arg("The car is red").ok();
    world.send("hello").ok();
    let round_trip = || {
        world.switch("other").ok();
        world.switch("fake").ok();
        contents(&world, |name| !name.ends_with("last-reply"))
    };
    let first = round_trip();
    for _ in 0..9 {
        assert_eq!(round_trip(), first);
    }
    world.send("hello").ok();
    for once in ["Miso", "Rex", "is red", "like a pilot", "metric units"] {
        assert_eq!(provider.last().text().matches(once).count(), 1, "{once}");
    }
}

#[test]
fn what_differs_is_kept_twice_and_a_copy_follows_its_source_until_the_user_edits_it() {
    let (world, provider) = with_provider();
    furnish(&world);
    write(world.path("Persona.md"), "Be brief.\n");
    assert_has(
        &world.switch("other").ok(),
        "Persona.md differs from fake's, which is in Persona.fake.md",
    );
    world.send("hi").ok();
    assert_has(&provider.last().text(), "Be brief.\n\nSpeak like a pilot.");

    let relearn = |body: &str| {
        world.switch("fake").ok();
        write(
            world.harness_path("skills/knots/SKILL.md"),
            skill("knots", body),
        );
        world.switch("other").ok()
    };
    relearn("Tie them tight.");
    assert_has(&read(world.path("Skills/knots/SKILL.md")), "tight");
    write(
        world.path("Skills/knots/SKILL.md"),
        skill("knots", "My way."),
    );
    assert_has(&relearn("Tie them loose."), "Skills/knots-fake");
    assert_has(&read(world.path("Skills/knots/SKILL.md")), "My way.");
    assert_has(&read(world.path("Skills/knots-fake/SKILL.md")), "loose");
    assert_eq!(read(world.path("Persona.md")), "Be brief.\n");
}

#[test]
fn a_switch_waits_for_running_turns_and_later_messages_wait_for_it() {
    let (world, provider) = with_provider();
    provider.will([Answer::Held("first".into())]);
    let running = world.send("one").spawn();
    provider.wait_for("one");
    let switch = world.switch("other").spawn();
    eventually("the switch waits", || world.status()["state"] == "starting");
    let later = world.send_to("elsewhere", "two").spawn();
    eventually("it is stored", || world.turns("cli:elsewhere").len() == 1);
    provider.release();

    assert_eq!(running.ok(), "first\n");
    switch.ok();
    later.ok();
    assert_eq!(
        (
            &world.turns("cli:main")[0]["harness"],
            &world.turns("cli:elsewhere")[0]["harness"]
        ),
        (&"fake".into(), &"other".into())
    );
}

#[test]
fn a_switch_that_cannot_work_leaves_the_old_harness_running() {
    let world = World::fake();
    world.lnk("agent config set context_window 32000").ok();
    world.lnk("agent start").ok();
    let processes = world.fakes();
    assert_has(
        &world.lnk("agent config set harness other").fails(),
        "lnk agent use --harness other",
    );
    assert_has(&world.switch("nothing").fails(), "no plugin offers");
    assert_has(
        &world.switch("other").fails(),
        "needs a context window of 64000",
    );
    assert_eq!(world.fakes(), processes);

    world.lnk("agent config set context_window 64000").ok();
    let processes = world.fakes();
    write(
        world.home_of("other").join("on-start"),
        "echo out of cheese >&2; exit 1",
    );
    assert_has(&world.switch("other").fails(), "out of cheese");
    assert_eq!(world.fakes(), processes);
    assert_eq!(world.lnk("agent config get harness").ok(), "fake\n");
    assert_has(&world.send("still here").ok(), "still here");
}

#[test]
#[ignore = "takes half a minute; .ci/run runs it"]
fn killed_at_any_step_the_next_start_finds_one_whole_agent() {
    for step in [
        "archived",
        "collected",
        "copied",
        "left",
        "delivered",
        "chat",
        "proven",
        "committed",
    ] {
        let (world, provider) = with_provider();
        furnish(&world);
        world.send("I am flying to Oslo.").ok();
        world.lnk("agent stop").ok();
        assert_has(
            &world.switch("other").env("LNK_TEST_KILL_AT", step).fails(),
            "went away",
        );
        eventually("no process is left", || world.processes().is_empty());

        let harness = world.lnk("agent start").json()["harness"].clone();
        assert_eq!(
            harness,
            if step == "committed" { "other" } else { "fake" },
            "{step}"
        );
        for _ in 0..2 {
            world.send("Where to?").ok();
            for once in ["Miso", "like a pilot", "metric units", "Oslo"] {
                assert_eq!(
                    provider.last().text().matches(once).count(),
                    1,
                    "{once} after a kill at {step}"
                );
            }
            world.switch("other").ok();
        }
        assert_eq!(files_in(&world.path("Skills")).len(), 1, "{step}");
    }
}

#[test]
fn a_harness_that_no_longer_starts_can_still_be_left() {
    for plugin_is_gone in [false, true] {
        let (world, provider) = with_provider();
        world
            .send("!sh echo '- The cat is Miso' >> ~/MEMORY.md; echo ok")
            .ok();
        world.lnk("agent memory list").ok();
        world.lnk("agent stop").ok();
        write(world.harness_path("on-start"), "exit 1");
        fs::remove_dir_all(world.harness_path("../release").canonicalize().unwrap()).unwrap();
        if plugin_is_gone {
            for folder in ["Harnesses", "Memory"] {
                fs::rename(
                    world.path(folder).join("fake"),
                    world.path(folder).join("gone"),
                )
                .unwrap();
            }
            write(
                world.path("agent.toml"),
                read(world.path("agent.toml")).replace("fake", "gone"),
            );
        }

        assert_has(&world.switch("other").ok(), "not carried");
        world.send("hi").ok();
        assert_has(&provider.last().text(), "- The cat is Miso\n");
    }
}

#[test]
fn a_harness_whose_home_was_deleted_gets_its_memory_and_chats_back() {
    let (world, provider) = with_provider();
    furnish(&world);
    world.send("I am flying to Oslo.").ok();
    world.lnk("agent restart").ok();
    world.lnk("agent stop").ok();
    // As `rm -rf home/*` would: the plugin's own records stay.
    world.exec("rm -rf ~/*").ok();
    world.lnk("agent start").ok();
    world.send("Where to?").ok();
    for kept in ["Miso", "like a pilot", "User: I am flying to Oslo."] {
        assert_has(&provider.last().text(), kept);
    }
}
