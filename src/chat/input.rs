//! The line editor: several lines, history, and completion.

use std::path::PathBuf;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, CompletionType, Config, Context, Helper, KeyCode, KeyEvent, Modifiers};

pub const ATTACH: &str = "/file";
pub const EXITS: [&str; 2] = ["/exit", "/quit"];
/// At the end of a line, it asks for another.
const CONTINUATION: char = '\\';

pub type Editor = rustyline::Editor<Completions, DefaultHistory>;

pub struct Completions {
    /// Each with its slash.
    commands: Vec<String>,
    files: FilenameCompleter,
}

pub fn editor(commands: impl Iterator<Item = String>) -> rustyline::Result<Editor> {
    let config = Config::builder().completion_type(CompletionType::List);
    let mut editor = Editor::with_config(config.max_history_size(1000)?.build())?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let own = [ATTACH, EXITS[0]].map(String::from);
    editor.set_helper(Some(Completions {
        commands: commands.map(|name| format!("/{name}")).chain(own).collect(),
        files: FilenameCompleter::new(),
    }));
    Ok(editor)
}

/// The message that was typed as `line`.
pub fn joined(line: &str) -> String {
    line.replace(&format!("{CONTINUATION}\n"), "\n")
}

/// The one path after [`ATTACH`], or several quoted as in a shell, as a terminal types dropped files.
pub fn attached(line: &str) -> Option<Vec<PathBuf>> {
    let rest = line.trim().strip_prefix(ATTACH)?;
    let rest = Some(rest).filter(|it| it.is_empty() || it.starts_with(' '))?;
    let expand = |word: String| match word.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((inside, home)) => home.join(inside),
        None => word.into(),
    };
    let whole: PathBuf = expand(rest.trim().into());
    Some(match shell_words::split(rest) {
        Ok(words) if !whole.is_file() => words.into_iter().map(expand).collect(),
        _ => vec![whole],
    })
}

impl Completer for Completions {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        context: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..cursor];
        if typed.starts_with(&format!("{ATTACH} ")) {
            return self.files.complete(line, cursor, context);
        }
        let commands = self.commands.iter().filter(|it| it.starts_with(typed));
        let pair = |command: &String| Pair {
            display: command.clone(),
            replacement: format!("{command} "),
        };
        Ok((0, commands.map(pair).collect()))
    }
}

impl Validator for Completions {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if typed.input().ends_with(CONTINUATION) {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl Helper for Completions {}
