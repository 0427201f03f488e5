//! An agent that is down comes back with nobody at a terminal, and so does a chat that is stuck.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use nix::sys::signal::Signal;
use tokio::net::{TcpListener, TcpStream};

use crate::chat::with_provider;
use crate::phone::fakes::{Phone, Service};
use crate::sleep::wait_for;
use crate::support::{
    Answer, Provider, RUNTIME, World, assert_has, assert_lacks, eventually, ollama, read, write,
};

/// A local model server that can be away.
struct FickleServer {
    _ollama: Provider,
    is_away: Arc<AtomicBool>,
    turned_away: Arc<AtomicUsize>,
}

impl FickleServer {
    fn for_world(world: &mut World) -> Self {
        let ollama = ollama::start();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        world.env.push(("OLLAMA_HOST".into(), address.into()));
        let behind = ollama.url.replace("http://", "");
        let server = Self {
            _ollama: ollama,
            is_away: Arc::default(),
            turned_away: Arc::default(),
        };
        let (is_away, turned_away) = (server.is_away.clone(), server.turned_away.clone());
        RUNTIME.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                if is_away.load(SeqCst) {
                    turned_away.fetch_add(1, SeqCst);
                    continue;
                }
                let mut far = TcpStream::connect(&behind).await.unwrap();
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut near, &mut far).await },
                );
            }
        });
        server
    }
}

#[test]
fn a_message_that_wakes_the_agent_sits_out_a_short_absence_of_its_model_server() {
    let mut world = World::fake();
    let server = FickleServer::for_world(&mut world);
    world.lnk("agent config set sleep_after 1s").ok();
    world.lnk("agent start --model qwen3").ok();
    wait_for(&world, "asleep");

    server.is_away.store(true, SeqCst);
    let waking = world.send("hello").spawn();
    eventually("a start has failed", || {
        let logs = world.logs();
        logs.contains("restarting in") || logs.contains("has failed")
    });
    assert!(server.turned_away.load(SeqCst) > 0);
    server.is_away.store(false, SeqCst);
    assert_eq!(waking.ok(), "Noted.\n");
}

#[test]
fn a_typo_in_the_settings_does_not_keep_a_sleeping_agent_down() {
    let world = World::started();
    world.lnk("agent config set sleep_after 1s").ok();
    wait_for(&world, "asleep");
    let good = read(world.path("agent.toml"));
    write(world.path("agent.toml"), format!("{good}netwrok = 1\n"));
    assert_has(&world.send("with the typo").ok(), "with the typo");
    write(world.path("agent.toml"), good);
    assert_has(&world.send("mended").ok(), "mended");
}

/// A running agent whose harness has then died, and cannot start.
fn failed_with_phone() -> (World, Phone) {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    write(world.harness_path("on-start"), "echo no room >&2; false");
    assert_has(&phone.ask("!die").text, "cut off");
    assert_has(&phone.next().text, "The agent has failed");
    (world, phone)
}

#[test]
fn a_failed_agent_keeps_trying_and_says_when_it_is_back() {
    let (world, phone) = failed_with_phone();
    write(world.harness_path("on-start"), "");
    assert_eq!(phone.next().text, "The agent is running again.");
    assert_eq!(phone.ask("!sh echo here").text, "here");
}

#[test]
fn a_failed_agent_is_tried_again_for_each_message() {
    let (world, phone) = failed_with_phone();
    write(world.harness_path("on-start"), "echo no key >&2; false");
    assert_has(&phone.ask("anybody?").text, "no key");
    write(world.harness_path("on-start"), "");
    assert_eq!(world.send("!sh echo here").ok(), "here\n");
}

#[test]
fn restart_works_from_the_phone_on_a_failed_agent_and_on_a_stuck_one() {
    let (world, phone) = failed_with_phone();
    assert_eq!(phone.ask("/restart").text, "Restarting the agent.");
    assert_has(&phone.next().text, "still cannot start: Fake: no room");
    write(world.harness_path("on-start"), "");
    phone.say("/restart");
    let both = [(); 2].map(|()| phone.next().text).join("\n");
    assert_has(&both, "The agent is running again.");

    let (stuck, before) = (world.send("!busy").spawn(), world.fakes());
    eventually("it is busy", || world.path("Home/busy").exists());
    phone.say("/restart");
    assert_has(&stuck.fails(), "cancelled");
    eventually("it has restarted", || {
        phone.sent().last().unwrap().text == "The agent has restarted."
    });
    assert_ne!(world.fakes(), before);
}

#[test]
fn in_the_foreground_it_outlasts_a_failure_and_an_edit_brings_it_back() {
    let world = World::fake();
    write(world.harness_path("on-start"), "echo no room >&2; false");
    let foreground = world.lnk("agent start --foreground").spawn();
    wait_for(&world, "failed");
    assert_has(&world.send("/status").ok(), "no room");
    write(world.harness_path("on-start"), "");
    let settings = read(world.path("agent.toml"));
    write(
        world.path("agent.toml"),
        format!("turn_timeout = '9m'\n{settings}"),
    );
    wait_for(&world, "running");
    foreground.signal(Signal::SIGTERM);
    foreground.ok();
}

#[test]
fn in_the_foreground_it_waits_for_a_model_server_that_is_late() {
    let mut world = World::fake();
    let server = FickleServer::for_world(&mut world);
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start --model qwen3").ok();
    world.lnk("agent stop").ok();

    server.is_away.store(true, SeqCst);
    let foreground = world.lnk("agent start --foreground").spawn();
    assert_has(&phone.next().text, "The agent has failed");
    server.is_away.store(false, SeqCst);
    assert_eq!(phone.next().text, "The agent is running again.");
    assert_eq!(phone.ask("hello").text, "Noted.");
    foreground.signal(Signal::SIGTERM);
    foreground.ok();
}

/// Has the provider refuse whatever it is next sent.
fn refuse(provider: &Provider) {
    provider.will([Answer::Status(400, "messages.1: malformed")]);
}

#[test]
fn a_chat_that_keeps_failing_is_offered_a_fresh_start_with_a_recap() {
    let (world, provider) = with_provider();
    world.send("We fly to Oslo.").ok();
    let errors = [(); 3].map(|()| {
        refuse(&provider);
        world.send("poison").fails()
    });
    assert_has(&errors[1], "malformed");
    assert_lacks(&errors[1], "send /new to start it afresh");
    assert_has(&errors[2], "send /new to start it afresh");

    world.lnk("agent restart").ok();
    assert_has(&world.send("/new").ok(), "recap");
    world.send("Where to?").ok();
    assert_has(&provider.last().text(), "> User: We fly to Oslo.");
    assert_lacks(&provider.last().text(), "poison");
    world.send("And when?").ok();
    assert_eq!(provider.last().text().matches("We fly to Oslo").count(), 1);

    assert_lacks(&world.send("/new").ok(), "recap");
    world.send("Another matter.").ok();
    assert_lacks(&provider.last().text(), "Where to?");
}

#[test]
fn a_schedule_that_keeps_failing_for_its_chat_starts_afresh_by_itself() {
    let (world, provider) = with_provider();
    world.lnk("agent schedule add job --every 24h errand").ok();
    for _ in 0..3 {
        refuse(&provider);
        world.lnk("agent schedule run job").fails_with("malformed");
    }
    world.lnk("agent schedule run job").ok();
    assert_eq!(provider.last().text().matches("errand").count(), 1);
}

#[test]
fn a_bug_that_one_message_meets_costs_only_that_message() {
    let mut world = World::fake();
    world.env.push(("LNK_TEST_PANIC".into(), "boom".into()));
    world.lnk("agent start").ok();
    world.send("boom").fails_with("a bug of its own");
    assert_has(&world.send("next").ok(), "next");
    assert_has(&world.logs(), "panicked");
}

#[test]
fn an_agent_whose_folder_is_moved_stops_says_so_once_and_answers_after_the_next_start() {
    let mut world = World::fake();
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    let [root, moved] = ["Link", "elsewhere"].map(|name| world.home().join(name));
    std::fs::rename(&root, &moved).unwrap();
    phone.say("!sh echo still here");

    assert_has(&phone.next().text, "folder was moved");
    eventually("no process is left", || world.processes().is_empty());
    assert!(!root.exists(), "the old path was made again");

    std::fs::rename(moved, root).unwrap();
    world.lnk("agent start").ok();
    assert_eq!(phone.next().text, "still here");
}
