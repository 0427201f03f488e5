// A question of OpenClaw's `ask_user` tool, as an ACP form.

/** @typedef {import("./session.mjs").Json} Json */

/**
 * Has Link ask the owner, and gives the gateway the answers.
 * @param {Json} request
 * @param {string} sessionId
 * @param {import("./session.mjs").Gateway} gateway
 * @param {import("./session.mjs").Link} link
 */
export async function ask({ id, questions }, sessionId, gateway, link) {
  let resolution = /** @type {Json} */ ({ cancel: true });
  try {
    // A key that is typed into a chat stays there, and the harness is to hold none.
    if (questions.some((/** @type {Json} */ it) => it.isSecret || it.secretStore)) return;
    const properties = Object.fromEntries(questions.flatMap(fields));
    const requestedSchema = { type: "object", properties };
    const form = { sessionId, mode: "form", message: "", requestedSchema };
    const { action, content } = await link.extMethod("elicitation/create", form);
    if (action !== "accept") return;
    const answers = questions.map((/** @type {Json} */ { questionId }) => [
      questionId,
      [content[questionId] ?? content[other(questionId)]].flat(),
    ]);
    resolution = { answers: { answers: Object.fromEntries(answers) } };
  } finally {
    await gateway.request("question.resolve", { id, ...resolution });
  }
}

/**
 * A field with the options, and one for an answer in the owner's own words.
 * @param {Json} question
 */
function fields({ questionId, question, options, multiSelect }) {
  const choices = options.map((/** @type {Json} */ { label, description }) => ({
    const: label,
    title: label,
    description,
  }));
  const field = multiSelect
    ? { type: "array", items: { anyOf: choices } }
    : { type: "string", oneOf: choices };
  const own = choices.length > 0 ? [[other(questionId), { type: "string" }]] : [];
  return [[questionId, { ...field, title: question }], ...own];
}

/** @param {string} questionId It has no space in it. */
function other(questionId) {
  return `${questionId} other`;
}
