//! The agent as a service. `systemctl` and `launchctl` are scripts here; the unit is checked by the
//! real `systemd-analyze`.

use std::path::PathBuf;

use crate::support::{Invocation, World, assert_has, assert_lacks, read, write};

/// Notes what it is asked, fails if `broken` exists, and starts the agent as the unit would.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$(basename "$0") $*" >> "$HOME/asked"
! test -e "$HOME/broken" || { echo no bus >&2; exit 1; }
test "$2" != start || setsid -f "$(dirname "$0")/lnk" agent start --foreground >/dev/null 2>&1
"#;

/// Has a login at the screen if `gui` exists, and like launchd refuses to load a job twice.
const LAUNCHCTL: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/asked"
case "$2" in gui/*) test -e "$HOME/gui" || exit 125 ;; esac
case "$1" in
    bootout) rm "$HOME/loaded" ;;
    bootstrap) test ! -e "$HOME/loaded" && cp "$3" "$HOME/loaded" &&
        setsid -f "$(dirname "$0")/lnk" agent start --foreground >/dev/null 2>&1 ;;
esac
"#;

fn with_systemctl() -> World {
    with_scripts(SYSTEMCTL, &["systemctl", "loginctl"])
}

fn with_scripts(script: &str, names: &[&str]) -> World {
    let mut world = World::empty();
    world.env.push((
        "LNK_HOME".into(),
        world.home().join("100% $HOME \"Link\"").into(),
    ));
    world.env.push((
        "PATH".into(),
        format!("{}:/usr/bin:/bin", world.bin().display()).into(),
    ));
    write(world.home().join("script"), script);
    for name in names {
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
fn the_unit_never_gives_up_outlives_a_greedy_command_and_keeps_the_proxy() {
    let mut world = with_systemctl();
    let (proxy, _) = crate::sandbox::upstream_proxy();
    world.env.push(("ALL_PROXY".into(), proxy.clone().into()));
    let unit = install(&world);
    let current = read(&unit);
    for line in [
        "StartLimitIntervalSec=0",
        "OOMPolicy=continue",
        &format!("ALL_PROXY={proxy}"),
    ] {
        assert_has(&current, line);
    }

    // As Link 0.1.0 wrote it.
    let earlier = current.replace(
        "StartLimitIntervalSec=0",
        "StartLimitIntervalSec=1h\nStartLimitBurst=10",
    );
    write(&unit, earlier.replace("OOMPolicy=continue\n", ""));
    world.lnk("agent restart").ok();
    assert_eq!(read(&unit), current);
    assert_eq!(
        read(world.home().join("asked"))
            .matches("daemon-reload")
            .count(),
        2
    );
    world.lnk("agent stop").ok();
}

#[test]
fn the_unit_is_where_systemd_looks_also_when_links_own_folder_is_a_link() {
    let world = with_systemctl();
    let (own, real) = (
        world.home().join(".config/lnk"),
        world.home().join("dotfiles/lnk"),
    );
    write(real.join("notes"), "");
    std::fs::create_dir_all(&own)
        .and_then(|()| std::fs::remove_dir_all(&own))
        .unwrap();
    std::os::unix::fs::symlink(real, own).unwrap();
    assert!(install(&world).starts_with(world.home().join(".config/systemd/user")));
    world.lnk("agent stop").ok();
}

#[test]
fn launchd_loads_the_job_afresh_at_each_start_also_over_ssh() {
    let mut world = with_scripts(LAUNCHCTL, &["launchctl"]);
    world.env.push(("LNK_TEST_LAUNCHD".into(), "1".into()));
    let file = |name| read(world.home().join(name));
    let plist = install(&world);
    assert_has(&file("asked"), "bootstrap user/");
    for key in [
        "<key>ThrottleInterval</key><integer>10</integer>",
        "<key>ProcessType</key>",
        "<key>StandardErrorPath</key>",
        "<string>Background</string>",
    ] {
        assert_has(&file("loaded"), key);
    }

    write(world.home().join("gui"), "");
    world
        .lnk("agent service install")
        .env("TZ", "Europe/Oslo")
        .ok();
    assert_has(&file("asked"), "bootstrap gui/");
    assert_has(&file("loaded"), "Europe/Oslo");
    world.lnk("agent restart").ok();
    assert_eq!(file("asked").matches("bootstrap").count(), 3);
    assert_lacks(&file("asked"), "kickstart");
    assert_has(&world.send("hello").ok(), "hello");

    world.lnk("agent service remove").ok();
    assert!(!plist.exists() && !world.home().join("loaded").exists());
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
