//! How far the install of one release has come.

use std::time::Instant;

use lnk_agent::ui::{self, Ui};

pub(super) struct Progress<'a> {
    ui: &'a dyn Ui,
    shown: Box<dyn ui::Progress>,
    release: String,
    started: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(ui: &'a dyn Ui, release: String) -> Self {
        Progress {
            ui,
            shown: ui.progress(),
            release,
            started: Instant::now(),
        }
    }

    pub fn step(&self, step: &str) {
        self.shown
            .step(&format!("Installing {}: {step}", self.release));
    }

    pub fn downloaded(&self, bytes: usize) {
        self.shown.received(bytes as u64);
    }

    pub fn done(self) {
        drop(self.shown);
        let seconds = self.started.elapsed().as_secs_f32();
        self.ui
            .note(&format!("Installed {} in {seconds:.1} s", self.release));
    }
}
