// The agent deletes a file. The owner sees that, and takes it back.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";

export default async function ({ page, sees, opens, presses, says }, file) {
  await opens("Chat");
  await says("Tidy up.");
  await sees("It is gone.");
  await page.getByText("1 tool call · 1 file changed").click();
  assert(!existsSync(file));
  await opens("See the changes, or undo them");
  await page.getByRole("heading", { name: "Tidy up." }).waitFor();
  await sees("rm taxes.txt");
  await page.getByText("deleted taxes.txt").click();
  await sees("-owed: 120");
  await page.getByRole("button", { name: /^Undo turn/ }).click();
  await page.getByRole("dialog").getByText("taxes.txt").waitFor();
  assert(!existsSync(file));
  await presses("Yes");
  await sees("Undid turn");
  await page.getByRole("heading", { name: /^Undo turn/ }).waitFor();
}
