//! The model that an OpenClaw outside Link runs on, and where it keeps that model's key.

use std::path::Path;

use link_plugin::files;
use link_plugin::stray::StrayModel;
use serde_json::Value;

use crate::guard;

pub fn read(folder: &Path, settings: &Value) -> Option<StrayModel> {
    let chosen = &settings["agents"]["defaults"]["model"];
    let (provider, id) = chosen["primary"]
        .as_str()
        .or(chosen.as_str())?
        .split_once('/')?;
    let entry = &settings["models"]["providers"][provider];
    let text = |value: &Value| value.as_str().map(String::from);
    let env = [&settings["env"], &settings["env"]["vars"]];
    let variables = env.into_iter().filter_map(Value::as_object).flatten();
    Some(StrayModel {
        provider: provider.into(),
        id: id.into(),
        url: text(&entry["baseUrl"]),
        key: text(&entry["apiKey"]).or_else(|| stored_key(folder, provider)),
        variables: variables
            .filter_map(|(name, value)| Some((name.clone(), text(value)?)))
            .collect(),
    })
}

/// From its main agent's auth profiles, which are in a database, or were in a file.
fn stored_key(folder: &Path, provider: &str) -> Option<String> {
    let agent = folder.join("agents/main/agent");
    let in_file = files::read_text(&agent.join("auth-profiles.json")).ok()?;
    let mut stores = stores_in(&agent.join("openclaw-agent.sqlite")).unwrap_or_default();
    stores.extend(in_file);
    stores.iter().find_map(|store| {
        let store: Value = serde_json::from_str(store).ok()?;
        let mut profiles = store["profiles"].as_object()?.values();
        let profile = profiles.find(|it| it["provider"] == provider && it["type"] == "api_key")?;
        profile["key"].as_str().map(String::from)
    })
}

fn stores_in(database: &Path) -> rusqlite::Result<Vec<String>> {
    guard::open_unwritable(database)?
        .prepare("SELECT store_json FROM auth_profile_store")?
        .query_map([], |row| row.get(0))?
        .collect()
}
