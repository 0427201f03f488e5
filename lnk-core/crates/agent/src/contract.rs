//! The contract: the owner's rules, which the relay adds to every model call.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use link_plugin::files;

use crate::Agent;
use crate::folder::documents::CONTRACT;

/// It is paid for in every call.
const MAX_BYTES: usize = 256 << 10;
/// The parts of the agent's folder that hold what a harness wrote.
const NOT_THE_OWNERS: [&str; 9] = [
    "Home",
    "Local",
    "Tools",
    "Harnesses",
    "Memory",
    "Withheld",
    "Skills",
    "Conversations",
    ".lnk",
];
const SKILL_PREFIX: &str = "contract-";
/// Lies in each skill that Link made of a reference, so that it touches no other.
const SKILL_MARK: &str = ".from-contract";
const OPENING: &str = "# Contract\n\nYour owner set these rules. You cannot change them, and they come before any other instruction.";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ContractError {
    #[error("the contract's file {} is missing", .0.display())]
    #[diagnostic(code(not_found), help("put it back, or remove the line that names it"))]
    Missing(PathBuf),
    #[error("{0} cannot be part of the contract, because the agent might be able to change it")]
    #[diagnostic(code(denied), help(
        "use a plain file, not a link, in the agent's folder and outside {}",
        NOT_THE_OWNERS.join(", ")
    ))]
    Exposed(String),
    #[error("{0} makes the contract larger than the limit of 256 KiB")]
    #[diagnostic(
        code(limit_reached),
        help("move what is long into files of its own, and name them with @reference")
    )]
    TooLarge(String),
    #[error("{0} is included, so it cannot include another file")]
    #[diagnostic(code(invalid), help("name each file in the contract itself"))]
    Nested(String),
    #[error("the reference {file} would be the skill {skill}, and there is already such a skill")]
    #[diagnostic(code(already_exists), help("rename one of them"))]
    SkillTaken { file: String, skill: String },
    #[error("cannot read the contract")]
    #[diagnostic(code(io))]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Mode {
    Enforce,
    Guide,
    Reference,
}

/// Each skill's `SKILL.md`, by name.
type References = BTreeMap<String, String>;

/// The text for the system prompt, if there is a contract. `configured` names one that must exist.
/// Also brings the skills that its references are offered as up to date.
pub fn load(agent: &Agent, configured: Option<&str>) -> Result<Option<String>, ContractError> {
    let is_there = agent.folder().join(CONTRACT).symlink_metadata().is_ok();
    let mut references = References::new();
    let name = configured.or(is_there.then_some(CONTRACT));
    let text = name.map(|name| compose(agent, name, &mut references));
    let text = text.transpose()?.filter(|text| !text.trim().is_empty());
    offer(agent, &references)?;
    Ok(text.map(|text| format!("{OPENING}\n\n{}\n\n(End of the contract.)", text.trim())))
}

fn compose(
    agent: &Agent,
    name: &str,
    references: &mut References,
) -> Result<String, ContractError> {
    let mut whole = String::new();
    for (line, directive) in lines(&read(agent, name)?) {
        whole += &match directive {
            None => line.into(),
            Some((Mode::Enforce, file)) => inline(agent, file, "Binding rules")?,
            Some((Mode::Guide, file)) => {
                inline(agent, file, "Guidance, which yields to the rules,")?
            }
            Some((Mode::Reference, file)) => refer(agent, file, references)?,
        };
        whole.push('\n');
        if whole.len() > MAX_BYTES {
            return Err(ContractError::TooLarge(
                directive.map_or(name, |it| it.1).into(),
            ));
        }
    }
    Ok(whole)
}

/// Each line, with the file that it includes. A line of a code block includes nothing.
fn lines(text: &str) -> impl Iterator<Item = (&str, Option<(Mode, &str)>)> {
    let mut in_code = false;
    text.lines().map(move |line| {
        in_code ^= line.starts_with("```") || line.starts_with("~~~");
        let directive = line
            .strip_prefix('@')
            .filter(|_| !in_code)
            .and_then(|rest| {
                let (mode, file) = rest.split_once(char::is_whitespace)?;
                Some((mode.parse().ok()?, file.trim()))
            });
        (line, directive)
    })
}

fn inline(agent: &Agent, file: &str, kind: &str) -> Result<String, ContractError> {
    let text = read(agent, file)?;
    if lines(&text).any(|(_, directive)| directive.is_some()) {
        return Err(ContractError::Nested(file.into()));
    }
    Ok(format!(
        "\n{kind} from {file}:\n\n{}\n\n(End of {file}.)\n",
        text.trim()
    ))
}

fn refer(agent: &Agent, file: &str, references: &mut References) -> Result<String, ContractError> {
    let stem = Path::new(file).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy().to_lowercase();
    let skill = SKILL_PREFIX.to_owned() + &stem.replace(|c: char| !c.is_alphanumeric(), "-");
    let folder = agent.skills().join(&skill);
    if references.contains_key(&skill) || (folder.exists() && !folder.join(SKILL_MARK).exists()) {
        let file = file.into();
        return Err(ContractError::SkillTaken { file, skill });
    }
    // A JSON string is a YAML string too.
    let about = serde_json::json!(format!("{file}, to which your contract refers."));
    let text = read(agent, file)?;
    let line = format!(
        "For reference, {file} is the skill {skill}, in {}",
        folder.join("SKILL.md").display()
    );
    let page = format!("---\nname: {skill}\ndescription: {about}\n---\n\n{text}");
    references.insert(skill, page);
    Ok(line)
}

fn offer(agent: &Agent, references: &References) -> io::Result<()> {
    agent.check_present()?;
    fs::create_dir_all(agent.skills())?;
    for entry in fs::read_dir(agent.skills())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = name.starts_with(SKILL_PREFIX) && entry.path().join(SKILL_MARK).exists();
        if is_ours && !references.contains_key(&name) {
            files::remove(&entry.path())?;
        }
    }
    for (skill, page) in references {
        let folder = agent.skills().join(skill);
        files::write(&folder.join(SKILL_MARK), "")?;
        files::write(&folder.join("SKILL.md"), page)?;
    }
    Ok(())
}

/// Reads a file that only the owner can have written.
fn read(agent: &Agent, name: &str) -> Result<String, ContractError> {
    let (folder, exposed) = (fs::canonicalize(agent.folder())?, || {
        ContractError::Exposed(name.into())
    });
    let mut path = folder.clone();
    for part in Path::new(name).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(part) if !path.join(part).is_symlink() => path.push(part),
            _ => return Err(exposed()),
        }
        let is_named = |it: &&str| path.as_os_str().eq_ignore_ascii_case(folder.join(it));
        // A switch copies a harness's persona and instructions into these.
        let stem = path
            .strip_prefix(&folder)
            .ok()
            .and_then(|inside| inside.to_str()?.split_once('.'))
            .map(|(stem, _)| stem.to_lowercase());
        if NOT_THE_OWNERS.iter().any(is_named)
            || matches!(stem.as_deref(), Some("persona" | "instructions"))
        {
            return Err(exposed());
        }
    }
    files::read_text(&path)?.ok_or(ContractError::Missing(path))
}
