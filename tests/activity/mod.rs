//! The record of what the agent did.

mod chats;
mod journey;
mod network;
mod tools;

use serde_json::{Value, json};

use crate::support::{
    Answer, Invocation, Provider, World, assert_has, assert_lacks, eventually, read, write,
};

/// The entries that `lnk agent activity` gives with `options`, the newest first.
pub fn entries(world: &World, options: &str) -> Vec<Value> {
    let page = world.lnk(&format!("agent activity {options}")).json();
    page["entries"].as_array().unwrap().clone()
}

/// The chat's last turn.
pub fn last_turn(world: &World, chat: &str) -> Value {
    let last = entries(world, &format!("--last 1 --chat {chat}")).pop();
    last.unwrap()
}

/// A command of the agent's that runs until it is ended, while the test acts in its place.
struct Paused<'a> {
    world: &'a World,
    name: &'a str,
    wait: Box<dyn FnOnce()>,
    /// The value of the variable that it was asked for.
    value: String,
}

impl<'a> Paused<'a> {
    /// A turn in the chat `name`. Its prompt has the tag by which the relay knows it.
    fn turn(world: &'a World, name: &'a str) -> Self {
        Self::new(world, name, "PROMPT", |script| {
            world.send_to(name, &format!("!sh {script}"))
        })
    }

    fn new(
        world: &'a World,
        name: &'a str,
        variable: &str,
        run: impl FnOnce(&str) -> Invocation,
    ) -> Self {
        let script = format!(
            "printenv {variable} >{name}.new; mv {name}.new {name}; while [ -e {name} ]; do sleep 0.05; done; echo ended"
        );
        let (running, file) = (run(&script).spawn(), world.path("Home").join(name));
        eventually("the command runs", || file.exists());
        Self {
            world,
            name,
            wait: Box::new(|| drop(running.ok())),
            value: read(file),
        }
    }

    fn end(self) {
        std::fs::remove_file(self.world.path("Home").join(self.name)).unwrap();
        (self.wait)();
    }
}

fn with_model() -> (World, Provider) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    let start = world.lnk("agent start --model anthropic/claude-sonnet-5");
    start.ok();
    (world, provider)
}

#[test]
fn each_turn_says_who_asked_what_came_of_it_and_what_it_cost() {
    let (world, provider) = with_model();
    assert_has(&world.lnk("agent activity").ok(), "no activity yet");
    world.send("First.").ok();
    let spent = world.lnk("agent usage").json()["total"]["usd"].clone();
    provider.will([Answer::Status(401, "no such key")]);
    world.send_to("work", "Second.").fails_with("no such key");
    let add = world.lnk("agent schedule add daily --every 24h");
    add.arg("Third.").ok();
    world.lnk("agent schedule run daily").ok();
    eventually("the schedule has run", || {
        entries(&world, "")[0]["turn"]["state"] == "answered"
    });
    world.lnk("agent stop").ok();

    let all = entries(&world, "");
    let summary = |it: &Value| json!([it["chat"], it["turn"]["asked_by"], it["turn"]["state"]]);
    assert_eq!(
        Value::from_iter(all.iter().map(summary)),
        json!([
            ["schedule:daily", "schedule", "answered"],
            ["cli:work", "owner", "failed"],
            ["cli:main", "owner", "answered"],
        ])
    );
    let first = last_turn(&world, "main");
    assert_eq!(first["turn"]["id"], world.turns("main")[0]["id"]);
    assert_eq!(first["turn"]["message"], "First.");
    assert!(spent.as_f64().unwrap() > 0.0);
    assert_eq!(first["cost"]["usd"], spent);
    assert_eq!(first["cost"]["calls"], 1);

    let page = world.lnk("agent activity --last 2").json();
    assert_eq!(page["entries"], json!(all[..2]));
    assert_eq!(
        entries(&world, &format!("--before {}", page["older"])),
        [first]
    );
    let shown = world.lnk("agent activity --chat work").ok();
    assert_has(&shown, "asked by you in cli:work: failed on fake");
    assert_lacks(&shown, "First.");
    let missing = world.lnk("agent activity --chat wrok");
    missing.fails_with("there is no chat cli:wrok");
    world.lnk("agent activity --last 0").fails_with("1..=1000");
}

#[test]
fn each_turn_names_the_files_that_it_changed_and_none_of_the_owners() {
    let world = World::started();
    write(world.path("Home/notes.txt"), "one");
    write(world.path("Home/taxes.txt"), "owed: 12");
    let script = "!sh rm taxes.txt; echo two >>notes.txt; touch new.txt; echo done";
    world.send(script).ok();
    let shown = world.lnk("agent activity").ok();
    let lines = "\n  Deleted: taxes.txt\n  Created: new.txt\n  Modified: notes.txt\n";
    assert!(shown.ends_with(lines), "{shown}");

    write(world.path("Home/mine.txt"), "the owner's");
    world.send("!sh echo nothing").ok();
    assert_eq!(last_turn(&world, "main")["files"], json!([]));
}

#[test]
fn the_agent_cannot_reach_the_record_and_it_outlasts_a_kill_and_damage() {
    let (world, provider) = with_model();
    world.send("Hello.").ok();
    let record = world.path(".lnk/activity.sqlite");
    let path = record.display();
    let script = format!("!sh cat '{path}' || echo unread; rm '{path}' || echo kept");
    let told = world.send(&script).ok();
    assert_has(&told, "unread");
    assert_has(&told, "kept");

    provider.will([Answer::Held("Thinking".into())]);
    let sender = world.send("Think for a year.").spawn();
    eventually("the turn is on record", || entries(&world, "").len() == 3);
    world.kill_supervisor();
    sender.output();
    world.lnk("agent start").ok();
    eventually("the turn is cut off", || {
        last_turn(&world, "main")["turn"]["state"] == "cut_off"
    });
    assert_eq!(entries(&world, "")[2]["turn"]["message"], "Hello.");

    world.lnk("agent stop").ok();
    std::fs::remove_file(world.path(".lnk/activity.sqlite-wal")).ok();
    write(&record, "not a database, and long enough to be read as one");
    world.lnk("agent start").ok();
    world.send("Again.").ok();
    assert_eq!(last_turn(&world, "main")["turn"]["message"], "Again.");
    assert_has(&world.logs(), "activity.sqlite, which holds");
}
