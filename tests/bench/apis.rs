//! OpenClaw's later turns on each API, with a model that its catalog lacks.

use std::thread::sleep;
use std::time::Duration;

use link_plugin::manifest::Dialect;
use serde_json::{Value, json};

use super::bare::Bare;
use super::{Row, Samples, seconds};
use crate::support::provider::KEY;
use crate::support::{Tier, World, ollama, read, write};
use crate::translation::{APIS, Providers};

const TURNS: usize = 15;

fn later_turns(send: impl Fn(&str)) -> Samples {
    let turn = |number| {
        let took = seconds(|| send(&format!("Turn {number}.")));
        // What a harness does after a turn is not to be charged to the next.
        sleep(Duration::from_secs(1));
        took
    };
    Samples(Vec::from_iter((0..=TURNS).map(turn)).split_off(1))
}

pub fn measure() -> Vec<Row> {
    let mut world = World::real("openclaw", Tier::Native);
    let _providers = Providers::for_world(&mut world);
    let (bare, ollama) = (
        Bare::new("openclaw", &world.install("openclaw")),
        ollama::start(),
    );
    let file = bare.world.home().join(".openclaw/openclaw.json");
    let mut settings: Value = serde_json::from_str(&read(&file)).unwrap();
    let row = |api| {
        let (hosted, v1) = (&bare.provider.url, format!("{}/v1", bare.provider.url));
        let (provider, id, name, url) = match api {
            Dialect::AnthropicMessages => (
                "anthropic",
                "claude-sonnet-4-6",
                "anthropic-messages",
                hosted,
            ),
            Dialect::OpenaiResponses => ("openai", "gpt-5.2", "openai-responses", &v1),
            Dialect::OpenaiChat => ("openrouter", "vendor/model", "openai-completions", &v1),
            Dialect::Ollama => ("ollama", "qwen3", "ollama", &ollama.url),
        };
        let model = format!("{provider}/{id}");
        settings["agents"]["defaults"]["model"]["primary"] = model.as_str().into();
        settings["models"]["providers"] = json!({provider: {
            "baseUrl": url, "apiKey": KEY, "api": name, "agentRuntime": {"id": "openclaw"},
            "models": [{"id": id, "name": id, "contextWindow": 200_000, "params": {"num_ctx": 200_000}}],
        }});
        write(&file, settings.to_string());
        let calls = || bare.provider.counted()[1] + ollama.counted()[1];
        let (chat, before) = (bare.launch(), calls());
        let theirs = later_turns(|text| chat.send(text));
        bare.stop(chat);
        assert!(
            calls() >= before + TURNS as u64,
            "the turns reached the model"
        );

        let model = model.trim_start_matches("ollama/");
        world.lnk("agent start --model").arg(model).ok();
        let ours = later_turns(|text| drop(world.send_to(provider, text).ok()));
        world.lnk("agent stop").ok();
        Row::new(
            format!("openclaw: later turns on {api}, with `{model}`"),
            "s",
            ours,
            theirs,
        )
    };
    APIS.map(row).into()
}
