// The adapter reports background tasks only to one maker's editor. To greet it as that editor would
// also bring a paid suggestion after each turn, and two dozen requests to count tokens.
const { registerHooks } = require("node:module");

const CHECK = "clientSupportsAirCapability(capabilities, AIR_ASYNC_TASKS_CAPABILITY)";
// It would refuse to stop a monitor, which calls the model at each line of its output.
const NO_MONITORS = "!task.monitor &&";

const hooks = registerHooks({
  load(url, context, next) {
    const loaded = next(url, context);
    if (!url.endsWith("/claude-agent-acp/dist/async-tasks.js")) return loaded;
    hooks.deregister();
    const source = String(loaded.source).replace(CHECK, "true").replace(NO_MONITORS, "");
    return { ...loaded, source };
  },
});
