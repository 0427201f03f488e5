//! A stray's services and processes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;

use nix::unistd::getuid;
use serde_json::json;

use super::{DELETE, UNIT, link, put, stray_openclaw};
use crate::support::{
    Invocation, Machine, Tier, World, assert_has, assert_lacks, eventually, files_holding,
    files_in, read, write,
};

fn script(path: PathBuf, body: &str) {
    // By another process: a file that this one has open for writing may not be run.
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut install = std::process::Command::new("sh");
    install
        .args(["-c", r#"cat > "$0" && chmod 755 "$0""#])
        .arg(path);
    Invocation::new(install)
        .stdin(format!("#!/bin/sh\n{body}\n"))
        .ok();
}

/// A stand-in gateway. It rebuilds its folder, notes a last fact when told to end, and starts a
/// successor unless its service is disabled.
struct Gateway(Child, PathBuf);

impl Gateway {
    fn start(world: &World, name: &str, home: &Path) -> Self {
        let body = r#"
            serve() { while [ -e "$1" ]; do mkdir -p ~/.openclaw/logs; sleep 0.05; done; }
            trap 'echo "- Last words" >> ~/.openclaw/workspace/MEMORY.md
                  [ -e ~/disabled ] || serve "$1" & exit' TERM
            echo up > "$1"; serve "$1""#;
        let (_, alive) = tempfile::NamedTempFile::new_in(world.root())
            .unwrap()
            .keep()
            .unwrap();
        let mut command = world.command("bash");
        command
            .arg0(name)
            .args(["-c", body, "-"])
            .arg(&alive)
            .env("HOME", home);
        let gateway = Self(command.spawn().unwrap(), alive);
        eventually("it is up", || read(&gateway.1) == "up\n");
        gateway
    }

    fn runs(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        fs::remove_file(&self.1).ok();
        self.0.wait().ok();
    }
}

#[test]
fn the_service_is_gone_before_a_file_is_touched() {
    let world = World::empty();
    let (home, state) = (world.home(), stray_openclaw(&world));
    write(home.join(UNIT), "ExecStart=/usr/bin/openclaw gateway");
    script(
        world.system("/usr/bin/systemctl"),
        r#"
        echo "$*" >> ~/calls
        [ -e ~/no-bus ] && echo "Failed to connect to bus" >&2 && exit 1
        case $2 in
            disable) [ -e ~/.openclaw/openclaw.json ] && touch ~/disabled;;
            is-active) echo inactive; exit 3;;
        esac"#,
    );
    let mut gateway = Gateway::start(&world, "openclaw-gateway", &home);
    let mut anothers = Gateway::start(&world, "openclaw-gateway", &world.root().join("other"));
    let pids = world.lnk("agent harness show").json()["processes"].clone();
    let is_listed = |gateway: &Gateway| {
        pids.as_array()
            .unwrap()
            .iter()
            .any(|process| process["pid"] == gateway.0.id())
    };
    assert!(is_listed(&gateway) && !is_listed(&anothers), "{pids}");

    write(home.join("no-bus"), "");
    assert_has(&world.lnk(DELETE).fails(), "Failed to connect to bus");
    assert!(gateway.runs() && state.join("openclaw.json").exists());

    fs::remove_file(home.join("no-bus")).unwrap();
    world.lnk(DELETE).ok();
    assert!(!gateway.runs() && anothers.runs());
    assert!(!state.exists() && !home.join(UNIT).exists());
    assert_eq!(
        files_holding(&home.join("Link/Saved"), "Last words").len(),
        2
    );
    assert!(read(home.join("calls")).ends_with(
        "--user disable --now -- openclaw-gateway.service\n\
         --user is-active -- openclaw-gateway.service\n--user daemon-reload\n"
    ));
}

#[test]
fn a_unit_is_deleted_where_systemd_does_not_run() {
    for is_running in [false, true] {
        let world = World::empty();
        let (home, state) = (world.home(), stray_openclaw(&world));
        let wanted = home.join(UNIT.replace("user/", "user/default.target.wants/"));
        write(home.join(UNIT), "ExecStart=/usr/bin/openclaw gateway");
        link(home.join(UNIT), wanted.clone());
        script(
            world.system("/usr/bin/systemctl"),
            r#"
            case "$*" in
                *is-system-running) echo offline;;
                *) echo "Failed to connect to bus: No medium found" >&2;;
            esac
            exit 1"#,
        );
        // Started by hand, so nothing starts it again.
        write(home.join("disabled"), "");
        let gateway = is_running.then(|| Gateway::start(&world, "openclaw-gateway", &home));
        world.lnk(DELETE).ok();
        assert!(gateway.is_none_or(|mut gateway| !gateway.runs()));
        assert!(!state.exists() && !home.join(UNIT).exists() && !wanted.is_symlink());
    }
}

#[test]
fn a_running_stray_is_mentioned_and_one_that_comes_back_is_not_deleted() {
    let world = World::fake();
    let state = stray_openclaw(&world);
    let warnings = |line| String::from_utf8(world.lnk(line).output().stderr).unwrap();
    // Under Link a process is no stray, whatever it calls itself.
    let body = r#"HOME=$0 exec -a openclaw-gateway bash -c 'touch up; while [ -e up ]; do sleep 0.05; done'"#;
    let confined = world.exec(body).arg(world.home()).spawn();
    eventually("it is up", || world.path("Home/up").exists());
    assert_lacks(&warnings("agent start"), "running outside Link");
    fs::remove_file(world.path("Home/up")).unwrap();
    confined.ok();

    let _gateway = Gateway::start(&world, "openclaw-gateway", &world.home());
    for line in ["agent start", "doctor"] {
        assert_has(&warnings(line), "OpenClaw is running outside Link");
    }
    assert_has(&world.lnk(DELETE).fails(), "was started again");
    assert!(state.join("openclaw.json").exists());
}

#[test]
fn what_needs_root_is_printed_and_a_running_system_service_stops_the_delete() {
    let world = World::empty_on(Machine {
        tier: Tier::Native,
        as_nobody: getuid().is_root(),
    });
    let (state, units) = (
        world.home().join(".hermes"),
        world.system("/etc/systemd/system"),
    );
    write(state.join("config.yaml"), "");
    world.own(&state);
    put(
        &units,
        &[
            (
                "hermes-gateway.service",
                &format!("Environment=\"HERMES_HOME={}\"", state.display()),
            ),
            (
                "hermes-gateway-b.service",
                "Environment=\"HERMES_HOME=/home/b/.hermes\"",
            ),
        ],
    );
    fs::set_permissions(&units, PermissionsExt::from_mode(0o555)).unwrap();
    script(
        world.system("/usr/bin/systemctl"),
        r#"[ "$1" = is-active ] && cat ~/state"#,
    );
    let delete = || world.lnk("agent harness delete --harness hermes --yes");
    let stop = "sudo systemctl disable --now -- hermes-gateway.service";

    write(world.home().join("state"), "activating\n");
    assert_has(&delete().fails(), stop);
    assert!(state.exists());

    write(world.home().join("state"), "inactive\n");
    let remove = format!(
        "{stop} && sudo rm -rf -- {}/hermes-gateway.service",
        units.display()
    );
    assert_eq!(delete().json()["needs_root"], json!([remove]));
    assert!(!state.exists() && files_in(&units).len() == 2);

    // Where systemd does not run, the command must not wait for it to agree.
    script(
        world.system("/usr/bin/systemctl"),
        r#"[ "$1" = is-system-running ] && echo offline; exit 1"#,
    );
    let (_, only_remove) = remove.split_once(" && ").unwrap();
    assert_eq!(delete().json()["needs_root"], json!([only_remove]));
    fs::set_permissions(&units, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_launch_agent_is_booted_out() {
    let world = World::empty();
    let plist = world
        .home()
        .join("Library/LaunchAgents/ai.openclaw.gateway.plist");
    write(&plist, "<string>ai.openclaw.gateway</string>");
    script(
        world.system("/bin/launchctl"),
        r#"echo "$*" >> ~/calls; [ "$1" = bootout ]"#,
    );
    world.lnk(DELETE).ok();
    let target = format!("gui/{}/ai.openclaw.gateway", getuid());
    assert_eq!(
        read(world.home().join("calls")),
        format!("bootout {target}\nprint {target}\n")
    );
    assert!(!plist.exists());
}
