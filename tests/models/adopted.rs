//! Taking over the model that a stray runs on, and its key.

use serde_json::json;

use crate::support::provider::KEY;
use crate::support::{Provider, World, assert_has, assert_lacks, files_holding, write};

#[test]
fn a_strays_model_and_key_are_taken_with_a_yes_and_go_to_the_strays_address() {
    let (world, provider) = (World::fake(), Provider::start());
    let put = |name: &str, text: String| write(world.home().join(name), text);
    let settings = json!({
        "agents": {"defaults": {"model": {"primary": "google/gemini-3.8-flash"}}},
        "models": {"providers": {"google": {"baseUrl": provider.url}}},
    });
    let profiles = json!({"profiles": {"google:default": {"type": "api_key", "provider": "google", "key": KEY}}});
    put(".openclaw/openclaw.json", settings.to_string());
    put(
        ".openclaw/agents/main/agent/auth-profiles.json",
        profiles.to_string(),
    );
    put(".openclaw/workspace/SOUL.md", "Be brief.".into());
    put(
        ".hermes/config.yaml",
        "model:\n  provider: deepseek\n  default: deepseek-v4-pro\n".into(),
    );
    put(
        ".hermes/.env",
        format!(
            "DEEPSEEK_API_KEY={KEY}\r\nDEEPSEEK_BASE_URL={}\r\n",
            provider.url
        ),
    );
    put(".hermes/memories/MEMORY.md", "The dog is Rex".into());

    let unasked = world.lnk("agent harness adopt --harness openclaw").ok();
    assert_has(&unasked, "its model, google/gemini-3.8-flash");
    assert!(files_holding(&world.home().join(".config"), KEY).is_empty());
    assert!(provider.probes().is_empty());

    for (harness, id) in [
        ("openclaw", "gemini-3.8-flash"),
        ("hermes", "deepseek-v4-pro"),
    ] {
        world.lnk("agent config set model echo").ok();
        assert_lacks(
            &world
                .lnk("agent harness adopt --yes --harness")
                .arg(harness)
                .ok(),
            KEY,
        );
        world.lnk("agent start").ok();
        world.send("hi").ok();
        assert_eq!(provider.last().body["model"], id);
    }
    assert!(files_holding(&world.home().join("Link"), KEY).is_empty());
    let again = world
        .lnk("agent harness adopt --yes --harness openclaw")
        .ok();
    assert_has(&again, "has a model already");
}
