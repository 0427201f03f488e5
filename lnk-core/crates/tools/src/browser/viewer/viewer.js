// Runs in the owner's own browser: shows pictures of the agent's, and sends it the mouse and keys.

const REFRESH_MS = 150;
/** Text arrives as `input`, which also covers pasting and composed characters. */
const NAMED_KEYS = /^(Arrow\w+|Backspace|Delete|End|Enter|Escape|Home|PageDown|PageUp|Tab)$/;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const screen = /** @type {HTMLImageElement} */ (element("screen"));
const address = /** @type {HTMLInputElement} */ (element("address"));
const keys = /** @type {HTMLInputElement} */ (element("keys"));
const token = location.hash.slice(1);
/** @type {Promise<unknown>} */
let sent = Promise.resolve();
let isOver = false;

/**
 * @param {string} path
 * @param {object} [body]
 */
async function call(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => end("The sign-in has ended. You can close this page."));
  if (response?.status === 401) return end(await response.text());
  if (response && !response.ok) throw new Error(await response.text());
  return response?.json();
}

/** @param {string} text */
function say(text) {
  if (!isOver) element("status").textContent = text;
}

/**
 * @param {string} text
 * @returns {undefined}
 */
function end(text) {
  say(text);
  isOver = true;
  screen.remove();
}

/**
 * Events reach the page in the order in which they happened.
 * @param {object} event
 */
function send(event) {
  sent = sent.then(() => call("/input", event)).catch((error) => say(error.message));
}

/**
 * @param {string} kind
 * @param {MouseEvent} event
 */
function sendMouse(kind, event) {
  event.preventDefault();
  keys.focus();
  const scale = screen.naturalWidth / screen.clientWidth;
  send({ kind, x: event.offsetX * scale, y: event.offsetY * scale });
}

function sendText() {
  if (keys.value) send({ kind: "text", text: keys.value });
  keys.value = "";
}

screen.addEventListener("mousedown", (event) => sendMouse("down", event));
screen.addEventListener("mouseup", (event) => sendMouse("up", event));
screen.addEventListener("mousemove", (event) => event.buttons && sendMouse("move", event));
screen.addEventListener("wheel", (event) => {
  event.preventDefault();
  send({ kind: "wheel", x: event.deltaX, y: event.deltaY });
});
keys.addEventListener("input", (event) => Reflect.get(event, "isComposing") || sendText());
keys.addEventListener("compositionend", sendText);
keys.addEventListener("keydown", (event) => {
  const selectsAll = event.key === "a" && (event.ctrlKey || event.metaKey);
  if (event.isComposing || !(selectsAll || NAMED_KEYS.test(event.key))) return;
  event.preventDefault();
  send({ kind: "key", key: selectsAll ? "ControlOrMeta+a" : `${event.shiftKey ? "Shift+" : ""}${event.key}` });
});
element("back").addEventListener("click", () => send({ kind: "back" }));
element("bar").addEventListener("submit", (event) => {
  event.preventDefault();
  send({ kind: "open", url: address.value });
  keys.focus();
});
element("done").addEventListener("click", async () => {
  await sent;
  await call("/done", {});
  end("The agent has the login. You can close this page.");
});

keys.focus();
while (!isOver) {
  // No picture can be taken while one page gives way to the next.
  const picture = await call("/picture").catch(() => undefined);
  if (picture) {
    screen.src = `data:image/jpeg;base64,${picture.jpeg}`;
    if (document.activeElement !== address) address.value = picture.url;
    if (picture.notes.length > 0) say(picture.notes.join(" "));
  }
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}

export {};
