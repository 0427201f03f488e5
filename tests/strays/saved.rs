//! What a delete keeps of a stray.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::{DELETE, KEY, put, stray_openclaw};
use crate::support::{World, assert_has, files_holding, read};

const THESIS: &str = "Chapter one";

/// The saved folder that came from `from`.
fn saved_from(deleted: &serde_json::Value, from: &Path) -> PathBuf {
    let mut all = deleted["saved"].as_array().unwrap().iter();
    let saved = all.find(|saved| saved["from"] == from.to_str().unwrap());
    saved.unwrap()["to"].as_str().unwrap().into()
}

fn check_openclaw(world: &World, root: &Path) {
    let (home, state) = (world.home(), stray_openclaw(world));
    put(
        &home,
        &[
            (".openclaw/workspace/thesis.docx", THESIS),
            (".openclaw/agents/main/sessions/a.jsonl", "An old chat"),
            (".openclaw/credentials/whatsapp/creds.json", "a-login"),
            (".openclaw/tools/node-v24/bin/node", "A program"),
            (".openclaw-backup/openclaw.json", "a-password"),
            (".openclaw-backup/workspace/photo.jpg", "A photo"),
            (".config/openclaw/gateway.env", "TOKEN=a-token"),
        ],
    );
    put(
        &world.system("/tmp/openclaw"),
        &[("openclaw.log", ""), ("downloads/bill.pdf", "A bill")],
    );
    let deleted = world.lnk(DELETE).env("LNK_HOME", root).json();
    assert!(!state.exists() && !home.join(".openclaw-backup").exists());

    let to = saved_from(&deleted, &state);
    assert_eq!(read(to.join("files/workspace/thesis.docx")), THESIS);
    for text in ["An old chat", "A photo", "A bill"] {
        assert_eq!(files_holding(root, text).len(), 1, "{text}");
    }
    assert_eq!(files_holding(root, "A program"), [] as [PathBuf; 0]);
    for secret in [KEY, "hunter2", "a-login", "a-password", "a-token"] {
        let holders = files_holding(root, secret);
        assert!(!holders.is_empty(), "{secret} is lost");
        for file in holders {
            let keys = file.ancestors().find(|up| up.ends_with("keys")).unwrap();
            let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!((mode(keys), mode(&file)), (0o700, 0o600), "{file:?}");
        }
    }
    // The note that held a key is still there to adopt.
    assert_has(&read(to.join("MEMORY.md")), "Miso");
}

#[test]
fn only_programs_are_destroyed_and_keys_are_set_apart() {
    let world = World::empty();
    check_openclaw(&world, &world.home().join("Link"));
}

#[test]
fn a_stray_is_saved_whole_to_another_disk() {
    let (world, disk) = (World::empty(), tempfile::tempdir_in("/dev/shm").unwrap());
    let device = |path: &Path| fs::metadata(path).unwrap().dev();
    assert_ne!(device(disk.path()), device(&world.home()));
    check_openclaw(&world, disk.path());
}

#[test]
fn an_install_that_never_ran_may_still_hold_the_users_files() {
    let world = World::empty();
    let state = world.home().join(".openclaw");
    put(&state, &[("bin/openclaw", ""), ("thesis.docx", THESIS)]);
    let to = saved_from(&world.lnk(DELETE).json(), &state);
    assert_eq!(read(to.join("files/thesis.docx")), THESIS);
    assert!(!to.join("files/bin/openclaw").exists());
}

#[test]
fn hermess_checkout_and_profiles_are_saved_without_its_runtimes() {
    let world = World::empty();
    let state = world.home().join(".hermes");
    put(
        &state,
        &[
            ("config.yaml", "api_key: a-password"),
            ("hermes-agent/.git/HEAD", "mine"),
            ("hermes-agent/patch.py", "My patch"),
            ("hermes-agent/venv/bin/python", "A program"),
            ("node/bin/node", "A program"),
            ("profiles/work/memories/MEMORY.md", "Prefers tabs"),
            ("profiles/work/thesis.docx", THESIS),
        ],
    );
    let deleted = world
        .lnk("agent harness delete --harness hermes --yes")
        .json();
    let to = saved_from(&deleted, &state);
    assert_eq!(read(to.join("files/hermes-agent/patch.py")), "My patch");
    assert_eq!(read(to.join("files/profiles/work/thesis.docx")), THESIS);
    assert_eq!(read(to.join("keys/config.yaml")), "api_key: a-password");
    assert_eq!(files_holding(&to, "A program"), [] as [PathBuf; 0]);
    let profile = saved_from(&deleted, &state.join("profiles/work"));
    assert_has(&read(profile.join("MEMORY.md")), "Prefers tabs");
}
