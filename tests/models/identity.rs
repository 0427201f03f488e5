//! Whose secrets are whose, when agents are made, moved and copied.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::keyed;
use crate::phone::fakes::{Phone, Service};
use crate::support::{Invocation, Provider, World, assert_has, files_holding, read, write};

const MODEL: &str = "anthropic/claude-x";

/// `main` has a key for `own` and a bot. `b` has a key for `others`, which was saved last.
struct Pair {
    world: World,
    own: Provider,
    others: Provider,
    phone: Phone,
}

impl Pair {
    /// `home` names a folder beside the world's home, which the agents are made in instead.
    fn new(home: Option<&str>, has_bot: bool) -> Self {
        let mut world = World::empty();
        if let Some(home) = home.map(|name| world.root().join(name)) {
            fs::create_dir(&home).unwrap();
            world.env.push(("HOME".into(), home.into()));
        }
        let (own, others) = (Provider::start(), Provider::start());
        for (name, provider) in [("main", &own), ("b", &others)] {
            let create = format!("agent create {name} --harness fake --model {MODEL}");
            keyed(world.lnk(&create), provider).ok();
        }
        let phone = match has_bot {
            true => Phone::connected(Service::Telegram, &mut world),
            false => Phone::start(Service::Telegram, &mut world),
        };
        world.lnk("agent start").ok();
        world.lnk("agent stop").ok();
        world.env.clear();
        Self {
            world,
            own,
            others,
            phone,
        }
    }

    fn move_home_from(&self, name: &str) {
        fs::rename(self.world.root().join(name), self.world.home()).unwrap();
    }

    fn put_behind_link(&self) {
        let (link, disk) = (
            self.world.home().join("Link"),
            self.world.root().join("disk"),
        );
        fs::rename(&link, &disk).unwrap();
        symlink(disk, link).unwrap();
    }

    fn agents(&self) -> PathBuf {
        self.world.home().join("Link/Agents")
    }

    #[track_caller]
    fn assert_has_key_and_bot(&self, name: &str) {
        self.world.lnk("agent start --agent").arg(name).ok();
        let status = self.world.lnk("agent status --agent").arg(name).json();
        assert!(status["connections"][0]["error"].is_null(), "{status}");
        assert_eq!(self.phone.ask("From the phone").text, "Noted.");
        assert_has(&self.own.last().text(), "From the phone");
        assert!(self.others.requests().is_empty());
    }
}

/// Files `main`'s secrets as Link 0.1.0 did: under a digest of its path, with no id.
fn file_as_released(home: &Path) {
    let (agent, stores) = (
        home.join("Link/Agents/main"),
        home.join(".config/lnk/agents"),
    );
    let Ok(id) = fs::read_to_string(agent.join(".lnk/id")) else {
        return;
    };
    let digest = hex::encode(&Sha256::digest(agent.to_str().unwrap())[..4]);
    fs::remove_file(agent.join(".lnk/id")).unwrap();
    fs::remove_file(stores.join(id.trim()).join("owner.json")).unwrap();
    fs::rename(
        stores.join(id.trim()),
        stores.join(format!("main-{digest}")),
    )
    .unwrap();
}

fn copy(world: &World, from: &Path, to: &Path) {
    let cp = Invocation::new(world.command("cp"));
    cp.arg("-r").arg(from).arg(to).ok();
}

#[test]
fn a_new_model_takes_the_key_in_the_environment_and_keeps_it() {
    let (world, own, others) = (World::started(), Provider::start(), Provider::start());
    let create = |name| {
        world.lnk(&format!(
            "agent create {name} --harness fake --model {MODEL}"
        ))
    };
    keyed(create("b"), &others).ok();
    keyed(world.lnk("agent config set model").arg(MODEL), &own).ok();
    world.send("first").ok();
    keyed(create("c"), &others).ok();
    world.lnk("agent restart").ok();
    world.send("second").ok();
    assert_eq!((own.requests().len(), others.requests().len()), (2, 0));
}

#[test]
fn another_agents_key_is_taken_only_by_a_command_that_says_so_and_only_once() {
    let (world, first, second) = (World::started(), Provider::start(), Provider::start());
    let create = |name| {
        world.lnk(&format!(
            "agent create {name} --harness fake --model {MODEL}"
        ))
    };
    keyed(create("b"), &first).ok();
    let settings = world.path("agent.toml");
    write(&settings, read(&settings).replace("echo", MODEL));
    let applied = world.lnk("agent config set turn_timeout 5m").output();
    assert_has(
        &String::from_utf8_lossy(&applied.stderr),
        "there is no key for Anthropic",
    );

    let set = world.lnk("agent config set model").arg(MODEL).output();
    assert_has(
        &String::from_utf8_lossy(&set.stderr),
        &format!("saved last, for {}", first.url),
    );
    keyed(create("c"), &second).ok();
    world.lnk("agent config set turn_timeout 6m").ok();
    world.send("hi").ok();
    assert_eq!((first.requests().len(), second.requests().len()), (1, 0));
}

#[test]
fn secrets_follow_a_renamed_home_a_link_and_a_renamed_agent() {
    let pair = Pair::new(Some("old home"), true);
    pair.move_home_from("old home");
    pair.put_behind_link();
    fs::rename(pair.agents().join("main"), pair.agents().join("work")).unwrap();
    pair.assert_has_key_and_bot("work");
}

#[test]
fn the_releases_secrets_are_found_after_the_home_was_renamed() {
    let pair = Pair::new(Some("old home"), true);
    file_as_released(&pair.world.root().join("old home"));
    pair.move_home_from("old home");
    // Those of a `main` under another LNK_HOME, which look just as right.
    let stores = pair.world.home().join(".config/lnk/agents");
    let theirs = stores.join("main-00000000/telegram/bot.json");
    write(&theirs, "{}");
    pair.assert_has_key_and_bot("main");
    pair.world.lnk("agent delete --yes --no-archive").ok();
    assert!(theirs.exists());
    assert!(files_holding(&stores, &pair.own.url).is_empty());
}

#[test]
fn the_releases_secrets_are_found_behind_a_link() {
    let pair = Pair::new(None, true);
    file_as_released(&pair.world.home());
    pair.put_behind_link();
    pair.assert_has_key_and_bot("main");
}

#[test]
fn the_releases_key_is_found_with_no_trace_of_the_old_path() {
    let pair = Pair::new(Some("old home"), false);
    file_as_released(&pair.world.root().join("old home"));
    pair.move_home_from("old home");
    fs::remove_file(pair.world.path("Harnesses/fake/release")).unwrap();
    pair.world.lnk("agent start").ok();
    pair.world.send("hi").ok();
    assert_eq!(
        (pair.own.requests().len(), pair.others.requests().len()),
        (1, 0)
    );
}

#[test]
fn a_copied_folder_gets_the_key_and_leaves_the_bot_even_if_it_runs_first() {
    let pair = Pair::new(Some("old home"), true);
    let (world, old) = (&pair.world, pair.world.root().join("old home/Link/Agents"));
    copy(world, &old.join("main"), &old.join("copy"));
    pair.move_home_from("old home");

    world.lnk("agent start --agent copy").ok();
    world.lnk("agent chat send --agent copy hello").ok();
    assert_has(&pair.own.last().text(), "hello");
    let connection = &world.lnk("agent status --agent copy").json()["connections"][0];
    assert_has(&connection.to_string(), "connect telegram");

    keyed(world.lnk("agent start --agent copy"), &pair.others).ok();
    world
        .lnk("agent delete --agent copy --yes --no-archive")
        .ok();
    pair.assert_has_key_and_bot("main");
}

#[test]
fn a_fork_and_a_restored_archive_have_secrets_of_their_own() {
    let pair = Pair::new(None, true);
    let world = &pair.world;
    file_as_released(&world.home());
    world.lnk("agent export main.tar.gz").ok();
    let elsewhere = world.home().join("Other");
    for (name, source, root) in [
        ("fork", "main", world.home().join("Link")),
        ("main", "main.tar.gz", elsewhere),
    ] {
        let lnk = |line: String| world.lnk(&line).env("LNK_HOME", &root);
        keyed(
            lnk(format!("agent create {name} --from {source} --yes")),
            &pair.others,
        )
        .ok();
        lnk(format!("agent disconnect telegram --agent {name}")).ok();
        lnk(format!("agent delete --agent {name} --yes --no-archive")).ok();
    }
    pair.assert_has_key_and_bot("main");
}

#[test]
fn an_agent_that_has_lost_its_id_finds_its_secrets_again() {
    let pair = Pair::new(None, true);
    write(pair.world.path(".lnk/id"), "../keys");
    pair.assert_has_key_and_bot("main");
}
