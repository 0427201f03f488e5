//! What Link itself costs, on the fake harness.

use std::convert::Infallible;
use std::thread::sleep;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::StreamExt;
use nix::unistd::Pid;
use serde_json::json;
use tar::EntryType;

use super::{Row, Samples, cpu_milliseconds, megabytes, memory, seconds, supervisor};
use crate::portable::archive;
use crate::support::provider::KEY;
use crate::support::{
    Invocation, Machine, Provider, RUNTIME, Tier, World, eventually, serve, write,
};

pub fn measure() -> Vec<Row> {
    [sandbox, turn, relay, history, switching, sleeping]
        .iter()
        .flat_map(|part| part())
        .collect()
}

fn sandbox() -> Vec<Row> {
    let world = World::real("openclaw", Tier::Native);
    let mounts = "--unshare-all --new-session --die-with-parent --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --symlink usr/bin /bin --proc /proc --dev /dev --tmpfs /tmp";
    let bubblewrap = || {
        let mut bwrap =
            world.command(std::env::var_os("BWRAP").expect("scripts/bench names bubblewrap"));
        bwrap
            .args(mounts.split_whitespace())
            .arg("--bind")
            .args([world.home(), world.home()])
            .arg("/bin/true");
        Invocation::new(bwrap).ok();
    };
    let (link, bwrap) = Samples::interleaved(
        100,
        || drop(world.lnk("agent exec -- true").ok()),
        bubblewrap,
    );
    vec![Row::new(
        "`exec -- true`, against bubblewrap",
        "ms",
        link,
        bwrap,
    )]
}

fn turn() -> Vec<Row> {
    let world = World::started();
    let turns = (0..100).map(|_| {
        sleep(Duration::from_millis(30));
        seconds(|| drop(world.send("!silent").output())) * 1e3
    });
    vec![Row::new(
        "`chat send` to a harness that does nothing",
        "ms",
        Samples(turns.collect()),
        None,
    )]
}

/// In the basic tier the relay is on this machine's loopback, where it can be timed alone.
fn relay() -> Vec<Row> {
    let (world, provider) = (
        World::fake_on(Machine {
            tier: Tier::Docker,
            as_nobody: false,
        }),
        Provider::start(),
    );
    let start = |url: &str| {
        world
            .lnk("agent start --model openrouter/a/b")
            .env("OPENROUTER_API_KEY", KEY)
            .env("OPENROUTER_BASE_URL", url)
            .ok();
        let inside = world.send("!sh echo $LNK_MODEL_URL $LNK_TOKEN").ok();
        let (url, token) = inside.trim().split_once(' ').unwrap();
        (url.to_owned(), token.to_owned())
    };
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let body = json!({"model": "a/b", "stream": true, "max_tokens": 10, "messages": [{"role": "user", "content": "word ".repeat(8000)}]});
    // The time to the first bytes, and how many bytes came in all.
    let ask = |url: &str, key: &str| {
        RUNTIME.block_on(async {
            let began = std::time::Instant::now();
            let mut reply = client
                .post(format!("{url}/chat/completions"))
                .bearer_auth(key)
                .json(&body)
                .send()
                .await
                .unwrap();
            let (mut bytes, first) = (reply.chunk().await.unwrap().unwrap().len(), began.elapsed());
            assert!(reply.status().is_success());
            while let Some(chunk) = reply.chunk().await.unwrap() {
                bytes += chunk.len();
            }
            (first.as_secs_f64() * 1e3, bytes)
        })
    };
    let (url, token) = start(&provider.url);
    let (relayed, direct) = (0..100)
        .map(|_| {
            (
                ask(&url, &token).0,
                ask(&format!("{}/v1", provider.url), KEY).0,
            )
        })
        .unzip();

    let flood = serve(axum::Router::new().fallback(async |_: Bytes| {
        let event = Bytes::from(format!(
            "data: {}\n\n",
            json!({"choices": [{"delta": {"content": "x".repeat(10_000)}}]})
        ));
        let events = futures::stream::repeat(event)
            .take(10_000)
            .chain(futures::stream::iter(["data: [DONE]\n\n".into()]));
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(events.map(Ok::<_, Infallible>)),
        )
    }));
    let (url, token) = start(&flood);
    let peak = || Samples::one(megabytes(supervisor(&world), "status", "VmHWM:"));
    let before = peak();
    assert!(ask(&url, &token).1 > 100_000_000);
    vec![
        Row::new(
            "First token through the relay, against direct",
            "ms",
            Samples(relayed),
            Samples(direct),
        ),
        Row::new(
            "The supervisor's peak after a 100 MB stream, against before",
            "MB",
            peak(),
            before,
        ),
    ]
}

/// A running agent with this many answered messages, in ten chats.
pub fn with_history(messages: usize) -> World {
    let line = |n: usize| json!({"chat": format!("cli:{}", if n.is_multiple_of(10) { "main".into() } else { (n % 10).to_string() }), "at": "2026-01-01T00:00:00Z", "message": format!("Message {n}."), "harness": "fake", "state": "answered", "answer": "Noted."});
    let chats: String = (0..messages)
        .map(|n: usize| format!("{}\n", line(n)))
        .collect();
    let world = World::empty();
    write(
        world.home().join("agent.tar.gz"),
        archive(
            "harness = 'fake'\nmodel = 'echo'",
            &[(EntryType::Regular, "chats.jsonl", &chats)],
        ),
    );
    world.lnk("agent create main --from agent.tar.gz").ok();
    world.lnk("agent start").ok();
    world
}

fn history() -> Vec<Row> {
    let (long, short) = (with_history(100_000), with_history(100));
    let row = |command: &str| {
        let line = format!("agent {command}");
        let (long, short) = Samples::interleaved(
            30,
            || drop(long.lnk(&line).ok()),
            || drop(short.lnk(&line).ok()),
        );
        Row::new(
            format!("`{command}` with 100,000 messages, against 100"),
            "ms",
            long,
            short,
        )
    };
    ["status", "list", "chat show"].map(row).into()
}

fn switching() -> Vec<Row> {
    let switch = |scale: usize| {
        let world = with_history(1000 * scale);
        for n in 0..100 * scale {
            write(
                world.harness_path(&format!(
                    "skills/s{}/{}.md",
                    n / 10,
                    if n.is_multiple_of(10) {
                        "SKILL".into()
                    } else {
                        n.to_string()
                    }
                )),
                "text ".repeat(400),
            );
        }
        seconds(|| drop(world.switch("other").ok()))
    };
    let (large, small) = (0..3).map(|_| (switch(10), switch(1))).unzip();
    vec![Row::new(
        "A switch with 10,000 messages and 1,000 skill files, against a tenth",
        "s",
        Samples(large),
        Samples(small),
    )]
}

fn asleep(agents: usize) -> World {
    let world = World::fake();
    world.lnk("agent config set sleep_after 1s").ok();
    for n in 1..agents {
        world.lnk(&format!("agent create a{n} --from main")).ok();
        world.lnk(&format!("agent start --agent a{n}")).ok();
    }
    world.lnk("agent start").ok();
    eventually("all sleep", || world.processes().len() == agents);
    world
}

pub fn fleet() -> Vec<Row> {
    const AGENTS: usize = 200;
    let world = asleep(AGENTS);
    let total = |measure: fn(Pid) -> f64| -> f64 {
        world.processes().iter().map(|(pid, _)| measure(*pid)).sum()
    };
    let before = total(cpu_milliseconds);
    sleep(Duration::from_secs(10));
    let cpu = total(cpu_milliseconds) - before;
    let (all, own) = (
        memory(&world),
        total(|pid| megabytes(pid, "smaps_rollup", "Pss_Anon:")),
    );
    [
        ("200 sleeping agents", "MB", all),
        ("Each of them", "MB", all / AGENTS as f64),
        (
            "Each, without the executable that they share",
            "MB",
            own / AGENTS as f64,
        ),
        ("Their CPU in 10 s", "ms", cpu),
    ]
    .map(|(name, unit, value)| Row::new(name, unit, Samples::one(value), None))
    .into()
}

fn sleeping() -> Vec<Row> {
    let world = asleep(20);
    let pid = supervisor(&world);
    let before = cpu_milliseconds(pid);
    sleep(Duration::from_secs(10));
    vec![
        Row::new(
            "One sleeping agent's CPU in 10 s",
            "ms",
            Samples::one(cpu_milliseconds(pid) - before),
            None,
        ),
        Row::new(
            "One sleeping agent, resident",
            "MB",
            Samples::one(megabytes(pid, "status", "VmRSS:")),
            None,
        ),
        Row::new(
            "Twenty sleeping agents",
            "MB",
            Samples::one(memory(&world)),
            None,
        ),
    ]
}
