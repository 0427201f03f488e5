//! Reaching a supervisor from the command line.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{World, assert_has, eventually};

/// Lets the supervisor go on when it is dropped, so that a test that fails can still clean up.
struct Suspended(Pid);

impl Drop for Suspended {
    fn drop(&mut self) {
        if std::thread::panicking() {
            kill(self.0, Signal::SIGCONT).ok();
        }
    }
}

#[test]
fn no_command_hangs_on_a_suspended_supervisor_and_stop_ends_it() {
    let world = World::started();
    let pid = Pid::from_raw(world.status()["pid"].as_i64().unwrap().try_into().unwrap());
    kill(pid, Signal::SIGSTOP).unwrap();
    let _suspended = Suspended(pid);

    let [status, list, send, start] = ["status", "list", "chat send hello", "start"]
        .map(|command| world.lnk(&format!("agent {command}")).spawn());
    let status = status.output();
    assert_eq!(status.status.code(), Some(3));
    assert_has(&String::from_utf8_lossy(&status.stdout), "unresponsive");
    assert_has(&list.ok(), "unresponsive");
    for command in [send, start] {
        assert_has(&command.fails(), "does not answer");
    }

    assert_has(&world.lnk("agent stop").ok(), "is stopped");
    eventually("no process is left", || world.processes().is_empty());
    assert!(world.turns("cli:main").is_empty(), "what was refused ran");
}

#[test]
fn an_agent_in_a_deep_folder_is_reached_on_a_socket_in_that_folder() {
    let mut world = World::empty();
    let root = world.home().join("deep ".repeat(30));
    world.env.push(("LNK_HOME".into(), root.clone().into()));
    world
        .lnk("agent create main --harness fake --model echo")
        .ok();
    world.lnk("agent start").ok();
    let answer = world.send("hello").output();
    world.lnk("agent stop").ok();
    assert_has(&String::from_utf8_lossy(&answer.stdout), "hello");
    assert!(root.join("Agents/main/.lnk/control.sock").exists());
}
