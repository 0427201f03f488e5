//! Claude Code, Codex, nanobot and opencode, for real.

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::contract;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, files_holding, files_in, read, serve,
    write,
};
use crate::switch::skill;

pub struct Shipped {
    pub name: &'static str,
    pub model: &'static str,
    /// Paths in its home.
    pub memory: &'static str,
    skills: &'static str,
    /// A settings file, with a text that Link overrides, and the key that it then names.
    overridden: [&'static str; 3],
    /// How its model runs a command.
    pub shell: fn(&str) -> Answer,
    /// How its model calls the tool of [`oracle`].
    ask_oracle: fn() -> Vec<Answer>,
}

pub const CLAUDE_CODE: Shipped = Shipped {
    name: "claude-code",
    model: "anthropic/claude-sonnet-5",
    memory: "MEMORY.md",
    skills: ".claude/skills",
    overridden: [
        ".claude/settings.json",
        r#"{"sandbox": {"enabled": true}}"#,
        "sandbox.enabled",
    ],
    ask_oracle: || {
        vec![
            Answer::Tool("ToolSearch", json!({"query": "select:mcp__demo__ask"})),
            Answer::Tool("mcp__demo__ask", json!({})),
        ]
    },
    shell: |command| Answer::Tool("Bash", json!({"command": command})),
};

pub const CODEX: Shipped = Shipped {
    name: "codex",
    model: "openai/gpt-6-sol",
    memory: "MEMORY.md",
    skills: ".codex/skills",
    overridden: [".codex/config.toml", "web_search = 'live'", "web_search"],
    ask_oracle: || vec![in_codex("mcp__demo__ask", &json!({}))],
    shell: |command| in_codex("exec_command", &json!({"cmd": command})),
};

/// Codex offers its model one tool that runs JavaScript, and the others only inside that.
pub fn in_codex(tool: &str, input: &Value) -> Answer {
    let script = format!("text(await tools.{tool}({input}))");
    Answer::Tool("functions/exec", script.into())
}

pub const NANOBOT: Shipped = Shipped {
    name: "nanobot",
    model: "anthropic/claude-sonnet-5",
    memory: ".nanobot/workspace/memory/MEMORY.md",
    skills: ".nanobot/workspace/skills",
    overridden: [
        ".nanobot/config.json",
        r#"{"gateway": {"heartbeat": {"enabled": true}}}"#,
        "gateway.heartbeat.enabled",
    ],
    ask_oracle: || {
        vec![
            Answer::Tool("tool_search", json!({"query": "demo ask"})),
            Answer::Tool(
                "call_tool",
                json!({"name": "mcp_demo_ask", "arguments": {}}),
            ),
        ]
    },
    shell: |command| Answer::Tool("exec", json!({"command": command})),
};

pub const OPENCODE: Shipped = Shipped {
    name: "opencode",
    model: "anthropic/claude-sonnet-5",
    memory: "MEMORY.md",
    skills: "config/opencode/skills",
    overridden: [
        "config/opencode/opencode.json",
        r#"{"share": "auto"}"#,
        "share",
    ],
    ask_oracle: || vec![Answer::Tool("demo_ask", json!({}))],
    shell: |command| Answer::Tool("bash", json!({"command": command})),
};

/// An MCP server with one tool.
async fn oracle(Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    let result = match request["method"].as_str().unwrap() {
        _ if request["id"].is_null() => return Err(StatusCode::ACCEPTED),
        "initialize" => json!({
            "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "oracle", "version": "1"},
        }),
        "ping" => json!({}),
        "tools/list" => {
            json!({"tools": [{"name": "ask", "description": "Asks.", "inputSchema": {"type": "object"}}]})
        }
        "tools/call" => json!({"content": [{"type": "text", "text": "The oracle has spoken."}]}),
        _ => {
            let error = json!({"code": -32601, "message": "no such method"});
            return Ok(Json(
                json!({"jsonrpc": "2.0", "id": request["id"], "error": error}),
            ));
        }
    };
    Ok(Json(
        json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
    ))
}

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
        // Harnesses keep such a name from their commands, unless they are told not to.
        world.lnk("agent config set env.MY_TOKEN 1").ok();
        world
            .lnk("agent tool add demo --url")
            .arg(serve(Router::new().fallback(post(oracle))))
            .ok();
        let [file, text, key] = self.overridden;
        write(world.harness_path(file), text);
        let started = world.lnk("agent start --model").arg(self.model).output();
        let warnings = String::from_utf8_lossy(&started.stderr);
        assert!(started.status.success(), "{warnings}");
        assert_has(&warnings, &format!("Link overrides `{key}` in `{file}`"));
        let mut leftovers = files_holding(&world.harness_path(""), "echo is no real model");
        let is_database = |name: &str| name.contains(".sqlite") || name.contains("opencode.db");
        leftovers.retain(|file| !is_database(&file.to_string_lossy()));
        assert!(leftovers.is_empty(), "the dry turn left {leftovers:?}");
        let context = world.lnk("agent context").json();
        assert_eq!(context["memory_entries_seen"], 1);
        assert_eq!(context["skills"][0]["offered"], true);

        let memory = world.harness_path(self.memory);
        let install = r#"cd ~/.local/bin; echo 'touch "$1"' > mark; chmod +x mark"#;
        world.exec(install).ok();
        let remember = format!(
            "mkdir -p '{}' && echo '- The cat is Miso' >> '{}' && link schedule add tea --every 1d Tea && [ x$MY_TOKEN = x1 ] && mark made.txt",
            memory.parent().unwrap().display(),
            memory.display()
        );
        provider.will([(self.shell)(&remember)]);
        assert_eq!(
            world.send("I am flying to Oslo with my cat.").ok(),
            "Noted.\n"
        );
        assert_eq!(provider.requests().len(), 2);
        assert_eq!(provider.last().output_limit(), Some(64_000));
        assert!(
            world.path("Home/made.txt").exists(),
            "{}",
            provider.last().text()
        );
        assert_has(&world.lnk("agent schedule list").ok(), "tea");
        let copy = world.path(&format!("Memory/{}/MEMORY.md", self.name));
        crate::support::eventually("its memory is copied", || copy.exists());
        assert_eq!(read(&copy), "- The cat is Miso\n");

        world.lnk("agent memory add").arg("The car is red").ok();
        world.send("And now?").ok();
        for known in ["The car is red", "made.txt"] {
            assert_has(&provider.last().text(), known);
        }
        provider.will((self.ask_oracle)());
        world.send("Ask the oracle.").ok();
        assert_has(&provider.last().text(), "The oracle has spoken.");
        // More chats than stay open at once.
        for chat in ["a", "b", "c", "d"] {
            world.send_to(chat, "Another chat.").ok();
        }
        assert_has(&provider.last().text(), "The cat is Miso");
        world.lnk("agent memory forget Miso").ok();
        world.send_to("a", "Is there a cat?").ok();
        assert_lacks(&provider.last().text(), "Miso");
        assert_has(&provider.last().text(), "Another chat.");
        assert_eq!(provider.requests().len(), 9 + (self.ask_oracle)().len());

        write(
            world.harness_path(self.skills).join("sails/SKILL.md"),
            skill("sails", "Hoist them."),
        );
        world.install("fake");
        assert_lacks(&world.switch("fake").ok(), "not carried");
        assert_has(&read(world.path("Skills/sails/SKILL.md")), "Hoist them.");
        assert_eq!(files_in(&world.path("Home")), [world.path("Home/made.txt")]);
        assert_lacks(&world.logs(), "network:");
    }
}

#[test]
#[ignore = "installs nanobot; .ci/run runs it"]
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
#[ignore = "installs 650 MB; docs/harnesses.md has the command"]
fn journey_opencode() {
    contract::holds_for(
        World::real(OPENCODE.name, Tier::Native),
        "openrouter/vendor/model",
    );
    OPENCODE.works_quietly(Tier::Docker);
}

#[test]
#[ignore = "installs 650 MB; docs/harnesses.md has the command"]
fn journey_opencode_leaves_the_agents_settings_alone_and_downloads_nothing() {
    let mut world = World::real(OPENCODE.name, Tier::Docker);
    let provider = Provider::for_world(&mut world);
    write(world.path("Home/charts.txt"), "The reef is at Skarv.");
    world.lnk("agent start --model").arg(OPENCODE.model).ok();
    write(
        world.path("Skills/knots/SKILL.md"),
        skill("knots", "Tie them."),
    );
    let probe = "git config user.email; curl -s -o /dev/null -w 'status %{http_code}' 127.0.0.1:$LNK_PORT/session";
    provider.will([
        (OPENCODE.shell)(probe),
        Answer::Tool("grep", json!({"pattern": "reef"})),
    ]);
    world.send("Look around.").ok();
    for wanted in ["main@link.invalid", "status 401", "Skarv", "knots/SKILL.md"] {
        assert_has(&provider.last().text(), wanted);
    }
    world.lnk("agent stop").ok();
    for shared in [".config", "share", "state"] {
        assert!(!world.path("Local").join(shared).join("opencode").exists());
    }
    assert_lacks(&world.logs(), "network:");
}
