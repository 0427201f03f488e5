// Files that pages download. Each waits in the transfer folder until a step tells Link of it.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const { within } = require("./wait.cjs");

/**
 * @typedef {import("./tab.cjs").Tab} Tab
 * @typedef {{ name: string, file?: string, failure?: string }} Transfer One with neither is unfinished.
 * @typedef {{ tab: Tab, transfer: Transfer, ended: Promise<void> }} Entry
 */

const WAIT_MS = 15_000;
const MAX_UNREPORTED = 20;
const SIZE_CHECK_MS = 250;

class Downloads {
  /** @type {Entry[]} */
  #entries = [];

  /**
   * @param {string} folder
   * @param {number} maxBytes
   */
  constructor(folder, maxBytes) {
    this.folder = folder;
    this.maxBytes = maxBytes;
  }

  /**
   * @param {Tab} tab
   * @param {import("playwright-core").Download} download
   */
  add(tab, download) {
    /** @type {Transfer} */
    const transfer = { name: download.suggestedFilename() };
    if (this.#entries.length >= MAX_UNREPORTED) {
      download.cancel();
      tab.note(`The page began more than ${MAX_UNREPORTED} downloads; the rest were refused.`);
      return;
    }
    const watch = setInterval(() => {
      if (this.#unfinishedBytes() <= this.maxBytes) return;
      transfer.failure = `downloads may take ${this.maxBytes / 1e6} MB at a time`;
      download.cancel();
    }, SIZE_CHECK_MS);
    const ended = download.path().then(
      (file) => {
        transfer.file = path.basename(file);
      },
      () => {
        transfer.failure ??= "it broke off";
      },
    );
    this.#entries.push({ tab, transfer, ended: ended.finally(() => clearInterval(watch)) });
  }

  /**
   * The downloads of this tab and of its chat, after a wait for those that are under way.
   * @param {Tab} tab
   */
  async take(tab) {
    /** @param {Entry} entry */
    const isWanted = (entry) => [entry.tab, entry.tab.opener].includes(tab) || (tab.chat !== null && entry.tab.chat === tab.chat);
    await within(WAIT_MS, Promise.all(this.#entries.filter(isWanted).map((entry) => entry.ended)));
    const transfers = this.#entries.filter(isWanted).map((entry) => ({ ...entry.transfer }));
    this.#entries = this.#entries.filter(
      (entry) => !(isWanted(entry) && (entry.transfer.file || entry.transfer.failure)),
    );
    return transfers;
  }

  takeAll() {
    return this.#entries.splice(0).map((entry) => entry.transfer);
  }

  #unfinishedBytes() {
    const unfinished = fs.readdirSync(this.folder).filter((name) => name.endsWith(".crdownload"));
    const files = unfinished.map((name) => fs.statSync(path.join(this.folder, name), { throwIfNoEntry: false }));
    return files.reduce((sum, file) => sum + (file?.size ?? 0), 0);
  }
}

module.exports = { Downloads };
