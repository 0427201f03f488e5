// Building elements. Nothing here parses markup, so text always stays text.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Partial<Omit<HTMLElementTagNameMap[K], "style">>} [properties] or just its class
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  if (properties) Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, children);
  return element;
}

/**
 * Replaces what an element holds.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const all = document.createDocumentFragment();
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child instanceof Node) all.append(child);
    else if (child || child === 0) all.append(String(child));
  };
  add(children);
  element.replaceChildren(all);
}

let lastId = 0;

export function newId() {
  lastId += 1;
  return `element-${lastId}`;
}

/**
 * @param {string} title
 * @param {string} summary
 * @param {Child[]} actions
 */
export function pageHeader(title, summary, ...actions) {
  const words = h("div", "", h("h1", { tabIndex: -1 }, title), h("p", "muted", summary));
  return h("header", "page-header", words, h("div", "actions", actions));
}

/**
 * @param {Child} title
 * @param {Child} actions
 * @param {Child[]} body
 */
export function card(title, actions, ...body) {
  return h("section", "card", h("header", "", h("h2", "", title), h("div", "actions", actions)), body);
}

/**
 * One line of a list.
 * @param {Child} title
 * @param {Child} detail
 * @param {Child[]} actions
 */
export function row(title, detail, ...actions) {
  const words = h("div", "grow", h("div", "title", title), detail && h("div", "detail", detail));
  return h("li", "", words, h("div", "actions", actions));
}

/**
 * @param {Node[]} lines
 * @param {string} none what to say if there are no lines
 */
export function rows(lines, none) {
  return lines.length ? h("ul", "rows", lines) : h("p", "none", none);
}

/**
 * @param {string} text
 * @param {"" | "good" | "warn" | "bad"} [tone]
 */
export function badge(text, tone = "") {
  return h("span", `badge ${tone}`, text);
}

/**
 * @param {string} title
 * @param {string} advice
 * @param {Child[]} actions
 */
export function empty(title, advice, ...actions) {
  return h("div", "empty", h("h2", "", title), h("p", "muted", advice), actions);
}

/**
 * A bar that is filled to `share`, from 0 to 1. The figure must also stand beside it.
 * @param {number} share
 * @param {string} [tone]
 */
export function meter(share, tone = "") {
  const filled = h("div", tone);
  filled.style.width = `${Math.min(share || 0, 1) * 100}%`;
  return h("div", { className: "meter", ariaHidden: "true" }, filled);
}

/**
 * A summary that opens. What it holds is built only then.
 * @param {string} className
 * @param {Child} summary
 * @param {() => Child} body
 */
export function disclosure(className, summary, body) {
  const heading = h("summary", "", summary);
  const element = h("details", className, heading);
  element.addEventListener("toggle", () => element.append(...h("div", "", body()).childNodes), { once: true });
  return element;
}

/**
 * Links to the parts of a page.
 * @param {[label: string, address: string, isCurrent: boolean][]} all
 */
export function tabs(all) {
  const links = all.map(([label, href, isCurrent]) => h("a", { href, ariaCurrent: isCurrent ? "page" : null }, label));
  return h("nav", { className: "tabs", ariaLabel: "Sections" }, links);
}

/** @param {string[]} parts an agent, a page and its detail */
export function address(...parts) {
  return `#/${parts.filter(Boolean).map(encodeURIComponent).join("/")}`;
}
