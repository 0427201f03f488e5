// Drives Chromium for Link, which calls it with JSON-RPC on stdin and stdout, one message to a line.
"use strict";

const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const readline = require("node:readline");
const { chromium } = require("playwright-core");

const { Cookies } = require("./cookies.cjs");
const { input, picture } = require("./owner.cjs");
const { step } = require("./steps.cjs");
const { Tabs } = require("./tabs.cjs");

/**
 * @typedef {object} Options
 * @property {string[]} executables The browsers to try, the best first.
 * @property {string} profile
 * @property {string} transfers The folder through which files pass to and from Link.
 * @property {number} maxFileBytes
 */

const VIEWPORT = { width: 1280, height: 800 };

/** @type {{ tabs: Tabs, cookies: Cookies } | undefined} */
let browser;

/** @type {Record<string, (params: any) => Promise<unknown>>} */
const methods = {
  start,
  step: (params) => savingCookies(step(running().tabs, params)),
  input: (params) => savingCookies(input(running().tabs, params)),
  picture: () => picture(running().tabs),
  stop,
};

function running() {
  if (!browser) throw new Error("the browser has not started");
  return browser;
}

/** @param {Options} options */
async function start(options) {
  const context = await launch(options);
  context.on("close", onCrash);
  const cookies = await Cookies.restore(context, path.join(options.profile, "link-cookies.json"));
  browser = { tabs: new Tabs(context, options), cookies };
}

/** Link starts another driver at the next step. */
function onCrash() {
  process.exit(1);
}

/** Returns the downloads that no step has reported. */
async function stop() {
  const { tabs, cookies } = running();
  await cookies.save();
  tabs.context.off("close", onCrash);
  await tabs.context.close();
  return tabs.downloads.takeAll();
}

/** @param {Options} options */
async function launch({ executables, profile, transfers }) {
  const proxy = new URL(process.env.HTTPS_PROXY ?? "");
  const failures = [];
  for (const executablePath of executables) {
    // A killed Chromium leaves this behind. Link's own lock already keeps a second one out.
    fs.rmSync(path.join(profile, "SingletonLock"), { force: true });
    try {
      return await chromium.launchPersistentContext(profile, {
        executablePath,
        args: [
          // Otherwise a full Chromium tells Google of each form.
          "--autofill-server-url=none",
          "--disable-gpu",
          "--disable-quic",
          // So that a kill loses no login that a site keeps in its local storage.
          "--enable-aggressive-domstorage-flushing",
          `--disk-cache-dir=${path.join(transfers, "cache")}`,
          `--disk-cache-size=${64 << 20}`,
        ],
        // Chromium's own sandbox cannot start inside Link's.
        chromiumSandbox: false,
        downloadsPath: transfers,
        // A full Chromium makes a socket there, whose path may have only 108 bytes.
        env: { ...process.env, TMPDIR: os.tmpdir().replace(`${process.cwd()}/`, "") },
        proxy: { server: proxy.origin, username: proxy.username, password: proxy.password },
        timeout: 30_000,
        viewport: VIEWPORT,
      });
    } catch (error) {
      const lines = String(error).match(/(?<=\[err\] ).*/g);
      const said = lines?.find((line) => line.includes("FATAL")) ?? lines?.findLast((line) => /error/i.test(line));
      failures.push(`${executablePath}: ${said ?? firstLine(error)}`);
    }
  }
  throw new Error(failures.join("; "));
}

/**
 * @template T
 * @param {Promise<T>} work
 */
async function savingCookies(work) {
  try {
    return await work;
  } finally {
    await running().cookies.save();
  }
}

/**
 * The rest of Playwright's message is a log, which may quote what was typed.
 * @param {unknown} error
 */
function firstLine(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.split("\n")[0].replace(/^\w+\.\w+: (Error: )?/, "");
}

readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) return;
    const answer = await methods[method](params).then(
      (result) => ({ result: result ?? null }),
      (error) => ({ error: { code: -32603, message: firstLine(error) } }),
    );
    const wellFormed = JSON.stringify({ jsonrpc: "2.0", id, ...answer }, (_, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    process.stdout.write(`${wellFormed}\n`);
  })
  .on("close", () => process.exit());

// A page that closes at the wrong moment must not end the other chats' tabs.
process.on("unhandledRejection", (error) => console.error(firstLine(error)));
