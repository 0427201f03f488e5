//! Skills from ClawHub.

use serde_json::json;

use super::hub::{Entry, Hub, zip_of};
use super::{assert_no_skill, commit, index, listed, plain};
use crate::support::{Invocation, World, assert_has, files_holding, read, write};

fn tides(body: &str) -> Entry {
    let script = ("scripts/run.sh", "echo tides".into());
    Entry::new("tides", vec![("SKILL.md", plain("tides", body)), script])
}

#[test]
fn a_skill_stays_with_its_owner_when_another_takes_the_name() {
    let mut world = World::fake();
    let hub = Hub::for_world(&mut world);
    hub.publish(tides("Old."));
    let added = world.lnk("agent skill add clawhub:tides").json();
    assert_eq!(added["pin"]["source"], "clawhub:@maker/tides");

    let (owner, version) = ("other", Some("2.0.0"));
    hub.publish(Entry {
        owner,
        ..tides("Another's.")
    });
    hub.publish(Entry {
        version,
        ..tides("New.")
    });
    world.lnk("agent skill update --yes").ok();
    assert_has(&read(world.path("Skills/tides/SKILL.md")), "New.");
    assert_eq!(listed(&world, "tides")["pin"]["version"], "2.0.0");
    let add = world.lnk("agent skill add clawhub:tides");
    add.fails_with("clawhub:@other/tides, clawhub:@maker/tides");
}

#[test]
fn a_skill_that_lies_on_github_is_fetched_at_the_listed_commit() {
    let mut world = World::fake();
    let hub = Hub::for_world(&mut world);
    let repository = world.root().join("github/maker/all");
    let index = repository.join("skills/tides/SKILL.md");
    write(&index, plain("tides", "Listed."));
    let listed = commit(&world, &repository);
    write(&index, plain("tides", "Later."));
    commit(&world, &repository);
    let mirror = world.root().join("github");
    let settings = format!(
        "[url \"file://{}/\"]\ninsteadOf = https://github.com/\n",
        mirror.display()
    );
    write(world.home().join(".gitconfig"), settings);
    hub.publish(Entry {
        version: None,
        github: json!({"repo": "maker/all", "path": "skills/tides", "commit": listed, "contentHash": "", "sourceUrl": ""}),
        ..tides("")
    });
    world.lnk("agent skill add clawhub:tides").ok();
    assert_has(&read(world.path("Skills/tides/SKILL.md")), "Listed.");
}

#[test]
fn a_flagged_skill_a_wrong_hash_or_a_hostile_archive_is_named_and_leaves_nothing() {
    let mut world = World::fake();
    let hub = Hub::for_world(&mut world);
    let add = || world.lnk("agent skill add clawhub:tides");
    add().fails_with("ClawHub has no skill tides");

    let serving = |archive| Entry {
        archive: Some(archive),
        ..tides("")
    };
    let with = |path, text: &str| {
        let files = [tides("").files, vec![(path, text.into())]].concat();
        serving(zip_of(&files, None))
    };
    let outside = world
        .home()
        .join("planted")
        .to_str()
        .unwrap()
        .to_owned()
        .leak();
    let linked = zip_of(&tides("").files, Some(("link", "..")));
    for (entry, cause) in [
        (
            Entry {
                is_blocked: true,
                ..tides("")
            },
            "as malware",
        ),
        (
            Entry {
                is_suspicious: true,
                ..tides("")
            },
            "suspicious",
        ),
        (serving(zip_of(&tides("Changed.").files, None)), "the hash"),
        (serving(b"not an archive".into()), "archive is damaged"),
        (serving(linked), "not a plain file"),
        (with("../../planted", "planted"), "not a plain file"),
        (with(outside, "planted"), "not a plain file"),
        (
            with("large", &"0".repeat(51 << 20)),
            "larger than the limit",
        ),
        (with("scripts", "a file where a folder is"), "scripts"),
        (
            Entry::new("tides", vec![("README.md", String::new())]),
            "no SKILL.md",
        ),
    ] {
        hub.publish(entry);
        add().fails_with(cause);
        assert_no_skill(&world);
    }
    assert!(files_holding(&world.home(), "planted").is_empty());

    hub.publish(Entry {
        is_suspicious: true,
        ..tides("")
    });
    add().arg("--yes").ok();
}

#[test]
#[ignore = "downloads from npm and conda-forge; .ci/run runs it"]
fn the_makers_client_asks_the_same_and_gets_the_same_files() {
    let mut world = World::fake();
    let hub = Hub::for_world(&mut world);
    let declared = json!({
        "requires": {"bins": ["clawhub"]},
        "install": [{"kind": "node", "package": "clawhub@0.23.3"}],
    });
    let files = vec![("SKILL.md", index("hub", declared, ""))];
    hub.publish(Entry::new("hub", files));
    let added = world.lnk_online("agent skill add clawhub:hub --yes").json();
    assert_eq!(added["ready"], true);

    hub.publish(tides("Twice."));
    hub.lock().requests.clear();
    world.lnk("agent skill add clawhub:@maker/tides").ok();
    let ours = std::mem::take(&mut hub.lock().requests);
    let mut client = world.command(world.path(".lnk/programs/bin/clawhub"));
    client.args([
        "install",
        "@maker/tides",
        "--version",
        "1.0.0",
        "--no-input",
    ]);
    client.env("CLAWHUB_DISABLE_TELEMETRY", "1");
    Invocation::new(client).ok();
    assert_eq!(ours, hub.lock().requests);
    for (path, text) in tides("Twice.").files {
        assert_eq!(read(world.path("Skills/tides").join(path)), text);
        assert_eq!(
            read(world.home().join("skills/@maker/tides").join(path)),
            text
        );
    }
}
