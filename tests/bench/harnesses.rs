//! A real harness under Link and bare, taking turns.

use std::thread::sleep;
use std::time::Duration;

use super::bare::{Bare, MODEL};
use super::{Row, Samples, megabytes, memory, seconds, supervisor};
use crate::support::{Provider, Tier, World};

const LATER_TURNS: usize = 5;

#[derive(Default)]
struct Side {
    first_answer: Samples,
    first_turn: Samples,
    later_turns: Samples,
    calls: Samples,
    memory: Samples,
}

impl Side {
    fn converse(&mut self, launch: f64, world: &World, provider: &Provider, send: impl Fn(&str)) {
        let calls = || {
            provider
                .requests()
                .iter()
                .filter(|request| request.body["messages"].is_array())
                .count()
        };
        let before = calls();
        let first = seconds(|| send("Hello."));
        assert!(calls() > before, "the turn reached the model");
        self.first_turn.0.push(first);
        self.first_answer.0.push(launch + first);
        // What a harness does after a turn is not to be charged to the next.
        let pause = || sleep(Duration::from_secs(1));
        pause();
        let before = calls();
        for turn in 0..LATER_TURNS {
            self.later_turns
                .0
                .push(seconds(|| send(&format!("Turn {turn}."))));
            pause();
        }
        self.calls
            .0
            .push((calls() - before) as f64 / LATER_TURNS as f64);
        self.memory.0.push(memory(world));
    }
}

pub fn measure(harness: &str) -> Vec<Row> {
    let rounds: usize = std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let mut world = World::real(harness, Tier::Native);
    let (provider, bare) = (
        Provider::for_world(&mut world),
        Bare::new(harness, &world.install(harness)),
    );
    let (mut ours, mut theirs, mut own_memory) =
        (Side::default(), Side::default(), Samples::default());
    for round in 0..=rounds {
        // The first round only makes the homes and fills the caches.
        if round == 1 {
            (ours, theirs) = Default::default();
        }
        let mut chat = None;
        let launch = seconds(|| chat = Some(bare.launch()));
        theirs.converse(launch, &bare.world, &bare.provider, |text| {
            chat.as_ref().unwrap().send(text)
        });
        bare.stop(chat.unwrap());

        let launch = seconds(|| {
            drop(
                world
                    .lnk("agent start --model")
                    .arg(format!("anthropic/{MODEL}"))
                    .ok(),
            )
        });
        ours.converse(launch, &world, &provider, |text| {
            drop(world.send_to(&format!("round{round}"), text).ok())
        });
        own_memory
            .0
            .push(megabytes(supervisor(&world), "status", "VmRSS:"));
        world.lnk("agent stop").ok();
    }
    vec![
        Row::new(
            format!("{harness}: launch to first answer"),
            "s",
            ours.first_answer,
            theirs.first_answer,
        ),
        Row::new(
            format!("{harness}: first message"),
            "s",
            ours.first_turn,
            theirs.first_turn,
        ),
        Row::new(
            format!("{harness}: later turns"),
            "s",
            ours.later_turns,
            theirs.later_turns,
        ),
        Row::new(
            format!("{harness}: model calls for a later turn"),
            "calls",
            ours.calls,
            theirs.calls,
        ),
        Row::new(
            format!("{harness}: memory"),
            "MB",
            ours.memory,
            theirs.memory,
        ),
        Row::new(
            format!("{harness}: the supervisor, resident"),
            "MB",
            own_memory,
            None,
        ),
    ]
}
