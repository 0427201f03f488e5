//! Installs outside Link: showing, adopting and deleting them.
//!
//! Every absolute path, `systemctl`'s included, lies under `World::system`.

mod adopt;
mod jobs;
mod running;
mod saved;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nix::unistd::getuid;
use serde_json::{Value, json};

use crate::chat::with_provider;
use crate::support::{
    Machine, Provider, Tier, World, assert_has, files_holding, files_in, read, write,
};
use crate::switch::skill;

const KEY: &str = "sk-ant-made-up-0123456789abcdefghij";
const UNIT: &str = ".config/systemd/user/openclaw-gateway.service";
const DELETE: &str = "agent harness delete --harness openclaw --yes";

fn put(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        write(folder.join(name), text);
    }
}

fn link(target: impl AsRef<Path>, path: PathBuf) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files_in(folder)
        .into_iter()
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

fn stray_openclaw(world: &World) -> PathBuf {
    let state = world.home().join(".openclaw");
    put(
        &state,
        &[
            (
                "openclaw.json",
                &json!({"env": {"ANTHROPIC_API_KEY": KEY}}).to_string(),
            ),
            ("workspace/SOUL.md", "Speak like a pilot.\n"),
            ("workspace/AGENTS.md", "Use metric units.\n"),
            (
                "workspace/MEMORY.md",
                &format!("- The cat is Miso 🐈\n- The key is {KEY}\n"),
            ),
            ("workspace/memory/2026-01-02.md", "- Bought a kayak\n"),
            (
                "workspace/skills/knots/SKILL.md",
                &skill("knots", "Tie them."),
            ),
            ("workspace/skills/knots/.env", "PASSWORD=hunter2"),
        ],
    );
    state
}

fn fates(world: &World, shown: &Value) -> BTreeMap<String, String> {
    let name = |found: &Value| {
        let path = Path::new(found["path"].as_str().unwrap());
        let inner = path
            .strip_prefix(world.home())
            .or(path.strip_prefix(world.root()));
        (
            inner.unwrap().display().to_string(),
            found["fate"].as_str().unwrap().into(),
        )
    };
    shown["strays"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect()
}

#[test]
fn delete_removes_what_show_identifies_and_nothing_else() {
    let world = World::empty();
    let (home, state) = (world.home(), stray_openclaw(&world));
    put(
        &home,
        &[
            (".openclaw/workspace-coder/MEMORY.md", "- Prefers tabs\n"),
            (".openclaw-work/openclaw.json", "{}"),
            (".clawdbot/clawdbot.json", "{}"),
            (".npm-global/lib/node_modules/openclaw/openclaw.mjs", ""),
            (UNIT, "ExecStart=/usr/bin/openclaw gateway"),
        ],
    );
    link(
        "../lib/node_modules/openclaw/openclaw.mjs",
        home.join(".npm-global/bin/openclaw"),
    );
    write(world.system("/tmp/openclaw/openclaw-2026-01-02.log"), "");
    let bystanders = [
        (".openclaw-photos/cat.jpg", "mine"),
        (".openclaw-tracked/openclaw.json", "{}"),
        (".openclaw-tracked/.git/HEAD", "mine"),
        (".local/bin/openclaw", "echo mine"),
        (".zshrc", "source ~/.openclaw/completions/openclaw.zsh"),
        (".bashrc", "mine"),
        ("openclaw/openclaw.mjs", "mine"),
        ("elsewhere/openclaw.json", "{}"),
        ("elsewhere/gateway.env", "A=b"),
    ];
    put(&home, &bystanders);
    for path in [
        home.join(".openclaw-linked"),
        home.join(".config/openclaw"),
        state.join("workspace/out"),
    ] {
        link(home.join("elsewhere"), path);
    }

    let shown = || fates(&world, &world.lnk("agent harness show").json());
    let mut expected = BTreeMap::from(
        [
            (".clawdbot", "goes"),
            (UNIT, "goes"),
            (".local/bin/openclaw", "namesake"),
            (".npm-global/bin/openclaw", "goes"),
            (".npm-global/lib/node_modules/openclaw", "goes"),
            (".openclaw", "goes"),
            (".openclaw/workspace-coder", "goes"),
            (".openclaw-linked", "link"),
            (".openclaw-photos", "namesake"),
            (".openclaw-tracked", "checkout"),
            (".openclaw-work", "goes"),
            (".zshrc", "related"),
            ("openclaw", "related"),
            ("system/tmp/openclaw", "goes"),
        ]
        .map(|(path, fate)| (path.to_owned(), fate.to_owned())),
    );
    assert_eq!(shown(), expected);

    let unasked = world.lnk("agent harness delete").fails();
    for wanted in [
        "This will go",
        "by the former name \"clawdbot\"",
        "openclaw.json",
        "--yes",
    ] {
        assert_has(&unasked, wanted);
    }
    assert_eq!(shown(), expected);

    let saved = world.lnk(DELETE).json()["saved"].clone();
    expected.retain(|_, fate| fate != "goes");
    assert_eq!(shown(), expected);
    for (name, text) in bystanders {
        assert_eq!(read(home.join(name)), text);
    }
    // As it was, and as a workspace of its own.
    assert_eq!(
        files_holding(&home.join("Link/Saved"), "Prefers tabs").len(),
        2
    );
    assert_has(&world.lnk(DELETE).ok(), "nothing of OpenClaw");

    let adopt = world
        .lnk("agent harness adopt --harness fake")
        .arg(saved[0]["to"].as_str().unwrap());
    assert_has(
        &adopt.ok(),
        "a persona, instructions, 2 memory files, 1 skill",
    );
}

#[test]
fn a_manifest_cannot_name_the_users_files_unseen() {
    let world = World::fake();
    put(&world.home(), &[("Documents/a", ""), ("Pictures/a", "")]);
    let listed = world.lnk("agent harness delete --harness other").fails();
    for ignored in ["~/Documents", "~/.other/../Documents", "~/*"] {
        assert_has(&listed, &format!("ignores, {ignored:?}"));
    }
    assert_has(&listed, "by the former name \"pictures\"");
    world.lnk("agent harness delete --harness other --yes").ok();
    assert!(world.home().join("Documents/a").exists() && world.path("agent.toml").exists());
}

#[test]
fn the_lock_folder_of_links_own_agents_is_no_stray() {
    let world = World::fake_on(Machine {
        tier: Tier::Docker,
        as_nobody: false,
    });
    let locks = world.system(&format!("/tmp/openclaw-state-locks-{}/a", getuid()));
    write(&locks, "");
    assert_has(&world.lnk(DELETE).ok(), "nothing of OpenClaw");
    assert!(locks.exists());
}

#[test]
fn a_deleted_harness_comes_back_afresh_with_its_memory() {
    let (world, provider) = with_provider();
    put(
        &world.harness_path(""),
        &[
            ("MEMORY.md", "- The cat is Miso\n"),
            ("SOUL.md", "Speak like a pilot.\n"),
            ("skills/knots/SKILL.md", &skill("knots", "Tie them.")),
            ("junk", ""),
        ],
    );
    let shown = world.lnk("agent harness show").json();
    let release = PathBuf::from(shown["path"].as_str().unwrap());
    assert!(shown["home_bytes"].as_u64() > Some(0));
    world
        .lnk("agent create second --harness fake --model echo")
        .ok();
    world.lnk("agent start --agent second").ok();

    world.lnk("agent harness delete --yes").ok();
    assert!(!world.lnk("agent status").succeeds() && !world.path("Harnesses/fake").exists());
    world.lnk("agent chat send --agent second hello").ok();

    // A home that cannot be read is set aside, not lost.
    let memory = "Link/Agents/second/Harnesses/fake/home/MEMORY.md";
    world.lnk("agent stop --agent second").ok();
    fs::remove_file(world.home().join(memory)).ok();
    write(world.home().join(memory).join("odd"), "An oddity");
    assert!(release.exists());
    world.lnk("agent harness delete --yes --agent second").ok();
    assert!(!release.exists());
    assert_eq!(
        files_holding(&world.home().join("Link/Saved"), "An oddity").len(),
        1
    );

    world.lnk("agent start").ok();
    world.send("hello").ok();
    for fact in ["Miso", "like a pilot", "knots"] {
        assert_has(&provider.last().text(), fact);
    }
    assert!(release.exists() && !world.harness_path("junk").exists());
}

/// Has the real OpenClaw set itself up in `home`, by its own defaults. Another world's sandbox
/// keeps it from the network and from this machine's files.
fn set_up_openclaw(home: &Path) {
    let maker = World::real("openclaw", Tier::Native);
    maker.lnk("agent share add").arg(home).ok();
    // Without the agent's environment, which is that of an OpenClaw under Link.
    let setup = r#"exec env -i HOME="$0" PATH="$PATH" TMPDIR="${TMPDIR:-/tmp}" node "$LNK_RELEASE/app/node_modules/openclaw/openclaw.mjs" setup --baseline"#;
    maker.exec(setup).arg(home).ok();
}

#[test]
fn journey_of_a_stray_that_the_real_openclaw_made() {
    let mut world = World::empty();
    set_up_openclaw(&world.home());
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    // Only the command that is handed the shared Store sees it: a delete would empty it.
    world.share_store();
    let (_, store) = world.env.pop().unwrap();
    let (home, state) = (world.home(), world.home().join(".openclaw"));
    let soul = read(state.join("workspace/SOUL.md"));
    put(
        &state,
        &[
            (
                "workspace/SOUL.md",
                &format!("{soul}\n## Voice\n\nSpeak like a pilot.\n"),
            ),
            ("workspace/MEMORY.md", "- The cat is Miso\n"),
        ],
    );
    let bystanders = [(".openclaw-notes/a", "mine"), ("openclaw/a", "mine")];
    put(&home, &bystanders);

    assert_has(
        &world.lnk("agent harness show --harness openclaw").ok(),
        &format!("{} (", state.display()),
    );
    let before = snapshot(&state);
    let adopted = world
        .lnk("agent harness adopt --harness openclaw")
        .env("LNK_STORE", store)
        .ok();
    assert_has(&adopted, "a persona, 1 memory file.");
    assert!(snapshot(&state) == before);
    assert_eq!(
        read(world.path("Persona.md")),
        "# SOUL.md - Who You Are\n\n## Voice\n\nSpeak like a pilot.\n",
        "of the template, only the heading above the user's text is left"
    );

    world.lnk(DELETE).ok();
    assert!(!state.exists());
    for (name, text) in bystanders {
        assert_eq!(read(home.join(name)), text);
    }
    let provider = Provider::for_world(&mut world);
    world.lnk("agent start --model anthropic/claude-test").ok();
    world.send("hello").ok();
    for fact in ["The cat is Miso", "like a pilot"] {
        assert_has(&provider.last().text(), fact);
    }
}
