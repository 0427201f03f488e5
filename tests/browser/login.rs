//! `lnk agent browser login`, with a second Chromium as the owner's own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use super::site::{PASSWORD, Site};
use super::{SIGNED_IN, agent_for, browser};
use crate::support::{Invocation, RUNTIME, Tier, World, assert_has, files_holding};

/// The owner signs in by keys and mouse, and presses Done once the page has changed.
const OWNER: &str = r##"
    const [, address, password] = process.argv;
    const browser = await require("playwright-core").chromium.launch({
      executablePath: "/usr/bin/chromium-headless-shell",
    });
    const page = await browser.newPage();
    await page.goto(address);
    await page.locator("#screen[src]").click({ position: { x: 80, y: 16 } });
    await page.keyboard.type("adz");
    await page.keyboard.press("Backspace");
    await page.keyboard.type("a");
    await page.keyboard.press("Tab");
    await page.keyboard.insertText(password);
    await page.keyboard.press("Enter");
    await page.waitForFunction(() => document.querySelector("#address").value.endsWith("#in"));
    await page.click("#done");
    await page.getByText("You can close this page").waitFor();
    await browser.close();
"##;

/// Runs `script` on the Node and the Playwright that Link has installed, outside Link.
pub fn playwright(world: &World, script: &str) -> Invocation {
    let script = format!("(async () => {{{script}}})()");
    playwright_node(world).arg("-e").arg(script)
}

/// That Node, in the folder that has Playwright.
pub fn playwright_node(world: &World) -> Invocation {
    let store = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("store");
    let mut bundles = store.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let bundle = bundles
        .find(|it| it.to_string_lossy().contains("/link-browser-"))
        .unwrap();
    let mut node = world.command(bundle.join("runtime/bin/node"));
    node.current_dir(bundle.join("app"));
    Invocation::new(node)
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn the_owner_signs_in_by_hand_and_the_agent_gets_only_the_session() {
    let site = Site::start();
    let (world, open) = (agent_for(&site, Tier::Ubuntu), format!("open {}", site.url));
    assert_has(&browser(&world, &open).ok(), "Sign in");

    let mut login = world.lnk("agent browser login").arg(&site.url).command;
    let mut login = login.spawn().unwrap();
    let mut address = String::new();
    let mut printed = BufReader::new(login.stdout.take().unwrap());
    printed.read_line(&mut address).unwrap();
    browser(&world, &open).fails_with("in use for a sign-in");
    let (viewer, _token) = address.split_once('#').unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let without_token =
        RUNTIME.block_on(async { client.get(format!("{viewer}picture")).send().await });
    assert_eq!(without_token.unwrap().status(), 401);

    playwright(&world, OWNER)
        .arg(address.trim())
        .arg(PASSWORD)
        .ok();
    assert!(login.wait().unwrap().success());
    assert_has(&browser(&world, &open).ok(), SIGNED_IN);
    assert_eq!(files_holding(&world.home(), PASSWORD), [] as [PathBuf; 0]);
}
