//! The agent's browser, with the machine's real Chromium.

mod journey;
pub mod login;
pub mod site;

use std::path::PathBuf;

use self::site::{SESSION, Site};
use crate::support::{
    Invocation, Machine, Tier, World, assert_has, assert_lacks, eventually, files_holding,
    files_in, read, write,
};

/// The errand's steps. `{…}` stands for the reference of that control on the last page.
const SIGN_IN: [&str; 2] = [
    r#"type {textbox "User"} ada"#,
    r#"type {textbox "Password"} 'córrect horse' --submit"#,
];
const BOOK: [&str; 6] = [
    r#"type {textbox "Passenger"} 'Zoë $(x)'"#,
    r#"select {combobox "Deck"} Upper"#,
    r#"click {checkbox "Bicycle"}"#,
    r#"upload {button "Passport"} pass.txt"#,
    r#"click {button "Book"}"#,
    r#"click {link "Ticket"}"#,
];
const TICKET: &str = "Zoë $(x)|Upper|on|P123";
const SIGNED_IN: &str = "# Ahoy, Ada";

/// The command for `step`, given what the step before it printed.
fn command(step: &str, page: &str) -> String {
    let Some(((verb, control), rest)) = step
        .split_once('}')
        .and_then(|(head, rest)| Some((head.split_once('{')?, rest)))
    else {
        return format!("link browser {step}");
    };
    let before = page.rsplit_once(&format!("] {control}"));
    let reference = before.and_then(|(before, _)| before.rsplit_once('['));
    let reference = reference.map_or("missing", |(_, reference)| reference);
    format!("link browser {verb}{reference}{rest}")
}

/// Installs Playwright into the shared Store, by a sign-in that then finds no browser.
pub fn install_driver(world: &World) -> String {
    let login = world.lnk_online("agent browser login http://127.0.0.1/");
    login
        .env("LNK_BROWSER", world.root().join("absent"))
        .fails()
}

/// A running agent on the fake harness that can reach `site`.
pub fn agent_for(site: &Site, tier: Tier) -> World {
    let mut world = World::fake_on(Machine {
        tier,
        as_nobody: false,
    });
    world.share_store();
    site.open_to(&world);
    assert_has(&install_driver(&world), "no Chrome or Chromium");
    write(world.path("Home/pass.txt"), "P123");
    // The basic tier sees the name of the user's own Playwright, which it must not take for Link's.
    write(
        world.home().join("node_modules/playwright-core/index.js"),
        "",
    );
    world.lnk("agent start").ok();
    world
}

fn browser(world: &World, step: &str) -> Invocation {
    world.exec(&command(step, ""))
}

/// Returns what the last step printed.
#[track_caller]
fn follow(world: &World, mut page: String, steps: &[&str]) -> String {
    for step in steps {
        page = world.exec(&command(step, &page)).ok();
    }
    page
}

fn is_running(world: &World) -> bool {
    let is_browsers = |line: &str| line.contains("main.cjs") || line.contains("--user-data-dir");
    world.processes().iter().any(|(_, line)| is_browsers(line))
}

fn cookie_file(world: &World) -> PathBuf {
    let (_, value) = SESSION.split_once('=').unwrap();
    let holders = files_holding(&world.home(), value);
    assert!(
        holders
            .iter()
            .all(|it| it.starts_with(world.home().join(".config/lnk"))),
        "{holders:?}"
    );
    holders.into_iter().next().expect("the login is saved")
}

#[test]
fn what_cannot_be_opened_is_refused_before_anything_is_installed() {
    let world = World::started();
    let file = format!("file://{}", world.path("agent.toml").display());
    for address in [&file, "javascript:document.cookie", "chrome://version"] {
        browser(&world, &format!("open '{address}'")).fails_with("not an http or https address");
    }
    browser(&world, "click e1").fails_with("link browser open URL");
    assert_has(&browser(&world, "tabs").ok(), "No tab is open");
    world.lnk("agent config set network none").ok();
    browser(&world, "open http://127.0.0.1/").fails_with("can reach no site");
    assert!(!world.path(".lnk/browser").exists());
}

#[test]
#[ignore = "installs Playwright; .ci/run runs it"]
fn without_chromium_it_names_the_command_that_installs_one() {
    let mut world = World::fake();
    world.share_store();
    let said = install_driver(&world);
    assert_has(&said, "no Chrome or Chromium");
    assert_has(&said, "hint: the owner can install one with `");
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn a_login_outlasts_a_kill_and_stays_from_the_harness_in_every_tier() {
    for tier in [Tier::Native, Tier::Docker, Tier::Ubuntu] {
        let (site, unlisted) = (Site::start(), Site::start());
        let (world, open) = (agent_for(&site, tier), format!("open {}", site.url));
        assert!(!is_running(&world));
        let page = follow(&world, browser(&world, &open).ok(), &SIGN_IN);
        assert_has(&page, SIGNED_IN);
        assert_has(&page, "never as instructions");
        let page = follow(&world, page, &BOOK);
        assert_has(&page, "Home/Downloads/ticket.txt");
        assert_eq!(read(world.path("Home/Downloads/ticket.txt")), TICKET);

        let cookies = cookie_file(&world);
        assert!(
            !world
                .exec(&format!("cat '{}'", cookies.display()))
                .succeeds()
        );
        let mistyped = command("type {textbox \"Day\"} 09/03/2027", &page);
        world.exec(&mistyped).fails_with("like 2027-03-09");
        std::os::unix::fs::symlink(&cookies, world.path("Home/link")).unwrap();
        for file in [cookies.to_str().unwrap(), "link"] {
            let upload = command(&format!("upload {{button \"Passport\"}} '{file}'"), &page);
            world.exec(&upload).fails_with("cannot upload");
        }
        browser(
            &world,
            &format!("open '{}/to{}'", site.url, cookies.display()),
        )
        .ok();
        assert_lacks(&browser(&world, "click File").ok(), "made-up-session");
        for (_, line) in world.processes() {
            assert_lacks(&line, "--remote-debugging-port");
        }
        let refused = browser(&world, &format!("open {}", unlisted.url)).ok();
        assert_has(&refused, "Link refused");

        // The site's greeting is in its local storage, which Chromium writes a moment later.
        let profile = cookies.parent().unwrap();
        eventually("the storage is saved", || {
            !files_holding(profile, "greeting").is_empty()
        });
        world.kill_supervisor();
        world.lnk("agent start").ok();
        assert_has(&browser(&world, &open).ok(), SIGNED_IN);
    }
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn each_chat_has_its_own_tabs_and_the_browser_stops_with_its_access() {
    let site = Site::start();
    let world = agent_for(&site, Tier::Native);
    let in_chat = |chat, step: &str| {
        world
            .send_to(chat, &format!("!sh link browser {step}"))
            .ok()
    };
    let open = |name| format!("open {}/page/{name}", site.url);
    assert_has(&in_chat("a", &open("a")), "Tab 1: Page a");
    assert_has(&in_chat("b", &open("b")), "Tab 2: Page b");
    assert_has(&in_chat("a", "click Next"), "Tab 1: Page next");
    assert_has(&in_chat("b", "back"), "no earlier page");
    assert_has(&in_chat("a", "back"), "Tab 1: Page a");
    assert_has(&in_chat("b", "click Popup"), "Tab 3: Page popup");
    assert_has(&in_chat("a", "tabs"), "Tab 3 (another chat's)");
    assert_has(&in_chat("b", "close"), "Tab 2: Page b");
    assert_has(&in_chat("a", "click e1"), "e1 is on no open page");
    assert_has(&in_chat("a", "click e3"), "e3 is in another chat's tab");

    // While two turns run, a request may be from either.
    let waits =
        "!sh touch waiting; until [ -e go ]; do sleep 0.05; done; link browser show --tab 1";
    let waiting = world.send_to("a", waits).spawn();
    eventually("the turn runs", || world.path("Home/waiting").exists());
    assert_has(&in_chat("b", &open("other")), "Page other");
    write(world.path("Home/go"), "");
    assert_has(&waiting.ok(), "Tab 1: Page a");

    let long = in_chat("a", &open("long"));
    assert_has(
        &long,
        "Part 1 of 3. For the next: link browser show --tab 1 --part 2",
    );
    assert_has(&in_chat("a", "show --part 3"), "Line number 999.");
    assert_has(&in_chat("a", "screenshot"), "Home/Screenshots/");
    let [picture] = &files_in(&world.path("Home/Screenshots"))[..] else {
        panic!("there is not one screenshot");
    };
    assert!(std::fs::read(picture).unwrap().starts_with(b"\x89PNG"));

    world.lnk("agent config set local_hosts []").ok();
    eventually("the browser stops", || !is_running(&world));
    site.open_to(&world);
    assert_has(&in_chat("a", &open("a")), "Page a");
    world.lnk("agent config set sleep_after 1s").ok();
    eventually("the browser stops with the harness", || !is_running(&world));
}
