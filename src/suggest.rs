//! Pointing to the command that was probably meant.

use std::env;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory, Parser};
use lnk_agent::{Agent, Layout};

use super::args::Args;
use super::{USAGE_ERROR, console};

const RESTORE: &str = "`lnk agent create NAME --from FILE` restores an archive";
const ALL_SETTINGS: &str = "`lnk agent config get` prints every setting";
/// An agent's command, the word that it lacks, and what does that job.
const HINTS: [(&str, &str, &str); 6] = [
    ("restore", "restore", RESTORE),
    ("import", "import", RESTORE),
    (
        "pull",
        "pull",
        "`lnk agent create NAME --from oci://REFERENCE` pulls an agent from a registry",
    ),
    ("config", "list", ALL_SETTINGS),
    ("config", "show", ALL_SETTINGS),
    (
        "start",
        "--harness",
        "make an agent with `lnk agent create NAME --harness HARNESS`, or switch one with `lnk agent use --harness HARNESS`",
    ),
];

/// The arguments, or else the exit code once the mistake has been explained.
pub fn parse_args() -> Result<Args, ExitCode> {
    Args::try_parse().map_err(|error| {
        let words = env::args_os().skip(1);
        let words = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));
        let Some((problem, hint)) = explain(&error, &words) else {
            error.exit()
        };
        console::print_aside(&format!("error: {problem}\nhint: {hint}"));
        ExitCode::from(USAGE_ERROR)
    })
}

/// The problem and a hint, where Link has a better one than clap's.
fn explain(error: &clap::Error, words: &[String]) -> Option<(String, String)> {
    let (what, context) = match error.kind() {
        ErrorKind::InvalidSubcommand => ("unrecognized subcommand", ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => ("unexpected argument", ContextKind::InvalidArg),
        _ => return None,
    };
    let word = error.get(context)?.to_string();
    let known = HINTS
        .iter()
        .find(|(command, unknown, _)| *unknown == word && is_command(words, command));
    let hint = match (known, context) {
        (Some((.., hint)), _) => (*hint).to_owned(),
        (None, ContextKind::InvalidArg) => did_you_mean(&with_option(words, &word)?),
        (None, _) => did_you_mean(&meant(words, &word)?),
    };
    Some((format!("{what} '{word}'"), hint))
}

fn did_you_mean(line: &str) -> String {
    format!("did you mean `lnk {line}`?")
}

/// The same line with `word` as the value of `use --harness`, or else of `--agent` if there is such an agent.
fn with_option(words: &[String], word: &str) -> Option<String> {
    let lacks_harness =
        is_command(words, "use") && !words.iter().any(|it| it.starts_with("--harness"));
    let name = word.parse().ok()?;
    let option = if lacks_harness {
        "--harness"
    } else {
        Agent::find(&Layout::from_env().ok()?, &name)?;
        "--agent"
    };
    let mut line = words.to_vec();
    line.insert(words.iter().rposition(|it| it == word)?, option.into());
    Some(shell_words::join(line))
}

fn is_command(words: &[String], command: &str) -> bool {
    let mut after_agent = words.iter().skip_while(|word| *word != "agent");
    after_agent.any(|word| word == command)
}

/// The same line with the `unknown` word in its right place.
fn meant(words: &[String], unknown: &str) -> Option<String> {
    let mut root = Args::command();
    root.build();
    let (mut command, mut options) = (&root, Vec::new());
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if let Some(inner) = command.find_subcommand(word) {
            command = inner;
        } else if word == unknown {
            break;
        } else {
            options.push(word);
            let has_value = |it: &clap::Arg| {
                it.get_long() == word.strip_prefix("--") && it.get_action().takes_values()
            };
            if root
                .get_arguments()
                .chain(command.get_arguments())
                .any(has_value)
            {
                options.extend(words.next());
            }
        }
    }
    let line = place_of(&root, unknown)?
        .into_iter()
        .chain(words)
        .chain(options);
    Some(shell_words::join(line))
}

/// The path to the command `name`, if one is nearer to the top than any other of that name.
fn place_of<'a>(root: &'a Command, name: &str) -> Option<Vec<&'a str>> {
    let mut level = vec![(Vec::new(), root)];
    while !level.is_empty() {
        let below = level.iter().flat_map(|(path, command)| {
            let commands = command.get_subcommands();
            commands.map(move |inner| ([path.as_slice(), &[inner.get_name()]].concat(), inner))
        });
        level = below.collect();
        let mut named = level.iter().filter(|(_, it)| it.get_name() == name);
        if let Some((path, _)) = named.next() {
            return named.next().is_none().then(|| path.clone());
        }
    }
    None
}
