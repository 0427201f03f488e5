// Claude Code takes no window under 100,000 tokens. For a smaller one, this has it compact at the
// share of those 100,000 at which it would have compacted in that window.
const LEAST_WINDOW = 100_000;
// What it keeps free: room for the summary, and a margin.
const summary = Math.min(Number(process.env.CLAUDE_CODE_MAX_OUTPUT_TOKENS), 20_000);
const MARGIN = 13_000;

const window = Number(process.env.CLAUDE_CODE_AUTO_COMPACT_WINDOW);
if (window < LEAST_WINDOW) {
  const share = (window - summary - MARGIN) / (LEAST_WINDOW - summary);
  process.env.CLAUDE_AUTOCOMPACT_PCT_OVERRIDE = String(Math.floor(100 * share));
}
