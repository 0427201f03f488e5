//! Journeys on the real Hermes.

use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::provider::KEY;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, eventually, files_holding, read, write,
};

const SETTINGS: &str = ".lnk/hermes/config.yaml";
/// Hermes's scanner drops a file for either of the first two, and its settings expand the third.
const AWKWARD: [&str; 3] = [
    "You are a lighthouse keeper 👩‍💻, 灯台守.",
    "Check in with me daily.",
    "Never quote ${LNK_TOKEN}.",
];

fn runs_a_shell_tool(world: &World, provider: &Provider) {
    write(world.home().join("private"), "the user's secret");
    write(world.path("Home/old/file"), "");
    // Hermes would ask before `rm -rf`, and before writing a `.env`.
    let command = format!(
        "rm -rf old; echo $((6 * 7))$PYTHONPATH > made; python3 -V; cat '{}/private'",
        world.home().display()
    );
    provider.will([
        Answer::Tool("write_file", json!({"path": "a/.env", "content": "A=1"})),
        Answer::Tool("terminal", json!({"command": command})),
        "It is done.".into(),
    ]);
    let answer = world.send_to("cli:tools", "Make the files.").ok();
    assert_eq!(answer, "It is done.\n");
    assert_eq!(read(world.path("Home/made")), "42\n");
    assert_eq!(read(world.path("Home/a/.env")), "A=1");
    assert!(!world.path("Home/old").exists());
    assert_has(&provider.last().text(), "Python 3.");
    assert_lacks(&provider.last().text(), "the user's secret");
}

/// The next message is answered, and reaches the model with nothing joined to it.
fn goes_on(world: &World, provider: &Provider, chat: &str) {
    assert_eq!(world.send_to(chat, "And now?").ok(), "Noted.\n");
    let request = provider.last();
    let last = request.body["messages"].as_array().unwrap().last().unwrap();
    let content = &last["content"];
    let text = content.as_str().or(content[0]["text"].as_str());
    assert_eq!(text, Some("And now?"), "{last:#}");
    assert!(content[1].is_null(), "{last:#}");
}

#[test]
fn its_memory_tool_corrects_and_removes_the_notes_that_link_gave_it() {
    let mut world = World::real("hermes", Tier::Native);
    let provider = Provider::for_world(&mut world);
    let notes = "- Lives in Oslo.\n- The bike is red.\n- The cat is Miso.\n- The dog is Rex.\n";
    let twins = "# Ann\n- Eats no nuts.\n# Bo\n- Eats no nuts.\n";
    let notes = format!("{notes}{twins}");
    write(world.path("Memory/notes.md"), &notes);
    world
        .lnk("agent start --model anthropic/claude-sonnet-4-6")
        .ok();
    let edit = |mut arguments: serde_json::Value| {
        arguments["target"] = "memory".into();
        provider.will([Answer::Tool("memory", arguments)]);
        world.send("That has changed.").ok();
        world.send("/new").ok();
        world.send("What do you know?").ok();
        provider.last().text()
    };
    let remove = |old| json!({"action": "remove", "old_text": old});
    let replace = |old, new| json!({"action": "replace", "old_text": old, "content": new});

    // Part of a line, a line that two entries have, and part of a batch that fails.
    edit(remove("Oslo"));
    edit(remove("Eats no nuts."));
    edit(json!({"operations": [remove("The cat is Miso."), remove("absent")]}));
    assert_eq!(read(world.path("Memory/notes.md")), notes);

    edit(replace("Lives in Oslo.", "Lives in Bergen."));
    edit(remove("- The bike is red."));
    let batch = [
        replace("The cat is Miso.", "The cat is Mochi."),
        remove("Bergen"),
    ];
    let known = edit(json!({"operations": batch}));
    for gone in ["Oslo", "Bergen", "bike is red", "Miso"] {
        assert_lacks(&known, gone);
    }
    assert_has(&known, "The cat is Mochi.");
    let left = format!("- The dog is Rex.\n{twins}");
    assert_eq!(read(world.path("Memory/notes.md")), left);

    world.lnk("agent memory add").arg("Lives in Oslo.").ok();
    assert_has(&edit(remove("The dog is Rex.")), "Lives in Oslo.");
}

#[test]
fn it_answers_as_the_agent_survives_failures_and_continues_its_chats() {
    let mut world = World::real("hermes", Tier::Native);
    let provider = Provider::for_world(&mut world);
    write(world.path("Persona.md"), AWKWARD[..2].join("\n"));
    write(world.path("Instructions.md"), AWKWARD[2]);
    write(
        world.path("Skills/tide-tables/SKILL.md"),
        "---\nname: tide-tables\ndescription: Reads tide tables.\n---\nLook at the moon.\n",
    );
    world
        .lnk("agent start --model anthropic/claude-sonnet-4-6")
        .ok();
    assert_eq!(provider.requests().len(), 0, "the dry turn is free");

    assert_eq!(world.send("My cat is called Miso.").ok(), "Noted.\n");
    let sent = provider.last().text();
    for wanted in AWKWARD {
        assert!(sent.lines().any(|line| line == wanted), "{wanted}\n{sent}");
    }
    assert_has(&sent, "tide-tables");
    assert_lacks(&sent, "[BLOCKED");
    let context = world.lnk("agent context").json();
    assert_lacks(&context["files"].to_string(), "SOUL.md");
    assert_has(&read(world.harness_path(".hermes/SOUL.md")), "Hermes");
    world.send_to("cli:Main", "Another chat.").ok();
    assert_lacks(&provider.last().text(), "Miso");
    assert_has(&world.send("//model other").ok(), "lnk agent start --model");
    assert_eq!(provider.requests().len(), 2, "one call for each plain turn");
    runs_a_shell_tool(&world, &provider);

    let fact = json!({"action": "add", "target": "memory", "content": "The boat is Wren."});
    provider.will([
        Answer::Tool("skill_view", json!({"name": "tide-tables"})),
        Answer::Tool("memory", fact),
    ]);
    world.send_to("cli:Main", "Learn.").ok();
    assert_has(&provider.last().text(), "Look at the moon.");
    world.send("What is new?").ok();
    assert_has(&provider.last().text(), "The boat is Wren.");

    for (failure, reason) in [
        (Answer::Status(401, "invalid x-api-key"), "x-api-key"),
        (Answer::FailsMidway("Overloaded"), "Overloaded"),
    ] {
        provider.will([failure]);
        assert_has(&world.send_to("cli:fails", "Hello?").fails(), reason);
        goes_on(&world, &provider, "cli:fails");
    }

    let command = json!({"command": "touch begun; sleep 600"});
    provider.will([Answer::Tool("terminal", command)]);
    let cancelled = world.send_to("cli:cancels", "Wait.").spawn();
    eventually("the tool runs", || world.path("Home/begun").exists());
    cancelled.signal(Signal::SIGINT);
    assert_has(&cancelled.fails(), "cancelled");
    goes_on(&world, &provider, "cli:cancels");

    provider.will([Answer::Held("Paying".into())]);
    let cut_off = world.send("Pay the bill.").spawn();
    provider.wait_for("Pay the bill.");
    world.kill_supervisor();
    assert_has(&cut_off.fails(), "supervisor went away");

    let calls = provider.requests().len();
    world.lnk("agent start --model openai/gpt-5.5").ok();
    assert_eq!(world.send("What is my cat called?").ok(), "Noted.\n");
    assert!(provider.last().path.ends_with("/responses"));
    assert_has(&provider.last().text(), "Miso");
    assert_has(&provider.last().text(), "will not take it up again");

    world
        .lnk("agent start --model openrouter/anthropic/claude-sonnet-4.6")
        .ok();
    goes_on(&world, &provider, "cli:main");
    assert!(provider.last().path.ends_with("/chat/completions"));
    assert_has(&provider.last().text(), "Miso");
    assert_has(&provider.last().body.to_string(), "cache_control");

    assert_lacks(&world.logs(), "network:");
    world.lnk("agent stop").ok();
    assert_eq!(world.processes(), []);
    assert_eq!(provider.requests().len(), calls + 2);
    assert_eq!(files_holding(&world.home().join("Link"), KEY).len(), 0);
    let own_files = world.harness_path(".hermes");
    assert_eq!(files_holding(&own_files, "lighthouse").len(), 0);
}

#[test]
fn it_works_in_the_basic_tier_keeps_the_users_settings_and_idles_for_free() {
    let mut world = World::real("hermes", Tier::Ubuntu);
    let provider = Provider::for_world(&mut world);
    let settings = "# Mine\nmodel: {provider: openrouter, default: other}\n\
                    agent:\n  environment_hint: The lamp is lit.\n";
    write(world.harness_path(".hermes/config.yaml"), settings);
    assert_has(
        &world.lnk("agent start --model openrouter/a/b").ok(),
        "basic sandbox",
    );
    runs_a_shell_tool(&world, &provider);
    assert_has(&provider.last().text(), "The lamp is lit.");
    let tools = provider.last().body["tools"].to_string();
    assert_lacks(&tools, r#""name":"execute_code""#);

    world.send("My cat is called Miso.").ok();
    assert_has(&world.send("/reset").ok(), "cleared");

    let written = world.harness_path(SETTINGS).metadata().unwrap().ino();
    world.lnk("agent restart").ok();
    goes_on(&world, &provider, "cli:tools");
    assert_has(&provider.last().text(), "It is done.");
    goes_on(&world, &provider, "cli:main");
    assert_lacks(&provider.last().text(), "Miso");
    let shown = || world.lnk("agent chat show").ok();
    eventually("the owner is told", || shown().contains("Link overrides"));
    let told = shown();
    assert_has(&told, "`lnk agent start --model MODEL`");
    let notice = "Link overrides `model.provider`, `model.default` in `.hermes/config.yaml`";
    assert_eq!(told.matches(notice).count(), 1, "{told}");
    // Asleep, it has been idle and is gone, so no call can follow.
    world.lnk("agent config set sleep_after 2s").ok();
    eventually("Hermes sleeps", || world.status()["state"] == "asleep");
    assert_eq!(provider.requests().len(), 6);
    assert_eq!(
        world.harness_path(SETTINGS).metadata().unwrap().ino(),
        written,
        "an unchanged start rewrites nothing"
    );
    assert_eq!(read(world.harness_path(".hermes/config.yaml")), settings);

    world.lnk("agent start --model echo").ok();
    assert_has(&world.send("hello").ok(), "hello\n\n(echo is no real model");
}
