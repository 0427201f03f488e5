// Tells when a page has finished reacting to a step. Playwright's "networkidle" would cost each
// step half a second, and never comes on a page that polls.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");

/** @typedef {import("playwright-core").Page} Page */

const AWAITED = new Set(["document", "fetch", "script", "stylesheet", "xhr"]);
const SETTLE_MS = 4000;
const POLL_MS = 5;
/** The time for a script to act on an answer from its server. */
const REACTION_MS = 100;

class Activity {
  /** @type {Set<import("playwright-core").Request | "navigation" | "popup" | "download">} */
  #pending = new Set();
  #begun = 0;
  #quietAt = 0;
  #hasDownloaded = false;

  /**
   * @param {Page} page
   * @param {Promise<import("playwright-core").CDPSession>} session
   */
  constructor(page, session) {
    this.page = page;
    page.on("request", (request) => {
      if (AWAITED.has(request.resourceType())) this.#expect(request);
      if (request.isNavigationRequest()) this.#pending.delete("navigation");
    });
    page.on("requestfinished", (request) => this.#end(request, /xhr|fetch/.test(request.resourceType())));
    // A navigation that turns into a download fails first.
    page.on("requestfailed", (request) => this.#end(request, true));
    page.on("framenavigated", () => this.#pending.delete("navigation"));
    page.on("popup", () => this.#pending.delete("popup"));
    page.on("download", () => {
      this.#hasDownloaded = true;
      this.#pending.clear();
    });
    this.ready = session.then((session) => this.#watchIntentions(session)).catch(() => {});
  }

  /** Forgets what the page was doing by itself. */
  reset() {
    this.#pending.clear();
    this.#hasDownloaded = false;
  }

  async settle() {
    const deadline = Date.now() + SETTLE_MS;
    const mayWait = () => Date.now() < deadline && !this.page.isClosed();
    for (let seen = -1; seen !== this.#begun && mayWait(); ) {
      do await sleep(POLL_MS);
      while ((this.#pending.size > 0 || Date.now() < this.#quietAt) && mayWait());
      seen = this.#begun;
      // The round trip also lets the page's events arrive. It fails if the page is being replaced.
      const wantsDownload = await this.page.evaluate(takeDownloadFlag).catch(() => {
        this.#begun++;
      });
      if (wantsDownload && !this.#hasDownloaded) this.#expect("download");
    }
    // The round trip may have outlasted the deadline, waiting for a slow server's page.
    await this.page.waitForLoadState("domcontentloaded", { timeout: SETTLE_MS }).catch(() => {});
  }

  /**
   * Playwright tells of these only once a server has answered.
   * @param {import("playwright-core").CDPSession} session
   */
  async #watchIntentions(session) {
    session.on("Page.windowOpen", () => this.#expect("popup"));
    session.on("Page.frameRequestedNavigation", ({ url }) => {
      if (url.startsWith("http")) this.#expect("navigation");
    });
    await session.send("Page.enable");
  }

  /** @param {import("playwright-core").Request | "navigation" | "popup" | "download"} event */
  #expect(event) {
    this.#pending.add(event);
    this.#begun++;
  }

  /**
   * @param {import("playwright-core").Request} request
   * @param {boolean} mayHaveSequel
   */
  #end(request, mayHaveSequel) {
    if (this.#pending.delete(request) && mayHaveSequel) this.#quietAt = Date.now() + REACTION_MS;
  }
}

/** Runs in each page. A link with `download` makes no request that Playwright sees. */
function flagDownloads() {
  Reflect.get(globalThis, "navigation")?.addEventListener("navigate", (/** @type {any} */ event) => {
    if (event.downloadRequest !== null) Reflect.set(globalThis, Symbol.for("download"), true);
  });
}

/** Runs in the page. */
function takeDownloadFlag() {
  return Symbol.for("download") in globalThis && Reflect.deleteProperty(globalThis, Symbol.for("download"));
}

module.exports = { Activity, flagDownloads };
