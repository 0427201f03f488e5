//! Telling the owner which of their settings in a harness Link has overridden, and what to do
//! instead.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use link_plugin::files;
use link_plugin::imposed::{Override, Topic};
use lnk_agent::text::excerpt;
use lnk_agent::{Agent, Name, Remedy, notices};

/// A plugin's list is held to this.
const MAX_OVERRIDES: usize = 100;

/// Tells the owner what a start has overridden, and keeps it for the command that waits for the start.
pub fn tell(agent: &Agent, overridden: &[Override]) -> io::Result<()> {
    let lines = lines(agent.name(), overridden);
    agent.write(&path(agent), serde_json::to_vec(&lines)?)?;
    if lines.is_empty() {
        return Ok(());
    }
    notices::leave(&agent.private(), &lines.join("\n\n"))
}

/// What the last start overrode.
pub(super) fn recorded(agent: &Agent) -> io::Result<Vec<String>> {
    files::read_json(&path(agent))
}

fn path(agent: &Agent) -> PathBuf {
    agent.private().join("overridden.json")
}

fn lines(agent: &Name, overridden: &[Override]) -> Vec<String> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for Override { file, key, topic } in overridden.iter().take(MAX_OVERRIDES) {
        let group = keys.entry((file, *topic)).or_default();
        group.push(format!("`{}`", excerpt(key, 100)));
    }
    let line = |((file, topic), keys): ((&String, Topic), Vec<String>)| {
        let (keys, file) = (keys.join(", "), excerpt(file, 100));
        format!(
            "Link overrides {keys} in `{file}`. {}",
            Remedy::from(links_way(topic).to_owned()).for_shell(agent)
        )
    };
    keys.into_iter().map(line).collect()
}

fn links_way(topic: Topic) -> &'static str {
    match topic {
        Topic::Model => "Choose the model with `lnk agent start --model MODEL`.",
        Topic::Window => {
            "That follows from the model's window, which `lnk agent config set context_window TOKENS` sets."
        }
        Topic::Schedules => "For work at set times, use `lnk agent schedule add`.",
        Topic::Chats => "Connect a chat service with `lnk agent connect SERVICE`.",
        Topic::Updates => {
            "The harness runs as it is pinned, and `lnk agent harness update` updates it."
        }
        Topic::Access => {
            "Link's sandbox decides what the agent may reach: see `lnk agent share` and `lnk agent config get network`."
        }
        Topic::Tools => "Give the agent a tool with `lnk agent tool add`.",
        Topic::Memory => "Link keeps the agent's memory searchable: see `lnk agent memory`.",
        Topic::Web => {
            "The agent has Link's own browser and web search, as `link browser` and `link web`."
        }
        Topic::Privacy => "Under Link a harness makes no calls to its makers.",
        Topic::Plumbing => "Link needs its own value there to run the harness.",
    }
}
