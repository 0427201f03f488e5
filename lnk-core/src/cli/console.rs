//! Everything that `lnk` prints or asks: results on stdout, the rest on stderr, all of it as text.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;

use super::Outcome;
use crate::agent::Name;
use crate::report::Report;
use crate::text::printable;

#[derive(Clone)]
pub struct Console {
    pub json: bool,
    pub yes: bool,
    pub agent: Name,
}

impl Console {
    /// Prints a command's result, as `value` or as `text`.
    pub fn result(&self, value: &impl Serialize, text: impl AsRef<str>) -> Outcome {
        let text = if self.json {
            serde_json::to_string_pretty(value).map_err(Report::plain)?
        } else {
            text.as_ref().into()
        };
        if !text.is_empty() {
            self.print(&format!("{}\n", text.trim_end_matches('\n')))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    pub fn print(&self, text: &str) -> Result<(), Report> {
        let text = if self.json {
            crate::text::printable_json(text)
        } else {
            printable(text)
        };
        let mut stdout = io::stdout().lock();
        match stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush())
        {
            // As in `lnk agent logs | head`: the reader has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
            written => written.map_err(Report::plain),
        }
    }

    pub fn note(&self, text: &str) {
        writeln!(io::stderr(), "{}", printable(text)).ok();
    }

    pub fn error(&self, report: &Report) {
        let report = Report {
            hint: report.hint.as_deref().map(|hint| self.for_agent(hint)),
            ..report.clone()
        };
        self.note(&format!("error: {report}"));
        if self.json {
            self.print(&format!("{}\n", serde_json::json!({"error": report})))
                .ok();
        }
    }

    /// Makes the commands in `text` ones that can be typed as they stand.
    pub fn for_agent(&self, text: &str) -> String {
        if self.agent == Name::default_agent() {
            return text.into();
        }
        text.replace(
            "`lnk agent ",
            &format!("`lnk agent --agent {} ", self.agent),
        )
    }

    pub fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// The next line that is typed, or nothing if there is no terminal. Until there is one it
    /// reads nothing, so it can be given up on.
    pub async fn typed_line(&self) -> String {
        let (stdin, mut line) = (io::stdin(), String::new());
        let is_typed = || {
            poll(
                &mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)],
                PollTimeout::ZERO,
            ) != Ok(0)
        };
        if self.can_ask() {
            while !is_typed() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            stdin.read_line(&mut line).ok();
        }
        line
    }

    /// Goes on only with the user's yes.
    pub fn confirm(&self, question: &str) -> Result<(), Report> {
        if self.yes {
            return Ok(());
        }
        if !self.can_ask() {
            return Err(
                Report::new(format!("there is no terminal to ask: {question}"))
                    .hint("pass --yes to confirm"),
            );
        }
        let answer = dialoguer::Confirm::new()
            .with_prompt(printable(question))
            .default(false)
            .interact();
        if answer.map_err(Report::plain)? {
            Ok(())
        } else {
            Err(Report::new("nothing was changed"))
        }
    }

    /// Shows what is being waited for, until it is dropped.
    pub fn steps(&self) -> impl FnMut(&str) + use<> {
        let (console, mut last) = (self.clone(), String::new());
        let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let spinner =
            spinner.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        move |step| {
            if !spinner.is_hidden() {
                spinner.set_message(printable(step).into_owned());
                spinner.enable_steady_tick(Duration::from_millis(120));
            } else if step != last {
                console.note(&format!("{step}..."));
            }
            step.clone_into(&mut last);
        }
    }
}

/// Rows with their columns lined up.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows = Vec::from_iter(rows);
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let pad = |(cell, width): (&String, usize)| {
        format!("{cell}{}  ", " ".repeat(width - cell.chars().count()))
    };
    let line = |row: &[String; COLUMNS]| {
        format!(
            "{}\n",
            row.iter()
                .zip(widths)
                .map(pad)
                .collect::<String>()
                .trim_end()
        )
    };
    rows.iter().map(line).collect()
}
