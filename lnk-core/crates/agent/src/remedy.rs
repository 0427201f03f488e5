//! Advice whose commands each front end words for itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Name;

const OPENING: &str = "`lnk ";

/// Prose, and the `lnk` commands in it. It is written and stored as Markdown with each command in a
/// code span: "start it with \`lnk agent start\`".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Remedy(Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Prose(String),
    /// What follows `lnk`, such as `agent start`.
    Command(String),
}

impl Remedy {
    /// The advice, with each command as `word` puts it.
    pub fn worded(&self, word: impl Fn(&str) -> String) -> String {
        let part = |part: &Part| match part {
            Part::Prose(prose) => prose.clone(),
            Part::Command(command) => word(command),
        };
        self.0.iter().map(part).collect()
    }

    /// The advice with commands that can be typed as they stand, to act on `agent`.
    pub fn for_shell(&self, agent: &Name) -> String {
        self.worded(|command| match command.strip_prefix("agent ") {
            Some(rest) if *agent != Name::default_agent() && lacks_agent(rest) => {
                format!("{OPENING}agent --agent {agent} {rest}`")
            }
            _ => format!("{OPENING}{command}`"),
        })
    }
}

/// Whether this `lnk agent` command acts on an agent that it does not name.
fn lacks_agent(command: &str) -> bool {
    !matches!(command.split(' ').next(), Some("create" | "list")) && !command.contains("--agent ")
}

impl From<String> for Remedy {
    fn from(text: String) -> Self {
        let (mut parts, mut rest) = (Vec::new(), text.as_str());
        while let Some((prose, after)) = rest.split_once(OPENING)
            && let Some((command, after)) = after.split_once('`')
        {
            parts.extend([Part::Prose(prose.into()), Part::Command(command.into())]);
            rest = after;
        }
        parts.push(Part::Prose(rest.into()));
        Self(parts)
    }
}

impl From<Remedy> for String {
    fn from(remedy: Remedy) -> Self {
        remedy.to_string()
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.for_shell(&Name::default_agent()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_agents_commands_name_the_agent_and_the_text_is_otherwise_kept() {
        let text =
            "run `lnk agent start`, `lnk agent create b`, `lnk doctor` or `ls`; not `lnk agent";
        let remedy = Remedy::from(text.to_owned());
        assert_eq!(remedy.to_string(), text);
        assert_eq!(
            remedy.for_shell(&"work".parse().unwrap()),
            "run `lnk agent --agent work start`, `lnk agent create b`, `lnk doctor` or `ls`; not `lnk agent"
        );
    }
}
