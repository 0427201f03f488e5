// A page's accessibility tree as compact text, with a reference for each control.
"use strict";

/**
 * A node of Playwright's `ariaSnapshotJSON`.
 * @typedef {object} Node
 * @property {string} role
 * @property {string} [name]
 * @property {string} [text]
 * @property {(Node | string)[]} [children]
 * @property {string} [ref]
 * @property {string} [cursor]
 * @property {string} [url]
 * @property {string} [baseURI]
 * @property {string} [placeholder]
 * @property {number} [level]
 * @property {boolean} [selected]
 *
 * @typedef {object} Style
 * @property {(ref: string) => string} label Turns Playwright's reference into the one that is shown.
 * @property {string} [base] The address of the page, if the addresses of links are to be shown.
 */

const FIELDS = new Set(["combobox", "searchbox", "slider", "spinbutton", "textbox"]);
const CONTROLS = new Set([
  ...FIELDS,
  ...["button", "checkbox", "link", "listbox", "menuitem", "menuitemcheckbox", "menuitemradio"],
  ...["option", "radio", "switch", "tab", "treeitem"],
]);
const INLINE = new Set(["code", "deletion", "emphasis", "insertion", "mark", "strong", "text", "time"]);
const CELLS = new Set(["cell", "columnheader", "gridcell", "rowheader"]);
const ANNOUNCED = new Set(["alert", "alertdialog", "dialog"]);
const STATES = ["checked", "disabled", "expanded", "invalid", "pressed", "required", "selected"];
const MAX_OPTIONS = 30;

/**
 * @param {(Node | string)[]} nodes
 * @param {Style} style
 */
function render(nodes, style) {
  const lines = all(nodes, style).split("\n");
  const tidy = lines.map((line) => line.replace(/\s+/g, " ").trim());
  return tidy.filter((line) => line !== "" && line !== "-").join("\n");
}

/**
 * @param {(Node | string)[]} nodes
 * @param {Style} style
 * @returns {string}
 */
function all(nodes, style) {
  return nodes.map((node) => (typeof node === "string" ? node : one(node, style))).join(" ");
}

/**
 * @param {Node} node
 * @param {Style} style
 */
function one(node, style) {
  const { role, name = "" } = node;
  // A named `generic` is a `<summary>`, or something else that a script may listen to.
  if (CONTROLS.has(role) || node.cursor === "pointer" || (role === "generic" && name)) {
    return control(node, style);
  }
  if (role === "img") return name && `image ${JSON.stringify(name)}`;
  const inner = content(node, style.base && node.baseURI ? { ...style, base: node.baseURI } : style);
  const text = inner || name;
  if (INLINE.has(role)) return text;
  if (CELLS.has(role)) return `${text.trim().includes("\n") ? text : text.trim()} |`;
  if (role === "heading") return `\n${"#".repeat(Math.min(node.level ?? 2, 6))} ${text.trim()}\n`;
  if (role === "listitem") return `\n- ${text.trim()}\n`;
  if (ANNOUNCED.has(role) && text) return `\n${role}: ${inner && name} ${text}\n`;
  // The question that a group of choices answers.
  if (role.endsWith("group") && !inner.includes(name)) return `\n${name}\n${inner}\n`;
  return `\n${text}\n`;
}

/**
 * @param {Node} node
 * @param {Style} style
 */
function content(node, style) {
  return node.text ?? all(node.children ?? [], style);
}

/**
 * @param {Node} node
 * @param {Style} style
 */
function control(node, style) {
  const { role, ref, url } = node;
  const name = node.name ?? node.placeholder;
  const options = (node.children ?? []).flatMap(nativeOptions);
  const parts = [ref && `[${style.label(ref)}]`, role !== "generic" && role, name && JSON.stringify(name)];
  const states = STATES.filter((state) => Reflect.get(node, state));
  if (states.length > 0) parts.push(`(${states.join(", ")})`);
  if (options.length > 0) {
    parts.push(choices(options));
  } else if (FIELDS.has(role) && node.text) {
    parts.push(`= ${JSON.stringify(node.text)}`);
  } else {
    const inner = content(node, style).trim();
    if (!name?.includes(inner)) parts.push(inner);
  }
  if (style.base && url !== undefined) parts.push(`<${URL.parse(url, style.base) ?? url}>`);
  const text = parts.filter(Boolean).join(" ");
  return role === "link" || role === "button" ? text : `\n${text}\n`;
}

/**
 * The options of a `<select>`, which have no references: they are chosen by name.
 * @param {Node | string} node
 * @returns {Node[]}
 */
function nativeOptions(node) {
  if (typeof node === "string" || node.ref) return [];
  return node.role === "option" ? [node] : (node.children ?? []).flatMap(nativeOptions);
}

/** @param {Node[]} options */
function choices(options) {
  /** @param {Node[]} some */
  const names = (some) => some.map((option) => JSON.stringify(option.name ?? "")).join(", ");
  const more = options.length > MAX_OPTIONS ? ` and ${options.length - MAX_OPTIONS} more` : "";
  const chosen = names(options.filter((option) => option.selected)) || "none";
  return `= ${chosen} of ${names(options.slice(0, MAX_OPTIONS))}${more}`;
}

module.exports = { render };
