//! Checks the fakes against the client libraries that the real services are known to work with.
//! `scripts/check-chat-fakes` installs those and runs this.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::fakes::{Phone, Quirk, Service, Trouble};
use crate::support::{World, eventually};

struct Client(Child);

impl Drop for Client {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn start(service: Service, script: &str) -> (Client, Phone, World) {
    let given = |name| PathBuf::from(std::env::var_os(name).expect("run scripts/check-chat-fakes"));
    let mut world = World::empty();
    let phone = Phone::start(service, &mut world);
    let mut node = world.command(given("LNK_TEST_NODE"));
    node.arg(given("LNK_TEST_CLIENTS").join(script))
        .env("API_URL", &phone.url)
        .envs(phone.facts.tokens.iter().copied());
    let mut client = Client(node.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(client.0.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "ready"));
    (client, phone, world)
}

fn exchange(phone: &Phone, text: &str) {
    assert_eq!(phone.ask(text).text, format!("heard {text}"));
    assert_eq!(
        phone.next().file,
        Some(("a.txt".into(), b"contents".into()))
    );
    assert!(!std::mem::take(&mut phone.board.lock().typing).is_empty());
}

#[test]
#[ignore = "needs scripts/check-chat-fakes"]
fn grammy() {
    let (_client, phone, _world) = start(Service::Telegram, "grammy.mjs");
    exchange(&phone, "one");
    eventually("it is acknowledged", || {
        phone.board.lock().acknowledged == 1
    });
    exchange(&phone, "two");
}

#[test]
#[ignore = "needs scripts/check-chat-fakes"]
fn slack_socket_mode() {
    let (_client, phone, _world) = start(Service::Slack, "slack.mjs");
    phone.board.will([Trouble::RateLimit]);
    exchange(&phone, "one");
    eventually("it is acknowledged", || {
        phone.board.lock().unacknowledged == 0
    });
    phone.board.behave(Quirk::Refresh);
    eventually("it has a new socket", || {
        phone.board.attempts("socket").len() == 2
    });
    exchange(&phone, "two");
}

#[test]
#[ignore = "needs scripts/check-chat-fakes"]
fn discord_js() {
    let (_client, phone, _world) = start(Service::Discord, "discord.mjs");
    phone.board.will([Trouble::RateLimit]);
    exchange(&phone, "one");
    phone.board.behave(Quirk::Refresh);
    exchange(&phone, "two");
    eventually("it has resumed", || {
        phone.board.attempts("resume").len() == 1
    });
    assert_eq!(phone.board.attempts("identify").len(), 1);
}
