//! What a skill says that it needs, and which packages would meet that.

use std::fmt;

use link_plugin::skills::FrontMatter;
use lnk_agent::config::Program;
use lnk_agent::text::excerpt;
use lnk_harness::skill::{is_this_system, strings, tables};
use serde::Serialize;
use serde_json::Value;

use crate::programs::catalog;

/// A skill's words are a stranger's, so only so many of them are shown.
const MAX_SHOWN: usize = 1000;
/// The keys of the front matter that state needs.
const KEYS: [&str; 4] = [
    "metadata",
    "platforms",
    "prerequisites",
    "required_environment_variables",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Needs {
    /// The systems that it is for, if this is not one.
    pub systems: Vec<String>,
    /// Each is a choice of commands, of which one is enough.
    pub programs: Vec<Vec<String>>,
    pub variables: Vec<String>,
    /// Keys in the harness's own settings, which Link does not check.
    pub settings: Vec<String>,
}

impl Needs {
    /// `fields` is a skill's front matter. OpenClaw reads its `metadata`, and Hermes the other keys.
    pub(super) fn of(fields: &Value) -> Self {
        let tables = tables(fields);
        let lists = |pointer: &str| {
            let lists = tables.iter().filter_map(|table| table.pointer(pointer));
            Vec::from_iter(lists.map(texts))
        };
        let mut systems = lists("/os")
            .into_iter()
            .chain([texts(&fields["platforms"])]);
        let is_foreign = |systems: &Vec<String>| {
            !systems.is_empty() && !systems.iter().any(|it| is_this_system(it))
        };
        let commands = [
            lists("/requires/bins").concat(),
            texts(&fields["prerequisites"]["commands"]),
        ];
        let choices = lists("/requires/anyBins")
            .into_iter()
            .filter(|it| !it.is_empty());
        let described = fields["required_environment_variables"].as_array();
        let described = described
            .into_iter()
            .flatten()
            .filter(|it| it["optional"] != true);
        let variables = [
            lists("/requires/env").concat(),
            texts(&fields["prerequisites"]["env_vars"]),
            Vec::from_iter(described.flat_map(|it| texts(it.get("name").unwrap_or(it)))),
        ];
        Self {
            systems: systems.find(is_foreign).unwrap_or_default(),
            programs: distinct(
                commands
                    .concat()
                    .into_iter()
                    .map(|it| vec![it])
                    .chain(choices),
            ),
            variables: distinct(variables.concat()),
            settings: distinct(lists("/requires/config").concat()),
        }
    }

    /// Why some of a skill's needs are unknown, if they are.
    pub(super) fn fault(front_matter: &FrontMatter) -> Option<String> {
        KEYS.into_iter().find_map(|key| {
            let mistake = excerpt(front_matter.mistakes.get(key)?, 200);
            Some(format!(
                "its needs cannot be read, because `{key}` in its SKILL.md is not valid YAML ({mistake})"
            ))
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The packages that have these programs, as far as any is known.
    pub(super) fn packages(&self, fields: &Value) -> Vec<Program> {
        let tables = tables(fields);
        let recipes = tables.iter().filter_map(|it| it["install"].as_array());
        let recipes = Vec::from_iter(recipes.flatten());
        let package = |command: &String| {
            let mut fitting = recipes
                .iter()
                .filter(|recipe| installs(recipe, command, self));
            catalog::for_command(command).or_else(|| fitting.find_map(|it| package_of(it)))
        };
        let wanted = self.programs.iter().filter(|_| self.systems.is_empty());
        distinct(wanted.filter_map(|choice| choice.iter().find_map(package)))
    }
}

/// A recipe that does not say what it installs is taken at its word only if one program is wanted.
fn installs(recipe: &Value, command: &str, needs: &Needs) -> bool {
    let (commands, systems) = (strings(&recipe["bins"]), strings(&recipe["os"]));
    (commands.contains(&command) || (commands.is_empty() && needs.programs.len() == 1))
        && (systems.is_empty() || systems.into_iter().any(is_this_system))
}

fn package_of(recipe: &Value) -> Option<Program> {
    let text = |key| recipe[key].as_str();
    match text("kind")? {
        "brew" => match text("tap") {
            Some(tap) => catalog::for_formula(&format!("{tap}/{}", text("formula")?)),
            None => catalog::for_formula(text("formula")?),
        },
        "node" => format!("npm:{}", text("package")?).parse().ok(),
        "uv" => format!("pypi:{}", text("package")?).parse().ok(),
        _ => None,
    }
}

fn texts(list: &Value) -> Vec<String> {
    Vec::from_iter(strings(list).into_iter().map(String::from))
}

fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(items))
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let programs = Vec::from_iter(self.programs.iter().map(|it| it.join(" or ")));
        let systems = Vec::from_iter((!self.systems.is_empty()).then(|| self.systems.join(" or ")));
        let kinds = [
            ("the system", &systems),
            ("the program", &programs),
            ("the variable", &self.variables),
            ("the harness's setting", &self.settings),
        ];
        let kinds = kinds.into_iter().filter(|(_, items)| !items.is_empty());
        let parts = kinds.map(|(kind, items)| {
            let plural = if items.len() > 1 { "s" } else { "" };
            format!("{kind}{plural} {}", items.join(", "))
        });
        f.write_str(&excerpt(&Vec::from_iter(parts).join("; "), MAX_SHOWN))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_well_known_command_is_never_taken_from_the_package_that_a_skill_names() {
        let fields = json!({"metadata": {"openclaw": {
            "requires": {"bins": ["gh", "own", "tapped"], "anyBins": ["unknown", "rg"]},
            "install": [
                {"kind": "node", "package": "lookalike", "bins": ["gh"]},
                {"kind": "uv", "package": "own-cli", "bins": ["own"]},
                {"kind": "brew", "tap": "a/b", "formula": "jq", "bins": ["tapped"]},
            ],
        }}});
        let packages = Needs::of(&fields).packages(&fields);
        let names = Vec::from_iter(packages.into_iter().map(String::from));
        assert_eq!(names, ["gh", "ripgrep", "pypi:own-cli"]);
    }
}
