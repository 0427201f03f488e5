// Forms. The server judges every value; a refusal is shown beside its field, and nothing typed is lost.

import { call } from "./api.js";
import { fill, h, newId } from "./dom.js";
import { dialog, explain, failureOf, Progress, problem } from "./feedback.js";
import { prose } from "./format.js";

/**
 * @typedef {object} FieldOptions
 * @property {string} [value]
 * @property {string} [placeholder]
 * @property {string} [help]
 * @property {"password" | "checkbox"} [type]
 * @property {number} [rows] for several lines
 * @property {[value: string, label: string][]} [choices] to choose from
 * @property {string[]} [suggestions]
 */

/**
 * @template T
 * @typedef {object} FormOptions
 * @property {string} operation
 * @property {object | (() => object)} given the values that have no field
 * @property {Field[]} fields
 * @property {string} submit
 * @property {(result: T) => unknown} done
 * @property {Child} [beside] more buttons
 * @property {string} [className]
 */

export class Field {
  #error = h("div", { className: "field-error", id: newId(), role: "alert" });

  /**
   * @param {string} name
   * @param {string} label
   * @param {FieldOptions} [options]
   */
  constructor(name, label, options = {}) {
    const { value, help = "", type, suggestions } = options;
    this.name = name;
    this.input = control(options);
    this.input.id = newId();
    if (value !== undefined) this.input.value = value;
    this.help = h("div", { className: "help", id: newId() }, help && prose(help));
    this.input.setAttribute("aria-describedby", `${this.#error.id} ${this.help.id}`);
    this.input.addEventListener("input", () => this.show(null));

    const list =
      suggestions &&
      h(
        "datalist",
        { id: newId() },
        suggestions.map((it) => new Option(it)),
      );
    if (list) this.input.setAttribute("list", list.id);
    const parts = [h("label", { htmlFor: this.input.id }, label), this.input];
    const isCheckbox = type === "checkbox";
    this.element = h(
      "div",
      isCheckbox ? "field check" : "field",
      isCheckbox ? parts.reverse() : parts,
      list,
      this.#error,
      this.help,
    );
  }

  get value() {
    return this.input instanceof HTMLInputElement && this.input.type === "checkbox"
      ? this.input.checked
      : this.input.value;
  }

  /** @param {Failure | null} failure */
  show(failure) {
    fill(this.#error, failure && explain(failure));
    this.input.ariaInvalid = failure ? "true" : null;
    if (failure) this.input.focus();
  }
}

/** @param {FieldOptions} options */
function control({ placeholder = "", type, rows, choices }) {
  if (choices)
    return h(
      "select",
      {},
      choices.map(([value, label]) => new Option(label, value)),
    );
  if (rows) return h("textarea", { rows, placeholder });
  return h("input", {
    type: type ?? "text",
    placeholder,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
  });
}

/**
 * @template T
 * @param {FormOptions<T>} options
 */
export function form({ operation, given, fields, submit, done, beside, className = "" }) {
  const [listener, general, button] = [new Progress(), h("div", "general"), h("button", "primary", submit)];
  const element = h(
    "form",
    className,
    fields.map((it) => it.element),
    h("div", "actions end", beside, button),
    general,
    listener.element,
  );
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(general);
    for (const field of fields) field.show(null);
    const typed = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    // Else `done` could overwrite what is typed while the operation runs.
    for (const field of fields) field.input.toggleAttribute("readonly", true);
    try {
      await done(await call(operation, { ...(given instanceof Function ? given() : given), ...typed }, { listener }));
    } catch (error) {
      const failure = failureOf(error);
      const field = fields.find((it) => it.name === failure.field);
      if (field && failure.code !== "cancelled") field.show(failure);
      else fill(general, problem(failure));
    } finally {
      for (const field of fields) field.input.removeAttribute("readonly");
      button.ariaBusy = null;
      listener.end();
    }
  };
  return element;
}

/**
 * A form in a dialog, which closes once its operation has succeeded.
 * @template T
 * @param {string} title
 * @param {FormOptions<T>} options
 */
export function formDialog(title, options) {
  const beside = h("button", { type: "button", onclick: () => shown.close() }, "Cancel");
  /** @param {T} result */
  const done = (result) => {
    shown.close();
    return options.done(result);
  };
  const shown = dialog(title, form({ ...options, beside, done }));
}
