//! Probes and Prometheus metrics.

use std::net::TcpListener;

use serde_json::json;

use super::{end, run, start};
use crate::sleep::wait_for;
use crate::support::{Answer, Provider, RUNTIME, World, assert_lacks, eventually, write};

/// The status and the body, or `None` if nothing listens.
pub fn get(address: &str, path: &str) -> Option<(u16, String)> {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    RUNTIME.block_on(async {
        let response = client.get(format!("http://{address}{path}")).send().await;
        let response = response.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    })
}

#[track_caller]
pub fn sample(address: &str, series: &str) -> f64 {
    let (_, page) = get(address, "/metrics").unwrap();
    let mut lines = page.lines();
    let value = lines.find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    let value = value.unwrap_or_else(|| panic!("{series} is not in:\n{page}"));
    value.parse().unwrap()
}

/// Other tests take free ports of 127.0.0.1 at any time, but none of this address.
fn free_address() -> String {
    let listener = TcpListener::bind("127.0.94.64:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

#[test]
fn probes_and_metrics_follow_the_agent() {
    let mut world = World::empty();
    let (provider, address) = (Provider::for_world(&mut world), free_address());
    let settings = json!({"model": "anthropic/claude-sonnet-5", "budget": {"daily_usd": 3}});
    let running = run(
        &world,
        start(&world, &settings).arg("--metrics").arg(&address),
    );
    let sample = |series| sample(&address, series);
    eventually("it is ready", || {
        get(&address, "/readyz") == Some((200, "running\n".into()))
    });
    assert_eq!(get(&address, "/").unwrap().0, 404);

    provider.will([Answer::Held("one".into()), Answer::Status(400, "no")]);
    let first = world.send("a private word").spawn();
    provider.wait_for("a private word");
    let second = world.send("second").spawn();
    eventually("one waits", || sample("lnk_turns_queued") == 1.0);
    assert_eq!(sample("lnk_turns_running"), 1.0);
    assert_eq!(sample("lnk_spent_today_dollars"), 0.0);
    provider.release();
    first.ok();
    assert!(!second.output().status.success());
    // A turn is counted just after it is stored.
    eventually("both are counted", || {
        sample(r#"lnk_turns_total{outcome="answered"}"#) == 1.0
            && sample(r#"lnk_turns_total{outcome="failed"}"#) == 1.0
    });
    assert_eq!(sample("lnk_turns_queued"), 0.0);
    assert_eq!(sample("lnk_daily_budget_dollars"), 3.0);
    eventually("the spending is the ledger's", || {
        let spent = sample("lnk_spent_today_dollars");
        spent > 0.0 && world.lnk("agent usage").json()["total"]["usd"] == spent
    });
    assert_lacks(&get(&address, "/metrics").unwrap().1, "private");

    world.lnk("agent config set sleep_after 1s").ok();
    wait_for(&world, "asleep");
    assert_eq!(get(&address, "/readyz"), Some((200, "asleep\n".into())));
    assert_eq!(sample(r#"lnk_agent_state{state="asleep"}"#), 1.0);
    assert_eq!(sample(r#"lnk_agent_state{state="running"}"#), 0.0);

    let settings = "harness = 'fake'\nmodel = 'echo'\ncontract = 'Absent.md'\n# No sleep.\n";
    write(world.path("agent.toml"), settings);
    wait_for(&world, "failed");
    assert_eq!(get(&address, "/readyz").unwrap().0, 503);
    assert_eq!(get(&address, "/livez").unwrap().0, 200);
    end(&world, running);
}

#[test]
fn an_address_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let world = World::fake();
    for typed in [address.clone(), address.replace("127.0.0.1", "localhost")] {
        let start = world.lnk("agent start --foreground --metrics").arg(typed);
        start.fails_with(&format!("cannot listen on {address}"));
    }
    let before = world.lnk("agent config get").json();
    let declared = start(&world, &json!({"sleep_after": "1h"}));
    declared
        .arg("--metrics")
        .arg(&address)
        .fails_with("cannot listen");
    assert_eq!(world.lnk("agent config get").json(), before);
}
