//! Tests of the store on a real folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;
use crate::journal::{Journal, Message, Purpose};
use crate::tests::agent_in;
use crate::{ChatKey, untrusted};

struct Fixture {
    root: tempfile::TempDir,
    journal: Journal,
    versions: Versions,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let agent = agent_in(root.path());
        Self {
            journal: Journal::open(&agent).unwrap(),
            versions: Versions::open(&agent).unwrap(),
            root,
        }
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.versions.agent.files().join(path)
    }

    fn path(&self, path: &str) -> HomePath {
        HomePath::parse(&self.versions.agent, path.as_ref()).unwrap()
    }

    fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(&path).parent().unwrap()).unwrap();
        fs::write(self.at(path), contents).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn remove(&self, path: &str) {
        untrusted::remove_tree(&self.at(path)).unwrap();
    }

    fn begin(&self) -> i64 {
        let message = Message::new(ChatKey::main(), "go on");
        let id = self
            .journal
            .accept(&message, Purpose::Prompt)
            .unwrap()
            .unwrap();
        self.versions.scan().unwrap().begin_turn(id).unwrap();
        id
    }

    fn turn(&self, work: impl FnOnce()) -> i64 {
        let id = self.begin();
        work();
        self.versions.end_turn(id).unwrap();
        id
    }

    fn plan(&self, turn: i64) -> Plan {
        self.versions.plan_undo(&self.journal, Some(turn)).unwrap()
    }

    fn apply(&self, plan: Plan) -> Applied {
        self.versions.apply(plan, &self.journal, None).unwrap()
    }

    fn undo(&self, turn: i64) -> Applied {
        self.apply(self.plan(turn))
    }

    fn restore(&self, path: &str, turn: Option<i64>) -> Applied {
        let plan = self
            .versions
            .plan_restore(&self.journal, &self.path(path), turn);
        self.apply(plan.unwrap())
    }

    /// Each path's mode, and its contents or target.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut tree = BTreeMap::new();
        let walked = untrusted::walk(&self.at(""), &mut |path, node| {
            let contents = match node {
                untrusted::Node::File(_) => fs::read(self.at(path))?,
                untrusted::Node::Link(target) => target.as_os_str().as_bytes().into(),
                _ => Vec::new(),
            };
            tree.insert(
                path.into(),
                (self.at(path).symlink_metadata()?.mode(), contents),
            );
            Ok(true)
        });
        walked.map(|()| tree).unwrap()
    }
}

fn left(applied: &Applied) -> Vec<(&str, &Obstacle)> {
    let left = applied.done.left.iter();
    left.map(|it| (it.path.as_str(), &it.obstacle)).collect()
}

fn noise(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|_| rand::random()).collect()
}

/// Makes the path a file, a folder, a link or nothing, and what is above it folders.
fn set(home: &Fixture, (path, what): &(String, u8)) {
    for above in Vec::from_iter(Path::new(path).ancestors().skip(1))
        .into_iter()
        .rev()
    {
        if !home
            .at(above)
            .symlink_metadata()
            .is_ok_and(|it| it.is_dir())
        {
            fs::remove_file(home.at(above)).ok();
            fs::create_dir(home.at(above)).unwrap();
        }
    }
    home.remove(path);
    match what {
        0 => {}
        1 => fs::create_dir(home.at(path)).unwrap(),
        2 => symlink(home.root.path(), home.at(path)).unwrap(),
        3 => symlink("a", home.at(path)).unwrap(),
        _ => home.write(path, vec![*what; 300 * usize::from(what % 3)]),
    }
    if matches!(what, 1 | 7) {
        fs::set_permissions(home.at(path), Permissions::from_mode(0o710)).unwrap();
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn any_turn_is_undone_exactly_and_so_is_its_undo(
        [first, then] in prop::array::uniform2(prop::collection::vec(("(a|a-|b)(/(a|a-|b)){0,2}", 0..9u8), 1..8)),
    ) {
        let home = Fixture::new();
        first.iter().for_each(|it| set(&home, it));
        let before = home.tree();
        let turn = home.turn(|| then.iter().for_each(|it| set(&home, it)));
        let after = home.tree();
        prop_assert_eq!(home.versions.changes(turn).unwrap().is_empty(), before == after);
        if before != after {
            let undo = home.undo(turn).turn.unwrap();
            prop_assert_eq!(home.tree(), before);
            home.undo(undo);
            prop_assert_eq!(home.tree(), after);
        }
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen_and_a_touch_is_not() {
    let home = Fixture::new();
    home.write("a", "0");
    let modified = home.at("a").metadata().unwrap().modified().unwrap();
    for digit in 1..10 {
        let turn = home.turn(|| {
            home.write("a", digit.to_string());
            File::open(home.at("a"))
                .unwrap()
                .set_modified(modified)
                .unwrap();
        });
        assert_eq!(home.versions.changes(turn).unwrap().len(), 1);
    }
    let turn = home.turn(|| home.write("a", "9"));
    assert_eq!(home.versions.changes(turn).unwrap(), []);
}

#[test]
fn a_later_change_stays_even_if_it_comes_after_the_plan_and_restore_replaces_it() {
    let home = Fixture::new();
    let names = ["early", "late", "untouched"];
    names.iter().for_each(|name| home.write(name, "old"));
    let turn = home.turn(|| {
        names
            .iter()
            .for_each(|name| home.write(name, "the agent's"));
        home.write("new/a", "the agent's");
    });
    home.write("early", "mine");
    home.write("new/b", "mine");
    let plan = home.plan(turn);
    home.write("late", "mine");
    let applied = home.apply(plan);
    assert_eq!(names.map(|name| home.read(name)), ["mine", "mine", "old"]);
    assert!(!home.at("new/a").exists());
    let changed = &Obstacle::ChangedSince;
    assert_eq!(
        left(&applied),
        [
            ("early", changed),
            ("new", &Obstacle::NotEmpty),
            ("late", changed)
        ]
    );

    let restore = home.restore("early", Some(turn)).turn.unwrap();
    assert_eq!(home.read("early"), "old");
    home.undo(restore);
    assert_eq!(home.read("early"), "mine");
}

#[test]
fn restoring_a_folder_brings_back_its_files_and_deletes_none() {
    let home = Fixture::new();
    for path in ["notes/a", "notes/deep/b", "notes-old"] {
        home.write(path, path);
    }
    home.turn(|| ["notes", "notes-old"].iter().for_each(|it| home.remove(it)));
    home.write("notes/new", "mine");
    home.restore("notes/", None);
    assert_eq!(home.read("notes/deep/b"), "notes/deep/b");
    assert_eq!(home.read("notes/new"), "mine");
    assert!(!home.at("notes-old").exists());
}

#[test]
fn no_link_is_followed_in_or_out() {
    let home = Fixture::new();
    let outside = home.root.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("key"), "not for the agent").unwrap();
    home.write("folder/planted", "x");
    home.write("file", "old");
    symlink(&outside, home.at("out")).unwrap();
    nix::unistd::mkfifo(&home.at("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let turn = home.turn(|| {
        ["folder/planted", "file"]
            .iter()
            .for_each(|it| home.remove(it))
    });
    assert_eq!(
        home.versions
            .number("SELECT count(*) FROM chunks", [])
            .unwrap(),
        Some(2)
    );

    let plan = home.plan(turn);
    home.remove("folder");
    symlink(&outside, home.at("folder")).unwrap();
    fs::hard_link(outside.join("key"), home.at("file")).unwrap();
    let applied = home.apply(plan);
    assert!(applied.has_failed() && applied.turn.is_none());
    home.restore("file", Some(turn));
    assert_eq!(home.read("file"), "old");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(fs::read(outside.join("key")).unwrap(), b"not for the agent");
}

#[test]
fn a_set_id_bit_is_not_put_back() {
    let home = Fixture::new();
    home.write("program", "#!/bin/sh");
    fs::set_permissions(home.at("program"), Permissions::from_mode(0o4755)).unwrap();
    home.undo(home.turn(|| home.remove("program")));
    assert_eq!(
        home.at("program").metadata().unwrap().mode() & 0o7777,
        0o755
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_text_is_shown_safely_and_can_be_typed_back() {
    let (home, name) = (Fixture::new(), OsStr::from_bytes(b"caf\xe9\n\x1b[2J`\\x41"));
    home.write(name, "kept");
    let turn = home.turn(|| fs::remove_file(home.at(name)).unwrap());
    let shown = home.versions.changes(turn).unwrap()[0].path.to_string();
    assert_eq!(shown, r"caf\xe9\x0a\x1b[2J\x60\x5cx41");
    home.restore(&shown, None);
    assert_eq!(fs::read(home.at(name)).unwrap(), b"kept");
    for outside in ["../agent.toml", r"\x2e\x2e/agent.toml", "/etc/passwd"] {
        assert!(HomePath::parse(&home.versions.agent, OsStr::new(outside).as_ref()).is_err());
    }
}

#[test]
fn a_repository_is_undone_whole_or_not_at_all() {
    let home = Fixture::new();
    home.write("p/.git/HEAD", "first");
    let commit = |name| {
        home.write(format!("p/.git/objects/{name}"), name);
        home.write("p/.git/HEAD", name);
        home.write(format!("p/{name}"), name);
    };
    let turn = home.turn(|| commit("second"));
    commit("third");
    assert_eq!(
        left(&home.undo(turn)),
        [("p/.git", &Obstacle::ChangedSince)]
    );
    assert!(home.at("p/.git/objects/second").exists() && !home.at("p/second").exists());

    let before = home.tree();
    home.undo(home.turn(|| home.remove("p")));
    assert_eq!(home.tree(), before);
}

#[test]
fn what_is_not_kept_is_named_and_never_removed() {
    let mut home = Fixture::new();
    (
        home.versions.limits.file_bytes,
        home.versions.limits.home_bytes,
    ) = (100, 150);
    for (path, size) in [
        ("huge", 101),
        ("large", 90),
        ("medium", 80),
        ("node_modules/a", 1),
        ("target/CACHEDIR.TAG", 1),
    ] {
        home.write(path, vec![b'x'; size]);
    }
    drop(home.versions.scan().unwrap());
    let unkept = home.versions.unkept(&HomePath::default()).unwrap();
    let unkept = Vec::from_iter(unkept.iter().map(|it| (it.path.as_str(), it.reason)));
    assert_eq!(
        unkept,
        [("huge", NotKept::TooLarge), ("large", NotKept::NoRoom)]
    );

    let turn = home.turn(|| {
        ["huge", "medium", "node_modules"]
            .iter()
            .for_each(|it| home.remove(it));
        home.write("download", vec![b'y'; 200]);
        home.write("target/built", "x");
        home.write("__pycache__/a", "x");
    });
    // There is room for it now, which is no change of the turn's.
    assert_eq!(home.versions.changes(turn).unwrap().len(), 4);
    assert_eq!(home.versions.unkept(&home.path("large")).unwrap().len(), 0);
    assert_eq!(
        left(&home.undo(turn)),
        [
            ("download", &Obstacle::WouldBeLost(NotKept::TooLarge)),
            ("huge", &Obstacle::NotKept(NotKept::TooLarge)),
            ("node_modules", &Obstacle::NotKept(NotKept::Cache)),
        ]
    );
    assert!(home.at("medium").exists() && home.at("download").exists());
}

#[test]
fn the_store_stays_within_its_limit_by_dropping_the_oldest_turns() {
    let mut home = Fixture::new();
    home.versions.limits.store_bytes = 500_000;
    home.write("stays", "as it is");
    let turns = Vec::from_iter((0..20).map(|_| home.turn(|| home.write("a", noise(60_000)))));
    drop(home.versions.scan().unwrap());
    let stored = home
        .versions
        .number("SELECT sum(length(bytes)) FROM chunks", []);
    assert!(stored.unwrap().unwrap() < 500_000);
    assert_eq!(home.versions.changes(turns[0]).unwrap(), []);
    assert!(!home.undo(turns[19]).has_failed());
    home.undo(home.turn(|| home.remove("stays")));
    assert_eq!(home.read("stays"), "as it is");
}

#[test]
fn changes_older_than_a_month_go() {
    let home = Fixture::new();
    let old = home.turn(|| home.write("a", "1"));
    let age = "UPDATE scans SET at_ms = at_ms - 36 * 86400000";
    let recent = home.begin();
    home.versions.database.execute(age, []).unwrap();
    home.write("a", "2");
    home.versions.end_turn(recent).unwrap();
    assert_eq!(home.versions.changes(old).unwrap(), []);
    home.undo(recent);
    assert_eq!(home.read("a"), "1");
}

#[test]
fn a_file_of_several_chunks_comes_back_unless_its_copy_is_damaged() {
    let (home, contents) = (Fixture::new(), [noise(1000), vec![7; 2 << 20]].concat());
    home.write("a", &contents);
    home.undo(home.turn(|| home.remove("a")));
    assert!(fs::read(home.at("a")).unwrap() == contents);

    let turn = home.turn(|| home.write("a", "new"));
    let damage = "UPDATE chunks SET is_deflated = 0, bytes = x'00' WHERE is_deflated";
    assert!(home.versions.database.execute(damage, []).unwrap() > 0);
    assert!(home.undo(turn).has_failed());
    assert_eq!((home.read("a").as_str(), home.tree().len()), ("new", 1));
}

#[test]
fn a_change_while_two_turns_ran_belongs_to_both_and_says_so() {
    let home = Fixture::new();
    let first = home.begin();
    home.write("alone", "x");
    let second = home.turn(|| home.write("both", "x"));
    home.versions.end_turn(first).unwrap();
    let changes = |turn| {
        let changes = home.versions.changes(turn).unwrap().into_iter();
        Vec::from_iter(changes.map(|it| (it.path.to_string(), it.is_shared)))
    };
    assert_eq!(
        changes(first),
        [("alone".into(), false), ("both".into(), true)]
    );
    assert_eq!(changes(second), [("both".into(), true)]);
}

#[test]
fn a_folder_that_grows_large_or_deep_loses_no_change() {
    let home = Fixture::new();
    let changed = |work: &dyn Fn()| home.versions.changes(home.turn(work)).unwrap().len();
    home.write("many/0", "old");
    assert_eq!(
        changed(&|| (1..1002).for_each(|it| home.write(format!("many/{it}"), ""))),
        1001
    );
    assert_eq!(changed(&|| home.write("many/0", "new")), 1);
    assert_eq!(
        changed(&|| (1..5).for_each(|it| home.remove(&format!("many/{it}")))),
        4
    );
    home.restore("many/0", None);
    assert_eq!(home.read("many/0"), "old");

    changed(&|| home.write("d/".repeat(200) + "file", ""));
    let unkept = home.versions.unkept(&home.path("d")).unwrap();
    assert_eq!(unkept[0].reason, NotKept::TooDeep);
}

#[test]
fn a_folder_of_too_many_files_is_skipped_and_too_many_in_all_are_refused() {
    let mut home = Fixture::new();
    home.versions.limits.entries = 3;
    home.write("taxes", "owed");
    let turn = home.turn(|| {
        home.remove("taxes");
        home.write("a/b/c/d/e", "");
    });
    home.undo(turn);
    assert_eq!(home.read("taxes"), "owed");
    let unkept = home.versions.unkept(&home.path("a")).unwrap();
    assert_eq!(unkept[0].reason, NotKept::TooMany);

    home.write("f/g", "");
    assert!(matches!(
        home.versions.scan(),
        Err(VersionsError::TooManyFiles(3))
    ));
}

#[test]
fn files_that_only_come_into_sight_are_not_the_turns_to_remove() {
    let home = Fixture::new();
    home.write("project/pyvenv.cfg", "");
    home.write("project/src/main.py", "mine");
    home.write("was-a-file", "");
    let turn = home.turn(|| {
        home.remove("project/pyvenv.cfg");
        home.remove("was-a-file");
        home.write("was-a-file/new", "");
    });
    home.undo(turn);
    assert_eq!(home.read("project/src/main.py"), "mine");
    assert_eq!(home.read("was-a-file"), "");
}

#[test]
fn a_diff_is_bounded_or_says_why_there_is_none() {
    let home = Fixture::new();
    home.write("text", "one\ntwo\n");
    let turn = home.turn(|| {
        home.write("text", "one\n2\n");
        home.write("binary", [0, 159]);
        home.write("long", "猫猫猫猫猫猫\n".repeat(10_000));
    });
    let diff = |path| home.versions.diff(turn, &home.path(path)).unwrap();
    assert_eq!(
        diff("text").to_string(),
        "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    );
    assert_eq!(
        diff("binary"),
        Diff::Unavailable {
            reason: NoDiff::NotText
        }
    );
    assert!(
        matches!(diff("long"), Diff::Text { unified, is_cut: true } if unified.len() <= 100_000)
    );
}
