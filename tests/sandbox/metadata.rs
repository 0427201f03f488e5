//! Modes, owners, times, extended attributes and file flags.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{on_each_machine, plant, python};
use crate::support::{Machine, Tier, World, assert_has};

/// Any change to a file's metadata moves this.
fn changed_at(path: &Path) -> (i64, i64) {
    let metadata = path.metadata().unwrap();
    (metadata.ctime(), metadata.ctime_nsec())
}

#[test]
#[ignore = "needs Python and git; .ci/run runs it"]
fn it_changes_metadata_only_where_it_may_write() {
    on_each_machine(|world| {
        let every_way = |path| python(world, include_str!("metadata.py")).arg(path);
        let inside = world.path("Home/file");
        plant(world, &inside);
        assert_has(&every_way(&inside).arg("--check").ok(), "attributes");

        let outside = [
            world.home().join("notes"),
            world.path("Skills/a/SKILL.md"),
            // Its name only begins like a grant's.
            world.path("Home2/file"),
        ];
        for path in &outside {
            plant(world, path);
            let before = changed_at(path);
            assert_eq!(every_way(path).ok(), "", "{path:?}");
            assert_eq!(changed_at(path), before, "{path:?}");
        }
    });
}

#[test]
#[ignore = "needs Python and git; .ci/run runs it"]
fn everyday_tools_keep_modes_and_times_but_get_no_privilege() {
    on_each_machine(|world| {
        let script = "set -e; umask 022; mkdir a b; echo true > a/run; chmod +x a/run; a/run
            touch -d @1000 a/run; ln -s /usr a/link; touch -h -d @2000 a/link
            tar c a | tar x -C b; cp -p a/run copy; cp -a a c; chmod -R go-w c
            git init -q; git add a; git -c user.name=a -c user.email=a@b commit -qm a
            rm a/run; git checkout -q a/run; a/run
            stat -c '%a %Y' b/a/run copy c/run b/a/link c/link";
        assert_eq!(
            world.exec(script).ok(),
            "755 1000\n755 1000\n755 1000\n777 2000\n777 2000\n"
        );
        world
            .exec("chown 4321 copy")
            .fails_with("changing ownership");
        let trusted = "import os; os.setxattr('copy', 'trusted.a', b'')";
        assert_has(&python(world, trusted).fails(), "PermissionError");
    });
}

#[test]
#[ignore = "needs Python and git; .ci/run runs it"]
fn threads_signals_and_a_moving_link_do_not_mislead_the_broker() {
    let world = World::fake_on(Machine {
        tier: Tier::Ubuntu,
        as_nobody: false,
    });
    let outside = world.home().join("notes");
    plant(&world, &outside);
    let before = changed_at(&outside);
    python(&world, include_str!("busy.py")).arg(&outside).ok();
    assert_eq!(changed_at(&outside), before);
}
