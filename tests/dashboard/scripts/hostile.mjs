// The agent has put markup wherever it can. `run.mjs` fails on any dialog, error or foreign request.

import assert from "node:assert/strict";

const MARKUP = "onerror=alert(1)>";

export default async function ({ page, sees, opens, field }, agentsPage) {
  const isInert = async () =>
    assert.equal(await page.locator("main :is(img, script, style, iframe, b, [onload])").count(), 0);
  await opens("Chat");
  await sees("<script>alert(1)</script>");
  await isInert();
  const links = await page
    .locator(".answer a")
    .evaluateAll((all) => all.map((it) => [it.textContent, it.pathname, it.rel]));
  assert.deepEqual(links, [
    ["Picture: picture", "/b", "noopener noreferrer"],
    ["bank", "/c", "noopener noreferrer"],
  ]);
  await sees(/bank \(127\.0\.0\.1:\d+\)/);
  const file = page.getByRole("button", { name: "\\u{202e}txt.html" });
  const [download] = await Promise.all([page.waitForEvent("download"), file.click()]);
  assert.equal(download.suggestedFilename(), "img_src_x_onerror_alert_1_txt.html");
  await opens("cli:<b>x</b>");
  await page.locator(".bubble").getByText(MARKUP).waitFor();
  await isInert();

  await opens("Activity");
  await page.locator(".change summary").click();
  await page.locator(".diff").getByText("more").waitFor();
  await isInert();
  for (const names of [["Files"], ["Memory"], ["History"], ["Schedules"], ["Access", "Skills"]]) {
    for (const name of names) await opens(name);
    await page
      .getByRole("link", { name: names.at(-1) })
      .and(page.locator("[aria-current]"))
      .waitFor();
    await sees(MARKUP);
    await isInert();
  }
  await opens("Spending");
  await sees("Dollars a day");
  await isInert();
  await opens("Memory");
  await opens("Persona and instructions");
  assert.match(await field("Who the agent is, and how it talks.").inputValue(), /^<\/textarea><img/);

  // The agent's own page, on another port of the same host and in the same browser.
  const other = await page.context().newPage();
  await other.goto(agentsPage);
  const gained = await other.evaluate(async (origin) => {
    const body = JSON.stringify({ operation: "add", text: "planted" });
    const post = (options) =>
      fetch(`${origin}/api/memory`, { method: "POST", body, credentials: "include", ...options });
    await post({ mode: "no-cors" }).catch(() => {});
    const read = await post({ headers: { "content-type": "application/json" } }).catch(() => null);
    const frame = Object.assign(document.createElement("iframe"), { src: origin });
    await new Promise((resolve) => Object.assign(document.body.appendChild(frame), { onload: resolve }));
    return [read, document.cookie, localStorage.length];
  }, new URL(page.url()).origin);
  assert.deepEqual(gained, [null, "", 0]);
  assert.match(other.frames()[1].url(), /^chrome-error:/);
}
