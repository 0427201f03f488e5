//! What a container needs of `lnk`: declared settings, secrets that stay off the volume, a read-only
//! Store, probes and metrics. `image.rs` runs the real image.

mod image;
mod metrics;
mod pod;

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::phone::fakes::{Phone, Quirk, Service};
use crate::sleep::wait_for;
use crate::support::provider::KEY;
use crate::support::{
    Invocation, Provider, Running, World, assert_has, assert_lacks, eventually, files_holding,
    files_in, read, write,
};

const FAKE: &str = "harness = 'fake'\nmodel = 'echo'\n";

/// As the image starts: with its own file of settings, and then the deployment's.
fn start(world: &World, settings: &Value) -> Invocation {
    write(world.home().join("image.toml"), FAKE);
    write(world.home().join("values.json"), settings.to_string());
    world.lnk("agent start --foreground --settings image.toml --settings values.json")
}

fn run(world: &World, start: Invocation) -> Running {
    let running = start.spawn();
    eventually("it runs", || world.lnk("agent status").succeeds());
    running
}

/// Stops it, and empties the store of secrets, which a container has in memory.
fn end(world: &World, running: Running) {
    running.signal(Signal::SIGTERM);
    running.ok();
    fs::remove_dir_all(world.home().join(".config/lnk")).unwrap();
}

/// Gives every command the secret as a mounted file.
fn mount(world: &mut World, variable: &str, value: &str) {
    let file = world.root().join("mounted").join(variable);
    write(&file, format!("{value}\n"));
    world.env.push((format!("{variable}_FILE"), file.into()));
}

fn mounted_phone(service: Service, world: &mut World) -> Phone {
    let phone = Phone::start(service, world);
    for (variable, token) in phone.facts.tokens {
        mount(world, variable, token);
    }
    let variable = format!("{}_API_URL", phone.facts.name.to_uppercase());
    world.env.push((variable, phone.url.clone().into()));
    phone
}

#[test]
fn declared_settings_come_and_go_and_leave_the_agents_schedules_and_pairing() {
    let mut world = World::empty();
    let phone = mounted_phone(Service::Telegram, &mut world);
    let first = json!({
        "budget": {"daily_usd": 2.5, "calls_per_turn": 7},
        "env": {"GREETING": "a \"quoted\"\nline"},
        "schedules": {"old": {"every": "1h", "text": "a"}, "kept": {"every": "1h", "text": "b"}},
        "connections": {"telegram": {}},
    });
    let running = run(&world, start(&world, &first));
    let code = world.lnk("agent connect telegram").json()["code"].take();
    phone.ask(code.as_str().unwrap());
    phone.ask("!sh link schedule add own --cron '0 9 * * *' hello");
    phone.ask("/budget 50");
    world.lnk("agent schedule pause kept").ok();
    assert_eq!(
        world.exec("echo \"$GREETING\"").ok(),
        "a \"quoted\"\nline\n"
    );
    end(&world, running);
    let file = world.path("agent.toml");
    write(&file, format!("# Mine.\n{}", read(&file)));

    let second = json!({
        "harness": "other",
        "budget": {"daily_usd": 2.5},
        "schedules": {"kept": {"cron": "0 8 * * *", "text": "c"}},
        "connections": {"telegram": {}},
    });
    let running = run(&world, start(&world, &second));
    assert_has(
        &phone.next().text,
        "undid the changes to: budget.daily_usd.",
    );
    assert_eq!(phone.ask("!sh echo still paired").text, "still paired");
    assert_eq!(
        world.turns(&phone.chat()).pop().unwrap()["harness"],
        "other"
    );
    let config = world.lnk("agent config get").json();
    let schedules = config["schedules"].as_object().unwrap();
    assert_eq!(Vec::from_iter(schedules.keys()), ["kept", "own"]);
    assert_eq!(schedules["kept"]["cron"], "0 8 * * *");
    assert_eq!(schedules["kept"]["paused"], true);
    assert_eq!(config["budget"]["daily_usd"], 2.5);
    assert_eq!(config["budget"]["calls_per_turn"], 100);
    assert_eq!(config["env"], json!({}));
    assert_has(&read(&file), "# Mine.");
    end(&world, running);
}

#[test]
fn mounted_secrets_work_after_each_start_and_never_reach_the_volume() {
    const SECRET: &str = "made-up-secret-value";
    let (mut world, provider) = (World::empty(), Provider::start());
    let phone = mounted_phone(Service::Discord, &mut world);
    mount(&mut world, "OPENAI_API_KEY", KEY);
    mount(&mut world, "SHOP_TOKEN", SECRET);
    let url = provider.url.clone().into();
    world.env.push(("OPENAI_BASE_URL".into(), url));
    let settings = json!({
        "model": "openai/x",
        "secrets": {"SHOP_TOKEN": {"hosts": ["shop.example"]}},
        "connections": {"discord": {"owner": phone.facts.owner}},
    });
    let running = run(&world, start(&world, &settings));
    phone.wait_until(&world, "connected");
    assert_eq!(phone.ask("hello").text, "Noted.");
    end(&world, running);

    // Neither a message sent meanwhile nor an outage at the start is lost on it.
    phone.say("sent while it was down");
    phone.board.behave(Quirk::Down);
    let running = run(&world, start(&world, &settings));
    phone.board.behave(Quirk::None);
    assert_eq!(phone.next().text, "Noted.");
    assert_has(&provider.last().newest_text(), "sent while it was down");
    let listed = world.lnk("agent secret list").json();
    assert_eq!(listed["SHOP_TOKEN"]["has_value"], true);
    for secret in [KEY, SECRET, phone.facts.tokens[0].1] {
        let holding = |folder| files_holding(&world.home().join(folder), secret);
        assert!(!holding(".config/lnk").is_empty());
        assert!(holding("Link").is_empty(), "{:?}", holding("Link"));
    }
    end(&world, running);
}

#[test]
fn a_second_supervisor_and_mistaken_settings_change_nothing() {
    let world = World::empty();
    start(&world, &json!({"modle": "echo"})).fails_with("modle");
    assert!(!world.path("").exists());

    let running = run(&world, start(&world, &json!({"network": "none"})));
    let before = read(world.path("agent.toml"));
    start(&world, &json!({"network": "public"})).fails_with("already running");
    assert_has(&world.send("hello").ok(), "hello");
    end(&world, running);

    let owned_by = |owner: Value| json!({"connections": {"telegram": {"owner": owner}}});
    for (settings, cause) in [
        (owned_by(42.into()), "connections.telegram.owner"),
        (owned_by("@me".into()), "is not the id of a user"),
        (json!({"harness": "absent"}), "absent"),
        (json!({"model": "openai/gpt-5.5"}), "no key"),
        (json!({"contract": "absent.md"}), "absent.md"),
        (json!({"sleep_aftr": "1m"}), "did you mean `sleep_after`?"),
        (json!({"network": "some"}), "image.toml and values.json"),
        (json!({"format": 1}), "for Link to set"),
        (json!({"model": null}), "values.json"),
    ] {
        start(&world, &settings).fails_with(cause);
    }
    let missing = world.lnk("agent start --foreground --settings absent.toml");
    missing.fails_with("absent.toml");
    assert_eq!(read(world.path("agent.toml")), before);
}

#[test]
fn a_refused_start_saves_no_secret() {
    let mut world = World::empty();
    end(&world, run(&world, start(&world, &json!({}))));
    mount(&mut world, "SHOP_TOKEN", "made-up-secret");
    mount(&mut world, "BRAVE_API_KEY", "made-up-key");
    mount(&mut world, "GROQ_API_KEY", "made-up-voice-key");
    for (model, search, lacking) in [
        ("openai/gpt-5.5", "brave", "OPENAI_API_KEY"),
        ("echo", "tavily", "TAVILY_API_KEY"),
    ] {
        let settings = json!({
            "model": model,
            "secrets": {"SHOP_TOKEN": {"hosts": ["shop.example"]}},
            "voice": {"model": "groq/whisper-large-v3-turbo"},
            "web": {"search": search},
        });
        start(&world, &settings).fails_with(lacking);
        let saved = files_holding(&world.home().join(".config"), "made-up-");
        assert!(saved.is_empty(), "{saved:?}");
    }
}

#[test]
fn a_bot_token_that_is_refused_changes_no_setting() {
    let mut world = World::empty();
    end(&world, run(&world, start(&world, &json!({}))));
    let before = read(world.path("agent.toml"));
    let phone = mounted_phone(Service::Discord, &mut world);
    mount(&mut world, phone.facts.tokens[0].0, "made-up-token");
    mount(&mut world, "SHOP_TOKEN", "made-up-secret");
    let settings = json!({
        "secrets": {"SHOP_TOKEN": {"hosts": ["shop.example"]}},
        "connections": {"discord": {"owner": phone.facts.owner}},
    });
    start(&world, &settings).fails_with("token");
    assert_eq!(read(world.path("agent.toml")), before);
    let saved = files_holding(&world.home().join(".config"), "made-up-");
    assert!(saved.is_empty(), "{saved:?}");
}

#[test]
fn a_release_beside_lnk_is_run_from_there() {
    let world = World::fake();
    let install = world.lnk("agent harness install");
    let bundled = world.bin().join("Store");
    let release = install.env("LNK_STORE", &bundled).json()["path"].take();

    let running = run(&world, start(&world, &json!({})));
    wait_for(&world, "running");
    assert_has(&world.send("hello").ok(), "hello");
    let linked = fs::read_link(world.path("Harnesses/fake/release")).unwrap();
    assert!(linked.starts_with(bundled) && linked.to_str() == release.as_str());
    let store = world.home().join("Link/Store");
    assert_lacks(&format!("{:?}", files_in(&store)), "fake");

    // Any other goes to the Store as before.
    world.switch("other").ok();
    let linked = fs::read_link(world.path("Harnesses/other/release")).unwrap();
    assert!(linked.starts_with(store));
    end(&world, running);
}
