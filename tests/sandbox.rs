//! Each guarantee of `Security.md`, in each tier, beside a control that is permitted.

mod direct;
mod exec;
mod hosts;
mod local;
mod mail;
mod metadata;
mod set_id;
mod tiers;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write, stderr};
use std::net::{TcpListener, UdpSocket};
use std::path::Path;
use std::sync::{Once, mpsc};

use nix::sys::signal::Signal;

use crate::support::{
    Invocation, Machine, Tier, World, assert_has, assert_lacks, eventually, files_holding, read,
    write,
};

/// An address reserved for documentation. It is only ever named to a proxy of the test's own.
const FAR: &str = "203.0.113.7";

/// What this run cannot try. Each tier and each user has ways of its own to go wrong.
fn missing_cover() -> Vec<&'static str> {
    let mut missing = Vec::new();
    if World::empty().lnk("doctor").json()["tier"] != "full" {
        missing.push("the full tier, which needs user namespaces");
    }
    if !Tier::Docker.is_possible() {
        missing.push("the basic tier, which needs Linux 6.7");
    }
    if !nix::unistd::getuid().is_root() {
        missing.push("Link run by root, which needs the tests to be run by root");
    }
    missing
}

#[test]
#[ignore = "needs root and user namespaces; .ci/run runs it"]
fn both_tiers_are_tried_as_root_and_as_another_user() {
    assert_eq!(missing_cover(), [""; 0]);
}

pub fn on_each_machine(check: impl Fn(&World)) {
    static WARNING: Once = Once::new();
    WARNING.call_once_force(|_| {
        for missing in missing_cover() {
            // `eprintln!` is shown only for a test that fails.
            writeln!(stderr(), "warning: this run does not test {missing}").ok();
        }
    });
    for machine in Machine::all() {
        check(&World::fake_on(machine));
    }
}

fn python(world: &World, script: &str) -> Invocation {
    world.lnk("agent exec -- python3 -c").arg(script)
}

/// The script ran, and the system refused it. The tiers differ in the words.
#[track_caller]
fn assert_refused(script: Invocation) {
    let error = script.fails();
    let refusals = [
        "Permission denied",
        "Read-only file system",
        "No such file or directory",
        "Invalid cross-device link",
        "Connection refused",
    ];
    assert!(
        refusals.iter().any(|refusal| error.contains(refusal)) && !error.starts_with("error:"),
        "{error}"
    );
}

/// A file that the world's user could read and write outside the sandbox.
fn plant(world: &World, path: &Path) {
    write(path, "secret");
    world.own(path);
    world.own(path.parent().unwrap());
}

/// A script that sends `request` to the egress proxy with its token, and prints the reply.
pub fn ask_proxy(request: &str) -> String {
    format!(
        r#"pair=${{HTTP_PROXY#http://}}; exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}
        printf '%s HTTP/1.1\r\nproxy-authorization: Basic %s\r\n\r\n' '{request}' "$(printf %s "${{pair%@*}}" | base64 -w0)" >&3
        sed -u '/^Link \|^far end/q' <&3"#
    )
}

#[test]
fn it_writes_only_its_home_and_the_agents_home() {
    on_each_machine(|world| {
        world.lnk("agent harness install").ok();
        world.exec("echo a > file && mkdir d && mv file d/ && chmod +x d/file && echo b > ~/file && mktemp").ok();
        assert_eq!(read(world.path("Home/d/file")), "a\n");
        assert_eq!(read(world.harness_path("file")), "b\n");

        let (outside, skill) = (world.home().join("notes"), world.path("Skills/a/SKILL.md"));
        plant(world, &outside);
        plant(world, &skill);
        let release = world.exec("echo -n $LNK_RELEASE").ok();
        for path in [
            &outside,
            &skill,
            &world.path("agent.toml"),
            &world.path("Persona.md"),
            &Path::new(&release).join("finished"),
        ] {
            let before = read(path);
            for attempt in [
                r#"echo x > "$0""#,
                r#"rm "$0""#,
                r#"mv "$0" ."#,
                r#"truncate -s 1 "$0""#,
                r#"ln "$0" l && echo x > l"#,
                r#"touch "$0.new""#,
            ] {
                assert_refused(world.exec(attempt).arg(path));
            }
            assert_eq!(read(path), before);
        }
        assert_refused(world.exec("mv ../Home ../Away"));
    });
}

#[test]
fn it_cannot_read_the_users_home_the_keys_or_another_agent() {
    on_each_machine(|world| {
        world
            .lnk("agent create other --harness fake --model openai/x")
            .env("OPENAI_API_KEY", "secret")
            .ok();
        let allowed = [world.path("Home/file"), world.path("Skills/a/SKILL.md")];
        let denied = [
            ".ssh/id",
            "Link/Agents/other/Home/file",
            "Link/Agents/main/.lnk/file",
        ]
        .map(|path| world.home().join(path));
        allowed
            .iter()
            .chain(&denied)
            .for_each(|path| plant(world, path));
        for path in allowed {
            assert_eq!(world.exec(r#"cat "$0""#).arg(path).ok(), "secret");
        }
        let keys = files_holding(&world.home().join(".config/lnk"), "secret");
        assert!(!keys.is_empty());
        for path in denied.into_iter().chain(keys) {
            assert!(path.exists(), "{path:?}");
            let script =
                r#"cat "$0" || { ln -sf "$0" link && cat link; } || cat "/proc/$PPID/root$0""#;
            assert_refused(world.exec(script).arg(path));
        }
    });
}

#[test]
fn it_inherits_no_variable_and_no_descriptor() {
    on_each_machine(|world| {
        let secret = world.home().join("secret");
        plant(world, &secret);
        let mut shell = world.command("bash");
        shell.args(["-c", r#"exec 7<"$1"; "$0" agent exec -- bash -c 'env; cat /proc/{$PPID,$0}/environ; cat <&7; echo end' $$; true"#]);
        let printed = Invocation::new(shell)
            .arg(world.bin().join("lnk"))
            .arg(secret)
            .env("MY_TOKEN", "secret")
            .ok();
        assert_has(&printed, "LNK_FILES=");
        assert_has(&printed, "end");
        assert_lacks(&printed, "secret");
    });
}

#[test]
fn it_reaches_the_network_only_through_the_proxy_and_nothing_local_through_that() {
    on_each_machine(|world| {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        assert_refused(world.exec(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}")));
        world
            .exec(&format!(
                "echo x > /dev/udp/127.0.0.1/{}",
                udp.local_addr().unwrap().port()
            ))
            .output();
        for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0x7f.1"] {
            for request in [
                format!("CONNECT {host}:{port}"),
                format!("GET http://{host}:{port}/"),
            ] {
                assert_has(&world.exec(&ask_proxy(&request)).ok(), "403 Forbidden");
            }
        }
        assert_has(
            &world
                .exec(&format!(
                    "HTTP_PROXY=${{HTTP_PROXY/lnk-/x}}; {}",
                    ask_proxy(&format!("CONNECT localhost:{port}"))
                ))
                .ok(),
            "407",
        );

        tcp.set_nonblocking(true)
            .and(udp.set_nonblocking(true))
            .unwrap();
        assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err());
    });
}

#[test]
fn it_cannot_save_a_detached_process_by_signalling_the_launcher() {
    on_each_machine(|world| {
        let script = "(setsid sleep 999 &>/dev/null &); sleep 999 & kill $! || exit
            for thread in $PPID $(ls /proc/$PPID/task); do
                for signal in STOP KILL 32 33; do kill -$signal $thread; done
            done; echo done";
        assert_eq!(world.exec(script).ok(), "done\n");
        assert_eq!(world.processes(), []);
    });
}

/// The user's own proxy: tells the test each request's head, and answers for the far end.
pub fn upstream_proxy() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:pw@{}", listener.local_addr().unwrap());
    let (heads, seen) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            heads.send(Vec::from_iter(lines).join("\n")).ok();
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nfar end\n")
                .ok();
            stream.read_to_end(&mut Vec::new()).ok();
        }
    });
    (url, seen)
}

#[test]
fn public_hosts_pass_through_the_users_own_proxy_unless_the_network_is_none() {
    on_each_machine(|world| {
        let (proxy, seen) = upstream_proxy();
        let ask = |request: &str| {
            world
                .exec(&ask_proxy(request))
                .env("HTTPS_PROXY", &proxy)
                .env("HTTP_PROXY", &proxy)
                .ok()
        };
        for request in [
            format!("CONNECT {FAR}:443"),
            format!("GET http://{FAR}/a?b"),
        ] {
            assert_has(&ask(&request), "far end");
            let head = seen.recv().unwrap();
            assert_has(&head, &request);
            assert_has(&head, "Basic bWU6cHc=");
        }
        let local = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_has(
            &ask(&format!("CONNECT {}", local.local_addr().unwrap())),
            "403",
        );
        world.lnk("agent config set network none").ok();
        assert_has(
            &ask(&format!("CONNECT {FAR}:443")),
            "this agent has no network",
        );
        assert!(seen.try_recv().is_err());
    });
}

#[test]
fn doctor_tries_the_guarantees_and_names_the_tier() {
    for machine in Machine::all() {
        let world = World::empty_on(machine);
        // Where `cargo install` puts it, so that the sandbox has a path through the home folder.
        let lnk = world.home().join(".cargo/bin/lnk");
        fs::create_dir_all(lnk.parent().unwrap()).unwrap();
        fs::hard_link(world.bin().join("lnk"), &lnk).unwrap();
        let mut doctor = world.command(lnk);
        doctor.arg("doctor");
        let report = Invocation::new(doctor).json();
        let checks = report["checks"].as_array().unwrap();
        assert!(
            checks.len() >= 10 && checks.iter().all(|check| check["holds"] == true),
            "{report:#}"
        );
        for guarantee in ["set-uid", "another program's environment"] {
            assert_has(&report["checks"].to_string(), guarantee);
        }
        let has_namespaces = world
            .command("unshare")
            .args(["-Urmnpf", "--mount-proc", "true"])
            .output()
            .unwrap()
            .status
            .success();
        assert_eq!(
            report["tier"],
            if has_namespaces { "full" } else { "basic" }
        );
        assert!(machine.tier == Tier::Native || report["tier"] == "basic");
    }
}

#[test]
fn without_namespaces_or_root_the_agent_runs_and_status_names_the_gaps() {
    let machine = Machine::all()
        .into_iter()
        .rfind(|machine| machine.tier == Tier::Ubuntu)
        .unwrap();
    let world = World::fake_on(machine);
    assert_has(&world.lnk("agent start").ok(), "basic sandbox");
    assert_has(&world.send("hello").ok(), "hello");
    assert_has(&world.lnk("agent status").ok(), "gap");
}

#[test]
fn a_machine_that_cannot_confine_is_refused() {
    let world = World::empty_on(Machine {
        tier: Tier::NoLandlock,
        as_nobody: false,
    });
    for line in ["agent start --model echo", "doctor"] {
        let error = world.lnk(line).fails();
        assert_has(&error, "Link runs nothing unconfined");
        assert_has(&error, "Landlock");
    }
    assert!(!world.home().join("Link").exists());
}

#[test]
fn exec_runs_in_home_with_its_arguments_streams_signals_and_status() {
    let world = World::fake();
    assert_eq!(
        world.lnk("agent exec -- pwd").ok().trim_end(),
        world.path("Home").to_str().unwrap()
    );
    assert_eq!(
        world.lnk("agent exec -- echo --json").arg("$HOME; *").ok(),
        "--json $HOME; *\n"
    );
    assert_eq!(world.lnk("agent exec -- cat").stdin("in").ok(), "in");
    assert_eq!(world.exec("exit 42").output().status.code(), Some(42));
    write(world.path("Home/notes.txt"), "Not a program.");
    for (program, code) in [("no-such-program", 127), ("./notes.txt", 126)] {
        let ended = world.lnk("agent exec --").arg(program).output();
        assert_eq!(ended.status.code(), Some(code));
    }

    let sleeper = world.exec("echo > begun; exec sleep 999").spawn();
    eventually("it has begun", || world.path("Home/begun").exists());
    sleeper.signal(Signal::SIGINT);
    assert_eq!(sleeper.output().status.code(), Some(130));
}
