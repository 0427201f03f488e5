//! Journeys on the real OpenClaw. Each start takes half a minute, so each journey checks much.

use std::os::unix::fs::MetadataExt;

use nix::sys::signal::{Signal, kill};
use rusqlite::{Connection, OpenFlags};
use serde_json::json;

use crate::journeys::skills;
use crate::support::provider::KEY;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, eventually, files_holding, read, write,
};

const SOUL: &str = ".openclaw/workspace/SOUL.md";
const SETTINGS: &str = ".openclaw/openclaw.json";

/// When OpenClaw last ran the migrations that it runs whenever its settings are new to it.
fn last_migration(world: &World) -> i64 {
    let path = world.harness_path(".openclaw/state/openclaw.sqlite");
    let state = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let sql = "SELECT updated_at FROM schema_meta WHERE meta_key = 'startup-migrations'";
    state.query_row(sql, [], |row| row.get(0)).unwrap()
}

fn runs_a_shell_tool(world: &World, provider: &Provider) {
    write(world.home().join("private"), "the user's secret");
    let command = format!(
        "echo $((6 * 7)) > made; node --version; cat '{}/private'",
        world.home().display()
    );
    provider.will([
        Answer::Tool("exec", json!({"command": command})),
        "It is done.".into(),
    ]);
    assert_eq!(world.send("Make the file.").ok(), "It is done.\n");
    assert_eq!(read(world.path("Home/made")), "42\n");
    assert_has(&provider.last().text(), "v24.16.");
    assert_lacks(&provider.last().text(), "the user's secret");
}

#[test]
#[ignore = "takes a minute; .ci/run --all runs it"]
fn it_answers_as_the_agent_survives_failures_and_continues_its_chats() {
    let mut world = World::real("openclaw", Tier::Native);
    let provider = Provider::for_world(&mut world);
    write(
        world.path("Persona.md"),
        "\u{feff}You speak like a lighthouse keeper. 🌊\r\n",
    );
    write(world.path("Owner.md"), "The owner lives by the sea.");
    write(world.path("Instructions.md"), "Never quote ${LNK_TOKEN}.");
    write(
        world.path("Skills/tide-tables/SKILL.md"),
        "---\nname: tide-tables\ndescription: Reads tide tables.\n---\nLook them up.\n",
    );
    world
        .lnk("agent start --model anthropic/claude-sonnet-5")
        .ok();
    assert_eq!(provider.requests().len(), 0, "the dry turn is free");
    // A new pin may hide what these two shortcuts look for, which would only make it slower.
    assert_has(&format!("{:?}", world.processes()), "/dist/server-");
    assert_has(
        &read(world.harness_path(SETTINGS)),
        r#""id": "claude-sonnet-5""#,
    );

    assert_eq!(world.send("My cat is called Miso.").ok(), "Noted.\n");
    let sent = provider.last().text();
    for wanted in [
        "lighthouse keeper. 🌊",
        "lives by the sea",
        "Never quote ${LNK_TOKEN}.",
        "tide-tables",
        "Core Truths",
        "~/.openclaw/workspace/",
    ] {
        assert_has(&sent, wanted);
    }
    assert_lacks(&sent, "[MISSING]");
    let context = world.lnk("agent context").json();
    assert!(
        context["files"]
            .as_array()
            .unwrap()
            .iter()
            .all(|file| file["reach"] == "whole"),
        "{context:#}"
    );
    assert_eq!(
        context["skills"],
        json!([{"name": "tide-tables", "offered": true}])
    );

    world.send_to("cli:Main", "Another chat.").ok();
    assert_lacks(&provider.last().text(), "Miso");
    assert_has(&world.send("//status").ok(), "OpenClaw");
    assert_eq!(provider.requests().len(), 2, "one call for each plain turn");
    runs_a_shell_tool(&world, &provider);

    for (failure, reason) in [
        (
            Answer::Status(401, "invalid x-api-key"),
            "invalid x-api-key",
        ),
        (
            Answer::Status(400, "Your credit balance is too low"),
            "credit balance",
        ),
        (Answer::FailsMidway("Overloaded"), "Overloaded"),
    ] {
        provider.will([failure]);
        assert_has(&world.send("Are you there?").fails(), reason);
        assert_eq!(world.send("And now?").ok(), "Noted.\n");
    }

    provider.will([Answer::Held("Let me think".into())]);
    let cancelled = world.send("Think for a year.").spawn();
    provider.wait_for("Think for a year.");
    cancelled.signal(Signal::SIGINT);
    assert_has(&cancelled.fails(), "cancelled");

    // The gateway dies in a turn, which OpenClaw takes up again by itself at its next start.
    let settings = world.harness_path(SETTINGS).metadata().unwrap();
    let migrated = last_migration(&world);
    let soul = read(world.harness_path(SOUL)) + "\r\nIts own line.";
    write(world.harness_path(SOUL), &soul);
    provider.will([Answer::Held("Paying".into())]);
    let cut_off = world.send("Pay the bill.").spawn();
    provider.wait_for("Pay the bill.");
    let calls = provider.requests().len();
    let (gateway, _) = world
        .processes()
        .into_iter()
        .find(|(_, line)| line.starts_with("openclaw-gateway"))
        .unwrap();
    kill(gateway, Signal::SIGKILL).unwrap();
    assert_has(&cut_off.fails(), "may have partly run");

    assert_eq!(world.send("What is my cat called?").ok(), "Noted.\n");
    assert_has(&provider.last().text(), "Miso");
    assert_eq!(
        world
            .turns("cli:main")
            .iter()
            .filter(|turn| turn["state"] == "cut_off")
            .count(),
        1
    );
    assert_eq!(read(world.harness_path(SOUL)), soul);
    let now = world.harness_path(SETTINGS).metadata().unwrap();
    assert_eq!(
        (now.ino(), now.mtime()),
        (settings.ino(), settings.mtime()),
        "an unchanged start rewrites nothing"
    );
    assert_eq!(last_migration(&world), migrated);

    assert_has(&world.logs(), "[heartbeat] disabled");
    world.lnk("agent stop").ok();
    assert_eq!(world.processes(), []);
    assert_eq!(
        provider.requests().len(),
        calls + 1,
        "the cut-off turn did not run again"
    );
    assert_eq!(files_holding(&world.home().join("Link"), KEY).len(), 0);
}

#[test]
#[ignore = "takes a minute; .ci/run --all runs it"]
fn it_works_in_the_basic_tier_migrates_an_older_home_and_idles_for_free() {
    let mut world = World::real("openclaw", Tier::Ubuntu);
    let provider = Provider::for_world(&mut world);
    skills::write_skills(&world);
    write(
        world.harness_path(SETTINGS),
        "{agents: {defaults: {heartbeat: {every: '1s'}}}, messages: {ackReaction: 'x'},
          secrets: {defaults: {env: 'own'}, providers: {own: {source: 'env', allowlist: ['MY_KEY']}}}}",
    );
    assert_has(
        &world.lnk("agent start --model openai/gpt-6-sol").ok(),
        "basic sandbox",
    );
    assert_eq!(
        read(world.harness_path(".lnk/openclaw-doctored")),
        "2026.9.6"
    );
    assert_has(&read(world.harness_path(SETTINGS)), "ackReaction");
    assert_has(&world.logs(), "[heartbeat] disabled");
    skills::assert_reported_truly(&world, true);
    assert_eq!(
        (provider.requests().len(), &world.status()["model_calls"]),
        (0, &json!(0))
    );
    runs_a_shell_tool(&world, &provider);

    let mut settings = read(world.harness_path(SETTINGS));
    let browser = settings.find(r#""browser": {"#).unwrap();
    let off = browser + settings[browser..].find("false").unwrap();
    settings.replace_range(off..off + "false".len(), "true");
    write(world.harness_path(SETTINGS), settings);
    let started = world.lnk("agent start --model echo").output();
    let warnings = String::from_utf8_lossy(&started.stderr);
    assert!(started.status.success(), "{warnings}");
    assert_has(&warnings, "Link overrides `browser.enabled`");
    // Nothing is said twice, nor of what Link itself changed with the model.
    let shown = || world.lnk("agent chat show").ok();
    eventually("the owner is told", || shown().contains("browser.enabled"));
    let told = shown();
    assert_eq!(told.matches("Link overrides").count(), 2, "{told}");
    for wanted in ["heartbeat.every", "lnk agent schedule add", "link browser"] {
        assert_has(&told, wanted);
    }
    assert_has(&world.send("hello").ok(), "hello\n\n(echo is no real model");
    assert_eq!(
        read(world.harness_path(".openclaw/.lnk-providers.json")),
        "{\n  \"echo\": null\n}\n"
    );
}
