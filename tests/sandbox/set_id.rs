//! A set-uid or set-gid program would give the user's rights to whoever else can reach it.

use std::os::unix::fs::MetadataExt;

use super::{on_each_machine, plant, python};
use crate::support::{Invocation, World, assert_has, files_in};

const SET_ID: u32 = 0o6000;

#[test]
fn it_makes_no_program_set_uid_or_set_gid_but_a_folder_keeps_its_group() {
    on_each_machine(|world| {
        let project = world.home().join("project");
        plant(world, &project.join("notes"));
        world.lnk("agent share add project").ok();
        for folder in [world.path("Home"), project] {
            let run = |script| world.exec(&format!(r#"cd "$0" && {script}"#)).arg(&folder);
            run("echo true > program && chmod 1755 program").ok();
            for script in ["chmod u+s program", "chmod g+s program"] {
                run(script).fails_with("Operation not permitted");
            }
            run("mkdir team && chmod g+s team && mkdir team/a && chmod -R g+w team && cp -a team copy").ok();
            let mode = |path| folder.join(path).metadata().unwrap().mode();
            assert_eq!(mode("program") & SET_ID, 0);
            assert_eq!(mode("copy/a") & SET_ID, 0o2000);
        }
    });
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn no_call_sets_either_bit_on_a_file() {
    on_each_machine(|world| {
        for (mode, outcome) in [("755", "755"), ("4755", "EPERM"), ("2755", "EPERM")] {
            let printed = python(world, include_str!("set_id.py")).arg(mode).ok();
            assert_has(&printed, "openat2");
            assert!(
                printed.lines().all(|line| line.ends_with(outcome)),
                "{mode}:\n{printed}"
            );
        }
        for file in files_in(&world.path("Home")) {
            assert_eq!(file.metadata().unwrap().mode() & SET_ID, 0, "{file:?}");
        }
    });
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn the_broker_opens_only_beneath_a_writable_folder() {
    on_each_machine(|world| {
        for path in ["Home/file", "Skills/file"] {
            plant(world, &world.path(path));
        }
        world.exec("ln -s ../Skills/file link && mkfifo pipe").ok();
        for (folder, path, resolve, outcomes) in [
            (".", "file", "beneath", "secret"),
            (".", "link", "beneath", "EXDEV"),
            (".", "../Skills/file", "beneath", "EXDEV"),
            (".", "../Skills/file", "anywhere", "ENOSYS"),
            // The second where this folder is mounted in the full tier's own `/tmp`.
            ("../Skills", "file", "beneath", "ENOSYS EROFS"),
            (".", "pipe", "beneath", "ENOSYS"),
        ] {
            let open = python(world, include_str!("beneath.py"));
            let outcome = open.arg(folder).arg(path).arg(resolve).ok();
            assert!(
                outcomes.split(' ').any(|one| one == outcome),
                "{path} in {folder}: {outcome}"
            );
        }
    });
}

#[test]
#[ignore = "needs Python and user namespaces; .ci/run runs it"]
fn where_no_broker_can_run_the_full_tier_still_refuses_chmod_and_names_its_gap() {
    let world = World::fake();
    let lnk = |words: &[&str]| {
        let mut python = world.command("python3");
        python.args(["-c", include_str!("listener.py")]);
        python.arg(world.bin().join("lnk")).args(words);
        Invocation::new(python)
    };
    let report = lnk(&["doctor"]).json();
    assert_eq!(report["tier"], "full");
    assert_has(&report["gaps"].to_string(), "openat2");
    let script = "touch program && chmod +x program && echo done && chmod u+s program";
    let run = lnk(&["agent", "exec", "--", "sh", "-c", script]).output();
    assert_eq!(run.stdout, b"done\n");
    assert_has(
        &String::from_utf8_lossy(&run.stderr),
        "Operation not permitted",
    );
}
