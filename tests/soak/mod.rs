//! Many chats at once while everything around them fails. See docs/soak.md.

mod audit;
mod disk;
mod errands;
mod faults;
mod full_disk;
mod traffic;
mod weather;

use std::time::Instant;
use std::{env, thread};

use rand::SeedableRng;
use rand::rngs::StdRng;

use self::audit::Footprint;
use self::disk::Disk;
use self::errands::Errands;
use self::faults::Fault;
use self::traffic::Traffic;
use self::weather::Weather;
use crate::support::{World, eventually};

struct Plan {
    harness: &'static str,
    chats: usize,
    /// It goes on until this many messages have been answered.
    answers: usize,
    /// How often each fault strikes.
    rounds: usize,
    turn_timeout: &'static str,
    /// They need curl and Chromium.
    has_errands: bool,
}

impl Plan {
    fn real(harness: &'static str) -> Self {
        Self {
            harness,
            chats: 3,
            answers: 15,
            rounds: 1,
            turn_timeout: "20s",
            has_errands: false,
        }
    }

    fn is_fake(&self) -> bool {
        self.harness == "fake"
    }

    fn world(&self) -> World {
        let mut world = World::empty();
        if !self.is_fake() {
            world.share_store();
            world.install(self.harness);
        }
        world
    }
}

#[test]
fn briefly() {
    soak(&Plan {
        harness: "fake",
        chats: 10,
        answers: 60,
        rounds: 1,
        turn_timeout: "6s",
        has_errands: false,
    });
}

#[test]
#[ignore = "takes minutes; run scripts/soak"]
fn in_full() {
    soak(&Plan {
        harness: "fake",
        chats: 10,
        answers: 5000,
        rounds: 8,
        turn_timeout: "2s",
        has_errands: false,
    });
}

#[test]
#[ignore = "needs Chromium; run scripts/soak"]
fn with_errands() {
    soak(&Plan {
        harness: "fake",
        chats: 10,
        answers: 700,
        rounds: 1,
        turn_timeout: "6s",
        has_errands: true,
    });
}

mod hermes {
    #[test]
    #[ignore = "takes minutes; run scripts/soak"]
    fn briefly() {
        super::soak(&super::Plan::real("hermes"));
    }
}

mod openclaw {
    #[test]
    #[ignore = "takes minutes; run scripts/soak"]
    fn briefly() {
        super::soak(&super::Plan::real("openclaw"));
    }
}

fn soak(plan: &Plan) {
    if disk::ran_in_own_namespace() {
        return;
    }
    let seed = env::var("LNK_SOAK_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let mut world = plan.world();
    let disk = Disk::mount(&world.home().join("Link"));
    let weather = Weather::for_world(&mut world);
    let create = "agent create main --model anthropic/claude-sonnet-4-6 --harness";
    world.lnk(create).arg(plan.harness).ok();
    world.lnk("agent config set network none").ok();
    let errands = plan.has_errands.then(|| Errands::for_world(&mut world));
    let set = |setting: &str| world.lnk(&format!("agent config set {setting}")).ok();
    set("budget.daily_usd 100000");
    world.lnk("agent start").ok();

    let traffic = Traffic::new(&world, plan, errands.as_ref());
    traffic.greet_every_chat();
    let (before, began) = (Footprint::of(&world), Instant::now());
    set(&format!("turn_timeout {}", plan.turn_timeout));

    let mut random = StdRng::seed_from_u64(seed);
    let faults = Fault::schedule(plan, disk.is_some(), &mut random);
    let mut notes = Vec::new();
    thread::scope(|scope| {
        let _flowing = traffic.flow(scope, &mut random);
        let share = plan.answers / (faults.len() + 1);
        for (number, fault) in faults.iter().enumerate() {
            traffic.wait_for_answers((number + 1) * share);
            println!("{:.0?}: {fault:?}", began.elapsed());
            fault.strike(&world, disk.as_ref(), &traffic, &mut random);
            notes.push(format!("The owner's note number {number}."));
            world.lnk("agent memory add").arg(&notes[number]).ok();
        }
        traffic.wait_for_answers(plan.answers);
    });

    set("turn_timeout 10m");
    if let Some(errands) = &errands {
        errands.stop_browser(&world);
    }
    world.lnk("agent start").ok();
    traffic.greet_every_chat();
    println!("{:.0?}: {} faults", began.elapsed(), faults.len());
    before.assert_not_outgrown(&world, plan);
    let sent = traffic.into_sent();
    audit::messages(&world, plan, &sent, &weather);
    audit::memory(&world, &sent, notes, &weather);
    if let Some(errands) = &errands {
        audit::fallback(&sent, &weather);
        errands.audit_secret(&world, &sent);
        Errands::audit_browser(&sent);
        Errands::audit_tasks(&world, plan, &sent);
    }
    world.lnk("agent stop").ok();
    eventually("no process is left", || world.processes().is_empty());
    audit::leftovers(&world);
}
