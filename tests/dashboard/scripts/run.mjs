// Usage: node run.mjs SCRIPT ADDRESS [ARGUMENT…], in a folder that has playwright-core.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [, , script, address, ...rest] = process.argv;
const { chromium } = createRequire(`${process.cwd()}/`)("playwright-core");
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium-headless-shell",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await (await browser.newContext()).newPage();
page.setDefaultTimeout(100_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
page.on("request", (it) => it.url().includes(new URL(address).host) || faults.push(`a request to ${it.url()}`));

/** What a person does, by the words that they see. A dialog that is open comes first. */
const user = {
  page,
  async scope() {
    const dialogs = page.locator("dialog[open]");
    return (await dialogs.count()) ? dialogs.last() : page;
  },
  sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
  opens: (name) => page.getByRole("link", { name }).first().click(),
  presses: async (name) => (await user.scope()).getByRole("button", { name, exact: true }).first().click(),
  field: (label) => page.getByLabel(label, { exact: true }).and(page.locator("input, select, textarea")),
  types: (label, text) => user.field(label).fill(text),
  async submits(label, text) {
    await user.types(label, text);
    await user.field(label).press("Enter");
  },
  async says(text) {
    await user.submits("Message", text);
    await page.waitForFunction(() => !document.querySelector(".composer textarea").value);
  },
  /** The refusal describes the field, and the field has the focus. */
  async isRefusedAt(label, words) {
    await user.field(label).and(page.locator("[aria-invalid]:focus")).waitFor();
    const [id] = (await user.field(label).getAttribute("aria-describedby")).split(" ");
    assert.match(await page.locator(`#${id}`).innerText(), words);
  },
};

try {
  await page.goto(address);
  await (await import(`./${script}.mjs`)).default(user, ...rest);
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").ariaSnapshot());
  throw error;
} finally {
  await browser.close();
}
