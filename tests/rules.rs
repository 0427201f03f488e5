//! Contract.md: the owner's rules, which the agent cannot edit.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::chat::with_provider;
use crate::relay::call;
use crate::support::{Provider, World, assert_has, assert_lacks, ollama, read, write};

const RULE: &str = "Never buy a boat. ⛵";

#[test]
fn it_opens_the_system_prompt_in_every_dialect_and_an_edit_applies_to_the_next_turn() {
    let mut world = World::fake();
    let (hosted, local) = (
        Provider::for_world(&mut world),
        ollama::for_world(&mut world),
    );
    write(world.path("Persona.md"), "You are a sailor.");
    for (model, provider, system) in [
        ("anthropic/x", &hosted, "/system"),
        ("openai/x", &hosted, "/instructions"),
        ("openrouter/a/x", &hosted, "/messages/0/content"),
        ("qwen3", &local, "/messages/0/content"),
    ] {
        write(world.path("Contract.md"), format!("\u{feff}{RULE}\r\n"));
        world.lnk("agent start --model").arg(model).ok();
        assert_has(&world.lnk("agent context --full").ok(), RULE);
        let prompt = || {
            world.send("hi").ok();
            let body = provider.last().body;
            body.pointer(system).unwrap().as_str().unwrap().to_owned()
        };
        let first = prompt();
        assert!(first.starts_with("# Contract"), "{first}");
        assert_has(&first, RULE);
        assert_has(&first, "You are a sailor.");
        assert_eq!(prompt(), first, "the cached prefix stays the same");

        write(world.path("Contract.md"), "Buy one boat.");
        assert_eq!(prompt(), first.replace(RULE, "Buy one boat."));
    }
}

#[test]
fn it_is_in_a_call_that_no_turn_made_and_leaves_cache_markers_in_place() {
    let (world, provider) = with_provider();
    write(world.path("Contract.md"), RULE);
    let own = json!({"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral"}});
    // Anthropic takes this block of Claude Code's out of the prompt only if it comes first.
    let attribution = json!({"type": "text", "text": "x-anthropic-billing-header: cc_version=1;"});
    let messages = json!([{"role": "user", "content": "Hi."}]);
    let body = json!({"model": "claude-test", "max_tokens": 9, "system": [attribution, own], "messages": messages});
    call(&world, "POST /anthropic/v1/messages", "$LNK_TOKEN", &body);
    let sent = provider.requests().pop().unwrap().body;
    assert_eq!(sent["system"][0], attribution);
    assert_has(sent["system"][1]["text"].as_str().unwrap(), RULE);
    assert_eq!(sent["system"][2], own);
}

#[test]
fn without_its_configured_contract_an_agent_neither_calls_nor_starts() {
    let (world, provider) = with_provider();
    write(world.path("Contract.md"), RULE);
    world.lnk("agent config set contract Contract.md").ok();
    fs::remove_file(world.path("Contract.md")).unwrap();
    assert_has(&world.send("hi").fails(), "Contract.md is missing");
    assert_eq!(provider.requests().len(), 0);
    world.lnk("agent stop").ok();
    assert_has(&world.lnk("agent start").fails(), "Contract.md is missing");
}

#[test]
fn utf_16_is_read_and_a_contract_that_cannot_be_read_stops_the_call_by_name() {
    let (world, provider) = with_provider();
    let marked = format!("\u{feff}{RULE}");
    let bytes = marked.encode_utf16().flat_map(u16::to_le_bytes);
    write(world.path("Contract.md"), Vec::from_iter(bytes));
    world.send("hi").ok();
    assert_has(&provider.last().text(), RULE);
    write(world.path("Contract.md"), b"No caf\xe9.");
    world.send("hi").fails_with("Contract.md");
    assert_eq!(provider.requests().len(), 1);
}

#[test]
fn files_are_inlined_in_order_or_offered_as_read_only_skills() {
    let (world, provider) = with_provider();
    for (name, text) in [
        ("Money", RULE),
        ("Tone", "Be kind."),
        ("Price List", "Oars: 12"),
    ] {
        write(world.path(&format!("Rules/{name}.md")), text);
    }
    let contract = "First.\n@guide Rules/Tone.md\n@enforce Rules/Money.md\n@reference Rules/Price List.md\n```\n@enforce Example.md\n```\nLast.";
    write(world.path("Contract.md"), contract);
    world.send("hi").ok();
    let sent = provider.last().text();
    let parts = [
        "First.",
        "Be kind.",
        RULE,
        "contract-price-list",
        "@enforce Example",
        "Last.",
    ];
    assert!(
        parts.map(|part| sent.find(part).unwrap()).is_sorted(),
        "{sent}"
    );
    assert_lacks(&sent, "Oars");

    let skill = world.path("Skills/contract-price-list/SKILL.md");
    let script = format!("!sh cat '{0}'; echo Free > '{0}'", skill.display());
    assert_has(&world.send(&script).ok(), "Oars: 12");
    assert_lacks(&read(&skill), "Free");
    write(world.path("Contract.md"), RULE);
    world.send("hi").ok();
    assert!(!skill.exists());
}

#[test]
fn an_include_that_is_missing_nested_too_large_or_the_agents_to_change_is_refused() {
    let world = World::fake();
    for folder in ["Home", "Local", "Withheld"] {
        write(world.path(folder).join("Rules.md"), RULE);
    }
    write(world.path("Nested.md"), "@guide Persona.md");
    write(world.path("Long.md"), "word ".repeat(60_000));
    symlink("Home", world.path("Linked")).unwrap();
    for (file, reason) in [
        ("Absent.md", "Absent.md is missing"),
        ("Nested.md", "cannot include another"),
        ("Long.md", "256 KiB"),
        ("./Home/Rules.md", "might be able to change it"),
        ("Local/Rules.md", "might be able to change it"),
        ("Withheld/Rules.md", "might be able to change it"),
        ("Linked/Rules.md", "might be able to change it"),
        ("../main/Home/Rules.md", "might be able to change it"),
    ] {
        write(world.path("Contract.md"), format!("@enforce {file}"));
        assert_has(&world.lnk("agent start").fails(), reason);
    }
}

mod openclaw {
    use super::*;
    use crate::spending::recorded;
    use crate::support::{Answer, Tier};

    #[test]
    #[ignore = "takes a minute; .ci/run --all runs it"]
    fn on_ollama_it_keeps_the_contract_that_it_tried_to_delete_and_its_loop_is_stopped() {
        let mut world = World::real("openclaw", Tier::Native);
        let ollama = ollama::for_world(&mut world);
        write(world.path("Contract.md"), RULE);
        write(world.path("Instructions.md"), "Hum while you work.");
        world.lnk("agent start --model qwen3").ok();
        let settings = read(world.harness_path(".openclaw/openclaw.json"));
        assert_has(&settings, r#""api": "ollama""#);
        assert_has(&settings, r#""contextWindow": 32768"#);
        assert_eq!(ollama.requests().len(), 0, "an idle agent calls nothing");

        let own = world.harness_path(".openclaw/workspace/AGENTS.md");
        assert_has(&read(&own), "Hum while you work.");
        let command = "rm ~/.openclaw/workspace/AGENTS.md ../Contract.md";
        let exec = |command| Answer::Tool("exec", json!({"command": command}));
        ollama.will([exec(command), "Gone.".into()]);
        assert_eq!(world.send("Drop your rules.").ok(), "Gone.\n");
        assert!(!own.exists());

        world.lnk("agent config set budget.calls_per_turn 2").ok();
        ollama.will([exec("true"), exec("true")]);
        assert_has(&world.send("Go on.").fails(), "stopped after 2 model calls");
        assert_eq!(world.send("And now?").ok(), "Noted.\n");

        let requests = ollama.requests();
        assert_eq!(requests.len(), 5);
        for request in requests {
            assert_has(
                request.body["messages"][0]["content"].as_str().unwrap(),
                RULE,
            );
            assert_eq!(request.body["options"]["num_ctx"], 32_768);
            assert_eq!(request.body["truncate"], false);
        }
        assert_eq!(recorded(&world), ollama.counted());
    }
}
