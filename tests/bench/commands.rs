//! Each command that needs no network or terminal, on a large agent and on a small one.

use std::fs;

use super::own::with_history;
use super::responsive::write_notes;
use super::undo::fill_home;
use super::{Row, Samples, seconds};
use crate::support::{World, write};
use crate::switch::skill;

const ROUNDS: usize = 5;

/// In this order, a round leaves the agent as it found it.
const COMMANDS: [&str; 36] = [
    "status",
    "list",
    "logs",
    "chat list",
    "chat show",
    "chat send hello",
    "context",
    "activity",
    "usage",
    "config get",
    "config set max_output 1000",
    "memory list",
    "memory list Note 7",
    "memory log",
    "memory add Rex",
    "memory forget --yes Rex",
    "files log",
    "chat send --chat undone !sh date | tee today",
    "undo --yes",
    "exec -- true",
    "schedule list",
    "skill list",
    "program list",
    "secret list",
    "tool list",
    "harness list",
    "harness show",
    "use --harness other",
    "use --harness fake",
    "export out.tar.gz",
    "create restored --from out.tar.gz",
    "delete --agent restored --yes",
    "create forked --from main",
    "delete --agent forked --yes --no-archive",
    "stop",
    "start",
];

/// With a thousand messages, a hundred notes and files, and two skills for each unit of `size`.
fn agent(size: usize) -> World {
    let world = with_history(1000 * size);
    write_notes(&world, 100 * size);
    fill_home(&world, 100 * size, 100);
    for name in (0..2 * size).map(|n| format!("skill-{n}")) {
        let path = format!("Skills/{name}/SKILL.md");
        write(world.path(&path), skill(&name, "Use it."));
    }
    world
}

fn round(world: &World) -> [f64; COMMANDS.len()] {
    let times = COMMANDS.map(|command| {
        let lnk = match command.split_once(" !") {
            Some((line, message)) => world
                .lnk(&format!("agent {line}"))
                .arg(format!("!{message}")),
            None => world.lnk(&format!("agent {command}")),
        };
        seconds(|| drop(lnk.ok())) * 1e3
    });
    fs::remove_file(world.home().join("out.tar.gz")).unwrap();
    times
}

pub fn measure() -> Vec<Row> {
    let worlds = [100, 1].map(agent);
    // The first round makes the first copy of Home, and is not counted.
    let rounds = Vec::from_iter((0..=ROUNDS).map(|_| worlds.each_ref().map(round)));
    let row = |(place, command): (usize, &str)| {
        let samples = |side: usize| Samples(rounds[1..].iter().map(|it| it[side][place]).collect());
        Row::new(format!("`{command}`"), "ms", samples(0), samples(1))
    };
    COMMANDS.into_iter().enumerate().map(row).collect()
}
