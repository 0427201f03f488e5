// What the agent's model calls have cost, and its budget.

import { call } from "../api.js";
import { address, card, h, meter, pageHeader, tabs } from "../dom.js";
import { loaded, toast } from "../feedback.js";
import { count, dollars, plain, roughly } from "../format.js";
import { Field, form } from "../forms.js";

const SPANS = [7, 30, 90];
const MAX_SHARES = 8;
const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {Visit} visit */
export function spendingPage({ agent, detail }) {
  const days = SPANS.find((it) => String(it) === detail) ?? 30;
  /** @type {() => Promise<Spending>} */
  const read = () => call("spending.summary", { agent, days });
  const figures = loaded(async () => overview(await read()));
  const budget = loaded(async () => limits(agent, (await read()).budget, figures.reload));
  return [
    pageHeader("Spending", "What the agent's model calls have cost."),
    tabs(SPANS.map((it) => [`${it} days`, address(agent, "spending", String(it)), it === days])),
    figures,
    card("Budget", null, budget),
  ];
}

/** @param {Total} total */
function cost({ usd, estimated }) {
  return `${estimated ? "~" : ""}${dollars(usd)}`;
}

/** @param {Spending} spending */
function overview({ days, chats, models, total, budget, prices_date }) {
  const today = days[days.length - 1];
  // Where nothing has cost anything, as on a local model, the charts show calls.
  /** @type {(it: Total) => number} */
  const size = total.usd > 0 ? (it) => it.usd : (it) => it.calls;
  const tokens = total.input_tokens + total.output_tokens + total.cache_read_tokens + total.cache_write_tokens;
  const spent = today.usd / budget.daily_usd;
  /** @type {(label: string, figure: string, ...below: Child[]) => Node} */
  const tile = (label, figure, ...below) =>
    h("div", "card tile", h("div", "muted", label), h("div", "figure", figure), h("div", "detail", below));
  const tiles = h(
    "div",
    "tiles",
    tile("Today", cost(today), `of ${dollars(budget.daily_usd)}`, meter(spent, spent >= 0.8 ? "warn" : "")),
    tile(`Last ${days.length} days`, cost(total), `${count(total.calls, "call")}, ${roughly(tokens)} tokens`),
    tile(
      total.cache_saved_usd < 0 ? "Lost by caching" : "Saved by caching",
      dollars(Math.abs(total.cache_saved_usd)),
      `${roughly(total.cache_read_tokens)} tokens read from the cache`,
    ),
  );
  if (!total.calls)
    return [tiles, card("By day", null, h("p", "none", "The agent has called no model in these days."))];
  return [
    tiles,
    card(total.usd > 0 ? "Cost by day" : "Calls by day", null, chart(days, size, total.usd > 0 ? dollars : roughly)),
    h(
      "div",
      "grid",
      shares(
        "By model",
        models.map((it) => [it.model, it]),
        size,
      ),
      shares(
        "By chat",
        chats.map((it) => [it.chat, it]),
        size,
      ),
    ),
    h("p", "muted", `Prices are those of ${prices_date}.`, total.estimated > 0 && " A ~ marks an estimate."),
  ];
}

/**
 * @param {Spending["days"]} days
 * @param {(total: Total) => number} size
 * @param {(size: number) => string} label
 */
function chart(days, size, label) {
  const largest = Math.max(...days.map(size));
  const name = (/** @type {{ day: string }} */ { day }) => dayFormat.format(new Date(day));
  const columns = days.map((day) => {
    const [bar, words] = [h("div"), `${name(day)}: ${cost(day)}, ${count(day.calls, "call")}`];
    bar.style.height = `${(size(day) / largest) * 100}%`;
    return h("div", { role: "img", title: words, ariaLabel: words, className: day.calls ? "used" : "" }, bar);
  });
  const ends = [days[0], days[Math.floor(days.length / 2)], days[days.length - 1]].map((it) => h("span", "", name(it)));
  const scale = [largest, largest / 2, 0].map((it) => h("span", "", label(it)));
  return h(
    "div",
    "chart",
    h("div", { className: "scale", ariaHidden: "true" }, scale),
    h("div", "columns", columns),
    h("div", { className: "days", ariaHidden: "true" }, ends),
  );
}

/**
 * @param {string} title
 * @param {[string, Total][]} groups
 * @param {(total: Total) => number} size
 */
function shares(title, groups, size) {
  groups.sort((a, b) => size(b[1]) - size(a[1]));
  const lines = groups
    .slice(0, MAX_SHARES)
    .map(([name, it]) =>
      h(
        "li",
        "",
        h("span", "grow", plain(name)),
        h("span", "muted", count(it.calls, "call")),
        h("strong", "", cost(it)),
        meter(size(it) / size(groups[0][1])),
      ),
    );
  return card(
    title,
    null,
    h("ul", "shares", lines),
    groups.length > MAX_SHARES && h("p", "muted", `And ${groups.length - MAX_SHARES} more.`),
  );
}

/**
 * @param {string} agent
 * @param {Budget} budget
 * @param {() => Promise<void>} reload
 */
function limits(agent, budget, reload) {
  /** @type {[keyof Budget, string, string][]} */
  const all = [
    ["daily_usd", "Dollars a day", "At this amount, the agent calls no hosted model until the next day."],
    ["daily_tokens", "Tokens a day", "For hosted models that have no price."],
    ["calls_per_turn", "Model calls in one turn", "This ends a turn that goes round in circles."],
  ];
  const done = () => {
    toast("The budget is saved.");
    return reload();
  };
  return all.map(([limit, label, help]) => {
    const fields = [new Field("value", label, { value: String(budget[limit]), help })];
    return form({
      operation: "spending.set_limit",
      given: { agent, limit },
      fields,
      submit: "Save",
      done,
      className: "inline",
    });
  });
}
