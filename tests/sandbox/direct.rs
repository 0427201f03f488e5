//! Programs that know nothing of proxies, and the owner's way to the agent's own server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc;

use super::{FAR, upstream_proxy};
use crate::limits::{tiers, world_in};
use crate::support::{Tier, World, assert_has, eventually, read, write};

/// A server that speaks first, and tells the test the first line of each client.
fn greeter(greeting: &'static str) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (lines, heard)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.write_all(greeting.as_bytes()).unwrap();
            let line = BufReader::new(stream).lines().next();
            lines.send(line.unwrap().unwrap()).ok();
        }
    });
    (port, heard)
}

pub fn allow_local(world: &World, port: u16) {
    let set = world.lnk("agent config set local_hosts");
    set.arg(format!("['127.0.0.1:{port}']")).ok();
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

#[test]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn a_plain_socket_reaches_exactly_what_the_network_setting_allows() {
    let world = world_in(Tier::Native);
    let (open, heard) = greeter("hello\n");
    let (closed, unheard) = greeter("hello\n");
    let (proxy, asked) = upstream_proxy();
    let talk = |host: &str, port: u16| {
        let script = format!("exec 3<>/dev/tcp/{host}/{port}; head -1 <&3 && echo hi >&3");
        world.exec(&script).env("HTTPS_PROXY", &proxy)
    };
    allow_local(&world, open);
    assert_eq!(talk("host.link.internal", open).ok(), "hello\n");
    assert_eq!(heard.recv().unwrap(), "hi");
    talk("host.link.internal", closed).fails_with("reset by peer");
    talk("localhost", open).fails_with("refused");

    // The test's own proxy stands for the internet.
    for (host, target) in [(FAR, FAR), ("Mail.Example.TEST", "mail.example.test")] {
        assert_eq!(talk(host, 993).ok(), "far end\n");
        assert_has(&asked.recv().unwrap(), &format!("CONNECT {target}:993 "));
    }
    world.lnk("agent config set network ask").ok();
    world
        .lnk("agent config set hosts ['mail.example.test']")
        .ok();
    assert_eq!(talk("mail.example.test", 993).ok(), "far end\n");
    asked.recv().unwrap();
    talk("other.example.test", 993).fails_with("reset by peer");
    talk(FAR, 993).fails_with("reset by peer");
    world.lnk("agent config set network none").ok();
    talk("host.link.internal", open).fails_with("reset by peer");
    assert!(
        [heard, unheard, asked]
            .iter()
            .all(|it| it.try_recv().is_err())
    );
}

#[test]
#[ignore = "needs ssh and git; .ci/run runs it"]
fn ssh_goes_through_the_proxy_in_both_tiers() {
    for tier in tiers() {
        let world = world_in(tier);
        let (port, heard) = greeter("SSH-2.0-Test\r\n");
        let alias = format!("printf 'Host box\\nHostName host.link.internal\\nPort {port}\\n'");
        world.exec(&format!("{alias} > ~/.ssh/config")).ok();
        world.exec("ssh box").fails_with("adds it to `local_hosts`");
        allow_local(&world, port);
        for command in ["ssh box", "scp box:file .", "git ls-remote box:repo"] {
            assert!(!world.exec(command).succeeds(), "the server only greets");
            assert_has(&heard.try_recv().unwrap(), "SSH-2.0-OpenSSH");
        }
    }
}

#[test]
#[ignore = "needs Python; .ci/run runs it"]
fn the_owner_reaches_the_agents_server_while_its_port_is_open() {
    for tier in tiers() {
        let world = world_in(tier);
        world.lnk("agent port open 8123").fails_with("not running");
        world.lnk("agent start").ok();
        write(world.path("Home/page"), "the agent's page");
        let wanted = if tier == Tier::Native { 8123 } else { 0 };
        let server = format!("python3 -u -m http.server -b 127.0.0.1 {wanted}");
        world
            .send(&format!("!sh {server} >log 2>&1 & echo begun"))
            .ok();
        let log = || read(world.path("Home/log"));
        eventually("it listens", || log().contains(" port "));
        let inside = log().split(' ').nth(5).unwrap().to_owned();

        let outside = free_port();
        let line = format!("agent port open {inside} --as {outside}");
        let mut open = world.lnk(&line).command;
        let mut open = open.stderr(Stdio::inherit()).spawn().unwrap();
        let said = BufReader::new(open.stdout.take().unwrap()).lines().next();
        assert_has(&said.unwrap().unwrap(), &format!("127.0.0.1:{outside}"));
        world.lnk(&line).fails_with("choose another with --as");
        let mut visit = TcpStream::connect(("127.0.0.1", outside)).unwrap();
        visit.write_all(b"GET /page HTTP/1.0\r\n\r\n").unwrap();
        assert_has(&std::io::read_to_string(visit).unwrap(), "the agent's page");

        open.kill().and_then(|()| open.wait()).unwrap();
        eventually("the port is closed", || {
            TcpListener::bind(("127.0.0.1", outside)).is_ok()
        });
    }
}
