//! An OpenClaw that was installed outside Link: where it lies, and what it holds.

use std::path::{Component, Path, PathBuf};

use link_plugin::asp::Kind;
use link_plugin::setup::Place;
use link_plugin::stray::{Footprint, Reader, Role, Sign, Stray, Trace};
use link_plugin::{describe, files, markdown};
use serde_json::Value;

use crate::guard::Guard;
use crate::jsonc::Jsonc;
use crate::manifest::NAME;
use crate::workspace::Workspace;
use crate::{Error, jobs, stray_model};

const SETTINGS: [&str; 2] = ["openclaw.json", "clawdbot.json"];
/// Where npm, and the tools that manage Node, put a global package's `bin/` and `lib/`.
const PREFIXES: [&str; 8] = [
    "~/.local",
    "~/.npm-global",
    "~/.nvm/versions/node/*",
    "~/.local/share/fnm/node-versions/*/installation",
    "/usr/local",
    "/usr",
    "/opt/homebrew",
    "/home/linuxbrew/.linuxbrew",
];

pub fn footprint() -> Footprint {
    let holds = |name: &str| Sign::Holds(name.into());
    let mentions = |text: &str| Sign::Mentions(text.into());
    let links_to = |text: &str| Sign::LinksTo(text.into());
    let prefixed = |path: &str| PREFIXES.map(|prefix| format!("{prefix}/{path}"));
    let state = [
        SETTINGS[0],
        SETTINGS[1],
        "state/openclaw.sqlite",
        "workspace/SOUL.md",
        "workspace/MEMORY.md",
    ];
    let workspace = ["SOUL.md", "AGENTS.md", "MEMORY.md"].map(holds);
    let units = [mentions(NAME), mentions("clawdbot"), links_to(NAME)];
    let package = [
        holds("openclaw.mjs"),
        // As pnpm and `npm link` leave it.
        links_to(NAME),
    ];
    let command = [
        links_to("openclaw.mjs"),
        links_to("node_modules/openclaw/"),
        links_to(".openclaw/"),
        mentions("openclaw.mjs"),
        mentions("openclaw/dist/"),
    ];
    let bundle = Sign::HoldsMention {
        file: "Contents/Info.plist".into(),
        text: "ai.openclaw".into(),
    };

    let traces = [
        Trace::each(
            Role::State,
            ["~/.openclaw", "~/.openclaw-*", "~/.clawdbot"],
            &state.map(holds),
        ),
        // An install that has not run yet has its program there, and may have the user's files.
        Trace::each(Role::State, ["~/.openclaw"], &[holds("bin/openclaw")]),
        // A state folder's further agents.
        Trace::each(
            Role::State,
            [
                "~/.openclaw/workspace-*",
                "~/.openclaw-*/workspace-*",
                "~/.clawdbot/workspace-*",
            ],
            &workspace,
        ),
        Trace::each(
            Role::Service,
            [
                "~/.config/systemd/user/openclaw-gateway.service",
                "~/.config/systemd/user/openclaw-gateway-*.service",
                "~/.config/systemd/user/openclaw-node.service",
                "~/.config/systemd/user/clawdbot-gateway.service",
                "~/Library/LaunchAgents/ai.openclaw.*.plist",
            ],
            &units,
        ),
        Trace::each(Role::Program, prefixed("bin/openclaw"), &command),
        Trace::each(
            Role::Program,
            [
                "~/.bun/bin/openclaw",
                "~/.local/share/pnpm/openclaw",
                "~/Library/pnpm/openclaw",
            ],
            &command,
        ),
        Trace::each(
            Role::Program,
            prefixed("lib/node_modules/openclaw"),
            &package,
        ),
        Trace::each(
            Role::Program,
            [
                "~/.bun/install/global/node_modules/openclaw",
                "~/.local/share/pnpm/global/*/node_modules/openclaw",
                "~/Library/pnpm/global/*/node_modules/openclaw",
            ],
            &package,
        ),
        Trace::each(Role::Program, ["/Applications/OpenClaw.app"], &[bundle]),
        Trace::each(
            Role::Leftover,
            ["~/.config/systemd/user/openclaw-*.service.bak"],
            &units,
        ),
        Trace::each(
            Role::Leftover,
            ["~/.config/openclaw/gateway.env"],
            &[mentions("=")],
        ),
        Trace::each(
            Role::Leftover,
            ["/tmp/openclaw", "~/Library/Logs/openclaw"],
            &["openclaw*.log", "gateway*.log"].map(holds),
        ),
        Trace::each(Role::Leftover, ["/tmp/openclaw-state-locks-{uid}"], &[]),
        Trace::each(Role::Related, ["~/openclaw"], &[holds("openclaw.mjs")]),
        Trace::each(Role::Related, ["~/clawd"], &workspace),
        Trace::each(
            Role::Related,
            [
                "~/.zshrc",
                "~/.bashrc",
                "~/.bash_profile",
                "~/.config/fish/config.fish",
            ],
            &[mentions(".openclaw/completions")],
        ),
    ];
    let commands = [
        "openclaw",
        "openclaw-gateway",
        "openclaw-node*",
        "clawdbot",
        "clawdbot-gateway",
        "node *openclaw.mjs",
        "node */bin/openclaw",
        "node */openclaw/dist/*",
    ];
    Footprint {
        former_names: vec!["clawdbot".into()],
        traces: traces.concat(),
        commands: commands.map(String::from).into(),
        state_variables: ["OPENCLAW_STATE_DIR", "OPENCLAW_HOME"]
            .map(String::from)
            .into(),
        setting_variables: ["OPENCLAW_*", "CLAWDBOT_*"].map(String::from).into(),
        disposable: [
            "bin/openclaw",
            "lib/node_modules",
            "tools/node",
            "tools/node-v*",
            "tools/cli-node",
            "completions",
        ]
        .map(String::from)
        .into(),
        secrets: [
            "openclaw.json*",
            "clawdbot.json*",
            "credentials/*",
            "identity/*",
            "devices/*",
            "agents/*/auth*",
        ]
        .map(String::from)
        .into(),
    }
}

pub fn read(place: &Place, folder: &Path) -> Result<Stray, Error> {
    let mut reader = Reader::new(folder, NAME);
    let settings = settings_in(folder).unwrap_or_default();
    reader.stray.model = stray_model::read(folder, &settings);
    let workspace = chosen_workspace(folder, &settings, &mut reader.stray);
    let workspace = workspace.unwrap_or_else(|| reader.find_workspace());
    reader.workspace(&workspace)?;
    let heartbeat = &settings["agents"]["defaults"]["heartbeat"];
    jobs::read(folder, heartbeat, &mut reader);

    let untrusted = Guard::untrusted_in(folder).inspect_err(|error| {
        let cause = describe(error);
        let reason = format!("all of it is withheld, since OpenClaw's record of where it came from cannot be read: {cause}");
        reader.omit(Kind::Memory, reason);
    });
    let stock = Workspace::new(place);
    for kind in [Kind::Persona, Kind::Instructions, Kind::Memory] {
        for document in reader.stray.state.documents_mut(kind) {
            let name = document.name.as_str();
            // Without a release there is no template to tell the stock text by.
            if let Ok(template) = stock.template(name) {
                document.text = markdown::without(&document.text, &template);
            }
            document.untrusted = kind == Kind::Memory
                && untrusted
                    .as_ref()
                    .map_or(true, |names| names.contains(name));
        }
    }
    Ok(reader.finish()?)
}

fn settings_in(folder: &Path) -> Option<Value> {
    let text = SETTINGS
        .iter()
        .find_map(|name| files::read_text(&folder.join(name)).ok()?)?;
    Some(Jsonc::parse(&text).ok()?.value())
}

/// The workspace that the settings name, if it lies in `folder`. One elsewhere is pointed out.
fn chosen_workspace(folder: &Path, settings: &Value, stray: &mut Stray) -> Option<PathBuf> {
    let chosen = settings["agents"]["defaults"]["workspace"].as_str()?;
    let path = match chosen.strip_prefix("~/") {
        Some(in_home) => folder.parent()?.join(in_home),
        None => chosen.into(),
    };
    if path.starts_with(folder) && !path.components().any(|part| part == Component::ParentDir) {
        return Some(path).filter(|path| path.exists());
    }
    stray.left.push(format!(
        "its workspace, which lies outside it in {chosen}, and can be adopted by that name"
    ));
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trace_is_one_that_link_accepts() {
        let footprint = footprint();
        for trace in &footprint.traces {
            assert!(footprint.check(NAME, trace).is_ok(), "{trace:?}");
        }
    }
}
