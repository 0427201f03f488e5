//! A harness from the user's own manifest.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{
    Invocation, Provider, World, assert_has, assert_lacks, files_in, read, serve, write,
};

const TUTORIAL: &str = include_str!("../../docs/own-harness.md");
const LEAST: &str = "name = 'mine'\nrelease = '1'\nmodel.apis = ['openai-chat']\n";

fn tutorial(language: &str) -> &'static str {
    let (_, rest) = TUTORIAL.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

pub fn add(world: &World, manifest: &str) -> Invocation {
    write(world.home().join("mine.toml"), format!("{LEAST}{manifest}"));
    world.lnk_online("plugin add mine.toml")
}

pub fn failed_checks(world: &World, harness: &str) -> Vec<(String, String)> {
    let output = world
        .lnk("agent harness check --json --harness")
        .arg(harness)
        .output();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["works"], output.status.success(), "{report:#}");
    let failed = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["works"] == false);
    failed
        .map(|check| {
            ["claim", "reason"]
                .map(|key| check[key].as_str().unwrap().into())
                .into()
        })
        .collect()
}

#[test]
#[ignore = "takes half a minute; .ci/run runs it"]
fn journey_the_tutorial_as_written() {
    let mut world = World::fake();
    let provider = Provider::for_world(&mut world);
    world
        .lnk("agent start --model openrouter/vendor/model")
        .ok();
    world.lnk("agent memory add").arg("The dog is Rex").ok();
    world.send("I am flying to Oslo.").ok();

    assert!(tutorial("js").lines().count() <= 40);
    write(world.home().join("agent.mjs"), tutorial("js"));
    write(world.home().join("tiny.toml"), tutorial("toml"));
    let commands = tutorial("sh")
        .lines()
        .map(|line| line.trim_start_matches("lnk "));
    let printed: String = commands
        .map(|line| world.lnk_online(line).arg("--yes").ok())
        .collect();
    for line in tutorial("text").lines() {
        assert_has(&printed, line);
    }
    assert_has(
        &read(world.home().join("Link/Plugins/tiny/plugin.json")),
        "sha512-",
    );
    assert_eq!(
        provider.requests().len(),
        1,
        "the check did not call the user's provider"
    );
    assert_eq!(world.lnk("agent list").json().as_array().unwrap().len(), 1);

    assert_eq!(world.send("Where to?").ok(), "Noted.\n");
    let sent = provider.requests().pop().unwrap().text();
    for known in ["The dog is Rex", "Oslo", "Where to?"] {
        assert_has(&sent, known);
    }
    assert_has(
        &world.exec("echo >> \"$LNK_DESCRIPTION\"").fails(),
        "tiny.toml",
    );

    // The same agent, careless of Link's text and deaf to a cancel.
    let careless = tutorial("js")
        .replace("[system, ", "[")
        .replace(".turn?.abort()", "");
    write(
        world.home().join("Link/Plugins/tiny/files/agent.mjs"),
        careless,
    );
    let failed = Vec::from_iter(
        failed_checks(&world, "tiny")
            .into_iter()
            .map(|(claim, _)| claim),
    );
    assert_eq!(failed.len(), 6, "{failed:?}");
    assert_eq!(
        [&failed[0], &failed[5]],
        ["shows the model the persona", "cancels a turn"]
    );
}

#[test]
fn an_archive_is_shown_then_installed_by_its_hash_and_a_failed_start_is_explained() {
    let world = World::empty();
    let program = world.home().join("mine");
    write(
        &program,
        "#!/bin/sh\necho \"no licence for $1\" >&2\nexit 3\n",
    );
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let archive = world
        .command("tar")
        .args(["-cz", "mine"])
        .output()
        .unwrap()
        .stdout;
    let sha256 = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&archive));
    let url = serve(axum::Router::new().fallback(async || archive));
    let manifest = format!(
        "command = ['{{{{runtime}}}}/mine', '$HOME; x']\nport = true\n\
         install.archive.{}-{} = {{ url = '{url}/a.tar.gz', sha256 = '{sha256}' }}",
        env::consts::OS,
        env::consts::ARCH
    );

    let shown = add(&world, &manifest).fails();
    for asked in [&url, "loopback port", "{{runtime}}/mine", "--yes"] {
        assert_has(&shown, asked);
    }
    assert_lacks(&world.lnk("agent harness list").ok(), "mine");
    add(&world, &manifest).arg("--yes").ok();
    // Adding it again replaces it.
    add(&world, &manifest).arg("--yes").ok();
    assert_has(&world.lnk("plugin list").ok(), "from a manifest");

    let failed = failed_checks(&world, "mine");
    assert!(
        matches!(&failed[..], [(_, reason)] if reason.contains("no licence for $HOME; x")),
        "{failed:?}"
    );
    assert_eq!(world.lnk("agent list").json(), json!([]));
    assert_eq!(world.processes(), []);
    world.lnk("plugin remove mine").ok();
    assert_lacks(&world.lnk("agent harness list").ok(), "mine");
}

#[test]
fn a_manifest_that_is_wrong_or_reaches_too_far_is_refused_and_nothing_is_kept() {
    let world = World::empty();
    write(world.home().join(".env"), "made up");
    symlink(".env", world.home().join("linked")).unwrap();
    for (line, complaint) in [
        ("comand = 1", "mine.toml: line 5: unknown field `comand`"),
        ("files = ['absent.py']", "absent.py"),
        ("files = ['.env']", "hidden file .env"),
        ("files = ['linked']", "is a link"),
        (
            "install.npm = { a = 'owner/repository' }",
            "owner/repository",
        ),
        ("install.npm = { a = 'file:a' }", "file:a"),
        ("install.python = ['a @ file:///a']", "file:///a"),
        ("install.python = ['a', '--no-binary=a']", "--no-binary=a"),
    ] {
        let manifest = format!("command = ['a']\n{line}");
        assert_has(&add(&world, &manifest).arg("--yes").fails(), complaint);
    }
    write(
        world.home().join("taken.toml"),
        LEAST.replace("mine", "codex") + "command = ['a']",
    );
    assert_has(
        &world.lnk("plugin add taken.toml --yes").fails(),
        "offered by the plugin acp",
    );
    let plugins = world.home().join("Link/Plugins");
    assert_eq!(files_in(&plugins), [plugins.join(".lock")]);
}

#[test]
#[ignore = "installs Python three times; docs/harnesses.md has the command"]
fn journey_python_packages_are_locked_as_wheels_and_found() {
    let world = World::empty();
    let source_only = "command = ['a']\ninstall.python = ['docopt==0.6.2']";
    assert_has(&add(&world, source_only).arg("--yes").fails(), "wheel");

    add(
        &world,
        "command = ['a']\ninstall.python = ['python-dateutil~=2.9']",
    )
    .arg("--yes")
    .ok();
    assert_has(
        &read(world.home().join("Link/Plugins/mine/plugin.json")),
        "six==",
    );
    world.install("mine");
    world.lnk("agent create main --harness mine").ok();
    world.exec("python3 -c 'import dateutil.tz'").ok();
}
