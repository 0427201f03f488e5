// Requests to `lnk web`, and the session that they need.

/** Storage belongs to one port, where a cookie would go to all of them. */
const TOKEN = "lnk-session";
const ENDED = { message: "The dashboard has ended", hint: "run `lnk web` again, and open the address that it prints" };

/** @implements {Failure} */
export class Refusal extends Error {
  /** @param {Failure} failure */
  constructor({ code, message, hint, field }) {
    super(message);
    this.code = code;
    this.hint = hint;
    this.field = field;
  }
}

/** Aborted, with a Refusal, once the server has gone or no longer knows this browser. */
export const session = new AbortController();

/** @param {string} code */
export async function signIn(code) {
  const response = await send("/sign-in", { code });
  const body = await response.json();
  if (!response.ok) throw new Refusal(body);
  localStorage.setItem(TOKEN, body.token);
}

export function hasToken() {
  return localStorage.getItem(TOKEN) !== null;
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
async function send(path, body, signal) {
  // Whatever listens at this port next must not be sent anything.
  session.signal.throwIfAborted();
  const headers = { "content-type": "application/json", authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  try {
    return await fetch(path, { method: "POST", headers, body: JSON.stringify(body), credentials: "omit", signal });
  } catch (error) {
    throw signal?.aborted ? error : end(ENDED);
  }
}

/** @param {Failure} failure */
function end(failure) {
  session.abort(new Refusal(failure));
  return session.signal.reason;
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 */
async function request(path, body, signal) {
  const response = await send(`/api/${path}`, body, signal);
  if (response.ok) return response;
  const isJson = response.headers.get("content-type") === "application/json";
  const failure = isJson ? await response.json() : { message: await response.text() };
  throw response.status === 401 || response.status === 429 ? end(failure) : new Refusal(failure);
}

/**
 * Each JSON value of an answer, as it comes.
 * @template T
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<T>}
 */
export async function* stream(path, body, signal) {
  const response = await request(path, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  while (reader) {
    const { done, value } = await reader.read().catch((error) => {
      throw signal?.aborted ? error : end(ENDED);
    });
    if (done) return;
    const [first, ...more] = value.split("\n");
    pending += first;
    for (const next of more) {
      yield JSON.parse(pending);
      pending = next;
    }
  }
}

/**
 * Carries out an operation, such as "memory.add", and returns its result.
 * @template T
 * @param {string} name
 * @param {object} values
 * @param {{ listener?: Listener, signal?: AbortSignal }} [options]
 * @returns {Promise<T>}
 */
export async function call(name, values, { listener, signal } = {}) {
  const [page, operation] = name.split(".");
  /** @type {AsyncGenerator<Remark & { question?: Question, error?: Failure, result?: T }>} */
  const lines = stream(page, { ...values, operation }, signal);
  for await (const line of lines) {
    if ("result" in line) return /** @type {T} */ (line.result);
    if (line.error) throw new Refusal(line.error);
    if (line.question) {
      const text = (await listener?.ask(line.question)) ?? null;
      await request("answer", { id: line.question.id, text });
    } else listener?.remark(line);
  }
  throw new Refusal({ message: "The operation broke off", hint: "the terminal of `lnk web` may say why" });
}

/**
 * Saves a file of the agent's Home.
 * @param {string} agent
 * @param {string} path
 */
export async function download(agent, path) {
  const response = await request("download", { agent, path });
  const name = response.headers.get("content-disposition")?.split("''")[1] ?? "file";
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = decodeURIComponent(name);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
