//! A stricter limit stays, however the agent comes to be.

use serde_json::json;

use super::archive;
use crate::chat::with_provider;
use crate::support::{World, assert_has, assert_lacks, read, write};

#[test]
fn every_stricter_limit_survives_a_restore_a_fork_and_a_delete() {
    let (world, provider) = with_provider();
    write(world.path("Rules.md"), "Never book a flight.");
    let limits = [
        ("budget.daily_usd", json!(0.0)),
        ("budget.daily_tokens", json!(1000)),
        ("budget.calls_per_turn", json!(3)),
        ("network", json!("none")),
        ("contract", json!("Rules.md")),
        ("turn_timeout", json!("5m")),
    ];
    world.lnk("agent stop").ok();
    for (key, value) in &limits {
        let value = value.to_string().replace('"', "");
        world.lnk("agent config set").arg(key).arg(value).ok();
    }
    world.lnk("agent export main.tar.gz").ok();
    let restored = world.lnk("agent create restored --from main.tar.gz");
    assert_eq!(String::from_utf8(restored.output().stderr).unwrap(), "");
    world.lnk("agent create twin --from main").ok();
    let deleted = world.lnk("agent delete --yes").json();
    world
        .lnk("agent create main --from")
        .arg(deleted["archive"].as_str().unwrap())
        .ok();

    for agent in ["restored", "twin", "main"] {
        for (key, value) in &limits {
            let get = format!("agent config get {key} --agent {agent}");
            assert_eq!(world.lnk(&get).json(), *value, "{key} of {agent}");
        }
    }
    world.lnk("agent start --agent restored").ok();
    let calls = provider.requests().len();
    world
        .lnk("agent chat send hello --agent restored")
        .fails_with("budget");
    assert_eq!(provider.requests().len(), calls);
}

#[test]
fn only_a_raised_limit_is_asked_about_and_withheld() {
    let world = World::empty();
    let settings = "harness = 'fake'\n[budget]\ndaily_usd = 1\ncalls_per_turn = 500\n";
    write(world.home().join("a.tar.gz"), archive(settings, &[]));
    let asked = world.lnk("agent create main --from a.tar.gz").output();
    let asked = String::from_utf8(asked.stderr).unwrap();
    assert_has(&asked, "calls_per_turn = 500");
    assert_lacks(&asked, "daily_usd");
    world.lnk("agent create yes --from a.tar.gz --yes").ok();
    for (agent, calls) in [("main", 100), ("yes", 500)] {
        let budget = world.lnk("agent config get budget --agent").arg(agent);
        let budget = budget.json();
        assert_eq!(
            (&budget["daily_usd"], &budget["calls_per_turn"]),
            (&json!(1.0), &json!(calls))
        );
    }
}

#[test]
fn a_limit_that_this_lnk_does_not_know_refuses_the_archive() {
    let world = World::empty();
    let settings = "harness = 'fake'\nhourly_usd = 1\n";
    write(world.home().join("a.tar.gz"), archive(settings, &[]));
    world
        .lnk("agent create main --from a.tar.gz")
        .fails_with("line 2: unknown field `hourly_usd`");
    assert!(!world.path("").exists());
}

#[test]
fn settings_that_are_cut_short_are_neither_exported_nor_forked() {
    let world = World::fake();
    world.lnk("agent config set network none").ok();
    let whole = read(world.path("agent.toml"));
    write(
        world.path("agent.toml"),
        &whole[..whole.find("network").unwrap()],
    );
    for line in ["agent export a.tar.gz", "agent create twin --from main"] {
        world.lnk(line).fails_with("has lost `network`");
    }
}

#[test]
fn a_restore_does_not_displace_a_folder_that_the_user_prepared() {
    let world = World::empty();
    write(world.path("Contract.md"), "Never book a flight.");
    write(
        world.home().join("a.tar.gz"),
        archive("harness = 'fake'", &[]),
    );
    world
        .lnk("agent create main --from a.tar.gz")
        .fails_with("already holds files of yours");
    assert_eq!(read(world.path("Contract.md")), "Never book a flight.");
}
