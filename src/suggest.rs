//! Pointing to the command that was probably meant.

use std::env;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Command, CommandFactory, Parser};

use super::args::Args;
use super::{USAGE_ERROR, console};

/// The arguments, or else the exit code once the mistake has been explained.
pub fn parse_args() -> Result<Args, ExitCode> {
    Args::try_parse().map_err(|error| {
        let words = env::args_os().skip(1);
        let words = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));
        let unknown = error
            .get(ContextKind::InvalidSubcommand)
            .filter(|_| error.kind() == ErrorKind::InvalidSubcommand)
            .map(ToString::to_string);
        let found = unknown.and_then(|word| Some((meant(&words, &word)?, word)));
        let Some((meant, word)) = found else {
            error.exit()
        };
        console::print_aside(&format!(
            "error: unrecognized subcommand '{word}'\nhint: did you mean `lnk {meant}`?"
        ));
        ExitCode::from(USAGE_ERROR)
    })
}

/// The same line with the `unknown` word in its right place.
fn meant(words: &[String], unknown: &str) -> Option<String> {
    let root = Args::command();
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
