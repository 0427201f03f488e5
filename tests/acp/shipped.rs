//! Claude Code, Codex and nanobot, for real.

use serde_json::json;

use crate::contract;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, files_holding, files_in, read, write,
};
use crate::switch::skill;

pub struct Shipped {
    pub name: &'static str,
    pub model: &'static str,
    /// Paths in its home.
    pub memory: &'static str,
    skills: &'static str,
    /// How its model runs a command.
    shell: fn(&str) -> Answer,
}

pub const CLAUDE_CODE: Shipped = Shipped {
    name: "claude-code",
    model: "anthropic/claude-sonnet-5",
    memory: "MEMORY.md",
    skills: ".claude/skills",
    shell: |command| Answer::Tool("Bash", json!({"command": command})),
};

pub const CODEX: Shipped = Shipped {
    name: "codex",
    model: "openai/gpt-6-sol",
    memory: "MEMORY.md",
    skills: ".codex/skills",
    shell: |command| Answer::Tool("exec_command", json!({"cmd": command})),
};

pub const NANOBOT: Shipped = Shipped {
    name: "nanobot",
    model: "anthropic/claude-sonnet-5",
    memory: ".nanobot/workspace/memory/MEMORY.md",
    skills: ".nanobot/workspace/skills",
    shell: |command| Answer::Tool("exec", json!({"command": command})),
};

impl Shipped {
    /// What the contract does not show: its tools, its own state, and that it does nothing unasked.
    fn works_quietly(&self, tier: Tier) {
        let mut world = World::real(self.name, tier);
        let provider = Provider::for_world(&mut world);
        write(
            world.path("Skills/knots/SKILL.md"),
            skill("knots", "Tie them."),
        );
        world.lnk("agent memory add").arg("The dog is Rex").ok();
        world.lnk("agent start --model").arg(self.model).ok();
        let mut leftovers = files_holding(&world.harness_path(""), "echo is no real model");
        leftovers.retain(|file| !file.to_string_lossy().contains(".sqlite"));
        assert!(leftovers.is_empty(), "the dry turn left {leftovers:?}");
        let context = world.lnk("agent context").json();
        assert_eq!(context["memory_entries_seen"], 1);
        assert_eq!(context["skills"][0]["offered"], true);

        let memory = world.harness_path(self.memory);
        let remember = format!(
            "mkdir -p '{}' && echo '- The cat is Miso' >> '{}' && echo $((6*7))done > made.txt",
            memory.parent().unwrap().display(),
            memory.display()
        );
        provider.will([(self.shell)(&remember)]);
        assert_eq!(
            world.send("I am flying to Oslo with my cat.").ok(),
            "Noted.\n"
        );
        assert_eq!(provider.requests().len(), 2);
        assert_eq!(
            read(world.path("Home/made.txt")),
            "42done\n",
            "{}",
            provider.last().text()
        );
        let copy = world.path(&format!("Memory/{}/MEMORY.md", self.name));
        crate::support::eventually("its memory is copied", || copy.exists());
        assert_eq!(read(&copy), "- The cat is Miso\n");

        world.lnk("agent memory add").arg("The car is red").ok();
        world.send("And now?").ok();
        for known in ["The car is red", "made.txt"] {
            assert_has(&provider.last().text(), known);
        }
        // More chats than stay open at once.
        for chat in ["a", "b", "c", "d"] {
            world.send_to(chat, "Another chat.").ok();
        }
        assert_has(&provider.last().text(), "The cat is Miso");
        world.lnk("agent memory forget Miso").ok();
        world.send_to("a", "Is there a cat?").ok();
        assert_lacks(&provider.last().text(), "Miso");
        assert_has(&provider.last().text(), "Another chat.");
        assert_eq!(provider.requests().len(), 8);

        write(
            world.harness_path(self.skills).join("sails/SKILL.md"),
            skill("sails", "Hoist them."),
        );
        world.install("fake");
        assert_lacks(&world.switch("fake").ok(), "not carried");
        assert_has(&read(world.path("Skills/sails/SKILL.md")), "Hoist them.");
        assert_eq!(files_in(&world.path("Home")), [world.path("Home/made.txt")]);
        println!("{}", world.logs());
        assert_lacks(&world.logs(), "network:");
    }
}

#[test]
fn journey_nanobot_keeps_the_contract() {
    contract::holds_for(
        World::real(NANOBOT.name, Tier::Native),
        "openrouter/vendor/model",
    );
}

#[test]
#[ignore = "takes a minute; docs/harnesses.md has the command"]
fn journey_nanobot_in_the_basic_tier() {
    NANOBOT.works_quietly(Tier::Docker);
    contract::holds_for(World::real(NANOBOT.name, Tier::Ubuntu), "openai/gpt-6-sol");
}

#[test]
#[ignore = "installs 550 MB; docs/harnesses.md has the command"]
fn journey_claude_code() {
    contract::holds_for(
        World::real(CLAUDE_CODE.name, Tier::Native),
        CLAUDE_CODE.model,
    );
    CLAUDE_CODE.works_quietly(Tier::Docker);
}

#[test]
#[ignore = "installs 600 MB; docs/harnesses.md has the command"]
fn journey_codex() {
    contract::holds_for(World::real(CODEX.name, Tier::Native), CODEX.model);
    CODEX.works_quietly(Tier::Docker);
}

#[test]
fn a_model_that_the_harness_cannot_call_is_refused_before_anything_changes() {
    let mut world = World::fake();
    Provider::for_world(&mut world);
    world
        .lnk("agent start --model openrouter/vendor/model")
        .ok();
    let settings = read(world.path("agent.toml"));
    assert_has(
        &world.switch("codex").fails(),
        "it works with openai/…, echo",
    );
    let refused = world
        .switch("claude-code")
        .arg("--model=openai/gpt-6-sol")
        .fails();
    assert_has(&refused, "it works with anthropic/…, echo");
    assert_eq!(read(world.path("agent.toml")), settings);
    assert_eq!(world.send("hi").ok(), "Noted.\n");
}
