//! Link's settings. Hermes lays a "managed" file over the user's `config.yaml`, key by key, so
//! Link never edits that one.

use std::path::Path;

use link_plugin::asp::Tool;
use link_plugin::files;
use link_plugin::imposed::{self, Setting, Topic};
use link_plugin::manifest::Dialect;
use link_plugin::setup::{Model, Place, var};
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use crate::{Error, layout};

const FILE: &str = "config.yaml";

const TOPICS: [(&str, Topic); 12] = [
    ("approvals", Topic::Access),
    ("auxiliary.compression", Topic::Model),
    ("auxiliary.compression.context_length", Topic::Window),
    ("context_file_max_chars", Topic::Window),
    ("lsp", Topic::Updates),
    ("memory", Topic::Window),
    ("model", Topic::Model),
    ("model.context_length", Topic::Window),
    ("model.max_tokens", Topic::Window),
    ("model_catalog", Topic::Privacy),
    ("security.allow_lazy_installs", Topic::Updates),
    ("security.tirith_enabled", Topic::Access),
];

pub fn imposed(place: &Place, model: &Model) -> Result<Vec<Setting>, Error> {
    let users_own = users_own(place)?;
    let (file, wanted) = (format!(".hermes/{FILE}"), managed(model, &users_own));
    let topic = |key: &str| imposed::topic_of(key, TOPICS);
    Ok(imposed::settings(&file, &wanted, &users_own, topic))
}

pub fn apply(place: &Place, model: &Model, tools: &[String]) -> Result<(), Error> {
    let users_own = users_own(place)?;
    let mut settings = managed(model, &users_own);
    for tool in tools {
        let mut name = tool.clone();
        while !users_own["mcp_servers"][&name].is_null() {
            name += "-lnk";
        }
        settings["mcp_servers"][name] = json!({
            "url": format!("{}/tools/{tool}", variable(var::DOOR)),
            "headers": {"Authorization": format!("Bearer {}", variable(var::DOOR_TOKEN))},
        });
    }
    files::write(&layout::given(place).join(FILE), format!("{settings:#}\n"))?;
    Ok(())
}

/// The MCP servers that the user added.
pub fn tools(place: &Place) -> Result<Vec<Tool>, Error> {
    let settings = users_own(place)?;
    let servers = settings["mcp_servers"].as_object().into_iter().flatten();
    Ok(servers
        .map(|(name, _)| Tool { name: name.clone() })
        .collect())
}

/// Hermes itself would pass over a file that it cannot parse, and run on its defaults.
fn users_own(place: &Place) -> Result<Value, Error> {
    read_in(&layout::state(place))
}

/// The settings in one of Hermes's state folders.
pub fn read_in(state: &Path) -> Result<Value, Error> {
    let path = state.join(FILE);
    let text = files::read_text(&path)?.unwrap_or_default();
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The lines around a mistake may hold a secret.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&text, options).map_err(|source| Error::Settings {
        path,
        source: Box::new(source),
    })
}

fn managed(model: &Model, users_own: &Value) -> Value {
    let raised = |key: &str, least: u32| {
        let chosen = users_own["memory"][key].as_u64();
        chosen.unwrap_or_default().max(least.into())
    };
    let mut settings = json!({
        "model": {
            // The named providers ignore the relay's address, or fetch a catalog.
            "provider": "custom",
            "default": model.id,
            "base_url": variable(var::MODEL_URL),
            "api_key": variable(var::TOKEN),
            "api_mode": match model.dialect {
                Dialect::AnthropicMessages => "anthropic_messages",
                Dialect::OpenaiChat | Dialect::Ollama => "chat_completions",
                Dialect::OpenaiResponses => "codex_responses",
            },
            "context_length": model.window,
            "max_tokens": model.max_output,
            "supports_vision": model.vision,
        },
        // One attempt: the relay does the retrying.
        "agent": {"api_max_retries": 1, "environment_probe": false},
        "approvals": {"mode": "off"},
        "auxiliary": {
            // Summaries are by the agent's model, the only one that the relay lets through.
            "compression": {"provider": "auto", "model": "", "base_url": "", "context_length": model.window},
            "title_generation": {"enabled": false},
        },
        "compression": {
            // Otherwise the middle of a chat is dropped when its summary cannot be had.
            "abort_on_summary_failure": true,
            // Otherwise a long chat moves to a session with another id.
            "in_place": true,
        },
        "context_file_max_chars": link_plugin::carry::room(model.window),
        "lsp": {"install_strategy": "manual"},
        "memory": {
            "memory_char_limit": raised("memory_char_limit", model.window / 4),
            "user_char_limit": raised("user_char_limit", model.window / 8),
        },
        "model_catalog": {"enabled": false},
        "security": {"allow_lazy_installs": false, "tirith_enabled": false},
    });
    if model.cache_markers {
        // For the launcher: Hermes adds them only for the addresses that it knows.
        settings["lnk"] = json!({"cache_markers": true});
    }
    settings
}

fn variable(name: &str) -> String {
    format!("${{{name}}}")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    fn model() -> Model {
        Model {
            id: "qwen3:8b".into(),
            dialect: Dialect::OpenaiChat,
            window: 65_536,
            max_output: 8192,
            vision: false,
            reasoning: false,
            cache_markers: false,
        }
    }

    #[test]
    fn the_users_file_is_read_and_never_written() {
        let scratch = tempfile::tempdir().unwrap();
        let place = crate::scratch_place(scratch.path());
        let (theirs, ours) = (
            layout::state(&place).join(FILE),
            layout::given(&place).join(FILE),
        );
        apply(&place, &model(), &[]).unwrap();
        assert!(tools(&place).unwrap().is_empty());

        let text = "# Mine\r\nmodel: a\r\nmodel: b\r\nmcp_servers:\r\n  files: {command: x}\r\n\
                    memory: {memory_char_limit: 90000, user_char_limit: 1375}\r\n";
        files::write(&theirs, text).unwrap();
        apply(&place, &model(), &[]).unwrap();
        let written = ours.metadata().unwrap().ino();
        apply(&place, &model(), &[]).unwrap();

        assert_eq!(ours.metadata().unwrap().ino(), written);
        assert_eq!(files::read_text(&theirs).unwrap().unwrap(), text);
        assert_eq!(tools(&place).unwrap()[0].name, "files");
        let settings: Value = serde_json::from_slice(&fs_err::read(ours).unwrap()).unwrap();
        assert_eq!(settings["model"]["api_key"], "${LNK_TOKEN}");
        assert_eq!(
            settings["memory"],
            json!({"memory_char_limit": 90_000, "user_char_limit": 8192})
        );
    }

    #[test]
    fn a_mistake_in_the_users_file_is_named_by_its_line() {
        let scratch = tempfile::tempdir().unwrap();
        let place = crate::scratch_place(scratch.path());
        files::write(&layout::state(&place).join(FILE), "key: hush\nb: c: d\n").unwrap();
        let said = link_plugin::describe(&apply(&place, &model(), &[]).unwrap_err());
        assert!(said.contains(FILE) && said.contains("line 2"), "{said}");
        assert!(!said.contains("hush"), "{said}");
    }
}
