// An opencode plugin. It puts back the variables that `start.mjs` changed, which opencode has read
// by now, so that the agent's commands find their usual settings.

/**
 * @param {unknown} _context
 * @param {Record<string, string | null>} before
 */
export async function restoreVariables(_context, before) {
  for (const [name, value] of Object.entries(before)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
  return {};
}
