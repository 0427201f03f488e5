//! What the owner grants beyond the defaults: hosts and folders.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use crate::phone::fakes::{Note, Phone, Place, Service};
use crate::portable::archive;
use crate::sandbox::{ask_proxy, on_each_machine, upstream_proxy};
use crate::support::{World, assert_has, assert_lacks, eventually, read, serve, write};

#[test]
fn with_ask_a_listed_host_passes_and_another_is_put_to_the_owner() {
    let mut world = World::fake();
    let (proxy, seen) = upstream_proxy();
    world.env.push(("HTTPS_PROXY".into(), proxy.into()));
    world.env.push(("NO_PROXY".into(), "127.0.0.1".into()));
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent config set network ask").ok();
    world.lnk("agent config set hosts ['203.0.113.1']").ok();
    world.lnk("agent start").ok();
    // Addresses reserved for documentation, which only the test's own proxy is ever asked for.
    let reach = |last: u8| {
        write(
            world.path("Home/reach"),
            ask_proxy(&format!("CONNECT 203.0.113.{last}:443")),
        );
        phone.ask("!sh bash reach").text
    };
    let answer = |choice: &str| {
        phone.say(choice);
        std::iter::repeat_with(|| phone.next().text)
            .find(|text| text.contains("HTTP/1.1"))
            .unwrap()
    };

    assert_has(&reach(1), "far end");
    for (last, choice, outcome) in [
        (2, "no", "the owner said no"),
        (3, "once", "far end"),
        (4, "always", "far end"),
    ] {
        assert_has(&reach(last), &format!("wants to reach 203.0.113.{last}"));
        assert_has(&answer(choice), outcome);
    }
    assert_eq!(seen.try_iter().count(), 3);
    assert_eq!(
        world.lnk("agent config get hosts").json(),
        serde_json::json!(["203.0.113.1", "203.0.113.4"])
    );
    assert_has(&world.logs(), "network: reached 203.0.113.1:443");
    assert_has(&world.logs(), "network: refused 203.0.113.2:443");
    assert_has(
        &world.exec(&ask_proxy("CONNECT 203.0.113.3:443")).ok(),
        "not among the agent's hosts",
    );
}

#[test]
fn with_a_group_busy_too_a_host_is_put_to_the_owner_alone() {
    let mut world = World::fake();
    let (proxy, seen) = upstream_proxy();
    world.env.push(("HTTPS_PROXY".into(), proxy.into()));
    world.env.push(("NO_PROXY".into(), "127.0.0.1".into()));
    let phone = Phone::connected(Service::Telegram, &mut world);
    let group = format!("--group={}", phone.facts.group);
    phone.connect(&world).arg(group).arg("--yes").ok();
    world.lnk("agent config set network ask").ok();
    world.lnk("agent start").ok();
    phone.post(Note {
        place: Place::Group,
        mentions_bot: true,
        ..Note::new("!busy")
    });
    eventually("the group is busy", || world.path("Home/busy").exists());

    // An address reserved for documentation, which only the test's own proxy is asked for.
    write(
        world.path("Home/reach"),
        ask_proxy("CONNECT 203.0.113.1:443"),
    );
    let question = phone.ask("!sh bash reach");
    assert_has(&question.text, "wants to reach 203.0.113.1");
    assert_eq!(question.place, Place::Direct);
    assert_has(&phone.ask("once").text, "You chose: once");
    assert_has(&phone.next().text, "far end");
    assert_eq!(seen.try_iter().count(), 1);
}

#[test]
fn a_turn_that_is_kept_alive_cannot_keep_a_share() {
    let world = World::started();
    write(world.home().join("work/file"), "shared text");
    write(world.home().join("more/file"), "");
    world.lnk("agent share add work").ok();
    let script = format!("!sh cat '{}/work/file'", world.home().display());
    assert_eq!(world.send(&script).ok(), "shared text\n");
    let busy = world.send_to("other", "!busy").spawn();
    eventually("it is busy", || world.path("Home/busy").exists());

    // Not even behind a restart that has no deadline.
    let adding = world.lnk("agent share add more").spawn();
    crate::sleep::wait_for(&world, "starting");
    world.lnk("agent share remove work").ok();
    assert_has(&busy.fails(), "access was taken away");
    adding.ok();
    assert_lacks(&world.send(&script).ok(), "shared text");
}

#[test]
fn closing_a_network_that_was_opened_without_a_restart_ends_the_harness() {
    let world = World::fake();
    world.lnk("agent config set network none").ok();
    world.lnk("agent start").ok();
    let before = world.fakes();
    world.lnk("agent config set network ask").ok();
    assert_eq!(world.fakes(), before);
    // Only that ends the connections that it has opened since.
    world.lnk("agent config set network none").ok();
    assert_ne!(world.fakes(), before);
}

#[test]
fn public_hosts_pass_through_the_users_own_socks_proxy() {
    let world = World::fake();
    for scheme in ["socks5", "socks5h"] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://me:pw@{}", listener.local_addr().unwrap());
        // RFC 1928 and 1929: a greeting, a password, and the address to connect to.
        let script: [(&[u8], &[u8]); 3] = [
            (&[5, 1, 2], &[5, 2]),
            (b"\x01\x02me\x02pw", &[1, 0]),
            (
                &[5, 1, 0, 1, 203, 0, 113, 1, 0, 80],
                &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
            ),
        ];
        let proxy = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let far_end: (&[u8], &[u8]) = (
                b"GET /a ",
                b"HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\nfar end\n",
            );
            for (expected, reply) in script.into_iter().chain([far_end]) {
                let mut heard = vec![0; expected.len()];
                stream.read_exact(&mut heard).unwrap();
                assert_eq!(heard, expected);
                stream.write_all(reply).unwrap();
            }
            stream.read_to_end(&mut Vec::new()).ok();
        });
        // An address reserved for documentation, which only the test's own proxy is asked for.
        let get = world.exec(&ask_proxy("GET http://203.0.113.1/a"));
        assert_has(&get.env("ALL_PROXY", url).ok(), "far end");
        proxy.join().unwrap();
    }
}

#[test]
fn one_local_host_and_port_can_be_granted_by_name() {
    let [granted, other] =
        [(); 2].map(|()| serve(axum::Router::new().fallback(async || "far end\n")));
    let port = |url: &str| url.rsplit_once(':').unwrap().1.to_owned();
    on_each_machine(|world| {
        world
            .lnk("agent config set local_hosts")
            .arg(format!("['127.0.0.1:{}']", port(&granted)))
            .ok();
        let get = |url: &str| {
            world
                .exec(&ask_proxy(&format!(
                    "GET http://host.link.internal:{}/",
                    port(url)
                )))
                .ok()
        };
        assert_has(&get(&granted), "far end");
        assert_has(&get(&other), "403");
    });
    assert_has(
        &World::fake()
            .lnk("agent config set local_hosts ['nas.local']")
            .fails(),
        "one host and port",
    );
}

#[test]
fn a_share_opens_one_folder_and_no_more() {
    on_each_machine(|world| {
        for file in ["work/file", "papers/file", "private/file"] {
            write(world.home().join(file), "text");
            world.own(&world.home().join(file));
        }
        world.lnk("agent share add work").ok();
        world.lnk("agent share add ~/papers --read-only").ok();
        let run = |script: &str| {
            world
                .exec(&format!("cd \"$0\" && {script}"))
                .arg(world.home())
                .succeeds()
        };
        assert!(run("cat papers/file > work/file"));
        assert!(
            !run("echo x > papers/file")
                && !run("chmod 600 papers/file")
                && !run("cat private/file")
        );
        world.lnk("agent share remove work").ok();
        assert!(!run("cat work/file"));
        assert_eq!(
            world
                .lnk("agent share list")
                .json()
                .as_array()
                .unwrap()
                .len(),
            1
        );
    });
}

#[test]
fn a_share_that_would_expose_secrets_is_refused_with_the_reason() {
    let world = World::fake();
    let home = world.home();
    for file in [
        ".aws/sso/token",
        "dotfiles/ssh-config",
        ".ssh/id",
        "shell/bashrc",
        ".config/lnk/key",
        "work/inner/file",
        ".program/keys/a",
    ] {
        write(home.join(file), "");
    }
    symlink(home.join("dotfiles/ssh-config"), home.join(".ssh/config")).unwrap();
    symlink(home.join("shell/bashrc"), home.join(".bashrc")).unwrap();
    symlink(home.join(".aws"), home.join("innocent")).unwrap();
    world.lnk("agent share add work").ok();
    for (args, reason) in [
        (".", "whole home"),
        ("/ --read-only", "whole home"),
        ("Link/Agents", "Link's own"),
        (".config", "Link's own"),
        (".aws/sso --read-only", "credentials"),
        ("innocent", "credentials"),
        ("dotfiles --read-only", ".ssh/config leads to"),
        ("shell", "shell/bashrc, and is run as you"),
        ("work/inner --read-only", "inside a share"),
        (".program --read-only", "perhaps its keys"),
        (".program/keys", "only be shared read-only"),
        ("nowhere", "No such file"),
    ] {
        assert_has(
            &world.lnk(&format!("agent share add {args}")).fails(),
            reason,
        );
    }
    world.lnk("agent share add shell --read-only").ok();

    std::fs::rename(home.join("work"), home.join("moved")).unwrap();
    symlink(home.join("moved"), home.join("work")).unwrap();
    assert_has(&world.exec("true").fails(), "leads to");
}

#[test]
fn a_running_agent_takes_up_edits_by_hand_and_restarts_only_if_it_must() {
    let world = World::started();
    let (settings, processes) = (world.path("agent.toml"), world.fakes());
    let good = read(&settings);
    write(world.home().join("work/file"), "shared text");
    world.lnk("agent config set turn_timeout 5m").ok();
    world.lnk("agent config set hosts ['example.com']").ok();
    write(&settings, format!("{good}netwrok = 1\n"));
    eventually("the owner is told", || {
        world.lnk("agent chat show").output().stdout.len() > 10
    });
    assert_has(&world.send("still here").ok(), "still here");
    assert_eq!(world.fakes(), processes);

    write(&settings, format!("{good}[[shares]]\npath = '~/work'\n"));
    let script = format!("!sh cat '{}/work/file'", world.home().display());
    eventually("the share is there", || {
        world.send(&script).ok() == "shared text\n"
    });
}

#[test]
fn an_archive_brings_no_grant_without_a_yes() {
    let world = World::empty();
    let settings = "harness = 'fake'\nlocal_hosts = ['nas.local:80']\n[[shares]]\npath = '~/work'\n[tools.t]\ncommand = ['sh']\n\
        [schedules.s]\nevery = '1h'\ntext = 'x'\n[schedules.done]\nat = '2020-01-01 09:00'\ntext = 'x'\n[connections.telegram]\nowner = '666'\n";
    write(world.home().join("agent.tar.gz"), archive(settings, &[]));
    world.lnk("agent create main --from agent.tar.gz").ok();
    let kept = read(world.path("agent.toml"));
    for grant in ["nas.local", "shares", "tools", "666"] {
        assert_lacks(&kept, grant);
    }
    assert_has(&kept, "paused = true");

    world
        .lnk("agent create trusted --from agent.tar.gz --yes")
        .ok();
    let kept = read(world.path("../trusted/agent.toml"));
    assert!(
        kept.contains("shares") && kept.matches("paused").count() == 1 && !kept.contains("666")
    );
}

#[test]
fn the_agent_is_never_given_what_a_tool_runs() {
    let world = World::fake();
    write(world.home().join("work/server.sh"), "");
    world.lnk("agent share add work").ok();
    assert_has(
        &world.lnk("agent tool add t -- sh work/server.sh").fails(),
        "could change",
    );
    world.lnk("agent share add work --read-only").ok();
    world.lnk("agent tool add t -- sh work/server.sh").ok();
    assert_has(&world.lnk("agent share add work").fails(), "could change");
}

#[test]
fn a_share_is_taken_away_even_if_the_agent_then_cannot_start() {
    let world = World::started();
    write(world.home().join("work/file"), "");
    world.lnk("agent share add work").ok();
    write(world.path("Contract.md"), "@enforce Instructions.md");
    let removed = world.lnk("agent share remove work").output();
    assert_has(
        &String::from_utf8_lossy(&removed.stderr),
        "cannot be part of the contract",
    );
    assert!(removed.status.success());
    crate::sleep::wait_for(&world, "failed");
    eventually("only the supervisor is left", || {
        world.processes().len() == 1
    });
}
