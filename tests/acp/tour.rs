//! One agent on every harness, with what each costs.

use std::fs;
use std::path::Path;
use std::time::Instant;

use super::shipped::{CLAUDE_CODE, CODEX, NANOBOT, OPENCODE};
use crate::support::{Provider, Tier, World, assert_has, assert_lacks, files_in, write};

const ANTHROPIC: &str = "anthropic/claude-sonnet-5";
/// Each harness, its model, and its memory file.
const STOPS: [(&str, &str, &str); 6] = [
    ("openclaw", ANTHROPIC, ".openclaw/workspace/MEMORY.md"),
    (CLAUDE_CODE.name, CLAUDE_CODE.model, CLAUDE_CODE.memory),
    (NANOBOT.name, NANOBOT.model, NANOBOT.memory),
    (CODEX.name, CODEX.model, CODEX.memory),
    (OPENCODE.name, OPENCODE.model, OPENCODE.memory),
    ("hermes", ANTHROPIC, ".hermes/memories/MEMORY.md"),
];
const MEGABYTE: u64 = 1_000_000;

#[test]
#[ignore = "installs 3 GB and takes minutes; docs/harnesses.md has the command"]
fn journey_through_every_harness_and_back() {
    let mut world = World::real(STOPS[0].0, Tier::Native);
    let provider = Provider::for_world(&mut world);
    write(world.path("Persona.md"), "You love zeppelins.");
    let (mut facts, mut said) = (vec!["You love zeppelins.".to_owned()], Vec::new());
    world.lnk("agent start --model").arg(STOPS[0].1).ok();
    for (leg, (harness, model, memory)) in STOPS.into_iter().chain([STOPS[0]]).enumerate() {
        let report = world.switch(harness).arg("--model").arg(model).ok();
        println!("{report}");
        assert_lacks(&report, "not carried");
        let earlier = provider.requests().len();
        said.push(format!("Message {leg} of the tour."));
        assert_eq!(world.send(&said[leg]).ok(), "Noted.\n");
        let [request] = &provider.requests()[earlier..] else {
            panic!("{harness} did not call the model just once");
        };
        let sent = request.text();
        for fact in &facts {
            assert_eq!(sent.matches(fact).count(), 1, "{fact:?} on {harness}");
        }
        said.iter().for_each(|message| assert_has(&sent, message));

        if leg < STOPS.len() {
            let learnt =
                Vec::from_iter((0..40).map(|n| format!("Fact {n:02} was learnt on {harness}.")));
            let text = if harness == "hermes" {
                learnt.join("\n§\n")
            } else {
                format!("- {}\n", learnt.join("\n- "))
            };
            write(world.home_of(harness).join(memory), text);
            facts.extend(learnt);
        }
    }
}

#[test]
#[ignore = "installs 3 GB and takes minutes; docs/harnesses.md has the command"]
fn what_each_harness_costs() {
    let costs = STOPS.map(|(harness, model, _)| measure(harness, model));
    println!(
        "| Harness | Install | Start | Memory | Tokens |\n|---|---|---|---|---|\n{}",
        costs.join("\n")
    );
    println!("Load: {}", fs::read_to_string("/proc/loadavg").unwrap());
}

/// A new agent's second start, and its first message.
fn measure(harness: &str, model: &str) -> String {
    let mut world = World::real(harness, Tier::Native);
    let provider = Provider::for_world(&mut world);
    world.lnk("agent start --model").arg(model).ok();
    world.lnk("agent stop").ok();
    let began = Instant::now();
    world.lnk("agent start").ok();
    let start = began.elapsed().as_secs_f32();
    assert_eq!(world.send("hi").ok(), "Noted.\n");

    let files = files_in(&world.install(harness));
    let install: u64 = files
        .iter()
        .map(|file| fs::metadata(file).unwrap().len())
        .sum();
    let memory: u64 = world
        .processes()
        .iter()
        .filter_map(|(pid, _)| pss(&Path::new("/proc").join(pid.to_string())))
        .sum();
    let tokens = provider.last().body.to_string().len() / 4;
    format!(
        "| {harness} | {} MB | {start:.1} s | {} MB | {tokens} |",
        install / MEGABYTE,
        memory / MEGABYTE
    )
}

/// A process's memory in bytes, with what it shares divided among those that share it.
fn pss(process: &Path) -> Option<u64> {
    let summary = fs::read_to_string(process.join("smaps_rollup")).ok()?;
    let kibibytes = summary
        .lines()
        .find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? * 1024)
}
