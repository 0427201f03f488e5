// The open tabs, and which of them a chat means.
"use strict";

const { flagDownloads } = require("./activity.cjs");
const { Downloads } = require("./downloads.cjs");
const { Tab } = require("./tab.cjs");

/** @typedef {import("playwright-core").Page} Page */

const MAX_TABS = 12;

class Tabs {
  /** @type {Map<number, Tab>} */
  #open = new Map();
  #lastNumber = 0;
  #lastUse = 0;

  /**
   * @param {import("playwright-core").BrowserContext} context
   * @param {{ transfers: string, maxFileBytes: number }} options
   */
  constructor(context, { transfers, maxFileBytes }) {
    this.context = context;
    this.transfers = transfers;
    this.downloads = new Downloads(transfers, maxFileBytes);
    /** The blank page with which Chromium starts. */
    this.spare = context.pages();
    this.ready = context.addInitScript(flagDownloads);
    context.setDefaultTimeout(5000);
    context.setDefaultNavigationTimeout(30_000);
  }

  all() {
    return [...this.#open.values()];
  }

  /** @param {string | null} chat */
  async create(chat) {
    await this.ready;
    const tab = this.#add(this.spare.pop() ?? (await this.context.newPage()), chat);
    this.use(tab, chat);
    if (this.#open.size > MAX_TABS) {
      const oldest = this.all().reduce((a, b) => (b.usedAt < a.usedAt ? b : a));
      tab.note(`Tab ${oldest.number} was closed, since at most ${MAX_TABS} stay open.`);
      await oldest.page.close();
    }
    await tab.activity.ready;
    return tab;
  }

  /**
   * Makes `tab` the chat's current one, unless it is another chat's.
   * @param {Tab} tab
   * @param {string | null} chat
   */
  use(tab, chat) {
    tab.chat ??= chat;
    if (tab.chat === chat) tab.usedAt = ++this.#lastUse;
  }

  /** @param {string | null} chat */
  current(chat) {
    const own = this.all().filter((tab) => chat !== null && tab.chat === chat);
    return own.sort((a, b) => b.usedAt - a.usedAt).at(0);
  }

  /** @param {number} number */
  numbered(number) {
    const tab = this.#open.get(number);
    if (!tab) throw new Error(`there is no tab ${number}; \`link browser tabs\` lists them`);
    return tab;
  }

  /** @param {string} reference */
  holding(reference) {
    const tab = this.all().find((tab) => tab.references.has(reference));
    if (!tab) throw new Error(`${reference} is on no open page; \`link browser show\` gives the current references`);
    return tab;
  }

  /**
   * @param {Page} page
   * @param {string | null} chat
   */
  #add(page, chat) {
    const tab = new Tab(page, ++this.#lastNumber, chat);
    this.#open.set(tab.number, tab);
    page.on("close", () => this.#open.delete(tab.number));
    page.on("download", (download) => this.downloads.add(tab, download));
    page.on("popup", (popup) => {
      // A page must not be able to push other chats' tabs out.
      if (this.#open.size >= MAX_TABS) {
        tab.note(`The page could not open another tab, since ${MAX_TABS} are open; \`close\` one.`);
        popup.close();
        return;
      }
      tab.popup = this.#add(popup, tab.chat);
      tab.popup.opener = tab;
    });
    return tab;
  }
}

module.exports = { Tabs };
