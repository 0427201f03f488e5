// What the agent did, turn by turn, and taking its changes to files back.

import { call } from "../api.js";
import { address, badge, card, disclosure, empty, h, pageHeader, row, rows, tabs } from "../dom.js";
import { button, inform, loaded, perform, toast } from "../feedback.js";
import { count, dollars, plain, roughly, time } from "../format.js";
import { coalesced, listen } from "../live.js";
import { markdown } from "../markdown.js";

const PAGE_TURNS = 20;
const PAGE_CHANGES = 50;
const SHOWN_FILES = 50;
const SUMMARY_CHARS = 200;
const ASKERS = { owner: "You", schedule: "A schedule", background_task: "A background task" };
/** @type {Record<FileChange["kind"], "good" | "warn" | "bad">} */
const TONES = { created: "good", modified: "warn", deleted: "bad" };

/** @param {Visit} visit */
export function activityPage(visit) {
  const { agent, detail } = visit;
  // No chat has that key, since each has a colon.
  const isFiles = detail === "files";
  /** @type {[string, string, boolean][]} */
  const sections = [
    ["Turns", address(agent, "activity"), !detail],
    ["Files", address(agent, "activity", "files"), isFiles],
  ];
  if (detail && !isFiles) sections.push([`Only ${plain(detail)}`, location.hash, true]);
  return [
    pageHeader("Activity", "Link keeps this record outside the sandbox, so the agent cannot change it."),
    tabs(sections),
    isFiles ? fileLog(agent) : turns(visit),
  ];
}

/** @param {Visit} visit */
function turns({ agent, detail, signal }) {
  /** @type {(before: number | null) => Promise<ActivityPage>} */
  const read = (before) => call("activity.list", { agent, chat: detail || null, last: PAGE_TURNS, before });
  const fresh = h(
    "div",
    "callout",
    h("div", "grow", "There is new activity."),
    button("Show", () => list.reload()),
  );
  let hasOlderPages = false;

  const list = loaded(async (reload) => {
    const page = await read(null);
    hasOlderPages = false;
    if (!page.entries.length)
      return empty(
        "Nothing yet",
        "Each turn appears here, with its tool calls, the files that it changed and what it cost.",
      );
    /** @type {(page: ActivityPage) => Child} */
    const shown = ({ entries, older, trimmed }) => {
      const more = button("Show earlier activity", async () => {
        const rest = h("div", "loaded", shown(await read(older)));
        hasOlderPages = true;
        more.replaceWith(rest);
      });
      return [
        entries.map((entry) => entryCard(agent, entry, reload)),
        older !== null && more,
        trimmed && h("p", "none", "Earlier activity has been dropped, to bound the record."),
      ];
    };
    return shown(page);
  });

  // What is being read does not move.
  const update = coalesced(
    async () => (hasOlderPages || list.querySelector("details[open], :focus") ? list.prepend(fresh) : list.reload()),
    () => 1000,
  );
  listen(({ turn }) => turn?.event.ended && update(), signal);
  return list;
}

/**
 * @param {string} agent
 * @param {ActivityEntry} entry
 * @param {() => Promise<void>} reload
 */
function entryCard(agent, { at, chat, turn, tools, files, hosts, secrets, cost, incomplete }, reload) {
  const maybe = (/** @type {boolean} */ ambiguous) => ambiguous && h("span", "muted", " (or another turn)");
  const changes = files.slice(0, SHOWN_FILES).map((file) => fileChange(agent, file, turn?.id ?? null, reload));
  /** @type {[string, Child[]][]} */
  const facts = [
    ["Tools", tools.map(toolCall)],
    [
      "Files",
      files.length > SHOWN_FILES
        ? [changes, h("div", "muted", `And ${count(files.length - SHOWN_FILES, "other")}.`)]
        : changes,
    ],
    [
      "Hosts",
      hosts.map((it) =>
        h(
          "div",
          "",
          plain(it.host),
          " ",
          badge(it.outcome, it.outcome === "reached" ? "" : "warn"),
          maybe(it.ambiguous),
        ),
      ),
    ],
    [
      "Secrets",
      secrets.map((it) => h("div", "", h("code", "", it.name), ` sent to ${plain(it.host)}`, maybe(it.ambiguous))),
    ],
  ];
  const shown = facts
    .filter(([, lines]) => lines.length)
    .map(([label, lines]) => [h("dt", "", label), h("dd", "", lines)]);
  const about = [
    turn && `Turn ${turn.id}`,
    turn && ASKERS[turn.asked_by],
    chat && h("a", { href: address(agent, "chat", chat) }, plain(chat)),
    turn?.harness,
    time(at),
    cost.calls > 0 && `${cost.estimated ? "~" : ""}${dollars(cost.usd)}, ${roughly(cost.tokens)} tokens`,
  ];
  const state =
    turn && turn.state !== "answered" && badge(turn.state.replace("_", " "), turn.state === "failed" ? "bad" : "warn");
  const undo =
    turn &&
    files.length > 0 &&
    button("Undo", () => apply("activity.undo", { agent, turn: turn.id }, reload), {
      ariaLabel: `Undo turn ${turn.id}`,
    });
  const element = card(
    turn ? plain(turn.message || "A message with no text") : h("em", "", "Outside any turn"),
    [state, undo],
    h(
      "p",
      "muted detail",
      about.filter(Boolean).map((part, place) => [place > 0 && " · ", part]),
    ),
    shown.length > 0 && h("dl", "facts", shown),
    incomplete && h("p", "detail", "More happened than one entry holds."),
  );
  element.classList.add("entry");
  return element;
}

/** @param {ToolCall} call */
export function toolCall({ name, arguments: given, outcome, result }) {
  const summary = [
    h("strong", "", plain(name)),
    " ",
    outcome === "failed" && [badge("failed", "bad"), " "],
    plain(given.slice(0, SUMMARY_CHARS)),
  ];
  const texts = [given, result ?? "The model was given no result."];
  return disclosure("tool-call", summary, () => texts.map((text) => h("pre", "", plain(text))));
}

/** @param {string} text lines that begin with + or - where they were added or removed */
export function diff(text) {
  const lines = plain(text.trimEnd()).split("\n");
  return h(
    "pre",
    { className: "diff", tabIndex: 0 },
    lines.map((line) => h("div", line.startsWith("+") ? "good" : line.startsWith("-") ? "bad" : "muted", line)),
  );
}

/** @param {FileChange} change */
function fileLabel({ path, kind, is_folder, not_kept, is_shared }) {
  const name = plain(path).replaceAll("\n", "\\n") + (is_folder ? "/" : "");
  return [
    badge(kind, TONES[kind]),
    " ",
    name,
    " ",
    not_kept && badge(`no copy: ${not_kept.replace("_", " ")}`, "warn"),
    is_shared && h("span", "muted", " (or another turn)"),
  ];
}

/**
 * @param {string} agent
 * @param {FileChange} change
 * @param {number | null} turn
 * @param {() => Promise<void>} reload
 */
function restorer(agent, { path, kind, not_kept }, turn, reload) {
  const restore = () => apply("activity.restore", { agent, path, turn }, reload);
  return (
    kind !== "created" &&
    !not_kept &&
    button("Restore", restore, {
      ariaLabel: `Restore ${plain(path)}`,
      title: "Bring it back as it was before this change",
    })
  );
}

/**
 * @param {string} agent
 * @param {FileChange} change
 * @param {number | null} turn
 * @param {() => Promise<void>} reload
 */
function fileChange(agent, change, turn, reload) {
  if (turn === null) return h("div", "", fileLabel(change));
  const read = async () => {
    /** @type {{ unified?: string, is_cut?: boolean, reason?: string }} */
    const { unified, is_cut, reason } = await call("activity.diff", { agent, turn, path: change.path });
    return unified === undefined
      ? h("p", "detail", `There is no diff: ${reason}.`)
      : diff(is_cut ? `${unified}\n…` : unified);
  };
  return disclosure("change", fileLabel(change), () => [
    loaded(read),
    h("div", "actions", restorer(agent, change, turn, reload)),
  ]);
}

/**
 * @param {string} operation
 * @param {object} values
 * @param {() => Promise<void>} reload
 */
async function apply(operation, values, reload) {
  /** @type {{ steps: Step[], is_whole: boolean }} */
  const { steps, is_whole } = await perform(operation, values);
  if (is_whole) toast(markdown(steps));
  else inform("Not all of it was taken back", markdown(steps));
  await reload();
}

/** @param {string} agent */
function fileLog(agent) {
  const search = h("input", {
    type: "search",
    placeholder: "A path, as in notes/todo.md",
    ariaLabel: "Show only this file or folder",
  });
  let last = PAGE_CHANGES;
  const list = loaded(async (reload) => {
    /** @type {{ changes: (FileChange & { at: string, turns: number[], is_undo: boolean })[], not_kept: { path: string, reason: string }[] }} */
    const { changes, not_kept } = await call("activity.file_log", { agent, path: search.value.trim(), last });
    const restorable = new Set();
    const lines = changes.map((change) => {
      const { at, turns, is_undo, path } = change;
      const cause = turns.length ? `${is_undo ? "Undo, turn" : "Turn"} ${turns.join(" or ")}` : "Outside any turn";
      // Without a turn to name, only a file's last change can be taken back.
      const isLast = !restorable.has(path) && restorable.add(path);
      return row(
        fileLabel(change),
        [cause, " · ", time(at)],
        (turns.length > 0 || isLast) && restorer(agent, change, turns[0] ?? null, reload),
      );
    });
    const more = () => {
      last += PAGE_CHANGES;
      return reload();
    };
    const unkept = not_kept.map(({ path, reason }) =>
      h("div", "detail", `${plain(path)}: ${reason.replace("_", " ")}`),
    );
    return [
      rows(lines, search.value.trim() ? "Link has seen no change at that path." : "No file in Home has changed yet."),
      changes.length >= last && button("Show earlier changes", more),
      unkept.length > 0 && h("details", "", h("summary", "", "What Link keeps no copy of"), unkept),
    ];
  });
  search.oninput = coalesced(list.reload, () => 300);
  return card("Changes in Home", search, list);
}
