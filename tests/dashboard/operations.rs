//! The page's operations are the terminal's.

use serde_json::{Value, json};

use super::{Dashboard, send};
use crate::support::{World, assert_has, assert_lacks, eventually, read, write};

fn with(mut values: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    values.as_object_mut().unwrap().extend(changes);
    values
}

#[test]
fn a_bad_value_is_refused_at_its_field_in_the_terminals_words() {
    let world = World::fake();
    let dashboard = Dashboard::signed_in(&world);
    let agent = |changes| {
        with(
            json!({"name": "b", "harness": "fake", "model": "echo"}),
            changes,
        )
    };
    let schedule = json!({"name": "s", "text": "hi", "kind": "every", "when": "1h", "between": "", "to": "", "model": ""});
    let schedule = |changes| with(schedule.clone(), changes);
    let secret = json!({"name": "A_KEY", "hosts": "a.test", "value": "0123456789abcdef", "query": "", "read_only": false});
    let secret = |changes| with(secret.clone(), changes);
    let before = read(world.path("agent.toml"));

    #[rustfmt::skip]
    let cases = [
        ("agents.create", agent(json!({"name": "a/b"})), "name", "create a/b"),
        ("agents.create", agent(json!({"name": "main"})), "name", "create main"),
        ("schedules.add", schedule(json!({"when": "often"})), "when", "schedule add s --every often hi"),
        ("schedules.add", schedule(json!({"kind": "cron", "when": "9"})), "when", "schedule add s --cron 9 hi"),
        ("schedules.add", schedule(json!({"between": "late"})), "between", "schedule add s --every 1h --between late hi"),
        ("schedules.add", schedule(json!({"to": "telegram"})), "to", "schedule add s --every 1h --to telegram hi"),
        ("schedules.add", schedule(json!({"model": "light"})), "model", "schedule add s --every 1h --model light hi"),
        ("spending.set_limit", json!({"limit": "daily_usd", "value": "lots"}), "value", "config set budget.daily_usd lots"),
        ("access.add_secret", secret(json!({"name": "PATH"})), "name", "secret add PATH --host a.test"),
        ("access.add_secret", secret(json!({"hosts": "a.test/x"})), "hosts", "secret add A_KEY --host a.test/x"),
        ("access.add_tool", json!({"name": "t", "url": "ftp://a.test", "token": ""}), "url", "tool add t --url ftp://a.test"),
        ("access.add_folder", json!({"path": "~", "read_only": false}), "path", "share add ~"),
        ("access.add_skill", json!({"source": "/absent"}), "source", "skill add /absent"),
        ("access.set_hosts", json!({"value": "*"}), "value", r#"config set hosts ["*"]"#),
        ("memory.edit", json!({"entry": "unknown", "text": "a"}), "text", "memory edit unknown a"),
    ];
    for (name, values, field, command) in cases {
        let refusal = dashboard.refused(name, values);
        assert_eq!(refusal["field"], field, "{name}: {refusal}");
        let said = world.lnk(&format!("agent {command}")).fails();
        assert_has(&said, refusal["message"].as_str().unwrap());
    }
    assert_eq!(read(world.path("agent.toml")), before);
}

#[test]
fn a_page_that_opens_late_gets_the_open_question_and_answers_it_once() {
    let world = World::started();
    let dashboard = Dashboard::signed_in(&world);
    let watch = || dashboard.stream("/api/events", &json!({"agent": "main"}));
    let mut early = watch();
    early.until("state");
    dashboard.ok(
        "chat.send",
        json!({"chat": "cli:main", "text": "!ask rm it"}),
    );
    let asked = early.until("question_asked");
    assert_eq!(watch().until("question_asked"), asked);

    let answer = |text: &str| json!({"id": asked["id"], "text": text});
    assert_has(
        &dashboard.refused("chat.answer", answer("7")).to_string(),
        "not one of",
    );
    dashboard.ok("chat.answer", answer("1"));
    early.until("question_closed");
    assert_has(
        &dashboard.refused("chat.answer", answer("1")).to_string(),
        "no longer open",
    );
    eventually("the turn ends", || {
        world.turns("cli:main")[0]["answer"] == "chose allow once"
    });

    world.lnk("agent stop").ok();
    while early.until("state")["state"] != "stopped" {}
    world.lnk("agent start").ok();
    while early.until("state")["state"] != "running" {}
}

#[test]
fn an_operations_question_is_a_no_unless_the_page_says_yes() {
    let world = World::fake();
    write(world.path("Memory/notes.md"), "- Trip\n  - Oslo\n");
    let dashboard = Dashboard::signed_in(&world);
    for (text, end) in [(None, "error"), (Some(""), "result")] {
        assert_has(&read(world.path("Memory/notes.md")), "Oslo");
        let mut forgetting = dashboard.begin("memory.edit", json!({"entry": "Trip", "text": ""}));
        assert_has(forgetting.until("note").as_str().unwrap(), "Oslo");
        let id = forgetting.until("question")["id"].take();
        send(dashboard.post("/api/answer", &json!({"id": id, "text": text})));
        forgetting.until(end);
    }
    assert_lacks(&read(world.path("Memory/notes.md")), "Oslo");
}

#[test]
fn saving_the_persona_keeps_what_was_written_meanwhile_and_no_other_file_can_be_saved() {
    let world = World::fake();
    write(world.path("Persona.md"), "Be brief.\n");
    let dashboard = Dashboard::signed_in(&world);
    let opened = dashboard.ok("memory.documents", json!({}))[0].take();
    write(world.path("Persona.md"), "Be brief.\nBe kind.\n");
    let edit = json!({"name": "Persona.md", "saved": opened["saved"], "text": "Be thorough."});
    dashboard.ok("memory.save_document", edit.clone());
    let saved = read(world.path("Persona.md"));
    assert!(
        saved.contains("kind") && saved.contains("thorough") && !saved.contains("brief"),
        "{saved}"
    );

    for name in ["agent.toml", "Contract.md", "../x.md"] {
        let refusal = dashboard.refused(
            "memory.save_document",
            with(edit.clone(), json!({"name": name})),
        );
        assert_eq!(refusal["code"], "not_found");
    }
}
