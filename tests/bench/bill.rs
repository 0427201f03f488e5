//! What a day of phone use costs under Link and bare, as the strict provider bills it.
//!
//! The pauses pass on a simulated clock: the provider's own, and libfaketime for Link.

use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::bare::{Bare, MODEL};
use super::{Row, Samples};
use crate::support::provider::{KEY, Request};
use crate::support::{Answer, Provider, RUNTIME, Tier, World, write};

/// The name of each kind of day, its messages, and its seeds. The policy was tuned on seeds below 100.
const DAYS: [(&str, usize, &[u64]); 3] = [
    ("day", 60, &[101, 102]),
    ("short", 3, &[101]),
    ("tenfold", 600, &[101]),
];
/// Dollars for a million tokens: fresh, output, read, written, and what an hour adds to that.
const PRICES: [f64; 5] = [2.0, 10.0, 0.2, 2.5, 1.5];
const SCHEDULED: &str = "Message 1: write the briefing.";
const HEARTBEAT: Duration = Duration::from_mins(30);

enum Step {
    Message(String),
    Schedule,
}

/// The steps do not depend on the seed; the pause before each does.
fn day(messages: usize, seed: u64) -> Vec<(Duration, Step)> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut steps = Vec::new();
    for number in 1..=messages {
        let pause = Duration::from_secs_f64(10.0 * 720_f64.powf(random.random()));
        let text = format!("Message {number}: what do you make of this, given all that we said?");
        steps.push((pause, Step::Message(text)));
        if number == messages / 2 {
            steps.push((Duration::ZERO, Step::Schedule));
        }
    }
    steps
}

/// A model that calls a tool in every third turn, saves a fact in every tenth, and writes 300 tokens.
fn play_model(provider: &Provider, harness: &str) {
    let is_hermes = harness == "hermes";
    provider.answers_by(move |request| {
        let newest = request.newest_text();
        let number = newest.split("Message ").skip(1).find_map(|rest| {
            let (number, _) = rest.split_once(": ")?;
            number.parse::<usize>().ok()
        });
        let shell = |command: String| {
            let tool = if is_hermes { "terminal" } else { "exec" };
            Answer::Tool(tool, json!({"command": command}))
        };
        Some(match number.filter(|_| request.is_turns()) {
            Some(number) if number % 10 == 0 => {
                let fact = format!("The owner's locker {number} is blue.");
                if is_hermes {
                    let entry = json!({"action": "add", "target": "memory", "content": fact});
                    Answer::Tool("memory", entry)
                } else {
                    shell(format!(
                        "echo \"- {fact}\" >> ~/.openclaw/workspace/MEMORY.md"
                    ))
                }
            }
            Some(number) if number % 3 == 0 => shell("seq 100".into()),
            _ => Answer::Text("one two ".repeat(150)),
        })
    });
}

/// A harness may go on calling the model after its answer.
fn settle(provider: &Provider) {
    let mut calls = 0;
    while std::mem::replace(&mut calls, provider.calls()) != calls {
        sleep(Duration::from_millis(250));
    }
}

fn dollars(requests: &[Request]) -> f64 {
    let tokens = |it: &Request| it.count.into_iter().chain([it.written_for_long]);
    let costs = requests.iter().flat_map(|it| tokens(it).zip(PRICES));
    costs
        .map(|(tokens, price)| tokens as f64 * price / 1e6)
        .sum()
}

fn under_link(harness: &str, day: &[(Duration, Step)]) -> f64 {
    let mut world = World::real(harness, Tier::Native);
    let (provider, clock) = (Provider::for_world(&mut world), world.home().join("clock"));
    play_model(&provider, harness);
    write(&clock, "+0");
    let library = std::env::var_os("LIBFAKETIME").expect("scripts/bench sets LIBFAKETIME");
    world.env.extend([
        ("LD_PRELOAD".into(), library),
        ("FAKETIME_TIMESTAMP_FILE".into(), clock.clone().into()),
    ]);
    let flags = ["FAKETIME_NO_CACHE", "DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"];
    world.env.extend(flags.map(|it| (it.into(), "1".into())));
    world.lnk("agent config set budget.daily_usd 1000").ok();
    let add = world.lnk("agent schedule add briefing --every 1000h");
    add.arg(SCHEDULED).ok();
    let start = world.lnk("agent start --model");
    start.arg(format!("anthropic/{MODEL}")).ok();
    let mut passed = Duration::ZERO;
    for (pause, step) in day {
        passed += *pause;
        provider.advance(*pause);
        link_plugin::files::write(&clock, format!("+{}", passed.as_secs())).unwrap();
        match step {
            Step::Message(text) => world.send(text).ok(),
            Step::Schedule => world.lnk("agent schedule run briefing").ok(),
        };
        settle(&provider);
    }
    keep(&format!("{harness}-link"), &provider.requests());
    dollars(&provider.requests())
}

/// The calls of each step. They do not depend on the pauses, so one run serves every seed.
fn record_bare(harness: &str, day: &[(Duration, Step)]) -> Vec<Vec<Request>> {
    let world = World::real(harness, Tier::Native);
    let bare = Bare::new(harness, &world.install(harness));
    play_model(&bare.provider, harness);
    let chat = bare.launch();
    let ends = day.iter().map(|(_, step)| {
        match step {
            Step::Message(text) => chat.send(text),
            Step::Schedule => chat.send_apart(SCHEDULED),
        }
        settle(&bare.provider);
        bare.provider.calls()
    });
    let ends = Vec::from_iter([0].into_iter().chain(ends));
    bare.stop(chat);
    let requests = bare.provider.requests();
    keep(&format!("{harness}-bare"), &requests);
    let calls = ends.windows(2).map(|it| requests[it[0]..it[1]].to_vec());
    calls.collect()
}

/// Bills recorded calls again. With `for_an_hour`, as the harness's own long cache setting marks them.
fn replay(
    harness: &str,
    calls: &[Vec<Request>],
    day: &[(Duration, Step)],
    for_an_hour: bool,
) -> f64 {
    let (provider, client) = (Provider::start(), reqwest::Client::new());
    play_model(&provider, harness);
    for (calls, (pause, _)) in calls.iter().zip(day) {
        provider.advance(*pause);
        for call in calls.iter().filter(|it| it.complaint.is_none()) {
            let (mut body, mut headers) = (call.body.clone(), call.headers.clone());
            if for_an_hour {
                lengthen(&mut body);
            }
            headers.remove("content-length");
            headers.insert("x-api-key", KEY.parse().unwrap());
            let post = client.post(format!("{}{}", provider.url, call.path));
            let post = post.headers(headers).json(&body);
            let sent = async { post.send().await?.error_for_status()?.bytes().await };
            RUNTIME.block_on(sent).unwrap();
        }
    }
    dollars(&provider.requests())
}

fn lengthen(value: &mut Value) {
    if let Some(marker) = value.get_mut("cache_control") {
        marker["ttl"] = "1h".into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(lengthen),
        Value::Object(fields) => fields.values_mut().for_each(lengthen),
        _ => {}
    }
}

/// `BILL_REQUESTS` names a folder for the requests, to see where a prefix changes.
fn keep(name: &str, requests: &[Request]) {
    if let Some(folder) = std::env::var_os("BILL_REQUESTS").map(PathBuf::from) {
        let line = |it: &Request| format!("{}\n", json!({"count": it.count, "body": it.body}));
        let lines = String::from_iter(requests.iter().map(line));
        write(folder.join(format!("{name}.jsonl")), lines);
    }
}

/// `BILL_SEEDS` replaces the seeds.
pub fn measure(harness: &str, kind: &str) -> Vec<Row> {
    let (_, messages, seeds) = DAYS.into_iter().find(|it| it.0 == kind).unwrap();
    let chosen = std::env::var("BILL_SEEDS").ok();
    let chosen = chosen.map(|it| Vec::from_iter(it.split(' ').map(|it| it.parse().unwrap())));
    let calls = record_bare(harness, &day(messages, 0));
    let mut rows = Vec::new();
    for seed in chosen.unwrap_or(seeds.into()) {
        let day = day(messages, seed);
        let name = format!("{harness}: {messages} messages, seed {seed}");
        let link = Samples::one(under_link(harness, &day) * 100.0);
        for (against, for_an_hour) in [("its defaults", false), ("its one-hour cache", true)] {
            let bare = Samples::one(replay(harness, &calls, &day, for_an_hour) * 100.0);
            rows.push(Row::new(
                format!("{name}, against {against}"),
                "¢",
                link.clone(),
                bare,
            ));
        }
        if harness == "openclaw" {
            // Each is at least one call with the opening prompt, after the cache has lapsed.
            let length: Duration = day.iter().map(|(pause, _)| *pause).sum();
            let beats = (length.as_secs() / HEARTBEAT.as_secs()) as f64;
            let least = Samples::one(beats * dollars(&calls[0][..1]) * 100.0);
            rows.push(Row::new(
                format!("{name}, bare heartbeats at least"),
                "¢",
                least,
                None,
            ));
        }
    }
    rows
}
