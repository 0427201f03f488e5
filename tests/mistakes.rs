//! What newcomers type and save, and what Link makes of it.

use serde_json::json;

use crate::support::{World, assert_has, assert_lacks, read, write};

#[test]
fn config_set_takes_values_as_they_are_typed_or_says_what_it_wants() {
    let world = World::fake();
    let set = |key, value| world.lnk("agent config set").arg(key).arg(value);
    for (key, typed, saved) in [
        ("hosts", "example.com", json!(["example.com"])),
        ("hosts", "a.test, b.test", json!(["a.test", "b.test"])),
        ("hosts", r#"["c.test"]"#, json!(["c.test"])),
        ("budget.daily_usd", "$5", json!(5.0)),
    ] {
        assert_eq!(set(key, typed).json()[key], saved);
    }
    set("netwrok", "none").fails_with("did you mean `network`?");
    set("daily_usd", "5").fails_with("did you mean `budget.daily_usd`?");
    for (line, meant) in [
        ("get netwrok", "network"),
        ("unset budget.daily_us", "budget.daily_usd"),
    ] {
        let typed = world.lnk(&format!("agent config {line}"));
        typed.fails_with(&format!("did you mean `{meant}`?"));
    }
    world.lnk("agent config unset sleep_after").ok();
    set("budget", "5").fails_with("such as budget.daily_usd");
    set("sleep_after", "0").fails_with("such as 90s");
}

#[test]
fn a_key_among_the_settings_is_pointed_out_and_never_quoted() {
    const KEY: &str = "ghp_madeupmadeupmadeup";
    let world = World::fake();
    let set = |key, value| world.lnk("agent config set").arg(key).arg(value);
    let warnings = |value| String::from_utf8(set("env.A", value).output().stderr).unwrap();
    assert_has(&warnings(KEY), "looks like a key");
    assert_eq!(warnings("Oslo"), "");
    set("GH_TOKEN", KEY).fails_with("secret add GH_TOKEN");

    let whole = read(world.path("agent.toml"));
    for (mistake, cause) in [
        ("[secrets]\nGH_TOKEN = 'madeup'".to_owned(), "NAME_FILE"),
        ("[secrets]\nGH_TOKEN = madeup".to_owned(), "line "),
        (format!("[secrets.A]\nhosts = '{KEY}'"), "[secret]"),
    ] {
        write(world.home().join("declared.toml"), &mistake);
        write(world.path("agent.toml"), format!("{whole}{mistake}\n"));
        for command in ["config get", "start --foreground --settings declared.toml"] {
            let error = world.lnk(&format!("agent {command}")).fails();
            assert_has(&error, cause);
            assert_lacks(&error, "madeup");
        }
    }
}

#[test]
fn a_setting_in_curly_quotes_or_in_the_wrong_table_is_named() {
    let world = World::fake();
    let whole = read(world.path("agent.toml"));
    for (added, cause) in [
        ("timezone = “UTC”", "curly quotes"),
        ("[env]\nCITY = 'Oslo'\nnetwork = 'none'", "is a setting"),
    ] {
        write(world.path("agent.toml"), format!("{whole}{added}\n"));
        world.lnk("agent config get").fails_with(cause);
    }
}

#[test]
fn a_misnamed_persona_or_contract_is_pointed_out() {
    let world = World::fake();
    let warnings = |command| String::from_utf8(world.lnk(command).output().stderr).unwrap();
    assert_lacks(&warnings("agent status"), "belongs");
    for name in ["Contract.md.txt", "persona.md", "Persona.other.md"] {
        write(world.path(name), "Be brief.");
    }
    for command in ["agent start", "agent status", "agent context"] {
        let warnings = warnings(command);
        assert_has(
            &warnings,
            "Contract.md.txt; its text belongs in Contract.md",
        );
        assert_has(&warnings, "persona.md; its text belongs in Persona.md");
        assert_lacks(&warnings, "Persona.other.md");
    }
}

#[test]
fn an_agent_whose_name_is_nearly_right_is_suggested() {
    let world = World::fake();
    let status = |name| world.lnk("agent status --agent").arg(name);
    status("mian").fails_with("did you mean `--agent main`?");
    status("work").fails_with("`lnk agent create work` only makes it");
    let start = world.lnk("agent start --agent mian --model openai/gpt-5.5");
    start.fails_with("mian will be a new agent; did you mean `--agent main`?");
    world
        .lnk("agent chat lst")
        .fails_with("did you mean `lnk agent chat list`?");
}

#[test]
fn the_only_agent_is_suggested_when_none_is_named() {
    let world = World::empty();
    world.lnk("agent create work --harness fake").ok();
    let unnamed = world.lnk("agent chat send hello");
    unnamed.fails_with("did you mean `--agent work`?");
}

#[test]
fn a_command_that_is_nearly_right_gets_the_right_one() {
    let world = World::fake();
    world.lnk("agent create work --from main").ok();
    for (typed, hint) in [
        ("agent stop work", "`lnk agent stop --agent work`"),
        ("agent start --harness other", "lnk agent use --harness"),
        ("agent use other", "`lnk agent use --harness other`"),
        ("agent pull example.com/a", "create NAME --from oci://"),
        ("agent --agent work config list", "`lnk agent config get`"),
        ("agent restore a.tar.gz", "create NAME --from FILE"),
        ("agent memory add --agnet work tea", "no option --agnet"),
        ("agent export Link", "Link is a folder"),
        ("agent export absent/a.tar.gz", "there is no folder absent"),
    ] {
        world.lnk(typed).fails_with(hint);
    }
    world.lnk("agent memory add I like tea --agent work").ok();
    let listed = || world.lnk("agent memory list --agent work").ok();
    assert_has(&listed(), "I like tea");
    world.lnk("agent memory remove tea --agent work").ok();
    assert_lacks(&listed(), "I like tea");
}

#[test]
fn status_says_that_the_budget_is_spent() {
    let world = World::started();
    assert_has(&world.lnk("agent status").ok(), "$0.00 of $10.00\n");
    world.lnk("agent config set budget.daily_usd 0").ok();
    assert_has(&world.lnk("agent status").ok(), "hosted models are refused");
}
