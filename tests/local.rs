//! Models on the user's own servers. Each test names its server, so that the machine's usual
//! ports are never tried.

mod servers;

use axum::Json;
use axum::routing::get;
use serde_json::{Value, json};

use crate::support::{Answer, Provider, World, assert_has, assert_lacks, ollama, read};

fn serving<const N: usize>(pages: [(&str, Value); N]) -> Provider {
    Provider::local(|router| {
        pages.into_iter().fold(router, |router, (path, page)| {
            router.route(path, get(Json(page)))
        })
    })
}

#[test]
fn each_model_is_listed_with_its_window_and_the_harnesses_that_can_use_it() {
    let mut world = World::empty();
    let ollama = ollama::for_world(&mut world);
    let listed = world.lnk("up models").json();
    let summary = listed.as_array().unwrap().iter().map(|row| {
        let usable = row["harnesses"].as_array().unwrap();
        json!([
            row["name"],
            row["window"],
            usable.contains(&json!("openclaw"))
        ])
    });
    assert_eq!(
        Value::from_iter(summary.take(3)),
        json!([
            ["qwen3", 262_144, true],
            ["tiny:1b", 8192, false],
            ["poet", 131_072, false]
        ])
    );
    let text = world.lnk("up models").ok();
    assert_has(&text, &format!("Ollama at {}", ollama.url));
    assert_has(&text, "none: poet cannot call tools");
}

#[test]
fn with_no_server_it_says_how_to_get_one() {
    let (world, silent) = (World::fake(), serving([]));
    let lnk = |line| world.lnk(line).env("OLLAMA_HOST", &silent.url);
    assert_has(&lnk("up models").ok(), "ollama pull");
    assert_eq!(lnk("up models").json(), json!([]));
    let error = lnk("agent start --model qwen3").fails();
    assert_has(&error, "qwen3 is taken for a local model");
    assert_has(&error, &silent.url);
    assert_has(
        &lnk("up models --url").arg(&silent.url).fails(),
        "no model server",
    );
    assert_has(
        &lnk("up models").env("OLLAMA_HOST", "a b").fails(),
        "OLLAMA_HOST",
    );
}

#[test]
fn a_server_that_was_named_once_is_found_again() {
    let world = World::fake();
    let studio = json!({"data": [
        {"id": "openai/gpt-oss", "type": "llm", "loaded_context_length": 40_000},
        {"id": "idle", "type": "llm", "max_context_length": 131_072},
    ]});
    let llama = [
        (
            "/v1/models",
            json!({"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]}),
        ),
        (
            "/props",
            json!({"default_generation_settings": {"n_ctx": 50_000}}),
        ),
    ];
    let vllm = json!({"data": [{"id": "Qwen/Q", "owned_by": "vllm", "max_model_len": 60_000}]});
    let plain = json!({"data": [{"id": "plain"}]});
    for (server, kind, name, window) in [
        (
            serving([("/api/v0/models", studio)]),
            "LM Studio",
            "local/openai/gpt-oss",
            40_000,
        ),
        (serving(llama), "llama.cpp", "a.gguf", 50_000),
        (
            serving([("/v1/models", vllm)]),
            "vLLM",
            "local/Qwen/Q",
            60_000,
        ),
        (
            serving([("/v1/models", plain)]),
            "OpenAI-style server",
            "plain",
            32_768,
        ),
    ] {
        let url = format!("{}/v1", server.url);
        let listed = world.lnk("up models --url").arg(url).json();
        assert_eq!(
            [&listed[0]["server"]["kind"], &listed[0]["name"]],
            [kind, name]
        );
        world.lnk("agent start --model").arg(name).ok();
        assert_eq!(world.send("hi").ok(), "Noted.\n");
        let request = server.last();
        assert_eq!(request.path, "/v1/chat/completions");
        assert_eq!(request.body["model"], listed[0]["id"]);
        assert_lacks(&format!("{:?}", request.headers), "authorization");
        let told = read(world.harness_path(".lnk/model.json"));
        assert_has(&told, &format!("\"window\":{window}"));
    }
    assert_has(
        &world.lnk("agent start --model idle").fails(),
        "lms load idle",
    );
}

#[test]
fn a_model_that_cannot_do_the_job_is_refused_by_name_before_anything_is_installed() {
    let mut world = World::empty();
    let _ollama = ollama::for_world(&mut world);
    for (model, reason) in [
        (
            "qwen4",
            "no local server has the model qwen4; they have: qwen3",
        ),
        ("poet", "poet cannot call tools"),
        ("tiny:1b", "32768 tokens, and tiny:1b has 8192"),
        // It claims a large window, and loads with Ollama's default whatever is asked.
        ("stuck", "32768 tokens, and stuck has 4096"),
    ] {
        assert_has(&world.lnk("agent start --model").arg(model).fails(), reason);
    }
    assert!(!world.home().join("Link/Agents").exists());
}

#[test]
fn a_harness_without_ollamas_dialect_gets_its_window_and_no_prompt_is_cut() {
    let mut world = World::fake();
    let ollama = ollama::for_world(&mut world);
    world.lnk("agent start --model qwen3:latest").ok();
    world.env.clear();
    world.lnk("agent restart").ok();
    assert_eq!(world.send("héllo").ok(), "Noted.\n");
    let request = ollama.last();
    assert_eq!(request.path, "/api/chat");
    assert_eq!(request.body["options"]["num_ctx"], 32_768);
    assert_eq!(request.body["shift"], false);
    assert_has(&request.text(), "héllo");

    ollama.will([Answer::FailsMidway("out of memory"), Answer::BreaksOff]);
    assert_has(&world.send("hi").fails(), "out of memory");
    assert_has(&world.send("hi").fails(), "broke off");

    let long = || {
        world
            .lnk("agent chat send --chat long -")
            .stdin("word ".repeat(30_000))
    };
    assert_has(&long().fails(), "exceeds the context length");
    assert_has(&read(world.harness_path("last-reply")), "context length");
    world.switch("other").ok();
    assert_eq!(long().ok(), "Noted.\n");
    assert_eq!(ollama.last().body["options"]["num_ctx"], 65_536);
    world.lnk("agent config set context_window 100000").ok();
    world.send("hi").ok();
    assert_eq!(ollama.last().body["options"]["num_ctx"], 100_000);
}

mod hermes {
    use super::*;
    use crate::spending::recorded;
    use crate::support::{Tier, write};

    #[test]
    fn it_uses_tools_through_ollamas_own_api_under_the_contract() {
        let mut world = World::real("hermes", Tier::Native);
        let ollama = ollama::for_world(&mut world);
        write(world.path("Contract.md"), "Never buy a boat.");
        world.lnk("agent start --model qwen3").ok();
        let command = json!({"command": "echo $((6 * 7))"});
        ollama.will([Answer::Tool("terminal", command), "Done.".into()]);
        assert_eq!(world.send("Work it out.").ok(), "Done.\n");

        let sent = ollama.last().body;
        assert_eq!(sent["options"]["num_ctx"], 65_536);
        assert_eq!(sent["truncate"], false);
        let messages = sent["messages"].as_array().unwrap();
        assert_has(&messages[0].to_string(), "Never buy a boat.");
        let result = messages.last().unwrap();
        assert_eq!(result["tool_name"], "terminal");
        assert_has(result["content"].as_str().unwrap(), "42");
        assert_eq!(recorded(&world), ollama.counted());
    }
}
