//! A Hermes that was installed outside Link: where it lies, and what it holds.

use std::io;
use std::path::Path;

use link_plugin::asp::Kind;
use link_plugin::stray::{Footprint, Reader, Role, Sign, Stray, StrayModel, Trace};

use crate::manifest::NAME;
use crate::{memory, settings, soul};

/// Only Hermes makes these. Other programs of that name have a `~/.hermes` too.
const STATE: [&str; 4] = ["memories", "state.db", "hermes-agent", "config.yaml"];

pub fn footprint() -> Footprint {
    let holds = |name: &str| Sign::Holds(name.into());
    let mentions = |text: &str| Sign::Mentions(text.into());
    let links_to = |text: &str| Sign::LinksTo(text.into());
    let command = [
        links_to("hermes-agent"),
        mentions("hermes-agent"),
        mentions("hermes_cli"),
    ];
    let bundle = Sign::HoldsMention {
        file: "Contents/Info.plist".into(),
        text: "nousresearch".into(),
    };

    let traces = [
        Trace::each(
            Role::State,
            ["~/.hermes", "~/.hermes/profiles/*"],
            &STATE.map(holds),
        ),
        Trace::each(
            Role::Service,
            [
                "~/.config/systemd/user/hermes-gateway.service",
                "~/.config/systemd/user/hermes-gateway-*.service",
                "~/Library/LaunchAgents/ai.hermes.gateway.plist",
                "~/Library/LaunchAgents/ai.hermes.gateway-*.plist",
            ],
            &[mentions(NAME), links_to(NAME)],
        ),
        // A system service may be another user's.
        Trace::each(
            Role::Service,
            [
                "/etc/systemd/system/hermes-gateway.service",
                "/etc/systemd/system/hermes-gateway-*.service",
            ],
            &[mentions("={home}/.hermes")],
        ),
        Trace::each(
            Role::Program,
            ["~/.local/bin/hermes", "/usr/local/bin/hermes"],
            &command,
        ),
        Trace::each(
            Role::Program,
            ["~/.local/bin/node", "~/.local/bin/npm", "~/.local/bin/npx"],
            &[links_to("/.hermes/node/")],
        ),
        Trace::each(
            Role::Program,
            ["/usr/local/lib/hermes-agent"],
            &[holds("hermes_cli")],
        ),
        Trace::each(
            Role::Program,
            ["/Applications/Hermes.app", "~/Applications/Hermes.app"],
            &[bundle],
        ),
        // Nothing in these tells the desktop app's from another program's.
        Trace::each(
            Role::Related,
            ["~/.config/Hermes", "~/Library/Application Support/Hermes"],
            &[],
        ),
        Trace::each(
            Role::Related,
            [
                "~/.zshrc",
                "~/.bashrc",
                "~/.bash_profile",
                "~/.profile",
                "~/.config/fish/config.fish",
            ],
            &[mentions("Hermes Agent"), mentions(".hermes/")],
        ),
    ];
    Footprint {
        former_names: Vec::new(),
        traces: traces.concat(),
        commands: ["hermes", "python* hermes_cli.main", "python* */bin/hermes"]
            .map(String::from)
            .into(),
        state_variables: vec!["HERMES_HOME".into()],
        setting_variables: [
            "HERMES_*",
            "TERMINAL_*",
            "BROWSER_*",
            "GATEWAY_*",
            "AUXILIARY_*",
            "CONTEXT_COMPRESSION_*",
            "*_TOOLS_DEBUG",
            "LLM_MODEL",
            "MESSAGING_CWD",
        ]
        .map(String::from)
        .into(),
        disposable: [
            "hermes-agent/venv",
            "hermes-agent/node_modules",
            "hermes-agent",
            "node",
        ]
        .map(String::from)
        .into(),
        secrets: ["config.yaml*", "profiles/*/config.yaml*", "*mcp-tokens/*"]
            .map(String::from)
            .into(),
    }
}

pub fn read(folder: &Path) -> io::Result<Stray> {
    let mut reader = Reader::new(folder, NAME);
    let holds_any = |names: &[&str]| names.iter().any(|name| folder.join(name).exists());
    let is_workspace =
        holds_any(&["AGENTS.md", "MEMORY.md", "workspace"]) && !holds_any(&["memories"]);
    if is_workspace || !holds_any(&STATE) {
        reader.workspace(&reader.find_workspace())?;
        return reader.finish();
    }
    if let Some(text) = reader.text(Kind::Persona, &folder.join(soul::FILE)) {
        reader.add(Kind::Persona, soul::FILE, soul::own(&text))?;
    }
    for name in memory::FILES {
        if let Some(text) = reader.text(Kind::Memory, &folder.join("memories").join(name)) {
            reader.add(
                Kind::Memory,
                name,
                memory::to_markdown(&memory::split(&text)),
            )?;
        }
    }
    reader.skills(&folder.join("skills"))?;
    reader.jobs(folder);
    reader.stray.model = model(folder);
    reader.finish()
}

fn model(folder: &Path) -> Option<StrayModel> {
    let settings = settings::read_in(folder).ok()?;
    let chosen = &settings["model"];
    let text = |key: &str| chosen[key].as_str().map(String::from);
    let id = text("default").or_else(|| text("model"));
    let id = id.or_else(|| chosen.as_str().map(String::from))?;
    // Left to itself, Hermes takes OpenRouter.
    let provider = text("provider").filter(|it| it != "auto");
    let provider = provider.unwrap_or_else(|| "openrouter".into());
    Some(StrayModel {
        id: id
            .strip_prefix(&format!("{provider}/"))
            .filter(|_| provider != "openrouter")
            .unwrap_or(&id)
            .into(),
        provider,
        url: text("base_url"),
        key: text("api_key"),
        ..StrayModel::default()
    })
    .filter(|model| !model.id.is_empty())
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
