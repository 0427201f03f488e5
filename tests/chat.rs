//! Talking in the terminal.

use nix::sys::signal::Signal;

use crate::support::terminal::Terminal;
use crate::support::{
    Answer, Provider, Tier, World, assert_has, assert_lacks, eventually, read, write,
};

pub fn with_provider() -> (World, Provider) {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    world.lnk("agent start --model anthropic/claude-test").ok();
    (world, provider)
}

#[test]
fn send_prints_the_answer_and_nothing_else() {
    let world = World::started();
    let expected = "héllo 猫\n\n(echo is no real model: it only repeats your message.)\n";
    assert_eq!(world.send("héllo 猫").ok(), expected);
    assert_eq!(
        world
            .lnk("agent chat send -")
            .stdin("\u{feff}héllo 猫\r\n")
            .ok(),
        expected
    );
    assert_eq!(
        world.lnk("agent chat send héllo 猫").json()["answer"],
        expected.trim_end()
    );
}

#[test]
fn a_message_without_send_gets_the_command_that_sends_it() {
    World::empty()
        .lnk("agent chat hello")
        .arg("it's me")
        .fails_with(r"`lnk agent chat send hello 'it'\''s me'`");
}

#[test]
fn chats_are_kept_apart_listed_and_shown_while_stopped() {
    let (world, provider) = with_provider();
    world.send("about cats").ok();
    world.send_to("work", "about taxes").ok();
    assert_lacks(&provider.last().text(), "about cats");
    world.lnk("agent stop").ok();

    let chats = world.lnk("agent chat list").json();
    assert_eq!(
        (&chats[0]["key"], &chats[1]["key"]),
        (&"cli:work".into(), &"cli:main".into())
    );
    let shown = world.lnk("agent chat show cli:work").ok();
    assert_has(&shown, "about taxes\n\n## Agent (fake)\n\nNoted.");
    assert_eq!(
        read(world.path("Conversations/cli work.md")).trim_end(),
        shown.trim_end()
    );
    assert_has(
        &world.lnk("agent chat show cli:none").fails(),
        "no chat cli:none",
    );
}

#[test]
fn a_busy_chat_waits_while_other_chats_go_on() {
    let (world, provider) = with_provider();
    provider.will([Answer::Held("first".into())]);
    let first = world.send("one").spawn();
    provider.wait_for("one");
    let second = world.send("two").spawn();
    eventually("the second waits", || world.turns("cli:main").len() == 2);

    world.send_to("other", "three").ok();
    assert_eq!(provider.requests().len(), 2);
    provider.release();
    assert_eq!(
        (first.ok(), second.ok()),
        ("first\n".into(), "Noted.\n".into())
    );
    assert_has(&provider.last().text(), "first\nuser\ntwo");
}

#[test]
fn the_terminal_shows_tools_and_text_as_they_come_and_ctrl_c_cancels() {
    let (world, provider) = with_provider();
    let terminal = Terminal::run(world.lnk("agent chat"));
    terminal.enter("!sh echo $((6 * 7))\r");
    terminal.wait_for("[shell]\r\n42");

    provider.will([Answer::Held("Thinking aloud".into())]);
    terminal.enter("think\r");
    terminal.wait_for("Thinking aloud");
    terminal.running.signal(Signal::SIGINT);
    terminal.wait_for("the turn was cancelled");

    terminal.enter("still there?\r");
    terminal.wait_for("Noted.");
    terminal.enter("\x04");
    terminal.running.ok();
    assert_eq!(world.turns("cli:main")[1]["state"], "cancelled");
}

#[test]
fn ctrl_c_at_the_prompt_drops_the_line_and_exit_leaves() {
    let (world, provider) = with_provider();
    let terminal = Terminal::run(world.lnk("agent chat"));
    terminal.enter("half typed\x03");
    let paste_mode_on = "\x1b[?2004h";
    eventually("it prompts again", || {
        terminal.screen().matches(paste_mode_on).count() == 2
    });
    terminal.enter("whole\r");
    terminal.wait_for("Noted.");
    terminal.enter("/exit\r");
    terminal.running.ok();
    assert_eq!(world.turns("cli:main").len(), 1);
    assert_lacks(&provider.last().text(), "half typed");
}

#[test]
fn ctrl_c_on_a_waiting_message_withdraws_it() {
    let (world, provider) = with_provider();
    provider.will([Answer::Held("first".into())]);
    let first = world.send("one").spawn();
    provider.wait_for("one");
    let second = world.send("never mind").spawn();
    eventually("the second waits", || world.turns("cli:main").len() == 2);
    second.signal(Signal::SIGINT);
    assert_eq!(second.output().status.code(), Some(130));

    provider.release();
    first.ok();
    world.send("three").ok();
    assert_lacks(&provider.last().text(), "never mind");
}

#[test]
fn a_models_text_cannot_command_the_terminal() {
    let (world, provider) = with_provider();
    let hostile = "a\x1b]0;title\x07\u{9b}2Jb";
    provider.will([hostile.into(), hostile.into()]);
    assert_eq!(world.send("hi").ok(), "a\\u{1b}]0;title\\u{7}\\u{9b}2Jb\n");
    assert_eq!(world.lnk("agent chat send hi").json()["answer"], hostile);
    assert_lacks(&world.lnk("agent chat show").ok(), "\x1b");
}

#[test]
fn the_owner_sets_the_budget_from_the_chat() {
    let world = World::started();
    assert_has(&world.send("/budget 25").ok(), "$25.00 a day");
    assert_eq!(world.lnk("agent config get budget.daily_usd").json(), 25.0);
}

#[test]
fn bad_messages_are_refused_by_name() {
    let world = World::started();
    assert_has(&world.send(" \n").fails(), "empty");
    assert_has(
        &world
            .lnk("agent chat send -")
            .stdin("x".repeat(2 << 20))
            .fails(),
        "1 MiB",
    );
    assert_has(
        &world.lnk("agent chat send -").stdin(b"caf\xe9").fails(),
        "not UTF-8",
    );
    assert_has(&world.send_to("a b", "hi").fails(), "not a chat key");
    world.send_to("../../x", "hi").ok();
    assert!(world.path("Conversations/cli ..%2F..%2Fx.md").exists());
}

#[test]
fn a_turn_that_ends_without_text_says_that_no_answer_came() {
    let world = World::started();
    let output = world.send("!silent").output();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert_has(&String::from_utf8_lossy(&output.stderr), "no answer came");
}

#[test]
fn a_turn_that_never_ends_is_cancelled_and_frees_its_chat() {
    let world = World::started();
    for stuck in ["!hang", "!deaf"] {
        world.lnk("agent config set turn_timeout 1s").ok();
        assert_has(&world.send(stuck).fails(), "nothing happened for 1s");
        world.lnk("agent config set turn_timeout 10m").ok();
        assert_has(&world.send("next").ok(), "next");
    }
    assert_eq!(world.logs().matches("no longer responds").count(), 1);
}

#[test]
fn the_terminal_renders_markdown_and_has_lines_completion_files_and_history() {
    let (world, provider) = with_provider();
    write(world.home().join("my notes.txt"), "plain");
    provider.will(["Buy **milk**.".into(), "Seen.".into()]);
    let terminal = Terminal::run(world.lnk("agent chat"));
    terminal.enter("one\\\rtwo\x1b\rthree\r");
    terminal.wait_for("Buy \x1b[1mmilk");
    assert_has(&provider.last().text(), "one\ntwo\nthree");

    terminal.enter("/stat\t\r");
    terminal.wait_for("This chat: cli:main");
    let home = world.home().display().to_string().replace(' ', "\\ ");
    terminal.enter(&format!("/fi\t{home}/my\t\r"));
    terminal.wait_for("1 file will go");
    terminal.enter("look\r");
    terminal.wait_for("Seen.");
    assert_has(&provider.last().text(), "Inbox/my_notes.txt");
    world.exec("link send 'Meanwhile, news.'").ok();
    terminal.wait_for("Meanwhile, news.");
    terminal.enter("\x04");
    terminal.running.ok();

    let again = Terminal::run(world.lnk("agent chat"));
    again.wait_for("Seen.");
    again.enter("\x1b[A again\r");
    provider.wait_for("look again");
}

#[test]
fn the_examples_in_a_new_agents_files_never_reach_the_model() {
    let (world, provider) = with_provider();
    let example = read(world.path("Persona.md"));
    assert_has(&example, "calm, direct");
    let saved = format!("\u{feff}{example}You are terse.\n").replace('\n', "\r\n");
    write(world.path("Persona.md"), saved);
    world.send("hi").ok();
    assert_has(&provider.last().text(), "You are terse.");
    for unwanted in ["<!-- An example", "calm, direct", "physics", "Lists/"] {
        assert_lacks(&provider.last().text(), unwanted);
    }
    world
        .lnk("agent memory forget physics")
        .fails_with("physics");
}

#[test]
#[ignore = "starts OpenClaw; .ci/run runs it"]
fn a_first_start_asks_for_the_model_and_the_persona() {
    let mut world = World::real("openclaw", Tier::Native);
    world.lnk("agent delete --yes").ok();
    let provider = Provider::start();
    world
        .env
        .push(("ANTHROPIC_BASE_URL".into(), provider.url.clone().into()));
    let terminal = Terminal::run(world.lnk("agent start"));
    for (question, answer) in [
        ("Which model", ""),
        ("Anthropic API key", crate::support::provider::KEY),
        ("how should it talk?", "A terse sailor."),
        ("know about you?", ""),
    ] {
        terminal.wait_for(question);
        if world.path("agent.toml").exists() {
            world.lnk("agent config set network none").ok();
        }
        terminal.enter(&format!("{answer}\r"));
    }
    terminal.running.ok();
    world.send("hi").ok();
    assert_has(&provider.last().text(), "A terse sailor.");
}
