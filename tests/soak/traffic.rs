//! The chats, each of which sends one message after another.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Plan;
use super::errands::Errands;
use crate::support::{Invocation, World, eventually};

/// The exit status of `timeout` when its command has hung.
const HUNG: i32 = 124;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Plain,
    /// Has the fake harness add the message to its own memory.
    Remembered,
    Stalled,
    Reset,
    Overloaded,
    Refused,
    /// Finds the agent's own model down, but not its fallback.
    Outage,
    /// Has the fake harness use a secret.
    Keyed,
    Browsed,
    /// Has the fake harness begin a background task.
    Delegated,
}

/// With how many in a hundred messages are of each.
const KINDS: [(Kind, u32); 6] = [
    (Kind::Plain, 90),
    (Kind::Remembered, 4),
    (Kind::Stalled, 1),
    (Kind::Reset, 2),
    (Kind::Overloaded, 1),
    (Kind::Refused, 2),
];

/// These are added where a plan has errands.
const ERRANDS: [(Kind, u32); 4] = [
    (Kind::Outage, 1),
    (Kind::Keyed, 3),
    (Kind::Browsed, 2),
    (Kind::Delegated, 2),
];

/// What a message is known by, in the journal, at the provider and in its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mark {
    number: usize,
    pub kind: Kind,
}

impl Mark {
    pub fn last_in(text: &str) -> Option<Self> {
        let mut parts = text.rsplit_once("soak:")?.1.split(':');
        let (number, name) = (parts.next()?.parse().ok()?, parts.next()?);
        let (kind, _) = KINDS
            .into_iter()
            .chain(ERRANDS)
            .find(|(kind, _)| format!("{kind:?}") == name)?;
        Some(Self { number, kind })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "soak:{}:{:?}:", self.number, self.kind)
    }
}

/// A message, and the answer or error that its sender got.
#[derive(Debug)]
pub struct Sent {
    pub mark: Mark,
    pub reply: Result<String, String>,
}

pub struct Traffic<'a> {
    world: &'a World,
    plan: &'a Plan,
    errands: Option<&'a Errands>,
    numbers: AtomicUsize,
    answers: AtomicUsize,
    failures: AtomicUsize,
    ended: AtomicBool,
    sent: Mutex<Vec<Sent>>,
}

/// Ends the traffic when dropped, as a failed check does too.
pub struct Flowing<'a>(&'a AtomicBool);

impl Drop for Flowing<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

pub fn chat_key(chat: usize) -> String {
    format!("cli:chat{chat}")
}

impl<'a> Traffic<'a> {
    pub fn new(world: &'a World, plan: &'a Plan, errands: Option<&'a Errands>) -> Self {
        Self {
            world,
            plan,
            errands,
            numbers: AtomicUsize::default(),
            answers: AtomicUsize::default(),
            failures: AtomicUsize::default(),
            ended: AtomicBool::default(),
            sent: Mutex::default(),
        }
    }

    /// While nothing is wrong, every chat must be answered.
    pub fn greet_every_chat(&self) {
        for chat in 0..self.plan.chats {
            self.send(chat, Kind::Plain).unwrap();
        }
    }

    pub fn flow<'s>(&'s self, scope: &'s Scope<'s, '_>, random: &mut StdRng) -> Flowing<'s> {
        for chat in 0..self.plan.chats {
            let random = StdRng::seed_from_u64(random.random());
            scope.spawn(move || self.converse(chat, random));
        }
        Flowing(&self.ended)
    }

    pub fn wait_for_answers(&self, count: usize) {
        while let so_far = self.answers.load(Relaxed)
            && so_far < count
        {
            eventually("one more is answered", || {
                self.answers.load(Relaxed) > so_far
            });
        }
    }

    pub fn failures(&self) -> usize {
        self.failures.load(Relaxed)
    }

    pub fn into_sent(self) -> Vec<Sent> {
        self.sent.into_inner().unwrap()
    }

    fn converse(&self, chat: usize, mut random: StdRng) {
        let mut all = KINDS.to_vec();
        all.extend(self.errands.iter().flat_map(|_| ERRANDS));
        // Even a short run has every kind.
        let first = all.iter().skip(1 + chat).step_by(self.plan.chats);
        let later =
            std::iter::repeat_with(|| all.choose_weighted(&mut random, |kind| kind.1).unwrap());
        let kinds = first.chain(later).map(|(kind, _)| *kind);
        for kind in kinds
            .filter(|kind| self.plan.is_fake() || *kind != Kind::Remembered)
            .take_while(|_| !self.ended.load(Relaxed))
        {
            if self.send(chat, kind).is_ok() {
                self.answers.fetch_add(1, Relaxed);
            } else {
                self.failures.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(200));
            }
        }
    }

    fn send(&self, chat: usize, kind: Kind) -> Result<String, String> {
        let number = self.numbers.fetch_add(1, Relaxed);
        let mark = Mark { number, kind };
        let text = match kind {
            Kind::Remembered => {
                format!("!sh printf '\\n- %s\\n' {mark} >> ~/MEMORY.md && echo kept")
            }
            _ => (self.errands.and_then(|errands| errands.message(mark)))
                .unwrap_or_else(|| mark.to_string()),
        };
        let mut command = self.world.command("timeout");
        command.arg("300").arg(self.world.bin().join("lnk"));
        command.args(["agent", "chat", "send", "--chat", &chat_key(chat), &text]);
        let output = Invocation::new(command).output();
        assert_ne!(output.status.code(), Some(HUNG), "{mark} hung");
        if kind == Kind::Delegated {
            Errands::release(self.world, mark);
        }
        let said = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        let reply = if output.status.success() {
            Ok(said(&output.stdout))
        } else {
            Err(said(&output.stderr))
        };
        self.sent.lock().unwrap().push(Sent {
            mark,
            reply: reply.clone(),
        });
        reply
    }
}
