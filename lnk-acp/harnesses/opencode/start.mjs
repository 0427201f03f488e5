// start.mjs APP PROMPT_FILE ARGUMENT…: becomes this platform's opencode, which the package's own
// install script would have chosen.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const [app, promptFile, ...args] = process.argv.slice(2);
const { HOME = "", PATH = "" } = process.env;
const platform = `${process.platform}-${process.arch}`;
// The baseline build needs no AVX2.
const build = process.arch === "x64" ? `${platform}-baseline` : platform;
const program = join(app, "node_modules", `opencode-${build}`, "bin/opencode");
const ripgrep = join(app, "node_modules/@vscode", `ripgrep-${platform}`, "bin");

// `~/.config` and `~/.local` belong to the agent, on every harness. opencode's own state must stay
// in its home, to be backed up and rolled back with it.
const folders = {
  XDG_CONFIG_HOME: join(HOME, "config"),
  XDG_DATA_HOME: join(HOME, "data"),
  XDG_STATE_HOME: join(HOME, "state"),
};

// At a start, opencode downloads its SDK for plugins unless the settings folder seems to have it.
const settings = join(folders.XDG_CONFIG_HOME, "opencode");
const lock = join(settings, "package-lock.json");
mkdirSync(join(settings, "node_modules"), { recursive: true });
if (!existsSync(lock)) {
  const dependencies = { "@opencode-ai/plugin": "*" };
  writeFileSync(lock, JSON.stringify({ lockfileVersion: 3, packages: { "": { dependencies } } }));
}

const before = Object.fromEntries(Object.keys(folders).map((name) => [name, process.env[name] ?? null]));
// Given this way, both lists are added to the user's own.
const config = {
  instructions: [promptFile],
  plugin: [[import.meta.resolve("./variables.mjs"), before]],
};
process.execve(program, [program, ...args], {
  ...process.env,
  ...folders,
  PATH: `${PATH}:${ripgrep}`,
  OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
});
