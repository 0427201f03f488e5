// The files that a run named with `MEDIA:`, which OpenClaw takes out of its text.

import { copyFile, mkdir, mkdtemp } from "node:fs/promises";
import { basename, join, resolve } from "node:path";

const FILES = process.env.LNK_FILES ?? "";

/**
 * The lines that have Link send them.
 * @param {Iterable<string>} media
 */
export async function attach(media) {
  const lines = [...media].map(async (it) => `MEDIA:${await sendable(it)}`);
  return (await Promise.all(lines)).join("\n");
}

/**
 * Link sends files only from the agent's Home, so one from elsewhere is copied there.
 * @param {string} named
 */
async function sendable(named) {
  if (/^https?:/.test(named)) return named;
  const path = resolve(FILES, named.replace(/^file:\/\//, "").replace(/^~/, process.env.HOME ?? "~"));
  if (path.startsWith(`${FILES}/`)) return path;
  try {
    const outbox = join(FILES, "Outbox");
    await mkdir(outbox, { recursive: true });
    const copy = join(await mkdtemp(`${outbox}/`), basename(path));
    await copyFile(path, copy);
    return copy;
  } catch {
    // Link tells the chat that it cannot send this one.
    return path;
  }
}
