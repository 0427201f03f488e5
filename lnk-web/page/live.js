// The events of the agent that is being looked at.

import { stream } from "./api.js";

/** @type {Set<(event: AgentEvent) => void>} */
const listeners = new Set();
let [watched, connection] = ["", new AbortController()];

/** What holds now, for a page that opens later. */
export const live = {
  /** @type {AgentEvent["state"]} */
  state: undefined,
  /** @type {Map<number, OpenQuestion>} */
  questions: new Map(),
};

/**
 * @param {(event: AgentEvent) => void} listener
 * @param {AbortSignal} [until]
 */
export function listen(listener, until) {
  listeners.add(listener);
  until?.addEventListener("abort", () => listeners.delete(listener));
}

/** @param {string} agent */
export function watch(agent) {
  if (agent === watched) return;
  [watched, live.state] = [agent, undefined];
  connect();
}

async function connect() {
  connection.abort();
  connection = new AbortController();
  live.questions.clear();
  if (!watched || document.hidden) return;
  /** @type {AsyncGenerator<AgentEvent>} */
  const events = stream("events", { agent: watched }, connection.signal);
  let isFirst = true;
  try {
    for await (const event of events) {
      publish(event);
      if (isFirst) publish({ lagged: {} });
      isFirst = false;
    }
  } catch (error) {
    // An abort is a new connection, and the end of the session is shown by itself.
    console.debug(error);
  }
}

/** @param {AgentEvent} event */
function publish(event) {
  if (event.state) live.state = event.state;
  if (event.state?.state === "stopped") live.questions.clear();
  if (event.question_asked) live.questions.set(event.question_asked.id, event.question_asked);
  if (event.question_closed) live.questions.delete(event.question_closed.id);
  for (const listener of listeners) listener(event);
}

/**
 * Wraps `work` so that calls during one run make one more run, after a pause.
 * @param {() => Promise<unknown>} work
 * @param {() => number} [pause] in milliseconds
 */
export function coalesced(work, pause = () => 50) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work().catch(console.debug);
      await new Promise((resolve) => setTimeout(resolve, pause()));
    }
    isRunning = false;
  };
}

// A browser allows one server six connections in all, so a hidden tab gives its own back.
document.addEventListener("visibilitychange", connect);
