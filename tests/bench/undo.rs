//! What keeping versions of Home adds to a turn. The harness is the fake one and needs no model, so
//! neither of a turn's two scans overlaps anything.

use std::thread::sleep;
use std::time::Duration;

use super::{Row, Samples, megabytes, seconds, supervisor};
use crate::support::{World, write};

const TURNS: usize = 30;

pub fn fill_home(world: &World, files: usize, per_folder: usize) {
    for number in 0..files {
        let path = format!("Home/{}/{number}.txt", number / per_folder);
        write(world.path(&path), format!("line {number}\n").repeat(50));
    }
}

pub fn measure() -> Vec<Row> {
    let empty = World::started();
    let mut rows = Vec::new();
    for (files, per_folder) in [(1_000, 100), (100_000, 100), (100_000, 100_000)] {
        let world = World::fake();
        fill_home(&world, files, per_folder);
        // Otherwise the start's first `fsync` waits for the test's own files.
        nix::unistd::sync();
        let home = format!("{files} files, {per_folder} to a folder");
        let [start, bare] = [&world, &World::fake()]
            .map(|world| Samples::one(seconds(|| drop(world.lnk("agent start").ok())) * 1e3));
        rows.push(Row::new(
            format!("A first start with {home}, against none"),
            "ms",
            start,
            bare,
        ));
        let copied = Samples::one(seconds(|| drop(world.send("!sh echo").output())));
        rows.push(Row::new("The first copy of those files", "s", copied, None));

        let turn = |world: &World| {
            sleep(Duration::from_millis(30));
            seconds(|| drop(world.send("!sh mkdir -p 0; date +%N | tee 0/edited").ok())) * 1e3
        };
        let (full, bare) = (0..TURNS).map(|_| (turn(&world), turn(&empty))).unzip();
        let name = format!("A turn that edits a file among {home}, against an empty Home");
        rows.push(Row::new(name, "ms", Samples(full), Samples(bare)));
        let [kept, bare] = [&world, &empty]
            .map(|world| Samples::one(megabytes(supervisor(world), "status", "VmRSS:")));
        rows.push(Row::new(
            "The supervisor's memory after that, against an empty Home",
            "MB",
            kept,
            bare,
        ));
    }
    rows
}
