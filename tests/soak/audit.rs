//! What must hold when it is over.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use super::Plan;
use super::errands::{of_kind, report};
use super::faults::supervisor;
use super::traffic::{Kind, Mark, Sent, chat_key};
use super::weather::{Calls, Weather};
use crate::support::{World, assert_has, assert_lacks, eventually, files_in, read};

/// How often the relay tries a provider that is busy, and one that breaks off before it has answered.
const BUSY_TRIES: usize = 11;
const RESET_TRIES: usize = 2;
const TRIES_BEFORE_FALLBACK: usize = 3;

/// Every message was refused, answered or reported, and none ran twice.
pub fn messages(world: &World, plan: &Plan, sent: &[Sent], weather: &Weather) {
    let mut turns = HashMap::new();
    for turn in (0..plan.chats).flat_map(|chat| world.turns(&chat_key(chat))) {
        if let Some(mark) = turn["message"].as_str().and_then(Mark::last_in) {
            assert!(turns.insert(mark, turn).is_none(), "{mark} is stored twice");
        }
    }
    let mut tally = BTreeMap::<&str, usize>::new();
    for Sent { mark, reply } in sent {
        let Calls { first, fallback } = weather.calls(*mark);
        let Some(turn) = turns.get(mark) else {
            let was_told = reply.as_ref().is_err_and(|error| error.contains("error: "));
            assert!(
                was_told && first + fallback == 0,
                "{mark} is lost: {reply:?}"
            );
            *tally.entry("not accepted").or_default() += 1;
            continue;
        };
        let state = turn["state"].as_str().unwrap();
        *tally.entry(state).or_default() += 1;
        match (state, mark.kind) {
            ("answered", Kind::Plain | Kind::Outage) => {
                assert_eq!(turn["answer"], mark.to_string())
            }
            ("answered", Kind::Remembered | Kind::Keyed | Kind::Browsed | Kind::Delegated) => {}
            ("failed" | "cancelled" | "cut_off", _) => {
                assert!(turn["error"]["message"].is_string(), "{turn}")
            }
            _ => panic!("neither answered nor reported: {turn}"),
        }
        match reply {
            Ok(answer) => assert!(state == "answered" && turn["answer"] == *answer, "{turn}"),
            Err(error) => assert_has(error, "error: "),
        }
        let (calls, most) = match mark.kind {
            // When the fallback fails too, the relay goes back to wait for a busy model.
            Kind::Overloaded | Kind::Outage if plan.has_errands => {
                (first.max(fallback), TRIES_BEFORE_FALLBACK + BUSY_TRIES)
            }
            Kind::Overloaded => (first, BUSY_TRIES),
            Kind::Reset if plan.has_errands => (first.max(fallback), TRIES_BEFORE_FALLBACK),
            Kind::Reset => (first.max(fallback), RESET_TRIES),
            Kind::Refused | Kind::Stalled => (first.max(fallback), 1),
            _ => (first + fallback, 1),
        };
        assert!(
            calls <= most,
            "the models were called {first} and {fallback} times for {turn}"
        );
    }
    println!("{} messages: {tally:?}", sent.len());
}

/// The fallback answered what the agent's own model could not.
pub fn fallback(sent: &[Sent], weather: &Weather) {
    let answered = Vec::from_iter(of_kind(sent, Kind::Outage).filter(|sent| sent.reply.is_ok()));
    for Sent { mark, .. } in &answered {
        assert_eq!(weather.calls(*mark).fallback, 1, "{mark}");
    }
    report("outages", answered.len(), Kind::Outage, sent);
}

/// All that the owner or the harness put in memory is there once, and reaches the model.
pub fn memory(world: &World, sent: &[Sent], mut facts: Vec<String>, weather: &Weather) {
    let (listed, request) = (world.lnk("agent memory list").ok(), weather.last_request());
    for Sent { mark, reply } in of_kind(sent, Kind::Remembered) {
        assert!(
            listed.matches(&mark.to_string()).count() <= 1,
            "{mark} ran twice"
        );
        facts.extend((reply.as_deref() == Ok("kept")).then(|| format!("- {mark}")));
    }
    for fact in &facts {
        assert_eq!(
            listed.matches(fact.trim_start_matches("- ")).count(),
            1,
            "{fact} in {listed}"
        );
        assert_eq!(request.matches(fact).count(), 1, "{fact} in {request}");
    }
    println!("{} facts in memory", facts.len());
}

/// No write was left half done, and nothing panicked.
pub fn leftovers(world: &World) {
    let mut files = files_in(&world.home());
    files.retain(|file| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.starts_with(".tmp") || name.starts_with(link_plugin::files::STAGED)
    });
    assert_eq!(files, [] as [PathBuf; 0]);
    assert_lacks(&world.logs(), "panicked");
}

/// What a resting agent holds.
#[derive(Debug)]
pub struct Footprint {
    processes: usize,
    descriptors: usize,
    resident_kib: usize,
}

impl Footprint {
    pub fn of(world: &World) -> Self {
        let folder = PathBuf::from(format!("/proc/{}", supervisor(world)));
        let status = read(folder.join("status"));
        let mut resident = status.split_once("VmRSS:").unwrap().1.split_whitespace();
        Self {
            processes: world.processes().len(),
            descriptors: fs::read_dir(folder.join("fd")).unwrap().count(),
            resident_kib: resident.next().unwrap().parse().unwrap(),
        }
    }

    pub fn assert_not_outgrown(&self, world: &World, plan: &Plan) {
        println!("before: {self:?}\nafter: {:?}", Self::of(world));
        eventually("it holds no more than it did", || {
            let now = Self::of(world);
            // A real harness starts helpers as it sees fit.
            now.descriptors <= self.descriptors
                && (now.processes <= self.processes || !plan.is_fake())
        });
        assert!(Self::of(world).resident_kib < 3 * self.resident_kib);
    }
}
