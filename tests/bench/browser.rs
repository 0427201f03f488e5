//! `link browser`, beside Playwright alone on the same Chromium and page.

use super::{Row, Samples};
use crate::browser::agent_for;
use crate::browser::login::playwright;
use crate::browser::site::Site;
use crate::support::Tier;

const ROUNDS: usize = 7;

/// Each prints the milliseconds to the first page, and then those of ten clicks on a link.
const BARE: &str = r#"
    const context = await require("playwright-core").chromium.launchPersistentContext(`${process.env.HOME}/bare`, {
      executablePath: "/usr/bin/chromium-headless-shell",
    });
    const [page] = context.pages();
    await page.goto(process.argv[1]);
    await page.ariaSnapshot({ mode: "ai" });
    console.log(performance.now());
    for (let step = 0; step < 10; step++) {
      const began = performance.now();
      await page.getByText("Next").click();
      await page.waitForLoadState();
      await page.ariaSnapshot({ mode: "ai" });
      console.log(performance.now() - began);
    }
    await context.close();
"#;
const LINK: &str = r#"
    timed() {
      local began=${EPOCHREALTIME/./}
      link browser "$@" >/dev/null || exit
      echo "$((${EPOCHREALTIME/./} - began))e-3"
    }
    timed open "$0"
    for _ in {1..10}; do timed click Next; done
"#;

pub fn measure() -> Vec<Row> {
    let site = Site::start();
    let (world, url) = (
        agent_for(&site, Tier::Native),
        format!("{}/page/a", site.url),
    );
    let (mut first, mut later) = <([Samples; 2], [Samples; 2])>::default();
    // The first round makes the profiles and fills the caches.
    for round in 0..=ROUNDS {
        let link = world.exec(LINK).arg(&url).ok();
        world.lnk("agent restart").ok();
        let bare = playwright(&world, BARE).arg(&url).ok();
        for (side, printed) in [link, bare].iter().enumerate().filter(|_| round > 0) {
            let mut times = printed.lines().map(|line| line.parse::<f64>().unwrap());
            first[side].0.extend(times.next());
            later[side].0.extend(times);
        }
    }
    [("first page", first), ("later step", later)]
        .map(|(what, [link, bare])| {
            Row::new(
                format!("The browser's {what}, against Playwright alone"),
                "ms",
                link,
                bare,
            )
        })
        .into()
}
