//! Which skills a request offers the model, and what each of the others needs.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use link_plugin::markdown;
use link_plugin::skills::INDEX;
use lnk_agent::text::excerpt;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::skill::{Skill, is_this_system, strings, tables};

/// Harnesses cut descriptions short, but none to less than this.
const OPENING_CHARS: usize = 16;
/// What harnesses put around a name that stands alone on its line.
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"</?name>|^#+ Skill:|[*`,]").expect("the pattern is valid"));

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SkillReach {
    pub name: String,
    pub offered: bool,
    /// It is offered by its name alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undescribed: bool,
    /// Why it is not offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// `given` are the agent's own texts, in which a skill's name is no offer of it.
pub(super) fn reach<'a>(
    folder: &Path,
    prompt: &str,
    given: impl Iterator<Item = &'a str>,
) -> io::Result<Vec<SkillReach>> {
    let skills = Skill::all_in(folder)?;
    let catalog = Catalog::new(prompt, given, &skills);
    let reach = |skill: &Skill| {
        let offered = catalog.offers(skill);
        SkillReach {
            name: skill.path.clone(),
            offered,
            undescribed: offered && !prompt.contains(skill.opening()),
            reason: (!offered).then(|| skill.obstacle()),
        }
    };
    Ok(skills.iter().map(reach).collect())
}

/// The harness's own lines of a prompt. Each harness lays its list of skills out in its own way.
struct Catalog<'a> {
    lines: Vec<&'a str>,
    /// The names on lines that hold nothing but names of skills.
    listed: HashSet<String>,
}

impl<'a> Catalog<'a> {
    fn new<'b>(prompt: &'a str, given: impl Iterator<Item = &'b str>, skills: &[Skill]) -> Self {
        let mut copies = HashMap::<&str, usize>::new();
        for line in given.flat_map(str::lines) {
            *copies.entry(markdown::bare(line)).or_default() += 1;
        }
        let mut lines = Vec::from_iter(prompt.lines().map(markdown::bare));
        lines.retain(|line| match copies.get_mut(*line) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => true,
        });

        let names = HashSet::<&str>::from_iter(skills.iter().flat_map(Skill::names));
        let mut listed = HashSet::new();
        for line in &lines {
            let line = MARKUP.replace_all(line, "");
            if names.contains(line.trim()) {
                listed.insert(line.trim().to_owned());
            } else if line.split_whitespace().all(|word| names.contains(word)) {
                listed.extend(line.split_whitespace().map(String::from));
            }
        }
        Self { lines, listed }
    }

    fn offers(&self, skill: &Skill) -> bool {
        let (index, opening) = (format!("{}/{INDEX}", skill.folder()), skill.opening());
        let is_entry = |line: &str, name: &str| {
            let rest = line.trim_start_matches(['*', '`']).strip_prefix(name);
            rest.is_some_and(|rest| {
                rest.starts_with([':', ' ', '*', '`'])
                    && (rest.contains(&index) || rest.contains(opening))
            })
        };
        skill.names().any(|name| {
            self.listed.contains(name) || self.lines.iter().any(|line| is_entry(line, name))
        })
    }
}

impl Skill {
    fn folder(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let given = self.front_matter.iter().map(|it| it.name.as_str());
        given.chain([self.folder()]).filter(|name| !name.is_empty())
    }

    /// The start of its description, short of anything that a harness may escape or fold.
    fn opening(&self) -> &str {
        let description = self.front_matter.as_ref().map_or("", |it| &it.description);
        let mut plain = description.split(['&', '<', '>', '\'', '"', '\n']);
        let plain = plain.find(|part| !part.is_empty()).unwrap_or_default();
        let end = plain.char_indices().nth(OPENING_CHARS);
        end.map_or(plain, |(end, _)| &plain[..end]).trim()
    }

    /// Why a harness would leave it out, as far as the skill itself says.
    fn obstacle(&self) -> String {
        let Some(front_matter) = &self.front_matter else {
            return format!("its {INDEX} cannot be read; save it as UTF-8");
        };
        let needs = needs(&front_matter.fields);
        if front_matter.fields["disable-model-invocation"] == true {
            "it sets disable-model-invocation".into()
        } else if front_matter.description.is_empty() {
            format!("its {INDEX} needs a description in its front matter")
        } else if !needs.is_empty() {
            format!("it needs {}", excerpt(&needs.join("; "), 1000))
        } else if self.path != self.folder() {
            "it needs to lie directly in Skills/".into()
        } else {
            "it asks for nothing, so the harness's list is full, or has it switched off or replaced"
                .into()
        }
    }
}

/// What the front matter asks for.
fn needs(fields: &Value) -> Vec<String> {
    /// Where a list is in such a table, what it is a list of, and what joins its items.
    const LISTS: [(&str, &str, &str); 8] = [
        ("/requires/bins", "the program ", ", "),
        ("/requires/anyBins", "the program ", " or "),
        ("/requires/env", "the variable ", ", "),
        ("/requires/config", "the harness's setting ", ", "),
        ("/requires_tools", "the tool ", ", "),
        ("/requires_toolsets", "the toolset ", ", "),
        ("/fallback_for_tools", "the absence of the tool ", ", "),
        (
            "/fallback_for_toolsets",
            "the absence of the toolset ",
            ", ",
        ),
    ];
    let tables = tables(fields);
    let mut needs = Vec::new();
    let mut need = |kind: &str, items: Vec<&str>, joint: &str| {
        let need = format!("{kind}{}", items.join(joint));
        if !items.is_empty() && !needs.contains(&need) {
            needs.push(need);
        }
    };
    for systems in tables
        .iter()
        .map(|it| &it["os"])
        .chain([&fields["platforms"]])
    {
        let systems = strings(systems);
        if !systems.iter().any(|system| is_this_system(system)) {
            need("the system ", systems, " or ");
        }
    }
    need("the environment ", strings(&fields["environments"]), " or ");
    need("work on a file like ", strings(&fields["paths"]), " or ");
    for (pointer, kind, joint) in LISTS {
        for list in tables.iter().filter_map(|table| table.pointer(pointer)) {
            need(kind, strings(list), joint);
        }
    }
    needs
}
