//! Adding, listing, updating and removing skills.

mod clawhub;
mod hub;
mod need;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{
    Invocation, World, assert_has, assert_lacks, files_holding, files_in, read, write,
};

/// A `SKILL.md`, with what OpenClaw's table in it says.
fn index(name: &str, declared: Value, body: &str) -> String {
    let metadata = json!({"openclaw": declared});
    format!("---\nname: {name}\ndescription: Does {name}.\nmetadata: {metadata}\n---\n{body}\n")
}

fn plain(name: &str, body: &str) -> String {
    index(name, json!({}), body)
}

fn listed(world: &World, name: &str) -> Value {
    let all = world.lnk("agent skill list").json();
    let mut all = all.as_array().unwrap().iter();
    all.find(|skill| skill["name"] == name).unwrap().clone()
}

#[track_caller]
fn assert_no_skill(world: &World) {
    assert!(fs::read_dir(world.path("Skills")).unwrap().next().is_none());
    assert!(!world.path("skills.lock").exists());
    assert_eq!(fs::read_dir(world.path("..")).unwrap().count(), 1);
}

/// Commits all that `repository` holds, and returns the commit.
fn commit(world: &World, repository: &Path) -> String {
    let mut git = world.command("sh");
    git.current_dir(repository).args([
        "-c",
        "git init -q && git add -A && git -c user.name=test -c user.email=test@example.org commit -qm change && git rev-parse HEAD",
    ]);
    Invocation::new(git).ok().trim().into()
}

#[test]
fn a_folders_skill_is_copied_pinned_and_says_what_it_lacks() {
    let world = World::fake();
    let declared = json!({
        "requires": {"bins": ["sh", "tide-table"], "env": ["TIDES_URL"]},
        "install": [{"kind": "brew", "formula": "kubernetes-cli", "bins": ["tide-table"]}],
    });
    let text = index("tides", declared, "Read\x1b[2J the table.").replace('\n', "\r\n");
    let source = world.home().join("downloads/tides-main");
    write(source.join("SKILL.md"), format!("\u{feff}{text}"));
    write(source.join(".env"), "KEY=private");
    write(source.join("scripts/.env"), "KEY=private");
    write(source.join(".git/config"), "private");

    let output = world.lnk("agent skill add downloads").output();
    let [said, noted] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_has(
        &noted,
        "it needs the programs sh, tide-table; the variable TIDES_URL",
    );
    assert_has(&noted, "its .env was left out");
    assert_has(&noted, "its scripts/.env was left out");
    assert_has(
        &said,
        "Added tides: needs the program tide-table; the variable TIDES_URL; \
         run `lnk agent program add kubernetes-client`",
    );
    assert!(files_holding(&world.path("Skills"), "private").is_empty());
    let again = world.lnk("agent skill add downloads/tides-main");
    again.fails_with("already has a skill tides");

    world.lnk("agent config set env.TIDES_URL here").ok();
    world
        .exec("mkdir -p ../Local/bin && cp /bin/true ../Local/bin/tide-table")
        .ok();
    assert_eq!(listed(&world, "tides")["ready"], true);

    world.lnk("agent create twin --from main").ok();
    let twins = world.lnk("agent skill list --agent twin").json();
    assert_eq!(twins[0]["pin"], listed(&world, "tides")["pin"]);
    assert_eq!(twins[0]["edited"], false);

    let removed = world.lnk("agent skill remove tides").json();
    assert_eq!(
        files_in(Path::new(removed["saved"].as_str().unwrap())).len(),
        1
    );
    assert_eq!(world.lnk("agent skill list").json(), json!([]));
    world.lnk("agent skill remove ..").fails_with("no skill ..");

    let source = world.home().join("flawed");
    let text = plain("flawed", "").replace("}}", "}");
    write(source.join("run.sh"), "#!/bin/sh\r\ntrue\r\n");
    let error = world.lnk("agent skill add flawed").fails();
    assert_has(&error, "no SKILL.md in ");
    assert_has(&error, "/flawed");
    assert_has(&error, "file://");
    write(source.join("SKILL.md"), text);
    let output = world.lnk("agent skill add flawed").output();
    let [said, noted] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_has(&noted, "its run.sh has Windows line ends");
    assert_has(&said, "its needs cannot be read, because `metadata`");
    assert_eq!(listed(&world, "flawed")["ready"], false);
}

#[test]
#[ignore = "needs git; .ci/run runs it"]
fn a_repositorys_skill_is_updated_only_after_its_diff_and_an_edit_is_kept() {
    let world = World::fake();
    let repository = world.root().join("repository");
    for name in ["knots", "sails"] {
        write(repository.join(name).join("SKILL.md"), plain(name, "Old."));
    }
    write(repository.join(".gitattributes"), "*.md export-ignore\n");
    let first = commit(&world, &repository);
    let url = format!("file://{}", repository.display());
    let add = |url: &str| world.lnk("agent skill add").arg(url);
    add(&url).fails_with("several skills: knots, sails");
    add(&format!("{url}#absent")).fails_with("no SKILL.md");
    add(&format!("{url}-gone")).fails_with("git could not fetch");
    assert_no_skill(&world);
    assert_eq!(add(&format!("{url}#knots")).json()["pin"]["version"], first);
    assert_eq!(
        world.lnk("agent skill update").ok(),
        "knots is up to date\n"
    );

    let copy = world.path("Skills/knots/SKILL.md");
    write(&copy, plain("knots", "Mine."));
    assert_has(&world.lnk("agent skill list").ok(), "#knots (edited)");
    write(
        repository.join("knots/SKILL.md"),
        plain("knots", "New.\x1b[2J"),
    );
    write(repository.join("knots/blob"), [0xff, 0]);
    let second = commit(&world, &repository);
    let unconfirmed = world.lnk("agent skill update knots").fails();
    for shown in ["-Mine.\n+New.", "+++ blob\nThis file is not text", "--yes"] {
        assert_has(&unconfirmed, shown);
    }
    assert_lacks(&unconfirmed, "\x1b");
    assert_has(&read(&copy), "Mine.");

    world.lnk("agent skill update --yes").ok();
    assert_has(&read(&copy), "New.");
    let skill = listed(&world, "knots");
    assert!(skill["pin"]["version"] == second && skill["edited"] == false);
    assert_eq!(
        files_holding(&world.home().join("Link/Saved"), "Mine.").len(),
        1
    );

    world.exec("echo data > ~/.local/Skills/knots/blob").ok();
    write(world.path("Skills/knots/node_modules/a"), "Installed.");
    write(repository.join("knots/SKILL.md"), plain("knots", "Newer."));
    commit(&world, &repository);
    world.lnk("agent skill update --yes").ok();
    assert_eq!(world.exec("cat ~/.local/Skills/knots/blob").ok(), "data\n");
    let saved = files_holding(&world.home().join("Link/Saved"), "Installed.");
    assert_eq!(saved.len(), 1);
}

#[test]
#[ignore = "needs git; .ci/run runs it"]
fn a_link_in_a_folder_or_a_repository_is_refused() {
    let world = World::fake();
    let source = world.root().join("source");
    write(source.join("SKILL.md"), plain("linked", ""));
    write(world.home().join("diary"), "private");
    symlink(world.home().join("diary"), source.join("notes")).unwrap();
    commit(&world, &source);
    for scheme in ["", "file://"] {
        let add = world.lnk("agent skill add");
        add.arg(format!("{scheme}{}", source.display()))
            .fails_with("\"notes\", which is not a plain file");
        assert_no_skill(&world);
    }
}
