//! Progress on stderr: one live line on a terminal, a line per step elsewhere.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);

pub(super) struct Progress {
    release: String,
    spinner: ProgressBar,
}

impl Progress {
    pub fn new(release: String) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix}{msg} ({elapsed})")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = ProgressBar::new_spinner()
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Progress { release, spinner }
    }

    pub fn step(&self, step: &str) {
        let line = format!("Installing {}: {step}", self.release);
        if self.spinner.is_hidden() {
            print_line(&line);
        } else {
            self.spinner.set_prefix(line);
            self.spinner.set_message("");
            self.spinner.enable_steady_tick(TICK);
        }
    }

    pub fn downloaded(&self, bytes: usize) {
        self.spinner.inc(bytes as u64);
        let so_far = HumanBytes(self.spinner.position());
        self.spinner.set_message(format!(", {so_far}"));
    }

    pub fn done(self) {
        self.spinner.finish_and_clear();
        let seconds = self.spinner.elapsed().as_secs_f32();
        print_line(&format!("Installed {} in {seconds:.1} s", self.release));
    }
}

fn print_line(line: &str) {
    // A closed stderr is no reason to fail an install.
    let _ = writeln!(io::stderr(), "{line}");
}
