//! Link beside the bare harnesses and bubblewrap. It measures and asserts no time; run it with
//! `scripts/bench`, which gives it a release build and a network of its own.

mod apis;
mod bare;
mod bill;
mod browser;
mod commands;
mod dashboard;
mod harnesses;
mod own;
mod responsive;
mod secrets;
mod translation;
mod undo;

use std::time::Instant;

use nix::unistd::Pid;

use crate::support::{World, read};

#[test]
#[ignore = "a benchmark: run scripts/bench"]
fn link_beside_the_bare_harnesses() {
    assert!(
        std::env::var_os("LNK_TEST_BIN").is_some(),
        "run scripts/bench, so that no bare harness can call home"
    );
    let parts = std::env::var("BENCH").unwrap_or_else(|_| {
        "own commands fleet undo secrets browser dashboard translation responsive hermes openclaw apis"
            .into()
    });
    let mut rows = Vec::new();
    for part in parts.split(' ') {
        rows.extend(match part {
            "own" => own::measure(),
            "commands" => commands::measure(),
            "fleet" => own::fleet(),
            "undo" => undo::measure(),
            "secrets" => secrets::measure(),
            "browser" => browser::measure(),
            "dashboard" => dashboard::measure(),
            "responsive" => responsive::measure(),
            "translation" => translation::measure(),
            "apis" => apis::measure(),
            part => match part.split_once(':') {
                Some((harness, day)) => bill::measure(harness, day),
                None => harnesses::measure(part),
            },
        });
    }
    println!("\n| Measure | Link | Against | Ratio |\n|---|---|---|---|");
    for Row {
        name,
        unit,
        link,
        against,
    } in &rows
    {
        let (other, ratio) = against.as_ref().map_or_else(Default::default, |other| {
            (
                other.show(unit),
                format!("{:.2}", link.median() / other.median()),
            )
        });
        println!("| {name} | {} | {other} | {ratio} |", link.show(unit));
    }
}

struct Row {
    name: String,
    unit: &'static str,
    link: Samples,
    against: Option<Samples>,
}

impl Row {
    fn new(
        name: impl Into<String>,
        unit: &'static str,
        link: Samples,
        against: impl Into<Option<Samples>>,
    ) -> Self {
        Self {
            name: name.into(),
            unit,
            link,
            against: against.into(),
        }
    }
}

#[derive(Default, Clone)]
struct Samples(Vec<f64>);

impl Samples {
    fn one(value: f64) -> Self {
        Self(vec![value])
    }

    /// Takes `count` of each in turn, in milliseconds.
    fn interleaved(
        count: usize,
        mut first: impl FnMut(),
        mut second: impl FnMut(),
    ) -> (Self, Self) {
        let (a, b) = (0..count)
            .map(|_| (seconds(&mut first) * 1e3, seconds(&mut second) * 1e3))
            .unzip();
        (Self(a), Self(b))
    }

    fn at(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    fn median(&self) -> f64 {
        self.at(0.5)
    }

    /// The median, with the 10th and 90th percentiles.
    fn show(&self, unit: &str) -> String {
        let digits = [100.0, 10.0]
            .iter()
            .filter(|limit| self.median() < **limit)
            .count();
        let spread = (self.0.len() > 1)
            .then(|| format!(" ({:.digits$}–{:.digits$})", self.at(0.1), self.at(0.9)));
        format!(
            "{:.digits$} {unit}{}",
            self.median(),
            spread.unwrap_or_default()
        )
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// A line of one of a process's files in `/proc`, in megabytes.
fn megabytes(pid: Pid, file: &str, field: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let value = text.lines().find_map(|line| {
        line.strip_prefix(field)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    });
    value.unwrap_or_default() / 1024.0
}

/// Proportional, so that what the processes share is counted once.
fn memory(world: &World) -> f64 {
    world
        .processes()
        .iter()
        .map(|(pid, _)| megabytes(*pid, "smaps_rollup", "Pss:"))
        .sum()
}

fn supervisor(world: &World) -> Pid {
    Pid::from_raw(world.status()["pid"].as_i64().unwrap().try_into().unwrap())
}

fn cpu_milliseconds(pid: Pid) -> f64 {
    read(format!("/proc/{pid}/schedstat"))
        .split(' ')
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1e6
}
