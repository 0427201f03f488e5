//! The owner uses the pages in Chromium. The scripts check what is shown, and these tests what came of it.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use serde_json::json;

use super::Dashboard;
use crate::browser::install_driver;
use crate::phone::fakes::{Phone, Service};
use crate::support::provider::KEY;
use crate::support::{Answer, Provider, Tier, World, assert_has, assert_lacks, read, serve, write};

fn with_driver(mut world: World) -> World {
    world.share_store();
    assert_has(&install_driver(&world), "no Chrome or Chromium");
    world
}

/// A server that is not the dashboard, and the requests that it has had.
fn other_server(page: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let seen = Arc::clone(&requests);
    let answer = async move |uri: Uri, headers: HeaderMap| {
        seen.lock().unwrap().push(format!("{uri} {headers:?}"));
        axum::response::Html(page)
    };
    (serve(axum::Router::new().fallback(answer)), requests)
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn a_newcomer_gets_from_nothing_to_an_answer_and_then_uses_every_page() {
    let installer = with_driver(World::fake());
    let mut world = World::empty();
    let provider = Provider::for_world(&mut world);
    world.env.retain(|(name, _)| !name.ends_with("_API_KEY"));
    write(world.home().join("Notes/a.md"), "a");
    let skill = "---\nname: ferry\ndescription: Books ferries\nmetadata: {openclaw: {requires: {env: [FERRY_KEY]}}}\n---\nBook it.\n";
    write(world.home().join("ferry/SKILL.md"), skill);

    let dashboard = Dashboard::start(&world);
    dashboard
        .browse(&installer, "tour")
        .arg(KEY)
        .arg(world.home())
        .ok();

    let sent = provider.last().text();
    for wanted in [
        "Speak like a sailor.",
        "The dog is called Rex",
        "Is it raining?",
    ] {
        assert_has(&sent, wanted);
    }
    assert_lacks(&sent, "The cat is grey");
    let settings = world.lnk("agent config get").json();
    assert_eq!(settings["harness"], "other");
    assert_eq!(settings["budget"]["daily_usd"], 2.5);
    assert_eq!(settings["schedules"]["briefing"]["paused"], true);
    assert_eq!(
        settings["secrets"]["FERRY_KEY"]["hosts"],
        json!(["ferry.example.test"])
    );
    assert_eq!(settings["hosts"], json!(["example.org", "*.example.com"]));
    assert_eq!(settings["shares"][0]["read_only"], true);
    assert_eq!(world.status()["state"], "stopped");
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn a_chat_is_live_with_files_questions_and_stop_and_shows_the_phones() {
    let mut world = with_driver(World::fake());
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent start").ok();
    let dashboard = Dashboard::start(&world);
    let browser = dashboard
        .browse(&world, "chat")
        .arg(world.path("Home"))
        .spawn();
    crate::support::eventually("the page waits for the phone", || {
        world.path("Home/ring").exists()
    });
    phone.say("!ask Book the ferry");
    browser.ok();
    assert_eq!(read(world.path("Home/Inbox/Zoë_1.txt")), "from the owner");
    phone.next();
    assert_eq!(phone.next().text, "chose reject once");
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn nothing_that_the_agent_wrote_runs_or_loads_and_its_own_page_gains_nothing() {
    let world = with_driver(World::fake());
    let ((beacon, loads), (agents_page, requests)) = (other_server(""), other_server("<p>Mine"));
    let markup = format!(
        "<img src={beacon}/a onerror=alert(1)><script>alert(1)</script><svg onload=alert(1)>"
    );
    let name = "<img src=x onerror=alert(1)>\u{202e}txt.html";
    let answer = format!(
        "{markup}\n\n![picture]({beacon}/b) [run](javascript:alert(1)) [bank]({beacon}/c)\n\n\
         <style>@import '{beacon}/d';</style>\n\n<iframe src={beacon}/e></iframe>\n\n\
         | {markup} |\n|---|\n| `{markup}` |\n\nSEND-FILE: {name}\n"
    );
    write(world.path("Home/answer"), answer);
    write(world.path(&format!("Home/{name}")), &markup);
    write(world.path("Persona.md"), format!("</textarea>{markup}"));
    write(
        world.path("Skills/s/SKILL.md"),
        format!(
            "---\nname: s\ndescription: s\nmetadata: {{openclaw: {{requires: {{bins: ['{markup}']}}}}}}\n---\n"
        ),
    );
    world.lnk("agent start").ok();
    world.lnk("agent memory add").arg(&markup).ok();
    world
        .lnk("agent schedule add s --every 9h")
        .arg(&markup)
        .ok();
    world.send_to("cli:<b>x</b>", &markup).ok();
    world
        .send(&format!("!sh cat answer; echo more >> '{name}'"))
        .ok();

    let dashboard = Dashboard::start(&world);
    dashboard.browse(&world, "hostile").arg(&agents_page).ok();
    assert_eq!(*loads.lock().unwrap(), [] as [String; 0]);
    let requests = requests.lock().unwrap().join("\n");
    assert_has(&requests, "user-agent");
    assert_lacks(&requests, "lnk-");
    assert_lacks(&world.lnk("agent memory list").ok(), "planted");
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn the_agents_browser_cannot_reach_it() {
    let site = crate::browser::site::Site::start();
    let world = crate::browser::agent_for(&site, Tier::Native);
    let dashboard = Dashboard::start(&world);
    let hosts = [&site.url, &dashboard.origin].map(|url| url.trim_start_matches("http://"));
    world
        .lnk("agent config set local_hosts")
        .arg(json!(hosts).to_string())
        .ok();
    let open = |url: &str| world.send(&format!("!sh link browser open '{url}'")).ok();
    assert_has(&open(&site.url), "Sign in");
    assert_has(&open(&dashboard.address), "no agent may reach");
    assert_eq!(dashboard.sign_in(dashboard.code()).status, 200);
}

#[test]
#[ignore = "starts both real harnesses; .ci/run runs it"]
fn a_file_that_openclaw_or_hermes_deleted_is_seen_and_restored() {
    for (harness, tool) in [("openclaw", "exec"), ("hermes", "terminal")] {
        let mut world = World::real(harness, Tier::Native);
        let installer = with_driver(World::fake());
        let provider = Provider::for_world(&mut world);
        world
            .lnk("agent start --model anthropic/claude-sonnet-5")
            .ok();
        write(world.path("Home/taxes.txt"), "owed: 120\n");
        provider.will([
            Answer::Tool(tool, json!({"command": "rm taxes.txt"})),
            "It is gone.".into(),
        ]);

        let dashboard = Dashboard::start(&world);
        dashboard
            .browse(&installer, "undo")
            .arg(world.path("Home/taxes.txt"))
            .ok();
        assert_eq!(
            read(world.path("Home/taxes.txt")),
            "owed: 120\n",
            "{harness}"
        );
    }
}
