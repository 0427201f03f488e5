//! Link's keys in `openclaw.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use link_plugin::imposed::{self, Setting, Topic, leaves};
use link_plugin::setup::{Model, Place, var};
use link_plugin::{files, skills};
use serde_json::{Value, json};

use crate::jsonc::Jsonc;
use crate::{Error, program, provider, refresh};

/// Tools whose job Link does, or that need what the sandbox does not have.
const DENIED_TOOLS: [&str; 9] = [
    "cron", "gateway", "message", "openclaw", "computer", "nodes", "browser", "canvas", "tts",
];
const FILE: &str = ".openclaw/openclaw.json";
const TOPICS: [(&str, Topic); 18] = [
    ("agents.defaults.bootstrapMaxChars", Topic::Window),
    ("agents.defaults.bootstrapTotalMaxChars", Topic::Window),
    ("agents.defaults.cwd", Topic::Access),
    ("agents.defaults.heartbeat", Topic::Schedules),
    ("agents.defaults.model", Topic::Model),
    ("agents.defaults.utilityModel", Topic::Model),
    ("browser", Topic::Web),
    ("channels", Topic::Chats),
    ("cron", Topic::Schedules),
    ("memory", Topic::Memory),
    ("models.catalogRefresh", Topic::Privacy),
    ("models.providers", Topic::Model),
    ("telemetry", Topic::Privacy),
    ("tools.deny", Topic::Tools),
    ("tools.deny.browser", Topic::Web),
    ("tools.deny.cron", Topic::Schedules),
    ("tools.deny.message", Topic::Chats),
    ("update", Topic::Updates),
];
const PLUGINS: [&str; 3] = ["memory-core", "web-readability", "document-extract"];
/// Providers that OpenClaw serves through a plugin of the same name.
const BUILT_IN_PROVIDERS: [&str; 4] = ["anthropic", "ollama", "openai", "openrouter"];
const SKILL_FOLDERS: [&str; 3] = ["skills", "load", "extraDirs"];
/// In the home. It is listed last, so that a mended skill takes the place of its original.
const MENDED_SKILLS: &str = ".lnk/mended-skills";

/// The providers that Link added, each with the user's entry of that name that it stands in for.
type AddedProviders = BTreeMap<String, Option<Value>>;

pub struct Settings {
    path: PathBuf,
    providers: PathBuf,
    skills_folder: PathBuf,
    mended_skills: PathBuf,
    release: PathBuf,
}

impl Settings {
    pub fn new(place: &Place) -> Self {
        let state = program::state_folder(place);
        Self {
            path: place.home.join(FILE),
            mended_skills: place.home.join(MENDED_SKILLS),
            providers: state.join(".lnk-providers.json"),
            skills_folder: place.records().join("openclaw-skills-folder"),
            release: place.release.clone(),
        }
    }

    pub fn apply(&self, model: &Model) -> Result<(), Error> {
        let settings = self.read()?;
        leaves(&required(model), &mut Vec::new(), &mut |path, value| {
            settings.set(path, value)
        });
        leaves(&defaults(), &mut Vec::new(), &mut |path, value| {
            if settings.get(path).is_none() {
                settings.set(path, value);
            }
        });
        settings.update_list(&["tools", "deny"], &DENIED_TOOLS, &[]);
        settings.update_list(&["plugins", "allow"], &PLUGINS, &[]);
        settings.update_list(&SKILL_FOLDERS, &[&format!("~/{}", refresh::FOLDER)], &[]);

        settings.update_list(
            &["tools", "exec", "pathPrepend"],
            &[&variable(var::COMMANDS)],
            &[],
        );

        allow_secrets(&settings);
        crate::unusable::remove_tools(&settings);

        let id = model.provider();
        let recorded = files::read(&self.providers)?.unwrap_or_default();
        let mut added: AddedProviders = serde_json::from_slice(&recorded).unwrap_or_default();
        added
            .entry(id.into())
            .or_insert_with(|| settings.get(&provider_path(id)));
        // Recorded before it is written, and forgotten after it is removed, in case of a kill.
        let both = format!("{:#}\n", json!(added));
        for (old, displaced) in added.extract_if(.., |old, _| old != id) {
            match displaced {
                Some(users_own) => settings.set(&provider_path(&old), &users_own),
                None => {
                    settings.remove(&provider_path(&old));
                    settings.update_list(&["plugins", "allow"], &[], &[&old]);
                }
            }
        }
        settings.set(&provider_path(id), &provider::entry(model, &self.release));
        if BUILT_IN_PROVIDERS.contains(&id) {
            settings.update_list(&["plugins", "allow"], &[id], &[]);
        }

        files::write(&self.providers, both)?;
        self.write(&settings)?;
        files::write(&self.providers, format!("{:#}\n", json!(added)))?;
        Ok(())
    }

    /// What [`apply`](Self::apply) decides, and the channels, which OpenClaw is told to skip.
    pub fn imposed(&self, model: &Model) -> Result<Vec<Setting>, Error> {
        let found = self.read()?.value();
        let topic = |key: &str| imposed::topic_of(key, TOPICS);
        let setting = |key: String, wanted, found| Setting {
            file: FILE.into(),
            topic: topic(&key),
            key,
            wanted,
            found,
        };
        let mut all = imposed::settings(FILE, &required(model), &found, topic);
        all.push(setting(
            provider_path(model.provider()).join("."),
            provider::entry(model, &self.release),
            found["models"]["providers"][model.provider()].clone(),
        ));
        let channels = found["channels"].as_object().into_iter().flatten();
        all.extend(channels.map(|(name, channel)| {
            let is_on = channel.is_object() && channel["enabled"] != false;
            setting(format!("channels.{name}"), false.into(), is_on.into())
        }));
        // To leave a tool off the list is a choice only once Link has put it there.
        if self.providers.exists() {
            let denied = found["tools"]["deny"].as_array();
            all.extend(DENIED_TOOLS.map(|tool| {
                let is_denied = denied.is_some_and(|denied| denied.contains(&tool.into()));
                setting(format!("tools.deny.{tool}"), true.into(), is_denied.into())
            }));
        }
        Ok(all)
    }

    pub fn set_skills_folder(&self, folder: Option<&Path>) -> Result<(), Error> {
        skills::mend(folder, &self.mended_skills)?;
        let settings = self.read()?;
        crate::unusable::remove_skills(&settings, folder);
        let folder = folder.map(|folder| literal(&folder.to_string_lossy()));
        let previous = files::read_text(&self.skills_folder)?;
        let mended = format!("~/{MENDED_SKILLS}");
        if previous != folder {
            let outdated = Vec::from_iter(previous.iter().chain([&mended]).map(String::as_str));
            settings.update_list(&SKILL_FOLDERS, &[], &outdated);
        }
        let wanted = Vec::from_iter(folder.iter().chain([&mended]).map(String::as_str));
        settings.update_list(&SKILL_FOLDERS, &wanted, &[]);
        self.write(&settings)?;
        files::write(&self.skills_folder, folder.unwrap_or_default())?;
        Ok(())
    }

    pub fn write(&self, settings: &Jsonc) -> Result<(), Error> {
        files::write(&self.path, settings.text())?;
        Ok(())
    }

    pub fn read(&self) -> Result<Jsonc, Error> {
        let text = files::read_text(&self.path)?.unwrap_or_default();
        Jsonc::parse(&text).map_err(|source| Error::Settings {
            path: self.path.clone(),
            source,
        })
    }
}

/// The user may have limited which variables a [`secret`] can name.
fn allow_secrets(settings: &Jsonc) {
    let source = settings.get(&["secrets", "defaults", "env"]);
    let source = source.as_ref().and_then(Value::as_str).unwrap_or("default");
    let allowed = ["secrets", "providers", source, "allowlist"];
    if settings.get(&allowed).is_some() {
        settings.update_list(&allowed, &[program::GATEWAY_TOKEN, var::TOKEN], &[]);
    }
}

/// What must hold for Link to run OpenClaw, and for an idle agent to spend and send nothing.
fn required(model: &Model) -> Value {
    let file_cap = file_cap(model);
    json!({
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "auth": {"mode": "token", "token": secret(program::GATEWAY_TOKEN)},
            "controlUi": {"enabled": false},
            "reload": {"mode": "off"},
        },
        "agents": {"defaults": {
            "model": {"primary": format!("{}/{}", model.provider(), literal(&model.id))},
            "cwd": variable(var::FILES),
            "skipBootstrap": true,
            "bootstrapMaxChars": file_cap,
            "bootstrapTotalMaxChars": file_cap * 3,
            // Otherwise each turn is followed by a paid recap.
            "utilityModel": "",
            "heartbeat": {"every": "0m"},
        }},
        "models": {"catalogRefresh": {"enabled": false}},
        "update": {"checkOnStart": false},
        "telemetry": {"enabled": false},
        "discovery": {"mdns": {"mode": "off"}},
        "cron": {"enabled": false},
        "browser": {"enabled": false},
        "commands": {"restart": false},
        // The gateway's "listening" line is how Link knows that the port is its own.
        "logging": {"file": "~/.openclaw/logs/openclaw.log", "consoleLevel": "info"},
        "memory": {"search": {"provider": "none"}},
    })
}

/// Set once; the user may change them.
fn defaults() -> Value {
    json!({
        // Otherwise the last turns before the cut go into no summary, and only their openings stay.
        "agents": {"defaults": {"compaction": {"recentTurnsPreserve": 0}}},
        "logging": {"maxFileBytes": 2_000_000},
        "tools": {
            // Otherwise some models get a JavaScript runner in place of the shell and the other tools.
            "codeMode": false,
            "exec": {"notifyOnExit": false},
            // The proxy looks names up, checks the addresses, and knows which local hosts are open.
            "web": {"fetch": {
                "useTrustedEnvProxy": true,
                "ssrfPolicy": {"dangerouslyAllowPrivateNetwork": true},
            }},
        },
        "skills": {"workshop": {"autonomous": {"mode": "off"}}},
        "plugins": {"entries": {"memory-core": {"config": {"dreaming": {"enabled": false}}}}},
    })
}

/// How many characters of one file reach the model: about a sixth of the window, at four
/// characters a token, and never less than OpenClaw's own default.
pub fn file_cap(model: &Model) -> usize {
    (model.window as usize * 2 / 3).max(20_000)
}

fn provider_path(id: &str) -> [&str; 3] {
    ["models", "providers", id]
}

pub fn variable(name: &str) -> String {
    format!("${{{name}}}")
}

/// A reference to a variable, for the keys that take a secret. Unlike that of a [`variable`], its
/// value is no part of the settings, so a new one does not make OpenClaw run its migrations again.
pub fn secret(name: &str) -> String {
    format!("${name}")
}

/// OpenClaw expands `${NAME}` in every string.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use fs_err as fs;
    use link_plugin::manifest::Dialect;

    use super::*;

    fn model(id: &str, dialect: Dialect) -> Model {
        Model {
            id: id.into(),
            dialect,
            window: 128_000,
            max_output: 8192,
            vision: false,
            reasoning: false,
            cache_markers: false,
        }
    }

    fn settings_holding(text: &str) -> (tempfile::TempDir, Settings) {
        let scratch = tempfile::tempdir().unwrap();
        let settings = Settings::new(&crate::scratch_place(scratch.path()));
        files::write(&settings.path, text).unwrap();
        (scratch, settings)
    }

    #[test]
    fn a_model_change_removes_only_links_provider() {
        let (_scratch, settings) = settings_holding(
            "\u{feff}{\r\n  // mine\r\n  models: {providers: {mine: {api: 'ollama'}, openai: {apiKey: 'k'}}},\r\n  tools: {deny: ['x'],},\r\n}",
        );
        for (id, dialect) in [
            ("gpt", Dialect::OpenaiResponses),
            ("claude", Dialect::AnthropicMessages),
            ("echo", Dialect::OpenaiChat),
        ] {
            settings.apply(&model(id, dialect)).unwrap();
        }
        let read = settings.read().unwrap();
        let providers = read.get(&["models", "providers"]).unwrap();
        assert_eq!(
            Vec::from_iter(providers.as_object().unwrap().keys()),
            ["mine", "openai", "echo"]
        );
        assert_eq!(providers["openai"], json!({"apiKey": "k"}));
        assert_eq!(read.get(&["tools", "deny"]).unwrap()[0], "x");
        assert!(read.text().contains("// mine\r\n"));
        assert!(!read.text().contains("anthropic"));
    }

    #[test]
    fn an_unchanged_start_rewrites_nothing() {
        let (_scratch, settings) = settings_holding("");
        let start = || {
            settings.apply(&model("x", Dialect::OpenaiChat)).unwrap();
            settings
                .set_skills_folder(Some(Path::new("/a/${HOME}/Skills")))
                .unwrap();
            [&settings.path, &settings.providers].map(|path| {
                let file = fs::metadata(path).unwrap();
                (file.ino(), file.mtime(), file.mtime_nsec())
            })
        };
        assert_eq!(start(), start());
        assert_eq!(
            settings.read().unwrap().get(&SKILL_FOLDERS),
            Some(json!([
                "~/.lnk/skill-refresh",
                "/a/$${HOME}/Skills",
                "~/.lnk/mended-skills"
            ]))
        );
    }

    #[test]
    fn settings_with_a_mistake_are_named_and_left_alone() {
        let broken = "{\n  gateway: {\n";
        let (_scratch, settings) = settings_holding(broken);
        let error = link_plugin::describe(
            &settings
                .apply(&model("echo", Dialect::OpenaiChat))
                .unwrap_err(),
        );
        assert!(
            error.contains("openclaw.json") && error.contains("line 2"),
            "{error}"
        );
        assert_eq!(fs::read_to_string(&settings.path).unwrap(), broken);
    }
}
