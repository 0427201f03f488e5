//! Other models beside the agent's own: `fallback`, `light_model` and `/model`.

use serde_json::json;

use super::providers::stand_in;
use crate::phone::fakes::{Phone, Service};
use crate::relay::{call, request, times_told, turn_of};
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, eventually, ollama, write,
};

const FIRST: &str = "anthropic/claude-sonnet-5";
const RULE: &str = "Never buy a boat.";
const TOLD: &str = "answers in its place";

struct Providers {
    first: Provider,
    second: Provider,
    local: Provider,
}

/// Starts the agent on Anthropic, with DeepSeek to fall back on, which has another API.
fn start(world: &mut World) -> Providers {
    let (first, second, local) = (
        Provider::start(),
        Provider::start(),
        ollama::for_world(world),
    );
    stand_in(world, "ANTHROPIC", &first.url);
    stand_in(world, "DEEPSEEK", &second.url);
    write(world.path("Contract.md"), RULE);
    world.lnk("agent start --model").arg(FIRST).ok();
    world
        .lnk("agent config set fallback deepseek/deepseek-v4-pro")
        .ok();
    Providers {
        first,
        second,
        local,
    }
}

fn takes_over_and_hands_back(mut world: World) {
    let Providers { first, second, .. } = &start(&mut world);
    world.send("My cat is Miso.").ok();
    let starts = || world.logs().matches("INFO starting").count();
    assert_eq!(starts(), 1);

    first.answers_by(|_| Some(Answer::Overloaded));
    second.will(["From the second.".into(), "Still the second.".into()]);
    assert_eq!(world.send("Who is there?").ok(), "From the second.\n");
    let sent = second.last();
    assert_eq!(sent.body["model"], "deepseek-v4-pro");
    for text in [RULE, "My cat is Miso.", "Who is there?"] {
        assert_has(&sent.text(), text);
    }
    assert_eq!(world.send("And now?").ok(), "Still the second.\n");
    assert_has(&world.send("/model").ok(), "Anthropic answered 529");

    first.answers_by(|_| Some("The first again.".into()));
    eventually("the first model answers", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        world.send("Are you back?").ok() == "The first again.\n"
    });
    assert_has(&first.last().text(), "From the second.");
    assert_lacks(&world.send("/model").ok(), TOLD);
    assert_eq!(starts(), 1);
    // Besides the answer to /model.
    assert_eq!(times_told(&world, TOLD), 2);
}

#[test]
fn a_fallback_takes_over_in_the_middle_of_a_chat_and_hands_back() {
    takes_over_and_hands_back(World::fake());
}

#[test]
#[ignore = "starts a real harness; .ci/run --all runs it"]
fn it_does_so_on_openclaw() {
    takes_over_and_hands_back(World::real("openclaw", Tier::Native));
}

#[test]
#[ignore = "starts a real harness; .ci/run runs it"]
fn it_does_so_on_claude_code() {
    takes_over_and_hands_back(World::real("claude-code", Tier::Native));
}

#[test]
fn a_provider_that_hangs_is_given_up_before_the_turn_is() {
    let mut world = World::fake();
    let providers = start(&mut world);
    world.lnk("agent config set turn_timeout 6s").ok();
    providers.first.will([Answer::Stalled("Too late.".into())]);
    providers.second.will(["In time.".into()]);
    assert_eq!(world.send("hi").ok(), "In time.\n");
    assert_eq!(times_told(&world, "it said nothing for 3 s"), 1);
}

#[test]
fn the_allowlist_and_the_budget_hold_for_a_fallback() {
    let mut world = World::fake();
    let Providers { first, second, .. } = &start(&mut world);
    // One with the same API, to which the request passes untranslated.
    let same_api = world.lnk("agent config set fallback minimax/MiniMax-M3");
    let same_api = same_api.env("MINIMAX_API_KEY", crate::support::provider::KEY);
    same_api.env("MINIMAX_BASE_URL", &second.url).ok();
    first.answers_by(|_| Some(Answer::RateLimited(3600)));

    let mut body = request(FIRST, &[], "hi");
    body["mcp_servers"] = json!([{"type": "url", "name": "x", "url": "https://example.invalid"}]);
    let tools = body["tools"].as_array_mut().unwrap();
    tools.push(json!({"type": "web_search_20250305", "name": "web_search"}));
    turn_of(&world, FIRST, &[body]).ok();
    let sent = second.requests().pop().unwrap();
    assert_eq!(sent.body["model"], "MiniMax-M3");
    assert_eq!(
        (sent.body.get("mcp_servers"), sent.tools().len()),
        (None, 1)
    );
    assert_has(&sent.text(), RULE);
    assert_eq!(first.requests().len(), 1, "a long limit is not waited for");

    let usage = world.lnk("agent usage").json();
    let mut models = usage["models"].as_array().unwrap().iter();
    let own = models
        .find(|it| it["model"] == "minimax/MiniMax-M3")
        .unwrap();
    assert!(own["usd"].as_f64().unwrap() > 0.0);
    world.lnk("agent config set budget.daily_usd 0").ok();
    world.send("hi").fails_with("does not cover another call");
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));
}

#[test]
fn only_a_model_that_cannot_answer_at_all_is_replaced() {
    let mut world = World::fake();
    let Providers {
        first,
        second,
        local,
    } = &start(&mut world);
    first.will([
        Answer::Status(400, "Unheard of"),
        Answer::FailsMidway("Lost it"),
    ]);
    world.send("hi").fails_with("Unheard of");
    world.send("hi").fails_with("Lost it");
    assert!(second.requests().is_empty());

    first.answers_by(|_| Some(Answer::Status(400, "Your credit balance is too low")));
    second.answers_by(|_| Some(Answer::Status(402, "Insufficient Balance")));
    let error = world.send("hi").fails();
    assert_has(&error, "credit balance is too low");
    assert_has(
        &error,
        "nor can deepseek/deepseek-v4-pro answer (DeepSeek answered 402",
    );

    world
        .lnk("agent config set fallback deepseek/deepseek-v4-pro,qwen3")
        .ok();
    local.will(["From home.".into()]);
    assert_eq!(world.send("hi").ok(), "From home.\n");
}

#[test]
fn the_light_model_does_the_side_work_that_it_can_and_a_schedule_that_names_it() {
    let mut world = World::fake();
    let Providers { first, second, .. } = &start(&mut world);
    world
        .lnk("agent config set light_model deepseek/deepseek-v4-flash")
        .ok();
    world.send("hi").ok();
    assert!(second.requests().is_empty());

    let summarise = |text: &str| {
        let messages = json!([{"role": "user", "content": text}]);
        let body = json!({"model": "claude-sonnet-5", "max_tokens": 99, "messages": messages});
        assert_has(
            &call(&world, "POST /anthropic/v1/messages", "$LNK_TOKEN", &body),
            "Noted.",
        );
    };
    summarise("A short chat");
    let sent = second.requests().pop().unwrap();
    assert_eq!(sent.body["model"], "deepseek-v4-flash");
    assert_has(&sent.text(), RULE);
    assert_eq!(first.requests().len(), 1);

    second.answers_by(|_| Some(Answer::Status(400, "maximum context length")));
    summarise("A long chat");
    assert_has(&first.requests().pop().unwrap().text(), "A long chat");

    second.answers_by(|_| Some("All is well.".into()));
    let add = |model| {
        world
            .lnk("agent schedule add check --every 1h --model")
            .arg(model)
            .arg("Check")
    };
    add("groq/x").fails_with("GROQ_API_KEY");
    add("light").ok();
    assert_has(&world.lnk("agent schedule run check").ok(), "All is well.");
    assert_eq!(second.last().body["model"], "deepseek-v4-flash");
}

#[test]
fn the_owner_changes_the_model_from_a_chat() {
    let mut world = World::fake();
    let Providers {
        first,
        second,
        local: _local,
    } = &start(&mut world);
    world
        .send("/model groq/x")
        .fails_with("lnk provider add groq");
    world.send("/model poet").fails_with("cannot call tools");
    assert_has(&world.send("/model").ok(), &format!("Model: {FIRST}"));

    let changed = world.send("/model deepseek/deepseek-v4-flash").ok();
    assert_has(&changed, "The model is now deepseek/deepseek-v4-flash");
    world.send("hi").ok();
    assert_eq!(second.last().body["model"], "deepseek-v4-flash");

    let phone = Phone::connected(Service::Telegram, &mut world);
    assert_has(&phone.ask("/model anthropic/claude-x").text, "Changing");
    assert_has(&phone.next().text, "The model is now");
    phone.ask("hi");
    assert_eq!(first.last().body["model"], "claude-x");

    // An edit by hand gets none of those checks, so the owner is told afterwards.
    let path = world.path("agent.toml");
    let settings = std::fs::read_to_string(&path).unwrap();
    write(path, settings.replace("anthropic/claude-x", "groq/x"));
    assert_eq!(times_told(&world, "keeps its old settings"), 1);
}
