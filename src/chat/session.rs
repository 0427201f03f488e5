//! A conversation: `lnk agent chat` with no command.

use std::path::PathBuf;
use std::process::ExitCode;

use lnk_agent::sync::unblock;
use lnk_agent::text::{count, printable};
use lnk_agent::ui::Ui;
use lnk_agent::{ChatKey, Report};
use lnk_core::chat::{self, Notices, Opening, SendOptions};
use lnk_supervisor::protocol::Progress;
use rustyline::ExternalPrinter;
use rustyline::error::ReadlineError;

use super::input::{self, ATTACH, EXITS, Editor};
use super::markdown::Renderer;
use super::transcript::Transcript;
use super::{InputError, take_turn};
use crate::console::print_aside;
use crate::{Invocation, Outcome};

const RECALLED_TURNS: usize = 3;

struct Session<'a> {
    call: &'a Invocation,
    chat: &'a ChatKey,
    /// They go with the next message.
    files: Vec<PathBuf>,
    has_failed: bool,
}

pub async fn converse(call: &Invocation, chat: &ChatKey) -> Outcome {
    let Opening {
        turns,
        typed,
        commands,
        mut notices,
    } = chat::open(call.context(), chat).await?;
    let names = commands.into_iter().map(|command| command.name);
    let mut editor = input::editor(names).map_err(InputError::Terminal)?;
    let console = &call.console;
    if console.can_ask() {
        for line in typed {
            editor.add_history_entry(printable(&line)).ok();
        }
        for turn in &turns[turns.len().saturating_sub(RECALLED_TURNS)..] {
            Transcript::new(console).recall(turn)?;
        }
        console.note(&format!(
            "Talking to {} in {chat}. Ctrl-C cancels a turn; Ctrl-D leaves.\n\
             Alt-Enter adds a line, {ATTACH} PATH attaches a file, and Tab completes.",
            call.name
        ));
    }
    let mut session = Session {
        call,
        chat,
        files: Vec::new(),
        has_failed: false,
    };
    loop {
        let line;
        (editor, line) = read_line(editor, console.can_ask(), &mut notices).await;
        match line {
            Ok(line) if EXITS.contains(&line.trim()) => break,
            Ok(line) => {
                editor.add_history_entry(&line).ok();
                session.take(&input::joined(&line)).await?;
            }
            // As in a shell, Ctrl-C drops what was typed.
            Err(ReadlineError::Interrupted) => session.files.clear(),
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(InputError::Terminal(error).into()),
        }
    }
    Ok(ExitCode::from(u8::from(session.has_failed)))
}

/// What the chat is told meanwhile appears above the prompt.
async fn read_line(
    mut editor: Editor,
    is_terminal: bool,
    notices: &mut Notices,
) -> (Editor, rustyline::Result<String>) {
    let mut printer = editor.create_external_printer().ok();
    let typed = unblock(move || {
        let line = editor.readline(if is_terminal { "> " } else { "" });
        (editor, line)
    });
    tokio::pin!(typed);
    loop {
        tokio::select! {
            biased;
            Some(notice) = notices.next() => match &mut printer {
                Some(printer) => _ = printer.print(Renderer::for_terminal().whole(&notice)),
                None => print_aside(&notice),
            },
            typed = &mut typed => return typed,
        }
    }
}

impl Session<'_> {
    async fn take(&mut self, line: &str) -> Result<(), Report> {
        match input::attached(line) {
            Some(paths) => self.attach(paths),
            None if line.trim().is_empty() && self.files.is_empty() => {}
            None => return self.send(line).await,
        }
        Ok(())
    }

    fn attach(&mut self, paths: Vec<PathBuf>) {
        let console = &self.call.console;
        for path in paths {
            match chat::check_file(&path) {
                Ok(()) => self.files.push(path),
                Err(error) => console.error(&error.into()),
            }
        }
        console.note(&match self.files.len() {
            0 => format!("No file is attached. Name one, as in {ATTACH} report.pdf"),
            files => format!("{} will go with your next message.", count(files, "file")),
        });
    }

    async fn send(&mut self, text: &str) -> Result<(), Report> {
        let options = SendOptions {
            files: std::mem::take(&mut self.files),
            ..SendOptions::new(self.chat, text)
        };
        let (mut transcript, mut is_streamed) = (Transcript::new(&self.call.console), false);
        let (outcome, is_interrupted) = take_turn(self.call, options, |progress| {
            is_streamed |= matches!(progress, Progress::Text(_));
            transcript.show(&progress)
        })
        .await?;
        // Link's own answers come whole.
        if !is_streamed && !outcome.answer.is_empty() {
            transcript.show(&Progress::Text(outcome.answer))?;
        }
        transcript.end_text()?;
        if let Some(error) = outcome.error {
            self.call.console.error(&error);
            self.has_failed |= !is_interrupted;
        }
        Ok(())
    }
}
