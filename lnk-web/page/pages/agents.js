// Every agent, and making, starting, stopping and switching one.

import { call } from "../api.js";
import { address, badge, card, h, meter, pageHeader } from "../dom.js";
import { button, explain, failureOf, inform, loaded, perform, problem, toast } from "../feedback.js";
import { dollars, sentence } from "../format.js";
import { Field, form, formDialog } from "../forms.js";

const POLL_MS = 3000;

/** @param {AgentState} state */
export function stateBadge(state) {
  if (state === "running" || state === "asleep") return badge(state, "good");
  if (state === "stopped") return badge(state);
  return badge(state, state.endsWith("ing") ? "warn" : "bad");
}

/** @param {Visit} visit */
export function agentsPage({ signal }) {
  let shown = "";
  const list = loaded(async (reload) => {
    /** @type {AgentSummary[]} */
    const agents = await call("agents.list", {});
    shown = JSON.stringify(agents);
    add.hidden = !agents.length;
    return agents.length
      ? h(
          "div",
          "grid",
          agents.map((it) => agentCard(it, reload)),
        )
      : await welcome();
  });
  const add = button("New agent", async () => formDialog("New agent", await creation("")), {
    className: "primary",
    hidden: true,
  });

  const poll = setInterval(async () => {
    const isInUse = document.hidden || list.querySelector("[aria-busy], form");
    const now = isInUse ? shown : await call("agents.list", {}).then(JSON.stringify, () => shown);
    if (now !== shown) list.reload();
  }, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(poll));
  return [pageHeader("Agents", "Each has its own sandbox, memory, files and budget.", add), list];
}

async function welcome() {
  const advice =
    "A harness does the agent's work. Link installs it, which takes about a minute the first time. You can change both it and the model later.";
  return h("div", "narrow", card("Make your first agent", null, h("p", "muted", advice), form(await creation("main"))));
}

/**
 * @param {Choices} choices
 * @param {string | null} value
 */
function harnessField({ harnesses }, value) {
  return new Field("harness", "Harness", {
    choices: harnesses.map((it) => [it.name, it.label]),
    value: value ?? undefined,
  });
}

/**
 * @param {Choices} choices
 * @param {string | null} value
 */
function modelField({ models }, value) {
  const help =
    "`PROVIDER/ID`, or a local model's name. Link asks for the key. `echo` needs none, and only repeats what you say.";
  return new Field("model", "Model", { value: value ?? "", suggestions: models, help });
}

/**
 * @param {string} name
 * @returns {Promise<import("../forms.js").FormOptions<{ agent: string }>>}
 */
async function creation(name) {
  /** @type {Choices} */
  const choices = await call("agents.choices", {});
  return {
    operation: "agents.create",
    given: {},
    fields: [
      new Field("name", "Name", { value: name }),
      harnessField(choices, choices.default_harness),
      modelField(choices, choices.models[0]),
    ],
    submit: "Create and start",
    async done({ agent }) {
      try {
        await perform("agents.start", { agent });
        location.assign(address(agent, "chat"));
      } catch (error) {
        toast([h("div", "", `${agent} was made, but has not started.`), explain(failureOf(error))], "bad");
        dispatchEvent(new Event("hashchange"));
      }
    },
  };
}

/**
 * @param {AgentSummary} summary
 * @param {() => Promise<void>} reload
 */
function agentCard({ status, today }, reload) {
  const { agent, state, harness, release, model, error } = status;
  /** @param {string} operation */
  const change = (operation) => () => perform(operation, { agent }).finally(reload);
  /** @type {() => Promise<Choices>} */
  const choices = () => call("agents.choices", {});

  async function switchHarness() {
    const all = await choices();
    const other = all.harnesses.find((it) => it.name !== harness)?.name ?? harness;
    formDialog(`Move ${agent} to another harness`, {
      operation: "agents.switch",
      given: { agent },
      fields: [
        harnessField(all, other),
        new Field("model", "Model", {
          placeholder: model ?? "",
          suggestions: all.models,
          help: "Leave it empty to keep the model.",
        }),
      ],
      submit: "Switch",
      /** @param {[string, string][]} report */
      done(report) {
        if (report.length)
          inform(`${agent} has switched`, facts(report.map(([label, text]) => [label, sentence(text)])));
        return reload();
      },
    });
  }

  async function changeModel() {
    const fields = [modelField(await choices(), model)];
    formDialog(`The model of ${agent}`, {
      operation: "agents.set_model",
      given: { agent },
      fields,
      submit: "Save",
      done: reload,
    });
  }

  const spent = today && [
    `${dollars(today.usd)} of ${dollars(today.budget.daily_usd)}`,
    meter(today.usd / today.budget.daily_usd),
  ];
  const canAnswer = state === "running" || state === "asleep";
  return card(
    agent,
    stateBadge(state),
    facts([
      [
        "Harness",
        [
          [harness, release].filter(Boolean).join(" ") || "–",
          button("Switch", switchHarness, { className: "link", ariaLabel: "Switch harness" }),
        ],
      ],
      ["Model", [model ?? "–", button("Change", changeModel, { className: "link", ariaLabel: "Change model" })]],
      ["Today", spent ?? "–"],
    ]),
    error && problem(error),
    h(
      "div",
      "actions",
      canAnswer
        ? h("a", { className: "button primary", href: address(agent, "chat") }, "Chat")
        : button("Start", change("agents.start"), "primary"),
      state !== "stopped" && button("Stop", change("agents.stop")),
    ),
  );
}

/** @param {[string, Child][]} pairs */
function facts(pairs) {
  return h(
    "dl",
    "facts",
    pairs.map(([label, value]) => [h("dt", "", label), h("dd", "", value)]),
  );
}
