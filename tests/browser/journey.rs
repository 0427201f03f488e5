//! A scripted model runs an errand on each real harness, going by the pages that it is sent.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::json;

use super::site::Site;
use super::{BOOK, SIGN_IN, SIGNED_IN, TICKET, command, install_driver};
use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, read, write};

struct Stop {
    harness: &'static str,
    model: &'static str,
    shell: fn(&str) -> Answer,
    /// How its tools and skills that cannot work would show in a request.
    unusable: &'static [&'static str],
}

const ANTHROPIC: &str = "anthropic/claude-sonnet-5";
const OPENCLAW: Stop = Stop {
    harness: "openclaw",
    model: ANTHROPIC,
    shell: |command| Answer::Tool("exec", json!({"command": command, "yieldMs": 120_000})),
    unusable: &[
        "- web_search",
        "- dashboard",
        "- secrets",
        ">control-ui<",
        ">configure-channel<",
    ],
};
const HERMES: Stop = Stop {
    harness: "hermes",
    model: ANTHROPIC,
    shell: |command| Answer::Tool("terminal", json!({"command": command})),
    unusable: &["\nweb_search\n", "\nbrowser_navigate\n"],
};
const CLAUDE_CODE: Stop = Stop {
    harness: "claude-code",
    model: ANTHROPIC,
    shell: |command| Answer::Tool("Bash", json!({"command": command})),
    unusable: &["\nWebSearch\n"],
};
const NANOBOT: Stop = Stop {
    harness: "nanobot",
    model: ANTHROPIC,
    shell: |command| Answer::Tool("exec", json!({"command": command})),
    unusable: &["\nweb_search\n", "image-generation"],
};
const CODEX: Stop = Stop {
    harness: "codex",
    model: "openai/gpt-6-sol",
    shell: |command| {
        let input = json!({"cmd": command, "yield_time_ms": 30_000});
        let call = format!("text((await tools.exec_command({input})).output)");
        let script = format!("// @exec: {{\"yield_time_ms\": 60000}}\n{call}");
        Answer::Tool("functions/exec", script.into())
    },
    unusable: &["imagegen"],
};

#[test]
#[ignore = "needs Chromium and real harnesses; .ci/run --all runs it"]
fn an_errand_on_openclaw_and_hermes() {
    journey(&[OPENCLAW, HERMES], Tier::Native);
}

#[test]
#[ignore = "needs Chromium and real harnesses; .ci/run runs it"]
fn an_errand_on_the_other_three() {
    journey(&[CLAUDE_CODE, NANOBOT, CODEX], Tier::Ubuntu);
}

/// Each harness but the first finds the login of the one before, signs out, and does it all again.
fn journey(stops: &[Stop], tier: Tier) {
    let mut world = World::real(stops[0].harness, tier);
    let (provider, site) = (Provider::for_world(&mut world), Site::start());
    site.open_to(&world);
    install_driver(&world);
    write(world.path("Home/pass.txt"), "P123");
    world.lnk("agent start --model").arg(stops[0].model).ok();

    let open = format!("open {}", site.url);
    for (leg, stop) in stops.iter().enumerate() {
        if leg > 0 {
            world.install(stop.harness);
            world
                .switch(stop.harness)
                .arg("--model")
                .arg(stop.model)
                .ok();
            assert_has(&errand(&world, &provider, stop, &[&open]), SIGNED_IN);
            let sign_out = ["click 'Sign out' --accept"];
            assert_lacks(&errand(&world, &provider, stop, &sign_out), SIGNED_IN);
        }
        let steps = [&[open.as_str()], &SIGN_IN[..], &BOOK].concat();
        assert_has(
            &errand(&world, &provider, stop, &steps),
            "Downloads/ticket.txt",
        );
        let ticket = world.path("Home/Downloads/ticket.txt");
        assert_eq!(read(&ticket), TICKET);
        std::fs::remove_file(ticket).unwrap();

        let sent = provider.last().text();
        assert_has(&sent, "`link browser open URL`");
        stop.unusable.iter().for_each(|it| assert_lacks(&sent, it));
    }
}

/// One turn. Returns what the model got for its last step.
fn errand(world: &World, provider: &Provider, stop: &Stop, steps: &[&str]) -> String {
    let steps = Mutex::new(VecDeque::from_iter(steps.iter().map(ToString::to_string)));
    // Some harnesses hand a command's output over as JSON.
    let unescaped = |text: String| text.replace("\\\"", "\"");
    let shell = stop.shell;
    provider.answers_by(move |request| {
        let step = request
            .is_turns()
            .then(|| steps.lock().unwrap().pop_front())??;
        Some(shell(&command(&step, &unescaped(request.newest_text()))))
    });
    assert_has(&world.send("Run the errand.").ok(), "Noted.");
    let last = provider.last().newest_text();
    assert_has(&last, "Ferry");
    last
}
