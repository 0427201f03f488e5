//! The image with Hermes, run as the chart's pod.

use serde_json::{Value, json};

use super::metrics::{get, sample};
use super::pod::Pod;
use crate::phone::fakes::{Phone, Service};
use crate::support::provider::KEY;
use crate::support::{
    Answer, Provider, World, assert_has, assert_lacks, eventually, files_holding, read,
};

/// Waits until each of the pod's probes passes, and returns the address that they use.
fn wait_for_probes(pod: &Pod) -> String {
    let port = &pod.container()["ports"][0];
    let address = format!("127.0.0.1:{}", port["containerPort"]);
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let request = &pod.container()[probe]["httpGet"];
        assert_eq!(request["port"], port["name"]);
        let path = request["path"].as_str().unwrap();
        eventually(probe, || matches!(get(&address, path), Some((200, _))));
    }
    address
}

#[test]
#[ignore = "needs root, runc and an image: run scripts/check-image"]
fn a_restricted_pod_answers_is_killed_and_goes_on_with_the_chat() {
    let (provider, mut world) = (Provider::start(), World::empty());
    let phone = Phone::start(Service::Telegram, &mut world);
    let token = phone.facts.tokens[0].1;
    let secrets = json!({"keys": {"ANTHROPIC_API_KEY": KEY}, "bots": {"ada": token}});
    let mut values = json!({
        "image": "lnk",
        "defaults": {
            "settings": {"model": "anthropic/claude-sonnet-4-6", "network": "none"},
            "secrets": {"ANTHROPIC_API_KEY": {"name": "keys"}},
            "env": {"ANTHROPIC_BASE_URL": provider.url, "TELEGRAM_API_URL": phone.url},
        },
        "agents": {"ada": {
            "settings": {"connections": {"telegram": {}}},
            "secrets": {"TELEGRAM_BOT_TOKEN": {"name": "bots", "key": "ada"}},
        }},
    });
    let pod = Pod::render(&values, &secrets);
    let first = pod.start("first");
    let address = wait_for_probes(&pod);

    let init = first.exec("cat /proc/1/status").ok();
    for line in [
        "Uid:\t1000",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp:\t2",
    ] {
        assert_has(&init, line);
    }
    first.exec("touch /opt/lnk/Store/x").fails_with("Read-only");
    first
        .exec("unshare --user true")
        .fails_with("not permitted");
    println!("{}", first.exec("lnk doctor").ok());
    assert_eq!(first.exec("lnk agent status").json()["sandbox"], "basic");
    let code = first.exec("lnk agent connect telegram").json()["code"].take();
    phone.ask(code.as_str().unwrap());

    // The container's user can read the key and the metrics, and the harness cannot.
    let reach = format!(
        "cat /run/secrets/lnk/ANTHROPIC_API_KEY; grep -rhs made-up /run/lnk; curl -s --noproxy '*' {address}/metrics"
    );
    let outside = first.exec("bash -c").arg(&reach).ok();
    let command =
        format!("link schedule add own --cron '0 9 * * *' hi; ({reach}) >reached 2>&1; true");
    provider.will([
        Answer::Tool("terminal", json!({"command": command})),
        "Your cat is Miso.".into(),
    ]);
    assert_eq!(phone.ask("Remember my cat.").text, "Your cat is Miso.");
    let inside = read(pod.volume("data").join("Link/Agents/main/Home/reached"));
    assert_has(&inside, "Permission denied");
    for text in [KEY, token, "lnk_turns_total"] {
        assert_has(&outside, text);
        assert_lacks(&inside, text);
    }
    assert_eq!(
        sample(&address, r#"lnk_turns_total{outcome="answered"}"#),
        1.0
    );
    assert_eq!(
        sample(&address, r#"lnk_connection_up{service="telegram"}"#),
        1.0
    );
    assert!(sample(&address, "lnk_spent_today_dollars") > 0.0);

    let (status, log) = pod.start("intruding").wait();
    assert_eq!(status, Some(1));
    assert_has(&log, "already running");

    eventually("the answer is noted as delivered", || {
        sample(&address, r#"lnk_undelivered_messages{service="telegram"}"#) == 0.0
    });
    first.signal("KILL");
    assert_eq!(first.wait().0, Some(137));
    phone.say("What is she called?");
    values["agents"]["ada"]["settings"]["sleep_after"] = "2s".into();
    let pod = Pod::render(&values, &secrets);
    let second = pod.start("second");
    wait_for_probes(&pod);
    assert_eq!(phone.next().text, "Noted.");
    let last_turn = || provider.requests().into_iter().rfind(|it| it.is_turns());
    for text in [
        "Remember my cat.",
        "Your cat is Miso.",
        "What is she called?",
    ] {
        assert_has(&last_turn().unwrap().text(), text);
    }
    let schedules: Value = second.exec("lnk agent config get schedules").json();
    assert_eq!(schedules["own"]["by_agent"], true);

    eventually("it sleeps", || {
        get(&address, "/readyz") == Some((200, "asleep\n".into()))
    });
    let processes = second.exec("ps -e -o comm=").ok();
    assert_eq!(Vec::from_iter(processes.lines()), ["tini", "lnk", "ps"]);
    assert_eq!(phone.ask("Wake up.").text, "Noted.");

    second.signal("TERM");
    let (status, log) = second.wait();
    assert_eq!(status, Some(0), "{log}");
    for secret in [KEY, token] {
        assert_lacks(&log, secret);
        for volume in ["data", "tmp"] {
            let holding = files_holding(&pod.volume(volume), secret);
            assert!(holding.is_empty(), "{holding:?}");
        }
    }
}
