// What the agent is told at set times.

import { call } from "../api.js";
import { badge, empty, fill, h, pageHeader, row, rows } from "../dom.js";
import { button, confirm, inform, loaded, perform } from "../feedback.js";
import { plain, prose } from "../format.js";
import { Field, formDialog } from "../forms.js";
import { markdown } from "../markdown.js";

/** @type {Record<string, [label: string, example: string, help: string]>} */
const KINDS = {
  cron: ["On a calendar", "0 9 * * 1-5", "Minute, hour, day, month and weekday: `0 9 * * 1-5` is 09:00 on weekdays."],
  every: ["At an interval", "2h", "Such as `30m`, `2h` or `1d`."],
  at: ["Once", "tomorrow 09:00", "Such as `09:00`, `tomorrow 09:00`, `2027-01-31 09:00` or `20m`."],
};

/** @param {Visit} visit */
export function schedulesPage({ agent }) {
  const list = loaded(async (reload) => {
    /** @type {ScheduleRow[]} */
    const all = await call("schedules.list", { agent });
    if (!all.length)
      return empty(
        "No schedules yet",
        "A schedule tells the agent something at set times, such as to send you a briefing each morning.",
      );
    return h(
      "section",
      "card",
      rows(
        all.map((it) => scheduleRow(agent, it, reload)),
        "",
      ),
    );
  });
  return [
    pageHeader(
      "Schedules",
      "They run while the agent does.",
      button("New schedule", () => add(agent, list.reload), "primary"),
    ),
    list,
  ];
}

/**
 * @param {string} agent
 * @param {ScheduleRow} listed
 * @param {() => Promise<void>} reload
 */
function scheduleRow(agent, { schedule: { name, text, to, paused = false, by_agent }, when, next, last }, reload) {
  const run = async () => {
    /** @type {Step[]} */
    const answer = await perform("schedules.run", { agent, name }).finally(reload);
    inform(`${name} has run`, markdown(answer));
  };
  const remove = async () => {
    if (await confirm(`Remove ${name}?`, text, "Remove"))
      await perform("schedules.remove", { agent, name }).then(reload);
  };
  const times = [!paused && `Next: ${next}`, last !== "-" && `Last: ${last}`, to && `To: ${to}`]
    .filter(Boolean)
    .join(" · ");
  return row(
    [
      h("strong", "", name),
      " ",
      h("code", "", when),
      " ",
      paused && badge("paused", "warn"),
      " ",
      by_agent && badge("made by the agent"),
      h("div", "text", plain(text)),
    ],
    plain(times),
    button("Run now", run, "quiet"),
    button(
      paused ? "Resume" : "Pause",
      () => perform("schedules.set_paused", { agent, name, paused: !paused }).then(reload),
      "quiet",
    ),
    button("Remove", remove, "quiet"),
  );
}

/**
 * @param {string} agent
 * @param {() => Promise<void>} done
 */
function add(agent, done) {
  const kind = new Field("kind", "It runs", { choices: Object.entries(KINDS).map(([name, [label]]) => [name, label]) });
  const when = new Field("when", "When");
  const explainKind = () => {
    const [, example, help] = KINDS[kind.input.value];
    when.input.setAttribute("placeholder", example);
    fill(when.help, prose(help));
  };
  kind.input.addEventListener("change", explainKind);
  explainKind();
  const fields = [
    new Field("name", "Name", { placeholder: "briefing" }),
    new Field("text", "What the agent is told", {
      rows: 3,
      placeholder: "Send me the weather and today's appointments.",
    }),
    kind,
    when,
    new Field("between", "Only in these hours (optional)", { placeholder: "08:00-22:00" }),
    new Field("to", "The chat that gets the answer (optional)", { placeholder: "Your own" }),
    new Field("model", "Model (optional)", { placeholder: "The agent's" }),
  ];
  formDialog("New schedule", { operation: "schedules.add", given: { agent }, fields, submit: "Add", done });
}
