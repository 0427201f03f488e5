// Telling the user what is going on: dialogs, notices, errors and waiting.

import { call, Refusal } from "./api.js";
import { fill, h, newId } from "./dom.js";
import { prose, sentence } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const toasts = h("div", { className: "toasts", role: "status" });

/**
 * A notice in the corner. One that is not good news stays until it is dismissed.
 * @param {Child} content
 * @param {"" | "warn" | "bad"} [tone]
 */
export function toast(content, tone = "") {
  const dismiss = h(
    "button",
    { className: "quiet", ariaLabel: "Dismiss", onclick: () => notice.remove() },
    icon("close"),
  );
  const notice = h("div", `toast ${tone}`, h("div", "grow", content), dismiss);
  document.body.append(toasts);
  toasts.append(notice);
  if (!tone) setTimeout(() => notice.remove(), TOAST_MS);
}

/**
 * @param {unknown} error
 * @returns {Failure}
 */
export function failureOf(error) {
  return error instanceof Refusal ? error : { message: String(error) };
}

/** @param {Failure} failure */
export function explain({ message, hint }) {
  return [h("div", "", sentence(message)), hint && h("div", "hint", sentence(hint))];
}

/**
 * @param {Failure} failure
 * @param {Child[]} actions
 */
export function problem(failure, ...actions) {
  return h("div", { className: "callout bad", role: "alert" }, h("div", "grow", explain(failure)), actions);
}

/**
 * Opens a modal dialog, which leaves the page when it closes.
 * @param {Child} title
 * @param {Child[]} body
 */
export function dialog(title, ...body) {
  const heading = h("h2", { id: newId() }, title);
  const element = h("dialog", {}, heading, body);
  element.setAttribute("aria-labelledby", heading.id);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * @param {Child} title
 * @param {Child[]} body
 */
export function inform(title, ...body) {
  const close = h("button", { className: "primary", autofocus: true, onclick: () => shown.close() }, "Close");
  const shown = dialog(title, body, h("div", "actions end", close));
}

/**
 * Returns the answer, or null for a no.
 * @param {Omit<Question, "id">} question
 * @param {Child} background what the user needs to know to answer
 * @param {string} [yes]
 * @returns {Promise<string | null>}
 */
export function ask({ kind, text, choices }, background, yes = kind === "confirm" ? "Yes" : "Continue") {
  const input =
    kind === "choose"
      ? h(
          "select",
          { ariaLabel: text },
          choices.map((choice) => new Option(choice, choice)),
        )
      : h("input", { ariaLabel: text, type: kind === "secret" ? "password" : "text", autocomplete: "off" });
  return new Promise((resolve) => {
    const cancel = h("button", { type: "button", onclick: () => shown.close() }, "Cancel");
    const buttons = h("div", "actions end", cancel, h("button", "primary", yes));
    const form = h(
      "form",
      { method: "dialog", onsubmit: () => resolve(input.value) },
      background,
      kind !== "confirm" && input,
      buttons,
    );
    const shown = dialog(sentence(text), form);
    shown.addEventListener("close", () => resolve(null));
    (kind === "confirm" ? cancel : input).focus();
  });
}

/**
 * @param {string} text
 * @param {string} consequence
 * @param {string} yes
 */
export async function confirm(text, consequence, yes) {
  return (await ask({ kind: "confirm", text, choices: [] }, h("p", "muted", consequence), yes)) !== null;
}

/** @param {string} picture lines in which `#` is dark */
function qrCode(picture) {
  const lines = picture.split("\n");
  const canvas = h("canvas", {
    className: "qr",
    width: lines.length,
    height: lines.length,
    role: "img",
    ariaLabel: "QR code",
  });
  const pen = canvas.getContext("2d");
  for (const [y, line] of lines.entries()) {
    for (const [x, cell] of [...line].entries()) if (cell === "#") pen?.fillRect(x, y, 1, 1);
  }
  return canvas;
}

/**
 * Shows one operation's steps and notes while it runs.
 * @implements {Listener}
 */
export class Progress {
  #step = h("div", "step");
  #notes = h("div", "notes");
  /** @type {string[]} */
  #warnings = [];
  #words = "";
  element = h("div", { className: "progress", role: "status" }, this.#notes, this.#step);

  /** @param {Remark} remark */
  remark({ note, warning, step, received, qr_code }) {
    if (note) this.#notes.append(h("div", "note", prose(note)));
    if (qr_code) this.#notes.append(qrCode(qr_code));
    if (warning) this.#warnings.push(warning);
    if (step) this.#words = step;
    if (step || received)
      fill(this.#step, sentence(this.#words), received ? `, ${Math.round(received / 1e6)} MB` : "…");
  }

  /**
   * What was said before a question is what it is about.
   * @param {Question} question
   */
  ask(question) {
    const warnings = this.#warnings
      .splice(0)
      .map((warning) => h("div", "callout warn", h("div", "", sentence(warning))));
    return ask(question, h("div", "notes", [...this.#notes.childNodes], warnings));
  }

  /** Keeps in sight whatever has not been read yet. */
  end() {
    const notes = [...this.#notes.querySelectorAll(".note")];
    if (notes.length) toast(notes);
    for (const warning of this.#warnings.splice(0)) toast(sentence(warning), "warn");
    fill(this.#notes);
    fill(this.#step);
  }
}

/**
 * Carries out an operation that no form began, with its progress in the corner.
 * @template T
 * @param {string} name
 * @param {object} values
 * @returns {Promise<T>}
 */
export async function perform(name, values) {
  const listener = new Progress();
  const notice = h("div", "toast", listener.element);
  document.body.append(toasts);
  toasts.append(notice);
  try {
    return await call(name, values, { listener });
  } finally {
    notice.remove();
    listener.end();
  }
}

/**
 * A button that is busy while its action runs, and tells of a failure.
 * @param {Child} label
 * @param {() => unknown} action
 * @param {string | Partial<Omit<HTMLButtonElement, "style">>} [properties]
 */
export function button(label, action, properties) {
  const element = h("button", properties, label);
  element.type = "button";
  element.onclick = async () => {
    // Not `disabled`, which would take the keyboard's focus away.
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      const failure = failureOf(error);
      if (failure.code !== "cancelled") toast(explain(failure), "bad");
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

/**
 * A part of a page that shows what `render` returns, or why it failed. `reload` runs it again.
 * @param {(reload: () => Promise<void>) => Promise<Child>} render
 */
export function loaded(render) {
  const element = h("div", { className: "loaded", tabIndex: -1 }, h("p", "none step", "Loading…"));
  let latest = 0;
  async function reload() {
    latest += 1;
    const own = latest;
    const content = await render(reload).catch((error) => problem(failureOf(error), button("Try again", reload)));
    if (own !== latest) return;
    const hadFocus = element.contains(document.activeElement);
    fill(element, content);
    if (hadFocus) element.focus({ preventScroll: true });
  }
  reload();
  return Object.assign(element, { reload });
}
