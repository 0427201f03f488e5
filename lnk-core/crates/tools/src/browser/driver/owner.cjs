// The owner's view of the browser while signing in: a picture of the newest tab, and its mouse and keys.
"use strict";

/** @typedef {import("./tabs.cjs").Tabs} Tabs */

/** @type {Record<string, (page: import("playwright-core").Page, event: any) => Promise<unknown>>} */
const inputs = {
  open: (page, { url }) => page.goto(url, { waitUntil: "commit" }),
  back: (page) => page.goBack({ waitUntil: "commit" }),
  move: (page, { x, y }) => page.mouse.move(x, y),
  down: (page, { x, y }) => page.mouse.move(x, y).then(() => page.mouse.down()),
  up: (page, { x, y }) => page.mouse.move(x, y).then(() => page.mouse.up()),
  wheel: (page, { x, y }) => page.mouse.wheel(x, y),
  key: (page, { key }) => page.keyboard.press(key),
  text: (page, { text }) => page.keyboard.type(text),
};

/**
 * A sign-in window that a page opens comes to the front, until it closes.
 * @param {Tabs} tabs
 */
async function front(tabs) {
  const tab = tabs.all().at(-1) ?? (await tabs.create(null));
  tab.answer = "";
  return tab;
}

/**
 * @param {Tabs} tabs
 * @param {{ kind: string }} event
 */
async function input(tabs, event) {
  const { page } = await front(tabs);
  await inputs[event.kind](page, event);
}

/** @param {Tabs} tabs */
async function picture(tabs) {
  const tab = await front(tabs);
  const jpeg = await tab.page.screenshot({ type: "jpeg", quality: 70, caret: "initial" });
  return { url: tab.page.url(), jpeg: jpeg.toString("base64"), notes: tab.takeNotes() };
}

module.exports = { input, picture };
