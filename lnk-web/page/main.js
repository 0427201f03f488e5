// Signing in, the frame around the pages, and which page an address means.

import { call, hasToken, Refusal, session, signIn } from "./api.js";
import { address, empty, fill, h } from "./dom.js";
import { dialog, explain, failureOf, problem } from "./feedback.js";
import { icon } from "./icons.js";
import { listen, live, watch } from "./live.js";
import { accessPage } from "./pages/access.js";
import { activityPage } from "./pages/activity.js";
import { agentsPage, stateBadge } from "./pages/agents.js";
import { chatPage } from "./pages/chat.js";
import { memoryPage } from "./pages/memory.js";
import { schedulesPage } from "./pages/schedules.js";
import { spendingPage } from "./pages/spending.js";

/** @type {[Parameters<typeof icon>[0], string, (visit: Visit) => Child][]} */
const PAGES = [
  ["chat", "Chat", chatPage],
  ["activity", "Activity", activityPage],
  ["memory", "Memory", memoryPage],
  ["spending", "Spending", spendingPage],
  ["schedules", "Schedules", schedulesPage],
  ["access", "Access", accessPage],
];

const [sidebar, main, state, waiting] = [
  h("aside", "sidebar"),
  h("main", { tabIndex: -1 }),
  h("div", "state"),
  h("span", "count"),
];
let [visit, lastAgent] = [new AbortController(), ""];

async function route() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [named = "", page = "", detail = ""] = location.hash.slice(2).split("/").map(decodeURIComponent);
  /** @type {string[]} */
  const agents = await call("agents.names", {});
  if (signal.aborted) return;

  const agent = [named, lastAgent, "main", ...agents].find((it) => agents.includes(it)) ?? "";
  const [, title, render] = PAGES.find(([name]) => name === page) ?? [null, "Agents", agentsPage];
  lastAgent = agent;
  watch(agent);
  document.title = [title, named, "Link"].filter(Boolean).join(" · ");
  const isFirst = !main.childNodes.length;
  fillSidebar(agents, agent, page);
  main.className = page === "chat" ? "wide" : "";
  const missing = () =>
    empty(`There is no agent named ${named}`, "It may have been deleted.", h("a", { href: "#/" }, "See your agents"));
  fill(main, named && named !== agent ? missing() : render({ agent, detail, signal }));
  main.scrollTo(0, 0);
  const start = main.querySelector("[autofocus]") ?? (isFirst ? null : main.querySelector("h1"));
  if (start instanceof HTMLElement && matchMedia("(pointer: fine)").matches) start.focus();
}

/**
 * @param {string[]} agents
 * @param {string} agent
 * @param {string} page
 */
function fillSidebar(agents, agent, page) {
  /** @type {(name: Parameters<typeof icon>[0], title: string, href: string, isCurrent: boolean) => Node} */
  const link = (name, title, href, isCurrent) =>
    h(
      "a",
      { href, ariaCurrent: isCurrent ? "page" : null },
      icon(name),
      h("span", "", title),
      name === "chat" && waiting,
    );
  const chooser = h(
    "select",
    { ariaLabel: "Agent" },
    agents.map((it) => new Option(it, it, false, it === agent)),
  );
  chooser.onchange = () => location.assign(address(chooser.value, page || "chat"));
  const links = agent ? PAGES.map(([name, title]) => link(name, title, address(agent, name), name === page)) : [];
  fill(
    sidebar,
    h("a", { className: "brand", href: "#/" }, h("img", { src: "/icon.svg", alt: "" }), "Link"),
    agent && h("div", "chooser", chooser, state),
    h("nav", { ariaLabel: "Pages" }, link("agents", "Agents", "#/", !page), links),
  );
  showLive();
}

function showLive() {
  fill(state, live.state && stateBadge(live.state.state));
  fill(waiting, live.questions.size || null);
  waiting.title = "Questions that wait for your answer";
}

function navigate() {
  // A new sign-in address was pasted into this tab.
  if (/^#[^/]/.test(location.hash)) location.reload();
  else route().catch((error) => fill(main, problem(failureOf(error))));
}

async function start() {
  const code = /^#([^/].*)/.exec(location.hash)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    await signIn(code).catch((error) => {
      // Opening the same address twice in one browser is no mistake.
      if (!hasToken()) throw error;
    });
  }
  if (!hasToken())
    throw new Refusal({ message: "This browser is not signed in", hint: "open the address that `lnk web` prints" });
  await route();
  const skip = h("button", { className: "skip", onclick: () => main.focus() }, "Skip to the page");
  fill(document.body, skip, sidebar, main);
  listen((event) => event.turn || showLive());
  // A dialog, so that what was typed is still there to be copied.
  session.signal.onabort = () => dialog("Disconnected", explain(session.signal.reason));
}

addEventListener("hashchange", navigate);
start().catch((error) => {
  const brand = h("h1", "brand", h("img", { src: "/icon.svg", alt: "" }), "Link");
  fill(document.body, h("main", "alone", h("div", "empty", brand, explain(failureOf(error)))));
});
