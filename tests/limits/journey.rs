//! What the agent's shell can and cannot do, on the real harnesses and across a switch.

use std::io::Write;

use axum::Router;
use serde_json::json;

use super::{await_notice, hog};
use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, serve, write};

const USE_EVERYTHING: &str = "from-npm; from-pip; python3 -c 'import from_pip; from_pip.main()' \
    | tr a-z A-Z; cat ~/.config/cli/login ~/.clirc; git commit -q --allow-empty -m more \
    && git log -1 --format='by %an'; date +'zone %z'";

/// A package of each kind that installs without a registry.
fn write_packages(world: &World) {
    let manifest = json!({"name": "from-npm", "version": "1.0.0", "bin": "main.js"});
    write(world.path("Home/npm/package.json"), manifest.to_string());
    let program = "#!/usr/bin/env node\nconsole.log('npm says', 6 * 7)\n";
    write(world.path("Home/npm/main.js"), program);

    let file = std::fs::File::create(world.path("Home/from_pip-1-py3-none-any.whl"));
    let mut wheel = zip::ZipWriter::new(file.unwrap());
    for (name, text) in [
        ("from_pip.py", "def main(): print('pip says', 6 * 7)"),
        (
            "from_pip-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: from-pip\nVersion: 1",
        ),
        (
            "from_pip-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        ),
        (
            "from_pip-1.dist-info/entry_points.txt",
            "[console_scripts]\nfrom-pip = from_pip:main",
        ),
        ("from_pip-1.dist-info/RECORD", ""),
    ] {
        let options = zip::write::SimpleFileOptions::default();
        wheel.start_file(name, options).unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    wheel.finish().unwrap();
}

fn journey(tier: Tier) {
    let mut world = World::real("openclaw", tier);
    world.install("hermes");
    let provider = Provider::for_world(&mut world);
    write_packages(&world);
    let page = serve(Router::new().fallback(async || "The kettle is on."));
    let host = page.trim_start_matches("http://");
    for (key, value) in [
        ("limits.memory", "2560MiB"),
        ("timezone", "Asia/Kabul"),
        ("local_hosts", &format!("['{host}']")),
        // With nobody to say yes, this opens only the local host.
        ("network", "ask"),
    ] {
        world.lnk("agent config set").arg(key).arg(value).ok();
    }
    world
        .lnk("agent start --model anthropic/claude-sonnet-5")
        .ok();
    let call = |tool, input| {
        provider.will([Answer::Tool(tool, input), "Done.".into()]);
        assert_eq!(world.send("Go on.").ok(), "Done.\n");
        provider.last().newest_text()
    };
    let run = |tool, command: &str| call(tool, json!({"command": command, "yieldMs": 120_000}));
    let assert_works = |printed: String| {
        for line in [
            "npm says 42",
            "pip says 42",
            "PIP SAYS 42",
            "signed in",
            "by main",
        ] {
            assert_has(&printed, line);
        }
        assert_has(&printed, "colour on");
        assert_has(&printed, "zone +0430");
    };

    let url = page.replace("127.0.0.1", "host.link.internal");
    let fetch = json!({"id": "web_fetch", "args": {"url": url}});
    assert_has(&call("tool_call", fetch), "The kettle is on.");
    assert_has(&provider.last().text(), "Asia/Kabul");
    let install =
        "npm i -g --offline --install-links ./npm; pip3 install --no-index *.whl; git init -q
        mkdir ~/.config/cli; echo signed in > ~/.config/cli/login; echo colour on > ~/.clirc";
    assert_works(run("exec", &format!("{install}; {USE_EVERYTHING}")));
    assert_lacks(
        &run("exec", &format!("{}; echo $((6 * 7))nd", hog(3000))),
        "42nd",
    );
    await_notice(&world, "ended the command `tail`");

    world.switch("hermes").ok();
    let other_hog = "python3 -c 'import time; held = b\"x\" * 3_000_000_000; time.sleep(999)'";
    run("terminal", other_hog);
    await_notice(&world, "ended the command `python3");
    assert_works(run("terminal", USE_EVERYTHING));
    assert_eq!(world.status()["restarts"], 0);
}

#[test]
#[ignore = "takes a minute, and needs git and pip; .ci/run runs it"]
fn in_the_full_tier() {
    journey(Tier::Native);
}

#[test]
#[ignore = "takes a minute, and needs git and pip; .ci/run --all runs it"]
fn in_the_basic_tier() {
    journey(Tier::Ubuntu);
}
