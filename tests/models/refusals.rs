//! A value that is refused is not saved, and the refusal points to what was meant.

use super::keyed;
use crate::support::provider::KEY;
use crate::support::{
    Provider, World, assert_has, assert_lacks, files_holding, ollama, read, write,
};

#[test]
fn a_refused_setting_is_not_saved_whether_the_agent_runs_or_not() {
    let mut world = World::fake();
    let _ollama = ollama::for_world(&mut world);
    world.lnk("agent use --harness other").ok();
    let before = read(world.path("agent.toml"));
    for step in ["agent start", "agent stop"] {
        world.lnk(step).ok();
        for (key, value, cause) in [
            ("model", "antropic/x", "did you mean anthropic/x?"),
            ("model", "poet", "cannot call tools"),
            ("context_window", "100", "needs a context window"),
            ("contract", "Absent.md", "Absent.md is missing"),
            ("shares", r#"[{path = "~/Link"}]"#, "Link's own"),
        ] {
            world
                .lnk("agent config set")
                .arg(key)
                .arg(value)
                .fails_with(cause);
            assert_eq!(read(world.path("agent.toml")), before, "{key}");
        }
    }
    world.lnk("agent start").ok();
    world
        .lnk("agent config set model openai/x")
        .fails_with("no key for OpenAI");
    assert_eq!(read(world.path("agent.toml")), before);
}

#[test]
fn a_model_that_does_not_fit_is_not_saved_and_nor_is_its_key() {
    let (world, provider) = (World::fake(), Provider::start());
    world.lnk("agent use --harness other").ok();
    let start = world
        .lnk("agent start --model openai/gpt-4")
        .env("OPENAI_API_KEY", KEY);
    start
        .env("OPENAI_BASE_URL", &provider.url)
        .fails_with("needs a context window");
    assert_eq!(world.lnk("agent config get model").json(), "echo");
    assert!(files_holding(&world.home(), KEY).is_empty());
}

#[test]
#[ignore = "takes half a minute; .ci/run runs it"]
fn a_model_that_the_harness_does_not_start_on_is_taken_back() {
    let (world, provider) = (World::started(), Provider::start());
    write(
        world.harness_path("on-start"),
        "echo out of cheese >&2; exit 1",
    );
    for line in ["agent config set model", "agent start --model"] {
        let error = keyed(world.lnk(line).arg("anthropic/claude-x"), &provider).fails();
        assert_has(&error, "out of cheese");
        assert_has(&error, "the agent keeps the model echo");
        assert_eq!(world.lnk("agent config get model").json(), "echo");
    }
}

#[test]
fn a_good_setting_is_saved_even_while_the_agent_has_another_fault() {
    let world = World::started();
    write(world.path("Rules.md"), "Be kind.");
    world.lnk("agent config set contract Rules.md").ok();
    std::fs::remove_file(world.path("Rules.md")).unwrap();
    let set = world.lnk("agent config set network none").output();
    assert!(set.status.success());
    assert_has(&String::from_utf8_lossy(&set.stderr), "Rules.md is missing");
    assert_eq!(world.lnk("agent config get network").json(), "none");
}

#[test]
fn a_misnamed_model_gets_its_real_cause_and_what_was_meant() {
    let (world, silent, ollama) = (World::fake(), Provider::local(|it| it), ollama::start());
    let absent = crate::support::serve(axum::Router::new());
    for (model, cause, meant) in [
        ("antropic/x", "no provider named antropic", "anthropic/x"),
        ("OpenAI/x", "no provider named OpenAI", "openai/x"),
        (
            "claude-sonnet-5",
            "which provider",
            "anthropic/claude-sonnet-5",
        ),
        ("x-ai/x", "no provider named x-ai", "xai/x"),
    ] {
        for (line, server) in [
            ("agent start", &absent),
            ("agent start --foreground", &absent),
            ("agent use --harness other", &silent.url),
            ("agent create new --harness fake", &ollama.url),
        ] {
            let error = world
                .lnk(line)
                .arg("--model")
                .arg(model)
                .env("OLLAMA_HOST", server)
                .fails();
            assert_has(&error, cause);
            assert_has(&error, &format!("did you mean {meant}?"));
            assert_lacks(&error, "ollama pull");
        }
    }
    let start = world
        .lnk("agent start --model qwne3")
        .env("OLLAMA_HOST", &ollama.url);
    start.fails_with("did you mean qwen3?");
    assert!(!world.home().join("Link/Agents/new").exists());
}

#[test]
fn a_command_in_the_wrong_place_points_to_the_right_one() {
    let world = World::empty();
    for (typed, meant) in [
        ("start", "agent start"),
        (
            "--agent chat start --model echo",
            "agent start --model echo --agent chat",
        ),
        ("chat send hello", "agent chat send hello"),
        ("agent doctor", "doctor"),
        ("models", "up models"),
    ] {
        world
            .lnk(typed)
            .fails_with(&format!("hint: did you mean `lnk {meant}`?"));
    }
}
