//! `lnk agent connect`.

use super::fakes::{Note, Phone, Service, Who};
use super::online;
use crate::support::terminal::Terminal;
use crate::support::{Provider, World, assert_has, assert_lacks, eventually, read, write};

#[test]
fn a_newcomer_is_walked_through_it() {
    let mut world = World::started();
    let phone = Phone::start(Service::Telegram, &mut world);
    let (_, token) = phone.facts.tokens[0];
    let terminal = Terminal::run(
        world
            .lnk("agent connect telegram --api-url")
            .arg(&phone.url),
    );
    terminal.wait_for("https://t.me/BotFather");
    terminal.enter(&format!("{token}\n"));
    terminal.wait_for("within 10 minutes");
    let screen = terminal.screen();
    assert_lacks(&screen, token);
    let code = &screen.split_once("https://t.me/link_bot?start=").unwrap().1[..8];
    assert_has(&phone.ask(&format!("/start {code}")).text, "Paired");
    terminal.wait_for("listens only to 42");
    terminal.wait_for("also after a reboot?");
    terminal.enter("n");
    terminal.wait_for("`lnk agent service install` keeps");
    terminal.running.ok();
}

#[test]
fn five_wrong_guesses_end_a_code() {
    let mut world = World::started();
    let phone = Phone::start(Service::Telegram, &mut world);
    let code = || {
        phone.connect(&world).json()["code"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first = code();
    (0..5).for_each(|_| {
        phone.post(Note {
            from: Who::Stranger,
            ..Note::new("BBBBBBBB")
        })
    });
    phone.say(&first);
    eventually("all six are acknowledged", || {
        phone.board.lock().acknowledged == 6
    });
    assert!(phone.status(&world)["owner"].is_null());
    assert_has(&phone.ask(&code()).text, "Paired");
}

#[test]
fn one_bot_serves_one_agent() {
    let (world, phone) = online(Service::Telegram);
    world
        .lnk("agent create second --harness fake --model echo")
        .ok();
    let second = || {
        phone
            .connect(&world)
            .arg("--agent=second")
            .arg("--owner=42")
    };
    assert_has(
        &second().fails(),
        "the agent main already uses the bot link_bot",
    );
    world.lnk("agent disconnect telegram").ok();
    second().ok();
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let mut world = World::fake();
    let phone = Phone::start(Service::Slack, &mut world);
    let settings = read(world.path("agent.toml"));
    let without_token = world
        .lnk("agent connect slack --api-url")
        .arg(&phone.url)
        .fails();
    assert_has(&without_token, "socket_mode_enabled");
    assert_has(&without_token, "set SLACK_BOT_TOKEN");
    for (variable, value, complaint) in [
        ("SLACK_BOT_TOKEN", "xoxb-wrong", "does not accept the token"),
        ("SLACK_APP_TOKEN", "xapp-wrong", "does not accept the token"),
        ("SLACK_BOT_TOKEN", "two words", "holds a space"),
    ] {
        let error = phone.connect(&world).env(variable, value).fails();
        assert_has(&error, complaint);
        assert_lacks(&error, value);
    }
    assert_has(
        &phone.connect(&world).arg("--owner=@me").fails(),
        "not the id of a user",
    );
    assert_has(
        &world
            .lnk("agent connect signal")
            .env("PATH", world.bin())
            .fails(),
        "signal-cli/releases",
    );
    assert_eq!(read(world.path("agent.toml")), settings);
}

#[test]
fn a_saved_token_goes_to_no_other_address() {
    let (world, _phone) = online(Service::Telegram);
    let elsewhere = Provider::start();
    assert_has(
        &world
            .lnk("agent connect telegram --api-url")
            .arg(&elsewhere.url)
            .fails(),
        "sent nowhere else",
    );
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_unreachable_service_is_named_without_the_token() {
    let world = World::fake();
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    let error = world
        .lnk("agent connect telegram --api-url")
        .arg(url)
        .env("TELEGRAM_BOT_TOKEN", "1:made-up")
        .fails();
    assert_has(&error, "cannot reach Telegram");
    assert_lacks(&error, "made-up");
}

#[test]
fn a_connection_written_by_hand_says_what_it_lacks() {
    let world = World::started();
    let settings = read(world.path("agent.toml"));
    write(
        world.path("agent.toml"),
        format!("{settings}\n[connections.discord]\nowner = \"42\"\n"),
    );
    world.lnk("agent start").ok();
    assert_has(
        &world.lnk("agent status").ok(),
        "run `lnk agent connect discord`",
    );
}
