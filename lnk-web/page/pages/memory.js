// What the agent remembers, how that changed, and who it is.

import { call } from "../api.js";
import { address, badge, card, fill, h, pageHeader, row, rows, tabs } from "../dom.js";
import { button, loaded, perform, toast } from "../feedback.js";
import { count, plain, sentence, time } from "../format.js";
import { Field, form, formDialog } from "../forms.js";
import { coalesced } from "../live.js";
import { diff } from "./activity.js";

const CHANGES_STEP = 20;
/** @type {[string, string, (agent: string) => Child][]} */
const SECTIONS = [
  ["", "Entries", entries],
  ["history", "History", history],
  ["persona", "Persona and instructions", persona],
];
/** @type {Record<string, string>} */
const PURPOSES = {
  "Persona.md": "Who the agent is, and how it talks.",
  "Owner.md": "What it should know about you.",
  "Instructions.md": "What it should always do, or never.",
};

/** @param {Visit} visit */
export function memoryPage({ agent, detail }) {
  const [current, , render] = SECTIONS.find(([name]) => name === detail) ?? SECTIONS[0];
  return [
    pageHeader("Memory", "It belongs to the agent, and goes with it to every harness."),
    tabs(SECTIONS.map(([name, label]) => [label, address(agent, "memory", name), name === current])),
    render(agent),
  ];
}

/** @param {string} agent */
function entries(agent) {
  const search = h("input", { type: "search", placeholder: "Search", ariaLabel: "Search the memory" });
  /** @type {(skip: number) => Promise<{ entries: MemoryEntry[], total: number, withheld: number }>} */
  const read = (skip) => call("memory.list", { agent, search: search.value, skip });

  const list = loaded(async (reload) => {
    const { entries, total, withheld } = await read(0);
    const lines = rows(
      entries.map((it) => entryRow(agent, it, reload)),
      search.value.trim()
        ? "No entry has all of those words."
        : "Nothing yet. Add a note, or tell the agent what to remember.",
    );
    const more = button("Show more", async () => {
      lines.append(...(await read(lines.children.length)).entries.map((it) => entryRow(agent, it, reload)));
      more.hidden = lines.children.length >= total;
    });
    more.hidden = entries.length >= total;
    const review = button("Review", () => perform("memory.review", { agent }).then(reload));
    const why = `${count(withheld, "entry is", "entries are")} withheld from the model until you have read what was written.`;
    return [
      withheld > 0 && h("div", "callout warn", h("div", "grow", why), review),
      lines,
      total > 0 && h("footer", "", h("span", "muted", count(total, "entry", "entries")), more),
    ];
  });
  search.oninput = coalesced(list.reload, () => 150);

  const note = new Field("text", "Add a note", { placeholder: "My dog is called Rex" });
  /** @param {{ added: boolean }} result */
  const done = ({ added }) => {
    toast(added ? "Noted." : "That is already noted.");
    note.input.value = "";
    return list.reload();
  };
  const adding = form({
    operation: "memory.add",
    given: { agent },
    fields: [note],
    submit: "Add",
    done,
    className: "inline",
  });
  return [h("section", "card", adding), card("Entries", search, list)];
}

/**
 * @param {string} agent
 * @param {MemoryEntry} entry
 * @param {() => Promise<void>} reload
 */
function entryRow(agent, { entry, text, file, withheld }, reload) {
  const edit = () => {
    const fields = [new Field("text", "The entry", { value: text, rows: 4 })];
    formDialog("Edit an entry", {
      operation: "memory.edit",
      given: { agent, entry },
      fields,
      submit: "Save",
      done: reload,
    });
  };
  const forget = async () => {
    /** @type {{ change: number }} */
    const { change } = await perform("memory.edit", { agent, entry, text: "" });
    toast(["Forgotten. ", button("Undo", () => perform("memory.undo", { agent, id: change }).then(reload), "link")]);
    await reload();
  };
  return row(
    h("span", "text", plain(text)),
    [plain(file), " ", withheld && badge("withheld", "warn")],
    button("Edit", edit, "quiet"),
    button("Forget", forget, "quiet"),
  );
}

/** @param {string} agent */
function history(agent) {
  let last = CHANGES_STEP;
  return loaded(async (reload) => {
    /** @type {{ id: number, at: string, cause: string, text: string }[]} */
    const changes = await call("memory.log", { agent, last });
    /** @type {(operation: string, id: number) => () => Promise<void>} */
    const act = (operation, id) => async () => {
      toast(
        (await perform(operation, { agent, id })) === null
          ? "That changes nothing."
          : "Done. It is the newest change below.",
      );
      await reload();
    };
    const cards = changes.map(({ id, at, cause, text }, place) =>
      card(
        [sentence(cause), " ", h("span", "aside", `#${id} · `, time(at))],
        [
          text && button("Undo", act("memory.undo", id), "quiet"),
          place > 0 && button("Restore to here", act("memory.restore", id), "quiet"),
        ],
        text && diff(text.replace(/^ {2,4}/gm, "")),
      ),
    );
    const more = () => {
      last += CHANGES_STEP;
      return reload();
    };
    return [
      cards.length ? cards : h("p", "none", "Nothing has changed yet."),
      changes.length >= last && button("Show earlier changes", more),
    ];
  });
}

/**
 * What has been typed and not saved, while other pages are looked at.
 * @type {Map<string, { saved: string, text: string }>}
 */
const unsaved = new Map();

/** @param {string} agent */
function persona(agent) {
  return loaded(async () => {
    /** @type {PersonaFile[]} */
    const files = await call("memory.documents", { agent });
    return files.map((file) => personaCard(agent, file));
  });
}

/**
 * @param {string} agent
 * @param {PersonaFile} file
 */
function personaCard(agent, file) {
  const [{ name, example }, mark] = [file, h("span")];
  const key = `${agent} ${name}`;
  let { saved, text } = unsaved.get(key) ?? file;
  const field = new Field("text", PURPOSES[name] ?? "What one harness has in place of the usual file.", {
    value: text,
    rows: 5,
    placeholder: example ?? "",
  });
  const showMark = () => fill(mark, unsaved.has(key) && badge("not saved", "warn"));
  field.input.addEventListener("input", () => {
    unsaved.set(key, { saved, text: field.input.value });
    showMark();
  });
  /** @param {PersonaFile} now */
  const done = (now) => {
    const isMerged = now.text.trim() !== field.input.value.trim();
    [saved, field.input.value] = [now.saved, now.text];
    unsaved.delete(key);
    showMark();
    if (isMerged) toast(`${name} had changed since you opened it, so it now has both changes. Read it again.`, "warn");
    else toast(`${name} is saved.`);
  };
  showMark();
  return card(
    name,
    mark,
    form({
      operation: "memory.save_document",
      given: () => ({ agent, name, saved }),
      fields: [field],
      submit: "Save",
      done,
    }),
  );
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
