//! The pinned release, and what it needs.

use link_plugin::asp::RelativeName;
use link_plugin::manifest::{Dialect, Grants, HarnessManifest, Install, ModelNeeds, Packages};

pub const NAME: &str = "openclaw";
const PACKAGE_JSON: &str = include_str!("../pins/package.json");

fn release() -> Result<String, serde_json::Error> {
    let mut package: serde_json::Value = serde_json::from_str(PACKAGE_JSON)?;
    serde_json::from_value(package["dependencies"][NAME].take())
}

pub fn manifest() -> Result<HarnessManifest, serde_json::Error> {
    Ok(HarnessManifest {
        name: NAME.into(),
        title: "OpenClaw".into(),
        release: release()?,
        install: Install {
            runtime: link_plugin::runtime::node(),
            packages: Some(Packages::Npm {
                package_json: PACKAGE_JSON.into(),
                lock: include_str!("../pins/package-lock.json").into(),
            }),
        },
        grants: Grants {
            port: true,
            tmp_folder: Some("openclaw-state-locks-{uid}".into()),
        },
        state_folder: Some(".openclaw".into()),
        bundled_skills: Some(RelativeName::literal("app/node_modules/openclaw/skills")),
        disposable: vec![".openclaw/logs".into(), ".openclaw/tmp".into()],
        footprint: crate::stray::footprint(),
        model: ModelNeeds {
            dialects: vec![
                Dialect::OpenaiChat,
                Dialect::AnthropicMessages,
                Dialect::OpenaiResponses,
                Dialect::Ollama,
            ],
            min_window: 32_768,
        },
    })
}
