// All that the agent can reach and use.

import { call } from "../api.js";
import { address, badge, card, h, pageHeader, row, rows, tabs } from "../dom.js";
import { button, confirm, explain, inform, loaded, perform, toast } from "../feedback.js";
import { plain, prose } from "../format.js";
import { Field, form, formDialog } from "../forms.js";

/** One section's list, and the buttons that change it. */
class Section {
  /**
   * @param {string} agent
   * @param {(section: Section) => Promise<Child>} render
   */
  constructor(agent, render) {
    this.agent = agent;
    this.list = loaded(() => render(this));
  }

  /**
   * @template T
   * @param {string} operation
   * @returns {Promise<T>}
   */
  read(operation) {
    return call(`access.${operation}`, { agent: this.agent });
  }

  /**
   * @template T
   * @param {string} operation
   * @param {object} values
   * @returns {Promise<T>}
   */
  change(operation, values) {
    return perform(`access.${operation}`, { agent: this.agent, ...values }).finally(this.list.reload);
  }

  /**
   * @param {string} operation
   * @param {object} values
   * @param {string} name
   * @param {string} consequence
   * @param {string} [verb]
   */
  remover(operation, values, name, consequence, verb = "Remove") {
    const remove = async () => (await confirm(`${verb} ${name}?`, consequence, verb)) && this.change(operation, values);
    return button(verb, remove, { className: "quiet", ariaLabel: `${verb} ${name}` });
  }
}

/**
 * @typedef {object} Part
 * @property {string} title
 * @property {string} summary
 * @property {(section: Section) => Promise<Child>} render
 * @property {[label: string, operation: string, fields: () => Field[]]} [add]
 */

/** @type {Record<string, Part>} */
const PARTS = {
  connections: {
    title: "Connections",
    summary: "Text the agent from your phone. It listens only to you.",
    render: connections,
  },
  skills: {
    title: "Skills",
    summary: "Instructions for a kind of job, and what each still lacks.",
    render: skills,
    add: [
      "Add a skill",
      "add_skill",
      () => [new Field("source", "Source", { help: "A folder on this machine, a git URL, or `clawhub:NAME`." })],
    ],
  },
  programs: {
    title: "Programs",
    summary: "Commands for the agent's shell, installed without root.",
    render: programs,
    add: [
      "Add programs",
      "add_programs",
      () => [
        new Field("names", "Programs", {
          placeholder: "gh ffmpeg",
          help: "Names from conda-forge, `npm:NAME` or `pypi:NAME`.",
        }),
      ],
    ],
  },
  secrets: {
    title: "Secrets",
    summary: "Keys that the agent can use but never see. This page cannot show them either.",
    render: secrets,
    add: [
      "Add a secret",
      "add_secret",
      () => [
        new Field("name", "Variable", {
          placeholder: "GH_TOKEN",
          help: "In the agent's shell, it holds a placeholder. A secret of the same name is replaced.",
        }),
        new Field("value", "Value", { type: "password" }),
        new Field("hosts", "Hosts that may be sent it", { placeholder: "api.github.com github.com" }),
        new Field("query", "Query parameter (optional)", { help: "For a service that takes its key in the address." }),
        new Field("read_only", "Allow only requests that read", { type: "checkbox" }),
      ],
    ],
  },
  tools: {
    title: "Tools",
    summary: "MCP servers. To add one that is a command, use `lnk agent tool add`.",
    render: tools,
    add: [
      "Add a tool",
      "add_tool",
      () => [
        new Field("name", "Name"),
        new Field("url", "Address", { placeholder: "https://example.org/mcp" }),
        new Field("token", "Bearer token (optional)", { type: "password" }),
      ],
    ],
  },
  folders: {
    title: "Folders",
    summary: "Your folders that the agent may use, beside its own Home. Undo does not cover them.",
    render: folders,
    add: [
      "Share a folder",
      "add_folder",
      () => [
        new Field("path", "Folder", { placeholder: "~/Documents/Notes" }),
        new Field("read_only", "Read-only", { type: "checkbox" }),
      ],
    ],
  },
  hosts: { title: "Hosts", summary: "Where the agent can send what it reads.", render: hosts },
};

/** @param {Visit} visit */
export function accessPage({ agent, detail }) {
  const current = Object.hasOwn(PARTS, detail) ? detail : "connections";
  const { title, summary, render, add } = PARTS[current];
  const { list } = new Section(agent, render);
  const adder =
    add &&
    button(
      add[0],
      () =>
        formDialog(add[0], {
          operation: `access.${add[1]}`,
          given: { agent },
          fields: add[2](),
          submit: "Add",
          done: list.reload,
        }),
      "primary",
    );
  return [
    pageHeader("Access", "All that the agent can reach and use, on every harness."),
    tabs(Object.entries(PARTS).map(([name, part]) => [part.title, address(agent, "access", name), name === current])),
    card(title, adder, h("p", "muted", prose(summary)), list),
  ];
}

/** @param {Section} section */
async function connections(section) {
  /** @type {{ service: string, title: string, connection: { state: string, summary: string, errors: Failure[] } | null }[]} */
  const all = await section.read("connections");
  const lines = all.map(({ service, title, connection }) => {
    const connect = async () => {
      /** @type {{ bot: string, invitation: string | null }} */
      const { bot, invitation } = await section.change("connect", { service });
      if (invitation)
        inform(`Pair with ${bot}`, h("p", "", "Start the agent first."), h("p", "note", prose(invitation)));
      else toast(`${section.agent} is on ${title} as ${bot}.`);
    };
    if (!connection) return row(title, "Not connected", button("Connect", connect, { ariaLabel: `Connect ${title}` }));
    const { state, summary, errors } = connection;
    return row(
      [title, " ", badge(state, state === "connected" ? "good" : state === "failed" ? "bad" : "")],
      [plain(summary), errors.map((it) => h("div", "field-error", explain(it)))],
      button("Reconnect", connect, "quiet"),
      section.remover(
        "disconnect",
        { service },
        title,
        "Link forgets its token, and drops the messages that wait to go there.",
        "Disconnect",
      ),
    );
  });
  return rows(lines, "");
}

/** @param {Section} section */
async function skills(section) {
  /** @type {{ state: string, skill: { name: string, bundled_with: string | null, pin: { source: string } | null, ready: boolean, install: string[] } }[]} */
  const all = await section.read("skills");
  const lines = all.map(({ state, skill: { name, bundled_with, pin, ready, install } }) => {
    const update = async () => {
      /** @type {{ updated: boolean }[]} */
      const [{ updated }] = await section.change("update_skill", { name });
      if (!updated) toast(`${name} is up to date.`);
    };
    const origin = bundled_with ? `Comes with ${bundled_with}` : (pin?.source ?? "In Skills/");
    return row(
      [plain(name), " ", ready ? badge("ready", "good") : badge("not ready", "warn")],
      plain(ready ? origin : `${origin} · ${state}`),
      install.length > 0 &&
        button(`Install ${install.join(", ")}`, () => section.change("add_programs", { names: install.join(" ") })),
      pin && button("Update", update, "quiet"),
      !bundled_with && section.remover("remove_skill", { name }, name, "Its files are moved to Saved/."),
    );
  });
  return rows(lines, "The agent has no skills yet.");
}

/** @param {Section} section */
async function programs(section) {
  /** @type {{ name: string, version: string | null, installed: boolean, commands: string[] }[]} */
  const all = await section.read("programs");
  const lines = all.map(({ name, version, installed, commands }) =>
    row(
      [name, " ", installed ? badge(version ?? "folder") : badge("missing", "warn")],
      plain(commands.slice(0, 12).join(", ") + (commands.length > 12 ? ", …" : "")),
      section.remover("remove_program", { name }, name, "The agent can no longer run it."),
    ),
  );
  return rows(lines, "The agent has only the system's programs.");
}

/** @param {Section} section */
async function secrets(section) {
  /** @type {Record<string, { hosts: string[], query?: string, read_only?: boolean, has_value: boolean }>} */
  const all = await section.read("secrets");
  const lines = Object.entries(all).map(([name, { hosts, query, read_only, has_value }]) =>
    row(
      [h("code", "", name), " ", read_only && badge("read-only"), " ", !has_value && badge("needs a value", "warn")],
      [hosts.join(", "), query && `, also as ?${query}=`],
      section.remover("remove_secret", { name }, name, "Link forgets its value, and it stops working at once."),
    ),
  );
  return rows(lines, "The agent has no secrets yet.");
}

/** @param {Section} section */
async function tools(section) {
  /** @type {{ name: string, server: string }[]} */
  const all = await section.read("tools");
  const lines = all.map(({ name, server }) =>
    row(
      name,
      plain(server),
      section.remover("remove_tool", { name }, name, "Link forgets its secrets, and moves its files to Saved/."),
    ),
  );
  return rows(lines, "The agent has no tools of yours yet.");
}

/** @param {Section} section */
async function folders(section) {
  /** @type {{ path: string, read_only?: boolean }[]} */
  const all = await section.read("folders");
  const lines = all.map(({ path, read_only }) =>
    row(
      plain(path),
      read_only ? "Read-only" : "Read and write",
      section.remover("remove_folder", { path }, path, "The agent loses the folder. No file is deleted."),
    ),
  );
  return rows(lines, "The agent sees none of your folders.");
}

/** @param {Section} section */
async function hosts(section) {
  /** @type {{ network: string, hosts: string[], local_hosts: string[] }} */
  const now = await section.read("network");
  /** @type {[string, string][]} */
  const choices = [
    ["public", "The public internet"],
    ["ask", "The hosts below; ask me about others"],
    ["none", "Nothing"],
  ];
  /** @type {[string, Field][]} */
  const settings = [
    ["set_network", new Field("value", "The agent may reach", { choices, value: now.network })],
    [
      "set_hosts",
      new Field("value", "Hosts that need no asking", {
        value: now.hosts.join(" "),
        help: "Such as `example.com *.example.org`.",
      }),
    ],
    [
      "set_local_hosts",
      new Field("value", "Local hosts", {
        value: now.local_hosts.join(" "),
        help: "On this machine or your network, each with its port: `nas.local:8080`. All others are closed.",
      }),
    ],
  ];
  return settings.map(([operation, field]) =>
    form({
      operation: `access.${operation}`,
      given: { agent: section.agent },
      fields: [field],
      submit: "Save",
      done: () => toast("Saved."),
      className: "inline",
    }),
  );
}
