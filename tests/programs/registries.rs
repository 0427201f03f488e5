//! Programs from the real registries.

use serde_json::json;

use super::stored;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, files_holding, read,
};

/// In the catalog of a request, for OpenClaw's bundled skill that needs `himalaya`.
const MAIL_SKILL: &str = "<name>himalaya</name>";

#[test]
#[ignore = "downloads from conda-forge, npm and PyPI; .ci/run runs it"]
fn each_registry_gives_a_locked_program_and_names_an_unknown_one() {
    let world = World::started();
    let harness = world.fakes();
    let settings = read(world.path("agent.toml"));
    for (names, cause) in [
        ("jq lnk-no-such", "conda-forge has no package lnk-no-such"),
        ("rg", "`lnk agent program add ripgrep`"),
        ("npm:lnk-no-such", "npm has no package lnk-no-such"),
        ("pypi:lnk-no-such", "PyPI has no package lnk-no-such"),
    ] {
        let add = world.lnk_online(&format!("agent program add {names}"));
        add.fails_with(cause);
    }
    assert!(stored(&world).is_empty());
    assert_eq!(read(world.path("agent.toml")), settings);

    // esbuild has an install script, which puts its executable in the place of a script.
    let add = world.lnk_online("agent program add jq npm:esbuild@0.25.0 pypi:cowsay==6.1");
    assert_eq!(add.json()[1]["commands"], json!(["esbuild"]));
    let ran = world.send("!sh command -v jq; jq -n 6*7; esbuild --version; cowsay -t moo");
    let ran = ran.ok();
    for output in ["programs/bin/jq\n42\n0.25.0\n", "| moo |"] {
        assert_has(&ran, output);
    }
    assert_eq!(world.fakes(), harness);
    let esbuild = stored(&world)
        .into_iter()
        .flat_map(|folder| files_holding(&folder.join("app/node_modules/esbuild/bin"), "\x7fELF"));
    assert_eq!(esbuild.count(), 1);
    let lock = read(world.path("programs.lock"));
    for hash in ["\"sha256\"", "sha512-", "--hash=sha256:"] {
        assert_has(&lock, hash);
    }
}

fn a_hidden_skill_is_offered_and_its_program_survives_a_switch(tier: Tier) {
    let mut world = World::real("openclaw", tier);
    world.install("hermes");
    let provider = Provider::for_world(&mut world);
    let start = world.lnk("agent start --model anthropic/claude-sonnet-4-6");
    start.ok();
    let runs_it = |chat: &str, shell: &'static str| {
        provider.will([Answer::Tool(
            shell,
            json!({"command": "himalaya --version"}),
        )]);
        world.send_to(chat, "Check the mail.").ok();
        assert_has(&provider.last().text(), "himalaya v");
    };
    world.send("Hello.").ok();
    assert_lacks(&provider.last().text(), MAIL_SKILL);
    let gateways = || {
        let all = world.processes().into_iter();
        Vec::from_iter(all.filter(|(_, line)| line.contains("lnk-openclaw serve")))
    };
    let before = gateways();

    let listed = world.lnk("agent skill list").ok();
    assert_has(&listed, "run `lnk agent program add himalaya`");
    world.lnk_online("agent program add himalaya").ok();
    runs_it("cli:main", "exec");
    let request = provider.last().text();
    assert_has(&request, MAIL_SKILL);
    assert_lacks(&request, "lnk-skill-refresh");
    assert!(!before.is_empty() && gateways() == before);

    world.switch("hermes").ok();
    runs_it("cli:other", "terminal");
}

#[test]
#[ignore = "downloads from conda-forge; .ci/run runs it"]
fn on_real_harnesses_in_the_full_tier() {
    a_hidden_skill_is_offered_and_its_program_survives_a_switch(Tier::Native);
}

#[test]
#[ignore = "downloads from conda-forge; .ci/run --all runs it"]
fn on_real_harnesses_in_the_basic_tier() {
    a_hidden_skill_is_offered_and_its_program_survives_a_switch(Tier::Ubuntu);
}
