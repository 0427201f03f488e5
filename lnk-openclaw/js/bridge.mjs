// OpenClaw's ACP server, with what it leaves out: background work, questions and attachments.
// Usage: bridge.mjs SERVER_MODULE

import { once } from "node:events";
import { registerHooks } from "node:module";
import { pathToFileURL } from "node:url";
import { Session } from "./session.mjs";

/** @typedef {import("./session.mjs").Json} Json */

const STOP_TASK = "_session/async_task/stop";
const THREAD_PREFIX = "lnk:";

/**
 * The server module, made to export the class that it keeps to itself.
 * @param {string} path
 */
async function load(path) {
  const server = pathToFileURL(path).href;
  const hooks = registerHooks({
    load(url, context, next) {
      const loaded = next(url, context);
      if (url !== server) return loaded;
      return { ...loaded, source: `${loaded.source}\nexport { AcpGatewayAgent };` };
    },
  });
  try {
    return await import(server);
  } finally {
    hooks.deregister();
  }
}

/**
 * Ends what would call the model with no chat to hear the answer.
 * @param {import("./session.mjs").Gateway} gateway
 */
async function quieten(gateway) {
  // A heartbeat's answer is sent to no client. What would have woken one waits for the next turn.
  await gateway.request("set-heartbeats", { enabled: false });
  // Link has told their chats that the last start's tasks were cut off.
  const { tasks } = await gateway.request("tasks.list", { status: ["queued", "running"] });
  for (const task of tasks) await gateway.request("tasks.cancel", { taskId: task.id });
}

/** @param {Json} agent The prototype of OpenClaw's agent. */
function extend(agent) {
  const { start, prompt, cancel, handleGatewayEvent } = agent;
  /** @type {Map<string, Session>} By OpenClaw's key, without the agent's name. */
  const sessions = new Map();
  const shortKey = (/** @type {string} */ key) => key.replace(/^agent:[^:]*:/, "");
  const byId = (/** @type {string} */ id) => [...sessions.values()].find((it) => it.id === id);

  agent.start = function () {
    start.call(this);
    quieten(this.promptStream.gateway).catch(console.error);
  };

  agent.prompt = function (/** @type {Json} */ params) {
    const { gateway, sessionStore, agentEvents } = this.promptStream;
    const stored = sessionStore.getSession(params.sessionId);
    if (!stored) return prompt.call(this, params);
    const session =
      byId(params.sessionId) ?? new Session(stored, gateway, agentEvents.connection);
    sessions.set(shortKey(stored.sessionKey), session);
    return session.turn(() => prompt.call(this, params));
  };

  agent.cancel = function (/** @type {Json} */ params) {
    byId(params.sessionId)?.cancel();
    return cancel.call(this, params);
  };

  agent.extMethod = async (/** @type {string} */ method, /** @type {Json} */ params) => {
    if (method !== STOP_TASK) throw new Error(`no such method: ${method}`);
    await byId(params.sessionId)?.stop(params.asyncTaskId);
    return {};
  };

  agent.handleGatewayEvent = function (/** @type {Json} */ frame) {
    const subject = frame.event === "task" ? frame.payload?.task : frame.payload;
    const key = shortKey(subject?.sessionKey ?? "");
    const session = sessions.get(key);
    session?.observe(frame.event, subject);
    const hasBegun = subject?.stream === "lifecycle" && subject.data.phase === "start";
    // After a restart OpenClaw takes up old work, in chats that Link is not listening to.
    if (hasBegun && !session && key.startsWith(THREAD_PREFIX)) {
      const { sessionKey, runId } = subject;
      this.promptStream.gateway.request("chat.abort", { sessionKey, runId }).catch(console.error);
    }
    return handleGatewayEvent.call(this, frame);
  };
}

const { AcpGatewayAgent, serveAcpGateway } = await load(process.argv[2]);
extend(AcpGatewayAgent.prototype);
// The server gives up on a closed port. The plugin sends its first input once the port is open.
await once(process.stdin, "readable");
await serveAcpGateway({ prefixCwd: false });
