// What OpenClaw's gateway does in one chat, told to Link as docs/plugins.md specifies.

import { attach } from "./media.mjs";
import { ask } from "./questions.mjs";

/**
 * @typedef {Record<string, any>} Json
 * @typedef {{ request(method: string, params: Json): Promise<Json> }} Gateway
 * @typedef {object} Link
 * @property {(params: Json) => Promise<void>} sessionUpdate
 * @property {(method: string, params: Json) => Promise<Json>} extMethod
 * @property {(method: string, params: Json) => Promise<void>} extNotification
 */

/** How long a run's text may follow its end. */
const FINAL_TEXT_MS = 2000;
/** The states of delivery in which the model has had a task's result, or is not to have it. */
const DELIVERED = ["delivered", "not_applicable", "dismissed"];

/** One run of the model, and what its text does not show. */
class Run {
  /** @type {Set<string>} */
  media = new Set();
  isSilent = false;
  /** @type {PromiseWithResolvers<void>} */
  ended = Promise.withResolvers();
}

export class Session {
  /** @type {Run | undefined} The run of Link's prompt. */
  #turn;
  /** @type {Map<string, Run>} The runs that OpenClaw began, as after a sub-agent's end. */
  #followUps = new Map();
  /** @type {Set<string>} The tasks that Link has been told of. */
  #tasks = new Set();
  /** @type {Map<string, Json>} The ended tasks that the model has not heard of, by their runs. */
  #unheard = new Map();
  /** @type {Set<string>} The runs of commands whose end the model has read in this turn. */
  #polled = new Set();
  #isCancelled = false;

  /**
   * @param {Json} stored The server's own record of the session.
   * @param {Gateway} gateway
   * @param {Link} link
   */
  constructor(stored, gateway, link) {
    /** @type {string} */
    this.id = stored.sessionId;
    this.stored = stored;
    this.gateway = gateway;
    this.link = link;
  }

  /** @param {() => Promise<Json>} prompt */
  async turn(prompt) {
    const run = new Run();
    this.#turn = run;
    this.#isCancelled = false;
    try {
      // OpenClaw would fold the message into a run that is under way, and end this one empty.
      const followUps = [...this.#followUps.values()].map((it) => it.ended.promise);
      if (followUps.length > 0) await Promise.race([Promise.all(followUps), run.ended.promise]);
      const reply = this.#isCancelled ? { stopReason: "cancelled" } : await prompt();
      if (this.#isCancelled) return reply;
      // OpenClaw takes both out of the text, and calls a silent run cancelled.
      const rest = (await attach(run.media)) || (run.isSilent ? "NO_REPLY" : "");
      if (!rest) return reply;
      const content = { type: "text", text: `\n\n${rest}` };
      await this.#update({ sessionUpdate: "agent_message_chunk", content });
      return run.isSilent ? { stopReason: "end_turn" } : reply;
    } finally {
      this.#turn = undefined;
      this.#wake();
    }
  }

  cancel() {
    this.#isCancelled = true;
    this.#turn?.ended.resolve();
  }

  /** @param {string} id A task's, or a follow-up's. */
  async stop(id) {
    try {
      if (this.#followUps.has(id)) {
        await this.gateway.request("chat.abort", { sessionKey: this.stored.sessionKey, runId: id });
      } else {
        await this.gateway.request("tasks.cancel", { taskId: id });
      }
    } finally {
      this.#end(id, "stopped");
    }
  }

  /**
   * @param {string} event
   * @param {Json} subject
   */
  observe(event, subject) {
    if (event === "task") this.#observeTask(subject);
    if (event === "agent") this.#observeRun(subject);
    if (event === "chat" && subject.state === "final") this.#finish(subject.runId, subject.message);
    if (event === "question.requested") {
      ask(subject, this.id, this.gateway, this.link).catch(console.error);
    }
  }

  /** @param {Json} task */
  #observeTask(task) {
    if (["queued", "running"].includes(task.status)) {
      this.#begin(task.id, task.title ?? task.kind);
    } else if (task.status === "cancelled") {
      this.#end(task.id, "stopped");
    } else if (task.deliveryStatus !== "pending" && this.#tasks.has(task.id)) {
      if (task.kind === "exec" || !DELIVERED.includes(task.deliveryStatus)) {
        this.#unheard.set(task.runId, task);
        this.#wake();
      }
      this.#end(task.id, task.status === "completed" ? "completed" : "failed");
    }
  }

  /** @param {Json} event */
  #observeRun({ runId, stream, data }) {
    const isOwn = runId === this.stored.activeRunId;
    const phase = stream === "lifecycle" ? data.phase : undefined;
    if (phase === "start" && !isOwn && !this.#followUps.has(runId)) {
      this.#followUps.set(runId, new Run());
      this.#begin(runId, "a follow-up to background work");
    }
    const run = isOwn ? this.#turn : this.#followUps.get(runId);
    if (!run) return;
    for (const url of (stream === "assistant" && data.mediaUrls) || []) run.media.add(url);
    const details = stream === "tool" && data.name === "process" && data.result?.details;
    if (details?.sessionId && details.status !== "running") {
      this.#polled.add(`exec:${details.sessionId}`);
    }
    if (phase === "end" || phase === "error") {
      run.isSilent = data.terminalReply?.disposition === "silent";
      if (!isOwn) setTimeout(() => this.#finish(runId), FINAL_TEXT_MS);
    }
  }

  /**
   * Passes on what a follow-up has said.
   * @param {string} runId
   * @param {Json} [message]
   */
  async #finish(runId, message) {
    const run = this.#followUps.get(runId);
    if (!run) return;
    this.#followUps.delete(runId);
    /** @type {Json[]} */
    const parts = message?.content ?? [];
    const said = parts.filter((part) => part.type === "text").map((part) => part.text);
    const text = [...said, await attach(run.media)].join("\n").trim();
    if (text) this.#notify("_lnk/report", text);
    this.#wake();
    this.#end(runId, "completed");
    run.ended.resolve();
  }

  /** Asks for a turn about the ended tasks, unless a run that is under way may yet read them. */
  #wake() {
    if (this.#turn || this.#followUps.size > 0) return;
    const unheard = [...this.#unheard.values()].filter((task) => !this.#polled.has(task.runId));
    this.#unheard.clear();
    this.#polled.clear();
    if (unheard.length > 0) this.#notify("_lnk/wake", unheard.map(describe).join("\n\n"));
  }

  /**
   * @param {string} id
   * @param {string} name
   */
  #begin(id, name) {
    if (this.#tasks.has(id)) return;
    this.#tasks.add(id);
    this.#update({ sessionUpdate: "async_task_spawned", asyncTaskId: id, name });
  }

  /**
   * @param {string} id
   * @param {string} state
   */
  #end(id, state) {
    if (!this.#tasks.delete(id)) return;
    this.#update({ sessionUpdate: "async_task_state_update", asyncTaskId: id, state });
  }

  /** @param {Json} update */
  #update(update) {
    return this.link.sessionUpdate({ sessionId: this.id, update }).catch(console.error);
  }

  /**
   * @param {string} method
   * @param {string} text
   */
  #notify(method, text) {
    this.link.extNotification(method, { sessionId: this.id, text }).catch(console.error);
  }
}

/** @param {Json} task */
function describe(task) {
  const outcome = task.error ?? task.terminalSummary ?? task.progressSummary ?? task.status;
  const more =
    task.kind === "exec"
      ? `For its output, call process with action "log" and sessionId "${task.runId.replace("exec:", "")}".`
      : `For all of it, call sessions_history with sessionKey "${task.childSessionKey}".`;
  return `A background task has ended: ${task.title}\n${outcome}\n${more}`;
}
