// One tab: its references, its dialogs, and the order of the steps in it.
"use strict";

const { Activity } = require("./activity.cjs");
const { render } = require("./render.cjs");
const { within } = require("./wait.cjs");

const ANSWER_MS = 3000;
const MAX_NOTES = 5;
const MAX_NOTE_CHARS = 300;
const MAX_TEXT_CHARS = 1_000_000;

/** References are numbered across all tabs, so that each names its tab too. */
let lastReference = 0;

class Tab {
  /** @type {Map<string, string>} From the references that were shown to Playwright's. */
  references = new Map();
  /** @type {string | undefined} What the next question of the page gets. Without it, that is declined. */
  answer;
  /** @type {number | undefined} */
  status;
  /** @type {Tab | undefined} */
  opener;
  /** @type {Tab | undefined} The last tab that this one opened. */
  popup;
  usedAt = 0;
  /** The page as it was last read. */
  text = "";
  /** @type {Set<string>} */
  #notes = new Set();
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /**
   * @param {import("playwright-core").Page} page
   * @param {number} number
   * @param {string | null} chat Whose it is, if that is known.
   */
  constructor(page, number, chat) {
    this.page = page;
    this.number = number;
    this.chat = chat;
    this.session = page.context().newCDPSession(page);
    this.activity = new Activity(page, this.session);
    page.on("dialog", (dialog) => this.#answer(dialog));
    page.on("crash", () => page.close());
    /** @param {import("playwright-core").Request} request */
    const isPage = (request) => request.isNavigationRequest() && request.frame() === page.mainFrame();
    page.on("request", (request) => {
      if (isPage(request)) this.status = undefined;
    });
    page.on("response", (response) => {
      if (isPage(response.request())) this.status = response.status();
    });
  }

  /**
   * Runs `work` once the earlier steps in this tab have ended.
   * @template T
   * @param {() => Promise<T>} work
   */
  inTurn(work) {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  /** False for a page that is stuck in a script, where every later step would fail too. */
  async answers() {
    const ping = this.page.evaluate(() => true).catch(() => true);
    return (await within(ANSWER_MS, ping)) ?? false;
  }

  /** @param {string | null} chat */
  isAnothers(chat) {
    return chat !== null && this.chat !== null && this.chat !== chat;
  }

  /** @param {string} text */
  note(text) {
    if (this.#notes.size < MAX_NOTES) this.#notes.add(text);
  }

  takeNotes() {
    const notes = [...this.#notes];
    this.#notes.clear();
    return notes;
  }

  /** @param {string} target A reference, or else the whole text of something on the page. */
  locate(target) {
    const reference = this.references.get(target);
    if (reference) return this.page.getByRef(reference);
    return this.page.getByText(target, { exact: true }).filter({ visible: true });
  }

  /**
   * A control keeps its reference for as long as it is on the page.
   * @param {boolean} withLinks
   */
  async read(withLinks) {
    const { page } = this;
    const [tree, title] = await Promise.all([page.ariaSnapshotJSON({ mode: "ai" }), page.title()]);
    const known = new Map([...this.references].map(([shown, own]) => [own, shown]));
    this.references = new Map();
    /** @param {string} own */
    const label = (own) => {
      const shown = known.get(own) ?? `e${++lastReference}`;
      this.references.set(shown, own);
      return shown;
    };
    const text = render(tree, { label, base: withLinks ? page.url() : undefined });
    const cut = text.length > MAX_TEXT_CHARS ? "\n(The rest of the page is too long to show.)" : "";
    this.text = text.slice(0, MAX_TEXT_CHARS) + cut;
    return { tab: this.number, url: page.url(), title, status: this.status, text: this.text };
  }

  /** @param {import("playwright-core").Dialog} dialog */
  async #answer(dialog) {
    const message = JSON.stringify(dialog.message().slice(0, MAX_NOTE_CHARS));
    if (dialog.type() === "alert") {
      this.note(`The page said ${message}.`);
    } else if (dialog.type() !== "beforeunload") {
      const outcome = this.answer === undefined ? "declined; `click REF --accept` accepts" : "accepted";
      this.note(`The page asked ${message}, which was ${outcome}.`);
      if (this.answer === undefined) return dialog.dismiss();
    }
    return dialog.accept(this.answer);
  }
}

module.exports = { Tab };
