// The elements for Markdown that the server has parsed.

import { h } from "./dom.js";

/** @param {Step[]} steps */
export function markdown(steps) {
  const root = h("div", "markdown");
  /** @type {HTMLElement} */
  let parent = root;
  for (const step of steps) {
    if (step === "close") {
      nameHost(parent);
      parent = parent.parentElement ?? root;
    } else if (step.text !== undefined) parent.append(step.text);
    else parent = parent.appendChild(opened(step));
  }
  return root;
}

/** @param {Exclude<Step, "close">} step */
function opened({ open, list, link }) {
  if (link) return h("a", { href: link, title: link, target: "_blank", rel: "noopener noreferrer" });
  return open ? h(open) : h("ol", { start: list });
}

/**
 * A link's words are the agent's, so where it leads is always in sight.
 * @param {HTMLElement} element
 */
function nameHost(element) {
  if (element instanceof HTMLAnchorElement && element.host && !element.textContent?.startsWith(`${element.origin}/`)) {
    element.after(h("span", "muted", ` (${element.host})`));
  }
}
