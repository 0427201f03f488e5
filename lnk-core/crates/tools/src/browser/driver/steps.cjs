// The verbs of `link browser`. None runs a script of the caller's, or opens anything but a web
// address, which Link has checked: either would give the cookies away.
"use strict";

const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { errors } = require("playwright-core");

const { within } = require("./wait.cjs");

/**
 * @typedef {import("./tab.cjs").Tab} Tab
 * @typedef {import("./tabs.cjs").Tabs} Tabs
 * @typedef {{ verb: string, target?: string, [argument: string]: any }} Action As in `step.rs`.
 * @typedef {{ chat: string | null, tab: number | null, action: Action }} Step
 */

const STEP_MS = 60_000;
const WAIT_MS = 20_000;
const CHANGE_MS = 500;
const CLOSE_MS = 10_000;
const REFERENCE = /^e\d+$/;
/** `Activity` waits for what a click begins, without taking a slow server for a failed click. */
const CLICK = { noWaitAfter: true };
const LOADED = /** @type {const} */ ({ waitUntil: "domcontentloaded" });

/** @type {Record<string, string>} */
const FORMATS = {
  date: "2027-03-09",
  "datetime-local": "2027-03-09T14:30",
  month: "2027-03",
  number: "12.5",
  time: "14:30",
  week: "2027-W10",
};

/** @type {Record<string, (tab: Tab, action: any, tabs: Tabs) => Promise<unknown>>} */
const actions = {
  open: (tab, { url }) => tab.page.goto(url, LOADED).catch(unlessDownload),
  show: async () => {},
  async back({ page, session }) {
    const { entries, currentIndex } = await (await session).send("Page.getNavigationHistory");
    if (!entries[currentIndex - 1]?.url.startsWith("http")) throw new Error("this tab has no earlier page");
    await page.goBack(LOADED);
  },
  click(tab, { target, accept }) {
    tab.answer = accept ?? undefined;
    return tab.locate(target).click(CLICK);
  },
  hover: (tab, { target }) => tab.locate(target).hover(),
  async type(tab, { target, text, submit }) {
    const field = tab.locate(target);
    const kind = (await field.getAttribute("type")) ?? "";
    await field.fill(text);
    // The browser empties a date or a number that is not written as it wants.
    if (Object.hasOwn(FORMATS, kind) && text.trim() && (await field.inputValue()) === "") {
      throw new Error(`it is a ${kind} field, so type it like ${FORMATS[kind]}`);
    }
    if (!submit) return;
    // So that the typed text does not count as the page's answer.
    await tab.read(false);
    await tab.page.keyboard.press("Enter");
  },
  select: (tab, { target, options }) => tab.locate(target).selectOption(options),
  press: ({ page }, { key }) => page.keyboard.press(key),
  async scroll({ page }) {
    const { width, height } = page.viewportSize() ?? { width: 0, height: 0 };
    await page.mouse.move(width / 2, height / 2);
    await page.mouse.wheel(0, 1_000_000);
    await page.waitForTimeout(300);
  },
  async wait({ page }, { text }) {
    const shown = page.getByText(text).filter({ visible: true }).first();
    await shown.waitFor({ timeout: WAIT_MS }).catch(timeoutAs("the text did not appear"));
  },
  async upload(tab, { target, files }, { transfers }) {
    const opened = tab.page.waitForEvent("filechooser").catch(timeoutAs(`${target} asks for no file`));
    const [, chooser] = await Promise.all([tab.locate(target).click(CLICK), opened]);
    await chooser.setFiles(files.map((/** @type {string} */ file) => path.join(transfers, file)));
    tab.note(`Attached ${files.map((/** @type {string} */ file) => path.basename(file)).join(", ")}.`);
  },
  async download(tab, { target }) {
    const begun = tab.page.waitForEvent("download", { timeout: WAIT_MS });
    await Promise.all([tab.locate(target).click(CLICK), begun.catch(timeoutAs("no download began"))]);
  },
  screenshot: ({ page }, { full, file }, { transfers }) =>
    page.screenshot({ fullPage: full, path: path.join(transfers, file), timeout: WAIT_MS }),
  close: ({ page }) => page.close(),
};

/**
 * @param {Tabs} tabs
 * @param {Step} request
 */
async function step(tabs, request) {
  const { chat, action } = request;
  if (action.verb === "tabs") return { tabs: await list(tabs, chat) };
  const tab = await choose(tabs, request);
  tabs.use(tab, chat);
  return tab.inTurn(async () => {
    const outcome = await within(STEP_MS, perform(tabs, tab, action)).catch(async (error) => {
      if (await tab.answers()) throw error;
    });
    if (outcome) return outcome;
    await within(CLOSE_MS, tab.page.close());
    throw new Error(`the page or its site stopped answering, so tab ${tab.number} was closed`);
  });
}

/**
 * A step never takes a tab by default that may be another chat's.
 * @param {Tabs} tabs
 * @param {Step} request
 */
async function choose(tabs, { chat, tab, action }) {
  if (action.target && REFERENCE.test(action.target)) {
    const holder = tabs.holding(action.target);
    // The numbers begin again when the browser does, so an old reference may now be another chat's.
    if (!holder.isAnothers(chat) || holder.number === tab) return holder;
    throw new Error(`${action.target} is in another chat's tab; if you mean that, add --tab ${holder.number}`);
  }
  if (tab !== null) return tabs.numbered(tab);
  const current = action.new_tab ? undefined : tabs.current(chat);
  if (current) return current;
  if (action.verb === "open") return tabs.create(chat);
  if (chat === null) throw new Error("several chats are at work, so name your tab with --tab NUMBER");
  throw new Error("this chat has no page open; begin with `link browser open URL`");
}

/**
 * @param {Tabs} tabs
 * @param {Tab} tab
 * @param {Action} action
 */
async function perform(tabs, tab, action) {
  tab.activity.reset();
  tab.answer = tab.popup = undefined;
  const matches = action.target ? await tab.locate(action.target).count().catch(() => 0) : 1;
  if (matches !== 1) {
    const found = matches ? `names ${matches} things on the page` : "is not on the page";
    throw new Error(`${action.target} ${found}; \`link browser show\` gives the current references`);
  }
  await actions[action.verb](tab, action, tabs).catch(explain);
  // A script may take a moment before it shows anything, or asks its server.
  const expectsChange = action.verb === "click" || action.verb === "press" || action.submit;
  const [before, deadline] = [tab.text, Date.now() + (expectsChange ? CHANGE_MS : 0)];
  for (;;) {
    const outcome = await observe(tabs, tab, action);
    const isSame = outcome.page?.text === before && outcome.notes.length + outcome.downloads.length === 0;
    if (!isSame || Date.now() >= deadline) return outcome;
    await sleep(CHANGE_MS / 10);
  }
}

/**
 * @param {Tabs} tabs
 * @param {Tab} tab
 * @param {Action} action
 */
async function observe(tabs, tab, action) {
  await tab.activity.settle();
  const downloads = await tabs.downloads.take(tab);
  const shown = await follow(tabs, tab);
  const notes = [...tab.takeNotes(), ...(shown?.takeNotes() ?? [])];
  if (!shown) return { notes, downloads, tabs: await list(tabs, tab.chat) };
  // A page may navigate by itself at any moment.
  const read = () => shown.read(Boolean(action.links));
  return { notes, downloads, page: await read().catch(() => shown.activity.settle().then(read)) };
}

/**
 * The tab that a person would be looking at after a step in `tab`.
 * @param {Tabs} tabs
 * @param {Tab} tab
 */
async function follow(tabs, tab) {
  const { popup } = tab;
  if (popup?.page.url() === "") {
    // It was opened only to download a file.
    await popup.page.close();
  } else if (popup) {
    await popup.page.waitForLoadState("domcontentloaded").catch(() => {});
    await popup.activity.settle();
  }
  const next = [popup, tab, tab.opener, tabs.current(tab.chat)].find((it) => it && !it.page.isClosed());
  if (next) tabs.use(next, tab.chat);
  return next;
}

/**
 * @param {Tabs} tabs
 * @param {string | null} chat
 */
function list(tabs, chat) {
  const current = tabs.current(chat);
  return Promise.all(
    tabs.all().map(async (tab) => ({
      tab: tab.number,
      url: tab.page.url(),
      title: (await within(1000, tab.page.title().catch(() => ""))) ?? "",
      is_current: tab === current,
      is_anothers: tab.isAnothers(chat),
    })),
  );
}

/** @param {Error} error */
function unlessDownload(error) {
  if (!error.message.includes("Download is starting")) throw error;
}

/** @param {string} message */
function timeoutAs(message) {
  /** @param {Error} error */
  return (error) => {
    throw error instanceof errors.TimeoutError ? new Error(message) : error;
  };
}

/** What Playwright's log says while it waits in vain, and the cause in our words. */
const CAUSES = /** @type {const} */ ([
  ["intercepts pointer events", "something covers it, such as a dialog or a banner; close that first"],
  ["did not find some options", "it has no such option"],
  ["is not enabled", "it is disabled"],
  ["is not editable", "it is read-only"],
  ["is not visible", "it is hidden"],
  ["navigating to", "the site did not answer in time"],
]);

/** @param {Error} error */
function explain(error) {
  const cause = error instanceof errors.TimeoutError && CAUSES.find(([sign]) => error.message.includes(sign));
  throw cause ? new Error(cause[1]) : error;
}

module.exports = { step };
