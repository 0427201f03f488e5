//! Whether a running agent still answers during long file work, and how memory's costs grow.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use rand::{Rng, SeedableRng};

use super::{Row, Samples, seconds, supervisor};
use crate::support::{World, read, write};
use crate::updates::pin;

pub fn measure() -> Vec<Row> {
    [update, export, memory]
        .iter()
        .flat_map(|part| part())
        .collect()
}

/// The slowest `probe` while `work` runs, and the slowest of as many afterwards, in milliseconds.
fn slowest_during(work: impl FnOnce() + Send, probe: impl Fn()) -> (Samples, Samples) {
    let time = || {
        sleep(Duration::from_millis(10));
        seconds(&probe) * 1e3
    };
    let is_done = AtomicBool::new(false);
    let during = scope(|scope| {
        let worker = scope.spawn(|| {
            work();
            is_done.store(true, Ordering::Relaxed);
        });
        let is_working = || !is_done.load(Ordering::Relaxed) && !worker.is_finished();
        Vec::from_iter(std::iter::from_fn(|| is_working().then(time)))
    });
    let after = Vec::from_iter(during.iter().take(200).map(|_| time()));
    [during, after]
        .map(|times| Samples::one(Samples(times).at(1.0)))
        .into()
}

fn status(world: &World) {
    assert!(world.status()["pid"].is_number());
}

fn update() -> Vec<Row> {
    let world = World::started();
    for n in 0..20_000 {
        write(
            world.harness_path(&format!("data/{}/{n}", n / 100)),
            "text ".repeat(200),
        );
    }
    pin(&world, "2.0");
    let (during, idle) = slowest_during(
        || drop(world.lnk("agent harness update").ok()),
        || status(&world),
    );
    assert_eq!(world.status()["release"], "2.0");
    vec![Row::new(
        "Slowest `status` during an update of a 20,000-file home, against idle",
        "ms",
        during,
        idle,
    )]
}

fn export() -> Vec<Row> {
    let world = World::started();
    let (mut random, mut bytes) = (rand::rngs::SmallRng::seed_from_u64(1), vec![0; 20_000_000]);
    random.fill_bytes(&mut bytes);
    for n in 0..100 {
        write(world.path(&format!("Home/{n}")), &bytes);
    }
    let export = || {
        world.lnk("agent export out.tar.gz").slow().ok();
        fs::remove_file(world.home().join("out.tar.gz")).unwrap();
    };
    let (status, turn) = (
        slowest_during(export, || status(&world)),
        slowest_during(export, || {
            drop(world.send("!sh date +%s%N >> ~/MEMORY.md; echo hi").ok())
        }),
    );
    vec![
        Row::new(
            "Slowest `status` during an export of a 2 GB Home, against idle",
            "ms",
            status.0,
            status.1,
        ),
        Row::new(
            "Slowest turn during that export, against idle",
            "ms",
            turn.0,
            turn.1,
        ),
    ]
}

pub fn write_notes(world: &World, entries: usize) {
    let notes = (0..entries).map(|n| format!("- Note {n} is about something of its own.\n"));
    write(world.path("Memory/notes.md"), String::from_iter(notes));
}

fn with_memory(entries: usize) -> World {
    let world = World::fake();
    write_notes(&world, entries);
    world.lnk("agent start").ok();
    world
}

/// The kilobytes that the supervisor reads for a turn that adds to the harness's memory.
fn read_by_a_turn(world: &World) -> Samples {
    let counters = format!("/proc/{}/io", supervisor(world));
    let so_far = || {
        read(&counters)
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1e3
    };
    let turn = |n| {
        // The memory is collected after the answer, and trusted to be unchanged only once it is old.
        sleep(Duration::from_secs(3));
        let before = so_far();
        world
            .send(&format!("!sh echo '- Fact {n}' >> ~/MEMORY.md; echo ok"))
            .ok();
        sleep(Duration::from_secs(3));
        so_far() - before
    };
    turn(0);
    Samples((1..4).map(turn).collect())
}

fn memory() -> Vec<Row> {
    let (large, small) = (with_memory(120_000), with_memory(12_000));
    let log = |world: &World| drop(world.lnk("agent memory log").ok());
    let (large_log, small_log) = Samples::interleaved(5, || log(&large), || log(&small));
    vec![
        Row::new(
            "Read by a turn that remembers, with 120,000 entries, against a tenth",
            "kB",
            read_by_a_turn(&large),
            read_by_a_turn(&small),
        ),
        Row::new(
            "`memory log` with 120,000 entries, against a tenth",
            "ms",
            large_log,
            small_log,
        ),
    ]
}
