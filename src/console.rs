//! Everything that `lnk` prints or asks: results on stdout, the rest on stderr, all of it as text.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use async_trait::async_trait;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use lnk_agent::text::printable;
use lnk_agent::ui::{AskError, Progress, Ui};
use lnk_agent::{Name, Remedy, Report};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use secrecy::SecretString;
use serde::Serialize;

use super::Outcome;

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
            serde_json::to_string_pretty(value).map_err(|error| Report::io(error.into()))?
        } else {
            text.as_ref().into()
        };
        if !text.is_empty() {
            self.print(&format!("{}\n", text.trim_end_matches('\n')))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Prints one of a stream of results on a line, as `value` or as `text`.
    pub fn print_line(&self, value: &impl Serialize, text: &str) -> Result<(), Report> {
        if self.json {
            return self.print(&format!("{}\n", serde_json::json!(value)));
        }
        self.print(&format!("{text}\n"))
    }

    pub fn print(&self, text: &str) -> Result<(), Report> {
        let text = if self.json {
            lnk_agent::text::printable_json(text)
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
            written => written.map_err(Report::io),
        }
    }

    pub fn error(&self, report: &Report) {
        let report = Report {
            remedy: report
                .remedy
                .as_ref()
                .map(|it| it.for_shell(&self.agent).into()),
            ..report.clone()
        };
        print_aside(&format!("error: {report}"));
        if self.json {
            let mut error = serde_json::json!(report);
            error["transient"] = report.is_transient().into();
            self.print_line(&serde_json::json!({"error": error}), "")
                .ok();
        }
    }

    /// Makes the commands in `text` ones that can be typed as they stand.
    pub fn for_agent(&self, text: &str) -> String {
        Remedy::from(text.to_owned()).for_shell(&self.agent)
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
}

/// Prints on stderr with no command reworded, as a harness's own words must be.
pub fn print_aside(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

#[async_trait]
impl Ui for Console {
    fn progress(&self) -> Box<dyn Progress> {
        Box::new(Spinner::new())
    }

    fn note(&self, text: &str) {
        print_aside(&self.for_agent(text));
    }

    fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }

    fn qr_code(&self, address: &str) {
        // Light on dark, as most terminals are.
        let picture = QrCode::new(address).map(|code| {
            let mut picture = code.render();
            picture.dark_color(Dense1x2::Light);
            picture.light_color(Dense1x2::Dark).build()
        });
        print_aside(&format!("{}\n{address}", picture.unwrap_or_default()));
    }

    fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    fn assumes_yes(&self) -> bool {
        self.yes
    }

    async fn confirm(&self, question: &str) -> Result<(), AskError> {
        if self.yes {
            return Ok(());
        }
        if !self.can_ask() {
            return Err(AskError::Unattended(question.into()));
        }
        let prompt = dialoguer::Confirm::new().with_prompt(printable(question));
        let is_confirmed = prompt.default(false).interact().map_err(io::Error::from)?;
        is_confirmed.then_some(()).ok_or(AskError::Declined)
    }

    async fn choose(&self, question: &str, choices: &[&str]) -> Result<usize, AskError> {
        let prompt = dialoguer::Select::new().with_prompt(printable(question));
        let prompt = prompt.items(choices.iter().map(|it| printable(it)));
        Ok(prompt.default(0).interact().map_err(io::Error::from)?)
    }

    async fn line(&self, question: &str) -> Result<String, AskError> {
        let prompt = dialoguer::Input::new().with_prompt(printable(question));
        let line = prompt.allow_empty(true).interact_text();
        Ok(line.map_err(io::Error::from)?)
    }

    async fn secret(&self, prompt: &str) -> Result<SecretString, AskError> {
        let prompt = dialoguer::Password::new().with_prompt(printable(prompt));
        Ok(prompt.interact().map_err(io::Error::from)?.into())
    }
}

/// One live line on a terminal, and a line for each step elsewhere.
struct Spinner(ProgressBar);

impl Spinner {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix}{msg} ({elapsed})");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self(
            ProgressBar::new_spinner()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        )
    }
}

impl Progress for Spinner {
    fn step(&self, step: &str) {
        let step = printable(step).into_owned();
        if !self.0.is_hidden() {
            self.0.enable_steady_tick(Duration::from_millis(120));
        } else if step != self.0.prefix() {
            writeln!(io::stderr(), "{step}...").ok();
        }
        self.0.set_prefix(step);
        self.0.set_message("");
    }

    fn received(&self, bytes: u64) {
        self.0.inc(bytes);
        self.0
            .set_message(format!(", {}", HumanBytes(self.0.position())));
    }
}
