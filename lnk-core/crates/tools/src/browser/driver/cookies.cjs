// Keeps logins. Chromium drops session cookies when it ends, and writes the others only twice a minute.
"use strict";

const fs = require("node:fs");

/** @typedef {import("playwright-core").BrowserContext} BrowserContext */

/** Sites also renew their cookies between steps. */
const SAVE_EVERY_MS = 5000;

class Cookies {
  #saved = "";

  /**
   * @param {BrowserContext} context
   * @param {string} file
   */
  constructor(context, file) {
    this.context = context;
    this.file = file;
  }

  /**
   * @param {BrowserContext} context
   * @param {string} file
   */
  static async restore(context, file) {
    const saved = read(file);
    if (saved) {
      await context.clearCookies();
      // One cookie that this Chromium refuses must not cost the others.
      const oneByOne = () => Promise.allSettled(saved.map((cookie) => context.addCookies([cookie])));
      await context.addCookies(saved).catch(oneByOne);
    }
    const cookies = new Cookies(context, file);
    setInterval(() => cookies.save(), SAVE_EVERY_MS);
    return cookies;
  }

  async save() {
    try {
      const text = JSON.stringify(await this.context.cookies());
      if (text === this.#saved) return;
      fs.writeFileSync(`${this.file}.new`, text, { mode: 0o600 });
      fs.renameSync(`${this.file}.new`, this.file);
      this.#saved = text;
    } catch (error) {
      console.error(`cannot save the cookies: ${error}`);
    }
  }
}

/**
 * Without a whole file, Chromium's own copy is the best there is.
 * @param {string} file
 * @returns {import("playwright-core").Cookie[] | undefined}
 */
function read(file) {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

module.exports = { Cookies };
