//! `agent.toml` under a running agent, as editors save it and as people get it wrong.

use std::fs;

use crate::sandbox::ask_proxy;
use crate::support::{Provider, World, assert_has, eventually, read, serve, write};

const OFFLINE: &str = "has no network";

/// An agent that may spend nothing and reach nothing, and a script `try` that asks for a host.
fn strict() -> (World, Provider) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    world.lnk("agent config set network none").ok();
    world.lnk("agent config set budget.daily_usd 0").ok();
    world
        .lnk("agent start --model anthropic/claude-sonnet-5")
        .ok();
    let server = serve(axum::Router::new());
    write(world.path("Home/try"), ask_proxy(&format!("GET {server}/")));
    (world, provider)
}

fn notices(world: &World, cause: &str) -> usize {
    let turns = world.turns("cli:main").into_iter();
    turns
        .filter(|turn| {
            turn["message"].is_null() && turn["answer"].as_str().unwrap().contains(cause)
        })
        .count()
}

#[test]
fn a_missing_empty_or_half_written_file_changes_nothing_and_the_owner_is_told() {
    let (world, provider) = strict();
    let file = world.path("agent.toml");
    let whole = read(&file);
    let up_to = |word| Some(&whole[..whole.find(word).unwrap()]);
    for (left, cause) in [
        (Some(""), "missing or empty"),
        (up_to("network"), "has lost `network`"),
        (None, "missing or empty"),
        (up_to("daily_usd"), "has lost `budget.daily_usd`"),
    ] {
        let told = notices(&world, cause);
        let go = world.path("Home/go");
        // The turns are under way first, since no command works without the file.
        let probe = world
            .send("!sh touch waiting; until [ -e go ]; do sleep .05; done; bash try")
            .spawn();
        eventually("the turn runs", || world.path("Home/waiting").exists());
        match left {
            Some(text) => write(&file, text),
            None => fs::remove_file(&file).unwrap(),
        }
        let transcript = world.path("Conversations/cli main.md");
        eventually("the owner is told", || {
            fs::read_to_string(&transcript).is_ok_and(|text| text.matches(cause).count() > told)
        });
        write(&go, "");
        assert_has(&probe.ok(), OFFLINE);
        if left.is_some() {
            world.send("hello").fails_with("budget");
            world
                .lnk("agent config set turn_timeout 5m")
                .fails_with(cause);
        }
        write(&file, &whole);
        fs::remove_file(go)
            .and(fs::remove_file(world.path("Home/waiting")))
            .unwrap();
    }
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| request.body.is_null())
    );
}

#[test]
fn no_request_gets_through_while_an_editor_saves() {
    let (world, _provider) = strict();
    let file = world.path("agent.toml");
    let whole = read(&file);
    let probe = world
        .send("!sh until [ -e go ]; do bash try | tail -1 >>judged; done; echo done")
        .spawn();
    let judged = || fs::read_to_string(world.path("Home/judged")).unwrap_or_default();
    let mut saves = 0;
    eventually("many requests have met many saves", || {
        // A changed beginning, so that only its age gives a half-written file away.
        let text = format!("# save {saves}\n{whole}");
        for end in [0, text.find("network").unwrap(), text.len()] {
            write(&file, &text[..end]);
            std::thread::yield_now();
        }
        saves += 1;
        saves > 40 && judged().lines().count() > 40
    });
    write(world.path("Home/go"), "");
    probe.ok();
    judged().lines().for_each(|line| assert_has(line, OFFLINE));
}

#[test]
fn a_hand_written_file_with_few_keys_holds_for_the_next_message() {
    let (world, provider) = strict();
    write(
        world.path("agent.toml"),
        "model = 'anthropic/claude-sonnet-5'\nharness = 'fake'\n",
    );
    world.send("hello").ok();
    assert_has(&provider.last().text(), "hello");
    assert_eq!(world.lnk("agent config get network").json(), "public");
}

#[test]
fn a_half_saved_file_that_also_holds_an_edit_lifts_no_limit() {
    let world = World::fake();
    world.lnk("agent config set network none").ok();
    let file = world.path("agent.toml");
    let whole = read(&file);
    let half = format!("# mine\n{}", &whole[..whole.find("network").unwrap()]);
    write(&file, &half);
    world.lnk("agent start").fails_with("has lost `network`");
    write(&file, half + "# The default network will do.\n");
    assert_eq!(world.lnk("agent config get network").json(), "public");
}

#[test]
fn a_lost_end_that_lifts_no_limit_is_told_of_and_can_be_copied_back() {
    let world = World::started();
    let beginning = read(world.path("agent.toml"));
    world.lnk("agent schedule add news --every 1h news").ok();
    let whole = read(world.path("agent.toml"));
    write(world.path("agent.toml"), format!("# mine\n{beginning}"));
    eventually("the owner is told", || {
        notices(&world, "settings in: schedules") == 1
    });
    assert_eq!(read(world.path(".lnk/agent.longer.toml")), whole);
}

#[test]
fn unset_returns_a_setting_to_its_default_even_on_the_last_line() {
    let (world, provider) = strict();
    world.send("hello").fails_with("budget");
    world.lnk("agent config unset budget.daily_usd").ok();
    world.send("hello again").ok();
    assert_has(&provider.last().text(), "hello again");

    world.lnk("agent config set sleep_after 1h").ok();
    let unset = |key| world.lnk("agent config unset").arg(key);
    unset("sleep_after").ok();
    unset("budget.daily_usd").ok();
    unset("sleep_afte").fails_with("sleep_afte");
    unset("harness").fails_with("lnk agent use --harness");
    unset("format").fails_with("for Link to set");
    assert!(!read(world.path("agent.toml")).contains("sleep_after"));
    assert_eq!(world.lnk("agent config get network").json(), "none");
}
