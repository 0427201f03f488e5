// The elements for Markdown that the server has parsed.

import { h } from "./dom.js";

/**
 * @param {Step[]} steps
 * @param {(text: string) => string} [shown] changes each text
 */
export function markdown(steps, shown = (text) => text) {
  const root = h("div", "markdown");
  /** @type {HTMLElement} */
  let parent = root;
  for (const step of steps) {
    if (step === "close") {
      nameHost(parent);
      parent = parent.parentElement ?? root;
    } else if (step.text !== undefined) parent.append(shown(step.text));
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
    // Isolated, so that no character of the agent's can turn it round.
    element.after(" ", h("bdi", { className: "muted", dir: "ltr" }, `(${element.host})`));
  }
}
