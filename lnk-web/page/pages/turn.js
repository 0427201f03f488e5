// One turn of a chat: the message, what the agent did, and its answer as it comes.

import { call, download } from "../api.js";
import { address, disclosure, fill, h } from "../dom.js";
import { button, problem } from "../feedback.js";
import { count, plain, sentence, time } from "../format.js";
import { icon } from "../icons.js";
import { coalesced } from "../live.js";
import { markdown } from "../markdown.js";
import { toolCall } from "./activity.js";

export class TurnView {
  #message = h("div", "message");
  #tools = h("div", "tools");
  #answer = h("div", "answer");
  #remarks = h("div", "remarks");
  #status = h("div", "status");
  #agent;
  /** The answer so far. It is null if its beginning was missed. @type {string | null} */
  #text = null;
  /** @type {Turn | undefined} */
  turn;
  element = h("article", "turn", this.#message, this.#tools, this.#answer, this.#remarks, this.#status);

  /** @param {string} agent */
  constructor(agent) {
    this.#agent = agent;
  }

  get isOpen() {
    return this.turn?.state === "queued" || this.turn?.state === "running";
  }

  /**
   * Returns whether this is the first that is shown of the turn's end.
   * @param {Turn} turn as the journal has it
   */
  show(turn) {
    if (this.turn && !this.isOpen) return false;
    this.turn = turn;
    const { message, answer, state, error } = turn;
    this.element.classList.toggle("afresh", turn.starts_afresh);
    fill(this.#message, message?.text && h("div", "bubble", message.text), this.#files(message?.files ?? []));
    if (this.isOpen) {
      fill(this.#status, h("span", "step", state === "queued" ? "Waiting for its turn…" : "Working…"));
      return false;
    }
    this.#text = null;
    fill(this.#answer, answer.steps.length > 0 && markdown(answer.steps), this.#files(answer.files));
    if (error && state !== "cancelled") this.#remarks.append(problem(error));
    fill(this.#status, state === "cancelled" && "Stopped · ", turn.harness ?? "Link", " · ", time(turn.at));
    return true;
  }

  /** @param {ActivityEntry} entry */
  showActivity({ tools, files, chat }) {
    if (this.isOpen || this.#tools.querySelector("details") || !(tools.length || files.length)) return;
    const summary = [
      tools.length && count(tools.length, "tool call"),
      files.length && `${count(files.length, "file")} changed`,
    ];
    const link = h(
      "a",
      { href: address(this.#agent, "activity", chat ?? "") },
      files.length ? "See the changes, or undo them" : "See all activity",
    );
    fill(
      this.#tools,
      disclosure("", summary.filter(Boolean).join(" · "), () => [tools.map(toolCall), link]),
    );
  }

  /** @param {NonNullable<AgentEvent["turn"]>["event"]} event */
  follow({ begun, step, text, tool, warning, held_up }) {
    if (this.turn && !this.isOpen) return;
    if (begun) this.#text = "";
    if (step) fill(this.#status, h("span", "step", sentence(step), "…"));
    if (tool) this.#tools.append(h("div", "tool-title", plain(tool)));
    if (warning) this.#remarks.append(h("div", "callout warn", h("div", "", sentence(warning))));
    if (held_up) fill(this.#status, problem(held_up));
    if (text && this.#text !== null) {
      this.#text += text;
      this.#render();
    }
  }

  /** An answer with a gap in it is not shown. The whole one comes with the turn's end. */
  loseText() {
    this.#text = null;
  }

  // A longer answer is drawn less often, so that the work stays in step with its length.
  #render = coalesced(
    async () => {
      if (this.#text === null) return;
      /** @type {Step[]} */
      const steps = await call("chat.render", { text: this.#text });
      if (this.#text !== null) fill(this.#answer, markdown(steps));
    },
    () => 60 + (this.#text?.length ?? 0) / 100,
  );

  /** @param {string[]} paths */
  #files(paths) {
    const chips = paths.map((path) => {
      const name = plain(path.split("/").at(-1) ?? path);
      return button([icon("file"), h("span", "", name)], () => download(this.#agent, path), {
        className: "chip",
        title: `Download ${name}`,
      });
    });
    return chips.length > 0 && h("div", "chips", chips);
  }
}
