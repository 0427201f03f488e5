//! The agent as a systemd user service. `systemctl` is a script here; the unit is checked by the
//! real `systemd-analyze`.

use std::path::PathBuf;

use crate::support::{Invocation, World, assert_has, read, write};

/// Notes what it is asked, fails if `broken` exists, and starts the agent as the unit would.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$(basename "$0") $*" >> "$HOME/asked"
! test -e "$HOME/broken" || { echo no bus >&2; exit 1; }
test "$2" != start || setsid -f "$(dirname "$0")/lnk" agent start --foreground >/dev/null 2>&1
"#;

fn with_systemctl() -> World {
    let mut world = World::empty();
    world.env.push((
        "LNK_HOME".into(),
        world.home().join("100% $HOME \"Link\"").into(),
    ));
    world.env.push((
        "PATH".into(),
        format!("{}:/usr/bin:/bin", world.bin().display()).into(),
    ));
    write(world.home().join("script"), SYSTEMCTL);
    for name in ["systemctl", "loginctl"] {
        Invocation::new(world.command("install"))
            .arg("script")
            .arg(world.bin().join(name))
            .ok();
    }
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    world
}

fn install(world: &World) -> PathBuf {
    world.lnk("agent service install").json()["file"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn start_and_stop_go_through_the_unit() {
    let world = with_systemctl();
    world.lnk("agent start").ok();
    let unit = install(&world);
    assert_has(&read(&unit), r#"100%% $HOME \"Link\"""#);

    let asked = || read(world.home().join("asked"));
    assert_has(&asked(), "systemctl --user enable lnk-main-");
    assert_has(&asked(), "enable-linger");
    world.lnk("agent restart").ok();
    assert_eq!(asked().matches("--user start").count(), 2);
    assert!(
        world
            .processes()
            .iter()
            .any(|(_, line)| line.contains("--foreground"))
    );
    assert_has(&world.send("hello").ok(), "hello");
    world.lnk("agent stop").ok();
}

#[test]
fn the_service_is_removed_whatever_its_state() {
    for command in ["agent service remove", "uninstall --yes"] {
        let world = with_systemctl();
        let unit = install(&world);
        write(world.home().join("broken"), "");
        world.lnk(command).ok();
        world.lnk(command).ok();
        assert!(!unit.exists());
        assert_eq!(world.status()["state"], "stopped");

        assert_has(&world.lnk("agent service install").fails(), "no bus");
        assert!(!unit.exists());
    }
}

#[test]
#[ignore = "needs systemd-analyze; .ci/run runs it"]
fn the_unit_is_valid() {
    let world = with_systemctl();
    let mut verify = world.command("systemd-analyze");
    verify
        .env("XDG_RUNTIME_DIR", world.home())
        .args(["--user", "verify"])
        .arg(install(&world));
    let verified = verify.output().unwrap();
    world.lnk("agent stop").ok();
    assert_eq!(
        (
            verified.status.success(),
            &*String::from_utf8_lossy(&verified.stderr)
        ),
        (true, "")
    );
}
