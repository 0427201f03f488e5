// The agent's chats, live.

import { call } from "../api.js";
import { address, empty, fill, h } from "../dom.js";
import { button, failureOf, loaded, perform, problem } from "../feedback.js";
import { plain, sentence, time } from "../format.js";
import { Field, form, formDialog } from "../forms.js";
import { coalesced, listen, live } from "../live.js";
import { markdown } from "../markdown.js";
import { composer } from "./composer.js";
import { TurnView } from "./turn.js";

const MAIN = "cli:main";
const MAX_LISTED = 200;
const POLL_MS = 10_000;

/** @param {Visit} visit */
export function chatPage(visit) {
  const { agent, detail, signal } = visit;
  const chat = detail || MAIN;
  const transcript = new Transcript(agent, chat);
  const writing = composer(agent, chat, () => transcript.scrollToEnd());
  const [questions, notice] = [h("div", "questions"), h("div", "notice")];
  const refresh = coalesced(async () => {
    await transcript.refresh();
    writing.stop.hidden = !transcript.isBusy;
  });
  const showQuestions = questionsIn(questions, agent, chat);

  listen((event) => {
    const { turn, state, lagged } = event;
    if (lagged) transcript.loseText();
    if (turn?.chat === chat) transcript.view(turn.id).follow(turn.event);
    const isStored = turn?.chat === chat && (turn.event.accepted || turn.event.begun || turn.event.ended);
    if (isStored || event.notice?.chat === chat || state || lagged) refresh();
    if (state) fill(notice, stateNotice(agent));
    if (!turn) showQuestions();
  }, signal);
  // An undo in a terminal reaches the journal with no event.
  const poll = setInterval(() => document.hidden || refresh(), POLL_MS);
  signal.addEventListener("abort", () => clearInterval(poll));
  refresh();
  showQuestions();
  fill(notice, stateNotice(agent));

  const foot = h("div", "foot", questions, notice, writing.element);
  return h(
    "div",
    "chat",
    chatList(visit, chat),
    h("section", { className: "conversation", ariaLabel: chat }, transcript.element, foot),
  );
}

class Transcript {
  /** @type {Map<number, TurnView>} */
  #views = new Map();
  #top = h("div", "top");
  #turns = h("div", { className: "turns", role: "log" });
  #agent;
  #chat;
  /** The newest turn that has been read from the journal. */
  #newest = 0;
  // Reversed by its style, so that it stays at the end while an answer grows.
  element = h(
    "div",
    { className: "transcript", tabIndex: 0, ariaLabel: "Messages" },
    h("div", "", this.#top, this.#turns),
  );

  /**
   * @param {string} agent
   * @param {string} chat
   */
  constructor(agent, chat) {
    this.#agent = agent;
    this.#chat = chat;
  }

  get isBusy() {
    return [...this.#views.values()].some((view) => view.isOpen);
  }

  /** @param {number} id */
  view(id) {
    let view = this.#views.get(id);
    if (!view) {
      view = new TurnView(this.#agent);
      const next = Math.min(...[...this.#views.keys()].filter((other) => other > id));
      this.#turns.insertBefore(view.element, this.#views.get(next)?.element ?? null);
      this.#views.set(id, view);
    }
    return view;
  }

  loseText() {
    for (const view of this.#views.values()) view.loseText();
  }

  scrollToEnd() {
    this.element.scrollTop = 0;
  }

  /** Reads back from the latest turn to the oldest that may have changed. */
  async refresh() {
    const open = [...this.#views].filter(([, view]) => view.isOpen).map(([id]) => id);
    const [known, isFirst] = [Math.min(this.#newest, ...open), !this.#newest];
    try {
      let earliest = await this.#load(null, null, isFirst);
      while (!isFirst && earliest > known) earliest = await this.#load(earliest, null, false);
    } catch (error) {
      fill(
        this.#top,
        problem(
          failureOf(error),
          button("Try again", () => this.refresh()),
        ),
      );
    }
  }

  /**
   * Returns the id of the earliest turn, or 0 if the chat has none before it.
   * @param {number | null} before a turn
   * @param {number | null} older the cursor for the activity of the same turns
   * @param {boolean} isTop
   */
  async #load(before, older, isTop) {
    const [agent, chat] = [this.#agent, this.#chat];
    /** @type {{ turns: Turn[], has_earlier: boolean }} */
    const { turns, has_earlier } = await call("chat.turns", { agent, chat, before });
    const ended = turns.filter((turn) => this.view(turn.id).show(turn));
    this.#newest = Math.max(this.#newest, turns.at(-1)?.id ?? 0);

    // Only as far back as the turns that have just been shown, since tool calls can be large.
    const last = turns.length - turns.indexOf(ended[0]);
    /** @type {ActivityPage | null} */
    const activity = ended.length
      ? await call("activity.list", { agent, chat, before: older, last }).catch(() => null)
      : null;
    for (const entry of activity?.entries ?? []) this.#views.get(entry.turn?.id ?? 0)?.showActivity(entry);
    if (isTop) {
      const more =
        has_earlier && button("Show earlier messages", () => this.#load(turns[0].id, activity?.older ?? null, true));
      fill(
        this.#top,
        this.#newest ? more : empty(`Say hello to ${agent}`, "Attach files with +, and type /help for the commands."),
      );
    }
    return has_earlier ? turns[0].id : 0;
  }
}

/**
 * @param {Visit} visit
 * @param {string} current
 */
function chatList({ agent, signal }, current) {
  const list = loaded(async () => {
    /** @type {Partial<ChatSummary>[]} */
    const chats = (await call("chat.list", { agent })).slice(0, MAX_LISTED);
    const asked = new Set([...live.questions.values()].map((it) => it.chat));
    for (const key of [MAIN, current]) if (!chats.some((it) => it.key === key)) chats.unshift({ key });
    const links = chats.map(({ key = "", last_at }) =>
      h(
        "a",
        { href: address(agent, "chat", key), ariaCurrent: key === current ? "page" : null },
        h(
          "span",
          "title",
          plain(key),
          asked.has(key) && h("span", { className: "count", title: "A question waits" }, "?"),
        ),
        h("span", "detail", last_at ? time(last_at) : "No messages yet"),
      ),
    );
    return h("nav", { ariaLabel: "Chats" }, links);
  });
  const reload = coalesced(list.reload, () => 1000);
  listen((event) => (!event.turn || event.turn.event.accepted) && reload(), signal);

  const fields = () => [
    new Field("name", "Name", {
      placeholder: "work",
      help: "Each chat is its own conversation. They share the agent's memory.",
    }),
  ];
  const done = (/** @type {string} */ key) => location.assign(address(agent, "chat", key));
  const add = button(
    "New",
    () => formDialog("New chat", { operation: "chat.key", given: {}, fields: fields(), submit: "Open", done }),
    { ariaLabel: "New chat" },
  );
  return h("div", "chats", h("header", "", h("h1", { tabIndex: -1 }, "Chat"), add), list);
}

/**
 * Returns what brings `element` in line with the chat's open questions. It leaves those that stay
 * alone, since an answer may be half typed.
 * @param {HTMLElement} element
 * @param {string} agent
 * @param {string} chat
 */
function questionsIn(element, agent, chat) {
  /** @type {Map<number, HTMLElement>} */
  const shown = new Map();
  return () => {
    for (const [id, card] of shown) if (!live.questions.has(id) && shown.delete(id)) card.remove();
    for (const question of live.questions.values()) {
      if (question.chat === chat && !shown.has(question.id))
        shown.set(question.id, element.appendChild(questionCard(agent, question)));
    }
  };
}

/**
 * @param {string} agent
 * @param {OpenQuestion} question
 */
function questionCard(agent, { id, text, choices, takes_text }) {
  const words = loaded(async () => markdown(await call("chat.render", { text }), plain));
  const buttons = choices.map(({ number, word }) =>
    button(plain(word), () => call("chat.answer", { agent, id, text: String(number) })),
  );
  const fields = [new Field("text", "Your answer")];
  const typed =
    takes_text &&
    form({ operation: "chat.answer", given: { agent, id }, fields, submit: "Answer", done() {}, className: "inline" });
  return h(
    "div",
    { className: "question", role: "group", ariaLabel: "The agent's question", ariaLive: "polite" },
    words,
    h("div", "actions", buttons),
    typed,
  );
}

/** @param {string} agent */
function stateNotice(agent) {
  if (!live.state) return null;
  const { state, step, error } = live.state;
  const start = button(
    state === "stopped" ? "Start" : "Try again",
    () => perform("agents.start", { agent }),
    "primary",
  );
  if (state === "stopped") return h("div", "callout", h("div", "grow", `${agent} is stopped.`), start);
  if (error && state !== "running" && state !== "asleep") return problem(error, start);
  return step && h("div", "callout", h("div", "step", sentence(step), "…"));
}
