//! What a conversation prints: rendered on a terminal, and as it came anywhere else.

use std::io::{self, IsTerminal, Write};

use lnk_agent::Report;
use lnk_agent::journal::Turn;
use lnk_agent::text::{excerpt, local_time};
use lnk_supervisor::protocol::{Choice, Progress};

use super::markdown::Renderer;
use crate::console::{Console, print_aside};

/// Of an earlier turn, the opening shows this much.
const RECALLED_CHARS: usize = 1500;

pub struct Transcript<'a> {
    console: &'a Console,
    renderer: Option<Renderer>,
    is_mid_text: bool,
}

impl<'a> Transcript<'a> {
    pub fn new(console: &'a Console) -> Self {
        let is_rendered = io::stdout().is_terminal() && !console.json;
        Self {
            console,
            renderer: is_rendered.then(Renderer::for_terminal),
            is_mid_text: false,
        }
    }

    pub fn show(&mut self, progress: &Progress) -> Result<(), Report> {
        let aside = match progress {
            _ if self.console.json => return self.console.print_line(progress, ""),
            Progress::Text(text) => return self.text(text),
            Progress::Tool(title) => format!("[{title}]"),
            Progress::Step(step) => format!("{step}..."),
            Progress::Warning(text) => format!("warning: {text}"),
            Progress::Question { text, choices } => Choice::ask(text, choices),
        };
        self.end_text()?;
        print_aside(&aside);
        Ok(())
    }

    pub fn recall(&mut self, turn: &Turn) -> Result<(), Report> {
        let message = turn
            .message
            .as_deref()
            .map(|it| format!("> {}", excerpt(it, 300)));
        let heading = message.unwrap_or_else(|| format!("[{}]", local_time(turn.at)));
        self.console.print(&format!("{heading}\n"))?;
        let answer = &turn.outcome.answer;
        let shown = &answer[..answer.floor_char_boundary(RECALLED_CHARS)];
        self.text(shown)?;
        self.text(if shown.len() < answer.len() {
            "…"
        } else {
            ""
        })?;
        self.end_text()?;
        self.console.print("\n")
    }

    pub fn end_text(&mut self) -> Result<(), Report> {
        match &mut self.renderer {
            _ if !std::mem::take(&mut self.is_mid_text) => Ok(()),
            Some(renderer) => draw(&renderer.finish()),
            None => self.console.print("\n"),
        }
    }

    fn text(&mut self, mut text: &str) -> Result<(), Report> {
        if !std::mem::replace(&mut self.is_mid_text, true) {
            text = text.trim_start_matches('\n');
        }
        match &mut self.renderer {
            Some(renderer) => draw(&renderer.push(text)),
            None => self.console.print(text),
        }
    }
}

/// The renderer has escaped the text, and what it adds must not be.
fn draw(screen: &str) -> Result<(), Report> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(screen.as_bytes());
    written.and_then(|()| stdout.flush()).map_err(Report::io)
}
