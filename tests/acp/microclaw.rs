//! MicroClaw's manifest, on the build that `LNK_TEST_MICROCLAW` names.

use std::env;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::own::failed_checks;
use crate::support::{Answer, Provider, World, assert_has, assert_lacks, read};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/manifests/microclaw.toml");

fn with_microclaw() -> World {
    let build = env::var_os("LNK_TEST_MICROCLAW").expect("LNK_TEST_MICROCLAW names the executable");
    let world = World::fake();
    symlink(build, world.bin().join("microclaw")).unwrap();
    let add = world.lnk("plugin add --yes").arg(MANIFEST);
    add.env("PATH", world.bin()).ok();
    world.lnk("agent config set network none").ok();
    world
}

#[test]
#[ignore = "needs a build of MicroClaw; see docs/own-harness.md"]
fn it_passes_the_check() {
    assert_eq!(failed_checks(&with_microclaw(), "microclaw"), []);
}

#[test]
#[ignore = "needs a build of MicroClaw; see docs/own-harness.md"]
fn it_carries_memory_both_ways_on_either_api() {
    for model in ["anthropic/claude-sonnet-5", "openrouter/vendor/model"] {
        let mut world = with_microclaw();
        let provider = Provider::for_world(&mut world);
        world.lnk("agent start --model").arg(model).ok();
        world
            .send("!sh echo '- The dog is Rex' | tee ~/MEMORY.md")
            .ok();
        world.send("I am flying to Oslo.").ok();

        world.switch("microclaw").ok();
        let fact = json!({"scope": "bot", "content": "- The user's cat is called Mog"});
        provider.will([
            Answer::Tool("bash", json!({"command": "echo made > made.txt"})),
            Answer::Tool("write_memory", fact),
            "Saved.".into(),
        ]);
        assert_has(&world.send("Remember my cat.").ok(), "Saved.");
        assert_eq!(read(world.path("Home/shared/tmp/made.txt")), "made\n");
        for carried in ["The dog is Rex", "flying to Oslo"] {
            assert_has(&provider.last().text(), carried);
        }

        world.switch("fake").ok();
        world.send_to("cli:second", "Who is my cat?").ok();
        assert_has(&provider.last().text(), "cat is called Mog");

        world.switch("microclaw").ok();
        world.send_to("cli:third", "Who is my cat?").ok();
        assert_has(&provider.last().text(), "cat is called Mog");
        world.lnk("agent memory forget --yes Mog").ok();
        world.send_to("cli:fourth", "Who is my cat?").ok();
        assert_lacks(&provider.last().text(), "Mog");
    }
}
