//! The record of calls, the budget, and the limit of calls.

mod estimates;

use serde_json::{Value, json};

use crate::relay::times_told;
use crate::support::provider::Count;
use crate::support::{
    Answer, Provider, World, assert_has, assert_lacks, eventually, ollama, read, write,
};

const MODEL: &str = "claude-sonnet-4-6";
/// Its dollars for a million tokens, in the order of a [`Count`].
const RATES: [f64; 4] = [3.0, 15.0, 0.3, 3.75];

fn on_a_priced_model() -> (World, Provider) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    let said = world.lnk(&format!("agent start --model anthropic/{MODEL}"));
    assert_has(&said.ok(), "budget is $10.00 a day");
    (world, provider)
}

fn dollars(count: Count) -> f64 {
    let each = count.iter().zip(RATES).map(|(n, rate)| *n as f64 * rate);
    each.sum::<f64>() / 1e6
}

pub fn recorded(world: &World) -> Count {
    let total = &world.lnk("agent usage").json()["total"];
    ["input", "output", "cache_read", "cache_write"]
        .map(|kind| total[format!("{kind}_tokens")].as_u64().unwrap())
}

fn spent(world: &World) -> f64 {
    let usage = world.lnk("agent usage").json();
    usage["total"]["usd"].as_f64().unwrap()
}

#[track_caller]
fn assert_told_once(world: &World, text: &str) {
    assert_eq!(times_told(world, text), 1);
}

/// Has the harness make `calls` calls at once in one turn.
pub fn in_parallel(world: &World, calls: u32, body: &Value) -> crate::support::Invocation {
    write(world.path("Home/body"), body.to_string());
    let script = r#"
        body=$(sed "s/TAG/$(tail -1 <<<"$PROMPT")/" body) port=${LNK_MODEL_URL##*:}
        for _ in $(seq "$1"); do (
            exec 3<>"/dev/tcp/127.0.0.1/${port%%/*}"
            printf 'POST /anthropic/v1/messages HTTP/1.1\r\nx-api-key: %s\r\nanthropic-version: 2023-06-01\r\nconnection: close\r\ncontent-length: %s\r\n\r\n%s' "$LNK_TOKEN" "${#body}" "$body" >&3
            cat <&3 >/dev/null
        ) & done; wait; echo ended"#;
    write(world.path("Home/calls"), script);
    world.send_to("many", &format!("!sh bash calls {calls}"))
}

fn asking(model: &str) -> Value {
    let messages = json!([{"role": "user", "content": "Go on. TAG"}]);
    json!({"model": model, "stream": true, "max_tokens": 10_000, "tools": [{"name": "shell", "input_schema": {"type": "object"}}], "messages": messages})
}

#[test]
fn usage_is_the_providers_own_count_in_every_dialect() {
    let mut world = World::fake();
    let (hosted, local) = (
        Provider::for_world(&mut world),
        ollama::for_world(&mut world),
    );
    // Long enough to be cached.
    write(world.path("Persona.md"), "word ".repeat(2000));
    let models = [
        "anthropic/claude-sonnet-4-6",
        "openai/gpt-6-sol",
        "openrouter/anthropic/claude-sonnet-5",
        "qwen3",
    ];
    for (model, chat) in models.into_iter().zip(["a", "a", "b", "b"]) {
        world.lnk("agent start --model").arg(model).ok();
        for _ in 0..2 {
            world.send_to(chat, "hi").ok();
        }
        let both = std::array::from_fn(|kind| hosted.counted()[kind] + local.counted()[kind]);
        assert_eq!(recorded(&world), both as Count, "{model}");
        if model == models[0] {
            assert!((spent(&world) - dollars(hosted.counted())).abs() < 1e-9);
        }
    }
    world.lnk("agent stop").ok();
    let calls = world.lnk("agent usage --calls").json();
    assert!(hosted.counted()[1..].iter().all(|tokens| *tokens > 0));
    let summary = calls.as_array().unwrap().iter().step_by(2).map(|call| {
        assert!(
            call["latency_ms"].is_u64() && call["estimated"] == 0,
            "{call}"
        );
        json!([call["model"], call["chat"], call["usd"] != 0.0])
    });
    let expected = json!([
        [models[0], "cli:a", true],
        [models[1], "cli:a", true],
        [models[2], "cli:b", true],
        [models[3], "cli:b", false],
    ]);
    assert_eq!(Value::from_iter(summary), expected);
    let text = world.lnk("agent usage").ok();
    for wanted in ["██████", "cli:a", "qwen3", "$10.00 a day"] {
        assert_has(&text, wanted);
    }
}

#[test]
fn fifty_parallel_calls_and_a_kill_cannot_pass_the_cap() {
    let (world, provider) = on_a_priced_model();
    world.lnk("agent config set budget.daily_usd 1").ok();
    provider.will(vec![Answer::Greedy; 100]);
    // Each can cost over $0.15, so six fit and the others wait.
    let doomed = in_parallel(&world, 50, &asking(MODEL)).spawn();
    eventually("six are made", || provider.counted()[1] >= 60_000);
    world.kill_supervisor();
    assert_has(&doomed.fails(), "the agent");

    world.lnk("agent start").ok();
    (0..100).for_each(|_| provider.release());
    in_parallel(&world, 50, &asking(MODEL)).output();
    let (billed, spent) = (dollars(provider.counted()), spent(&world));
    assert!(
        0.95 < billed && billed <= spent && spent <= 1.0,
        "{billed} {spent}"
    );
    assert!(provider.last().output_limit().unwrap() < 10_000);
    assert_has(&world.send("hi").fails(), "budget of $1.00");
}

#[test]
fn calls_that_only_running_ones_stand_in_the_way_of_wait_for_them() {
    let (world, provider) = on_a_priced_model();
    world.lnk("agent config set budget.daily_usd 0.2").ok();
    in_parallel(&world, 10, &asking(MODEL)).ok();
    assert_eq!(provider.requests().len(), 10);
    assert_eq!(recorded(&world), provider.counted());
}

#[test]
fn at_the_cap_the_turn_ends_and_the_owner_is_told_once_and_can_raise_it() {
    let (world, provider) = on_a_priced_model();
    let settings = world.path("agent.toml");
    let capped = read(&settings) + "[budget]\ndaily_usd = 0.001\n";
    write(&settings, &capped);
    assert_has(&world.send_to("a", "hi").fails(), "/budget");
    assert_lacks(&read(world.harness_path("last-reply")), "budget");
    assert_told_once(&world, "budget of $0.0010");

    write(&settings, "a mistake lifts no cap");
    assert_has(&world.send_to("a", "hi").fails(), "budget of $0.0010");
    write(&settings, &capped);
    world.lnk("agent restart").ok();
    world.send_to("a", "hi").fails_with("budget of $0.0010");
    assert_told_once(&world, "budget of $0.0010");
    assert_eq!(provider.requests().len(), 0);

    for bad in ["-1", "nan", "inf", "lots"] {
        world
            .lnk("agent config set budget.daily_usd --")
            .arg(bad)
            .fails_with("daily_usd");
    }
    world.lnk("agent config set budget.daily_usd 2.5").ok();
    assert_eq!(world.send_to("a", "hi").ok(), "Noted.\n");
}

#[test]
fn a_broken_stream_is_estimated_and_a_refused_call_is_free() {
    let (world, provider) = on_a_priced_model();
    provider.will([Answer::Status(400, "No"), Answer::BreaksOff]);
    world.send("hi").fails_with("400: No");
    assert_eq!(spent(&world), 0.0);
    world.send("hi").fails_with("broke off");
    eventually("the call is settled", || {
        world.lnk("agent usage --calls").json()[1]["latency_ms"].is_u64()
    });
    assert!(spent(&world) >= dollars(provider.counted()));
    assert_has(&world.lnk("agent usage").ok(), "~$");
}

#[test]
fn a_model_without_a_price_is_capped_by_tokens() {
    let (world, provider) = on_a_priced_model();
    world.lnk("agent config set budget.daily_tokens 9000").ok();
    assert_has(
        &world.lnk("agent start --model openai/unheard-of").ok(),
        "9000 tokens a day",
    );
    provider.will([Answer::Greedy]);
    provider.release();
    world.send("hi").ok();
    assert_has(&world.send("hi").fails(), "budget of 9000 tokens");
    assert!(provider.counted().iter().sum::<u64>() <= 9000);
}

#[test]
fn a_turn_that_loops_is_stopped_and_the_next_is_not() {
    let (world, provider) = on_a_priced_model();
    world.lnk("agent config set budget.calls_per_turn 3").ok();
    in_parallel(&world, 8, &asking(MODEL)).output();
    assert!(provider.requests().len() <= 3);
    assert_told_once(&world, "cli:many was stopped after 3 model calls");
    assert_eq!(world.send("hi").ok(), "Noted.\n");

    let mut untagged = asking(MODEL);
    untagged["messages"][0]["content"] = "A heartbeat.".into();
    in_parallel(&world, 8, &untagged).ok();
    let usage = world.lnk("agent usage").json();
    let mut chats = usage["chats"].as_array().unwrap().iter();
    assert_eq!(
        chats.find(|it| it["chat"] == "background").unwrap()["calls"],
        3
    );
}

#[test]
fn a_restart_in_another_time_zone_grants_no_second_budget() {
    let (world, _provider) = on_a_priced_model();
    let restart_in = |zone| {
        world.lnk("agent stop").ok();
        world.lnk("agent start").env("TZ", zone).ok();
    };
    // Here the day has hours to run. The date is always another in one of the two zones below.
    let hour = jiff::Timestamp::now().as_second() / 3600 % 24;
    restart_in(format!("NOON{}", hour - 12));
    world.send("hi").ok();
    let before = world.send("/budget").ok();
    assert_lacks(&before, "spent $0.00 ");
    for zone in ["WEST+12", "EAST-14"] {
        restart_in(zone.into());
        assert_eq!(world.send("/budget").ok(), before);
    }
}

#[test]
fn a_damaged_ledger_is_named_and_no_call_is_made_without_it() {
    let (world, provider) = on_a_priced_model();
    world.lnk("agent stop").ok();
    let ledger = world.path(".lnk/spending.sqlite");
    std::fs::remove_file(world.path(".lnk/spending.sqlite-wal")).ok();
    write(&ledger, "not a database ".repeat(500));
    for command in ["agent start", "agent usage"] {
        let error = world.lnk(command).fails();
        assert_has(&error, "spending.sqlite is damaged");
        assert_has(&error, "move the file away");
    }
    assert_eq!(provider.requests().len(), 0);
    std::fs::remove_file(ledger).unwrap();
    world.lnk("agent start").ok();
    world.send("hi").ok();
}
