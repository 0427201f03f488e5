//! The same on the real harnesses, each by its own tools.

use serde_json::{Value, json};

use super::Scene;
use crate::acp::shipped::in_codex;
use crate::support::{Answer, Tier, World, assert_has, eventually, write};

const MODEL: &str = "anthropic/claude-sonnet-5";
const REQUEST: &str = "Have a helper do it.";
const TASK: &str = "Count the hives in the orchard";
const FINDING: &str = "I counted 7 hives";
const BAKE: &str = "until test -e baked; do sleep 0.2; done; echo golden-$((6 * 7))";
const QUESTION: &str = "Which colour?";

impl Scene {
    fn real(harness: &str, model: &str) -> Self {
        let scene = Self::start(World::real(harness, Tier::Native), model);
        // A sub-agent knows its task but not the chat, and answers when the test lets it.
        scene.provider.answers_by(|request| {
            let text = request.text();
            (text.contains(TASK) && !text.contains(REQUEST))
                .then(|| Answer::Stalled(FINDING.into()))
        });
        scene
    }

    fn wait_for_sub_agents(&self, number: usize) {
        eventually("a sub-agent calls the model", || {
            let texts = self.provider.requests().into_iter().map(|it| it.text());
            texts
                .filter(|it| it.contains(TASK) && !it.contains(REQUEST))
                .count()
                >= number
        });
    }

    /// `calls` begin a sub-agent and end the turn, which is answered with `meanwhile`.
    fn delegates<const N: usize>(&self, calls: [Answer; N], meanwhile: &str, report: &str) {
        self.provider.will(calls);
        self.exchange(REQUEST, meanwhile);
        assert_has(&self.status(), TASK);
        self.provider.will([report.into()]);
        self.provider.release();
        self.hears(report);
        assert_has(&self.provider.last().newest_text(), FINDING);
        self.wait_until_idle();
        assert_eq!(self.times_heard(report), 1);
    }

    /// For a harness whose turn lasts as long as its sub-agent.
    fn delegates_within_turn<const N: usize>(&self, calls: [Answer; N]) {
        self.provider.will(calls);
        self.phone.say(REQUEST);
        self.wait_for_sub_agents(1);
        self.provider.will(["There are seven.".into()]);
        self.provider.release();
        self.hears("There are seven.");
        assert_has(&self.provider.last().text(), FINDING);
    }

    /// One command reports, and another is stopped.
    fn runs_commands(&self, in_background: fn(&str) -> Answer) {
        self.provider
            .will([in_background(BAKE), "It is in the oven.".into()]);
        self.exchange("Bake.", "It is in the oven.");
        eventually("the command is listed", || {
            self.status().contains("In the background")
        });
        self.provider.will(["It is baked.".into()]);
        self.let_finish("baked");
        self.hears("It is baked.");
        self.wait_until_idle();

        let is_running = || {
            self.world
                .processes()
                .iter()
                .any(|(_, it)| it.contains("sleep 987"))
        };
        self.provider.will([
            in_background("sleep 987; touch risen"),
            "It is rising.".into(),
        ]);
        self.exchange("Let it rise.", "It is rising.");
        eventually("it runs", || {
            is_running() && self.status().contains("In the background")
        });
        self.exchange("/stop", "1 background task");
        eventually("the command has ended", || !is_running());
        assert!(!self.world.path("Home/risen").exists());
        self.wait_until_idle();
        assert_eq!(
            (
                self.times_heard("It is baked."),
                self.times_heard("cut off")
            ),
            (1, 0)
        );
    }

    fn asks(&self, call: &Answer) {
        for (reply, given) in [("2", "Blue"), ("Mossy green", "Mossy green")] {
            self.provider
                .will([call.clone(), Answer::Text(format!("{given} it is."))]);
            self.exchange("Paint the shed.", QUESTION);
            self.exchange(reply, &format!("{given} it is."));
            assert_has(&self.provider.last().newest_text(), given);
        }
    }

    fn sends_files(&self) {
        for (name, line) in [("a.txt", "MEDIA:a.txt"), ("b.txt", "**SEND-FILE:** b.txt")] {
            write(self.world.path("Home").join(name), name);
            self.provider
                .will([Answer::Text(format!("Here it is.\n{line}"))]);
            self.phone.say("Send it.");
            self.gets_file(name);
            assert_eq!(self.times_heard(line), 0);
        }
    }

    fn gets_file(&self, name: &str) {
        let file = Some((name.to_owned(), name.as_bytes().to_vec()));
        eventually("the file arrives", || {
            self.phone.sent().iter().any(|it| it.file == file)
        });
    }

    /// `shell` is the name of its tool for commands.
    fn keeps_quiet_and_knows_the_briefing(&self, shell: &str) {
        let Self {
            world,
            provider,
            phone,
        } = self;
        self.wait_until_idle();
        world.lnk("agent schedule add news --every 24h Brief.").ok();
        let sent = phone.sent().len();
        provider.will([
            says_and_calls("Let me check.", shell),
            "NOTHING_TO_REPORT".into(),
        ]);
        world.lnk("agent schedule run news").ok();
        assert_has(&provider.last().text(), "Let me check.");
        for word in ["HEARTBEAT_OK", "NO_REPLY"] {
            // However often a harness asks again.
            provider.answers_by(move |_| Some(word.into()));
            world.lnk("agent schedule run news").ok();
        }
        provider.answers_by(|_| None);
        provider.will(["First rain, then a swarm.".into()]);
        world.lnk("agent schedule run news").ok();
        self.hears("then a swarm");
        assert_eq!(phone.sent().len(), sent + 1);
        self.exchange("more on point 2", "Noted.");
        assert_has(&provider.last().newest_text(), "then a swarm");
    }
}

/// One answer of the Messages API, with both a text and a command.
fn says_and_calls(text: &str, shell: &str) -> Answer {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let call = json!({"type": "tool_use", "id": "toolu_check", "name": shell, "input": {}});
    let input = json!({"command": "true"}).to_string();
    let events = [
        json!({"type": "message_start", "message": {"id": "msg_check", "type": "message", "role": "assistant", "model": "claude-sonnet-5", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": call}),
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": input}}),
        json!({"type": "content_block_stop", "index": 1}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let event = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    Answer::Raw(
        200,
        vec![("content-type", "text/event-stream")],
        events.iter().map(event).collect(),
    )
}

/// As OpenClaw and Claude Code take them.
fn questions() -> Value {
    let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": "A paint."}));
    json!([{"header": "Colour", "question": QUESTION, "options": options, "multiSelect": false}])
}

#[test]
#[ignore = "takes a minute; .ci/run --all runs it"]
fn on_openclaw() {
    let scene = Scene::real("openclaw", MODEL);
    let call = |id: &str, args: Value| Answer::Tool("tool_call", json!({"id": id, "args": args}));
    let spawn = || call("sessions_spawn", json!({"task": TASK}));
    scene.delegates(
        [spawn(), "I am on it.".into()],
        "I am on it.",
        "There are seven.",
    );
    let pause = Answer::Tool("sessions_yield", json!({}));
    scene.delegates(
        [spawn(), pause],
        "working on this in the background",
        "Seven again.",
    );
    scene.provider.will([spawn(), "Once more.".into()]);
    scene.exchange(REQUEST, "Once more.");
    scene.wait_for_sub_agents(3);
    scene.exchange("/stop", "1 background task");
    scene.runs_commands(|it| Answer::Tool("exec", json!({"command": it, "background": true})));
    let mut questions = questions();
    questions[0]["id"] = "colour".into();
    scene.asks(&call("ask_user", json!({"questions": questions})));
    scene.sends_files();
    let outside = scene.world.harness_path(".openclaw/workspace/c.txt");
    write(&outside, "c.txt");
    scene
        .provider
        .will([Answer::Text(format!("MEDIA:{}", outside.display()))]);
    scene.phone.say("And that.");
    scene.gets_file("c.txt");
    scene.assert_all_charged_to_chat();
    scene.keeps_quiet_and_knows_the_briefing("exec");
}

#[test]
#[ignore = "takes twenty seconds; .ci/run runs it"]
fn on_hermes() {
    let scene = Scene::real("hermes", MODEL);
    let delegate = || Answer::Tool("delegate_task", json!({"goal": TASK}));
    scene.delegates(
        [delegate(), "I am on it.".into()],
        "I am on it.",
        "There are seven.",
    );
    scene.provider.will([delegate(), "Once more.".into()]);
    scene.exchange(REQUEST, "Once more.");
    scene.wait_for_sub_agents(2);
    scene.exchange("/stop", "1 background task");
    scene.wait_until_idle();
    scene.runs_commands(|it| {
        Answer::Tool(
            "terminal",
            json!({"command": it, "background": true, "notify_on_complete": true}),
        )
    });
    scene.provider.wait_for("golden-42");
    scene.assert_all_charged_to_chat();
    scene.asks(&Answer::Tool(
        "clarify",
        json!({"question": QUESTION, "choices": ["Red", "Blue"]}),
    ));
    scene.sends_files();
    scene.keeps_quiet_and_knows_the_briefing("terminal");
}

#[test]
#[ignore = "installs Claude Code; .ci/run runs it"]
fn on_claude_code() {
    let scene = Scene::real("claude-code", MODEL);
    let task = json!({"description": "Count", "prompt": TASK, "run_in_background": false});
    scene.delegates_within_turn([Answer::Tool("Agent", task)]);
    scene.runs_commands(|it| {
        Answer::Tool("Bash", json!({"command": it, "run_in_background": true}))
    });
    let monitor =
        json!({"command": "sleep 987", "description": "The dough", "timeout_ms": 600_000});
    scene.provider.will([
        Answer::Tool("ToolSearch", json!({"query": "select:Monitor"})),
        Answer::Tool("Monitor", monitor),
        "I am watching.".into(),
    ]);
    scene.exchange("Watch it.", "I am watching.");
    scene.exchange("/stop", "1 background task");
    scene.wait_until_idle();
    scene.asks(&Answer::Tool(
        "AskUserQuestion",
        json!({"questions": questions()}),
    ));
    scene.assert_all_charged_to_chat();
}

#[test]
#[ignore = "installs Codex; .ci/run runs it"]
fn on_codex() {
    let scene = Scene::real("codex", "openai/gpt-6-sol");
    scene.runs_commands(|it| in_codex("exec_command", &json!({"cmd": it, "yield_time_ms": 250})));
    scene.assert_all_charged_to_chat();
}

#[test]
#[ignore = "installs nanobot; .ci/run runs it"]
fn on_nanobot() {
    let scene = Scene::real("nanobot", MODEL);
    let task = json!({"action": "create", "task": TASK});
    scene.delegates_within_turn([Answer::Tool("subagent", task)]);
    scene.runs_commands(|it| Answer::Tool("exec", json!({"command": it, "yield_time_ms": 100})));
    write(scene.world.path("Home/a.txt"), "a.txt");
    let message = json!({"content": "Here it is.", "media": [scene.world.path("Home/a.txt")]});
    scene.provider.will([Answer::Tool("message", message)]);
    scene.exchange("Send it.", "Here it is.");
    scene.gets_file("a.txt");
    scene.assert_all_charged_to_chat();
}
