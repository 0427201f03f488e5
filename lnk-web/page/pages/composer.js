// Writing a message, with its files.

import { call, Refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { button, failureOf, problem } from "../feedback.js";
import { plain } from "../format.js";
import { icon } from "../icons.js";

/** What one request can hold. It is checked here too, so that a huge file is not read first. */
const MAX_BYTES = 100 << 20;

/**
 * What has been written in each chat and not sent, while other pages are looked at.
 * @type {Map<string, { text: string, files: File[] }>}
 */
const drafts = new Map();

/**
 * @param {string} agent
 * @param {string} chat
 * @param {() => void} onSent
 */
export function composer(agent, chat, onSent) {
  const draft = drafts.get(`${agent} ${chat}`) ?? { text: "", files: [] };
  drafts.set(`${agent} ${chat}`, draft);
  const input = h("textarea", {
    rows: 1,
    ariaLabel: "Message",
    placeholder: `Message ${agent}`,
    value: draft.text,
    autofocus: true,
  });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const [chips, error, send] = [h("div", "chips"), h("div", "general"), h("button", "primary", "Send")];
  const attach = button(icon("attach"), () => picker.click(), {
    className: "quiet",
    ariaLabel: "Attach files",
    title: "Attach files",
  });
  const stop = button("Stop", () => call("chat.send", { agent, chat, text: "/stop" }), { hidden: true });
  const element = h("form", "composer", error, chips, h("div", "box", attach, picker, input, stop, send));

  /** @param {File[]} files */
  function setFiles(files) {
    draft.files = files;
    const chip = (/** @type {File} */ file) => {
      const remove = () => setFiles(draft.files.filter((it) => it !== file));
      return button([h("span", "", plain(file.name)), icon("close")], remove, {
        className: "chip",
        ariaLabel: `Remove ${file.name}`,
      });
    };
    fill(chips, files.map(chip));
  }

  /**
   * @param {Event} event
   * @param {FileList | null | undefined} files
   */
  function take(event, files) {
    if (!files?.length) return;
    event.preventDefault();
    setFiles([...draft.files, ...files]);
    picker.value = "";
  }

  setFiles(draft.files);
  picker.onchange = (event) => take(event, picker.files);
  input.onpaste = (event) => event.clipboardData?.getData("text/plain") || take(event, event.clipboardData?.files);
  element.ondrop = (event) => take(event, event.dataTransfer?.files);
  element.ondragover = (event) => event.preventDefault();
  input.oninput = () => Object.assign(draft, { text: input.value });
  input.onkeydown = (event) => {
    // A phone's keyboard has no Shift-Enter, so there Enter adds a line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    element.requestSubmit();
  };
  element.onsubmit = async (event) => {
    event.preventDefault();
    const { text, files } = draft;
    if (send.ariaBusy || !(text.trim() || files.length)) return;
    send.ariaBusy = "true";
    try {
      await call("chat.send", { agent, chat, text, files: await encoded(files) });
      // More may have been typed meanwhile.
      draft.text = input.value.startsWith(text) ? input.value.slice(text.length) : input.value;
      input.value = draft.text;
      setFiles(draft.files.filter((it) => !files.includes(it)));
      fill(error);
      onSent();
    } catch (refusal) {
      fill(error, problem(failureOf(refusal)));
    } finally {
      send.ariaBusy = null;
    }
  };
  return { element, stop };
}

/** @param {File[]} files */
function encoded(files) {
  if (files.reduce((bytes, file) => bytes + file.size, 0) > MAX_BYTES) {
    throw new Refusal({
      message: "A message's files can have 100 MB in all",
      hint: "share their folder instead, under Access",
    });
  }
  /** @param {File} file */
  const read = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, base64: String(reader.result).split(",")[1] ?? "" });
      reader.onerror = () =>
        reject(new Refusal({ message: `${file.name} cannot be read: it is a folder, or has changed` }));
      reader.readAsDataURL(file);
    });
  return Promise.all(files.map(read));
}
