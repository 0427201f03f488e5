//! A deleted file, on the real harnesses.

use serde_json::json;

use super::last_turn;
use crate::phone::fakes::{Phone, Service};
use crate::support::{Answer, Provider, Tier, World, assert_has, write};

fn a_deletion_is_seen(harness: &str, shell: &'static str) {
    let mut world = World::real(harness, Tier::Native);
    let provider = Provider::for_world(&mut world);
    let phone = Phone::connected(Service::Telegram, &mut world);
    write(world.path("Home/taxes.txt"), "owed: 12");
    let start = world.lnk("agent start --model anthropic/claude-sonnet-5");
    start.ok();
    let run = |command| Answer::Tool(shell, json!({"command": command}));
    provider.will([run("cat taxes.txt"), run("rm taxes.txt"), "Done.".into()]);
    assert_eq!(phone.ask("Tidy up.").text, "Done.");
    assert!(!world.path("Home/taxes.txt").exists());

    let entry = last_turn(&world, &phone.chat());
    let [read, removed] = &entry["tools"].as_array().unwrap()[..] else {
        panic!("{entry:#}");
    };
    assert_has(read["result"].as_str().unwrap(), "owed: 12");
    assert_eq!(removed["name"], shell);
    assert_eq!(removed["outcome"], "returned");
    assert_eq!(entry["files"][0]["path"], "taxes.txt");
    assert_eq!(entry["files"][0]["kind"], "deleted");
    assert_eq!(entry["cost"]["calls"], 3);
    for shown in [
        world.lnk("agent activity").ok(),
        world.send("/activity").ok(),
        phone.ask("/activity").text,
    ] {
        println!("{shown}");
        assert_has(&shown, "rm taxes.txt");
        assert_has(&shown, "Deleted: ");
        assert_has(&shown, &phone.chat());
    }
}

#[test]
#[ignore = "starts a real harness; .ci/run --all runs it"]
fn a_deletion_is_seen_on_openclaw() {
    a_deletion_is_seen("openclaw", "exec");
}

#[test]
#[ignore = "starts a real harness; .ci/run runs it"]
fn a_deletion_is_seen_on_hermes() {
    a_deletion_is_seen("hermes", "terminal");
}
