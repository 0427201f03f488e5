//! A supervisor that another version of `lnk` left running.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::thread::{self, JoinHandle};

use crate::support::{World, assert_has};

/// As release 0.1.0 answers `"status"`. It names no version.
const RELEASED_STATUS: &str = r#"{"status":{"agent":"main","state":"running","harness":"fake","model":"echo","network":"public","error":null,"connections":[],"pid":14038,"sandbox":"full","sandbox_gaps":[],"release":"1.0","ports":{"proxy":43397,"relay":37077,"tools":42809,"harness":39987},"restarts":0,"model_calls":0}}"#;

/// Holds the agent's lock and socket until it is told to stop. Returns the requests that it got.
fn imitate_supervisor(world: &World, greeting: &'static str) -> JoinHandle<Vec<String>> {
    fs::create_dir_all(world.path(".lnk")).unwrap();
    let lock = File::create(world.path(".lnk/lock")).unwrap();
    lock.lock().unwrap();
    let socket = world.path(".lnk/control.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    thread::spawn(move || {
        let mut requests = Vec::new();
        loop {
            let (mut stream, mut request) = (listener.accept().unwrap().0, String::new());
            BufReader::new(&stream).read_line(&mut request).unwrap();
            requests.push(request.trim_end().to_owned());
            if request == "\"stop\"\n" {
                fs::remove_file(socket).unwrap();
                lock.unlock().unwrap();
                return requests;
            }
            if request == "\"status\"\n" {
                writeln!(stream, "{greeting}{RELEASED_STATUS}").unwrap();
            }
        }
    })
}

#[test]
fn a_supervisor_of_another_version_is_shown_stopped_and_restarted_and_asked_nothing_else() {
    for (greeting, version, command) in [
        ("", "protocol 0", "agent stop"),
        ("", "protocol 0", "agent restart"),
        ("{\"version\":999}\n", "protocol 999", "agent restart"),
    ] {
        let world = World::fake();
        let other = imitate_supervisor(&world, greeting);
        let status = world.status();
        assert_eq!(
            (status["state"].as_str(), status["pid"].as_u64()),
            (Some("running"), Some(14038))
        );
        let refusal = world.send("hello").fails();
        assert_has(&refusal, version);
        assert_has(&refusal, "hint: run `lnk agent restart`");

        world.lnk(command).ok();
        let mut requests = other.join().unwrap();
        requests.dedup();
        assert_eq!(requests, ["\"status\"", "\"stop\""]);
        if command == "agent restart" {
            assert_has(&world.send("hello").ok(), "hello");
        } else {
            assert_eq!(world.status()["state"], "stopped");
        }
    }
}
