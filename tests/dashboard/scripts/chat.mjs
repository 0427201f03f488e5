// A chat as it happens.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

export default async function ({ page, sees, opens, presses, submits, says, field }, home) {
  const answer = (text) => page.locator(".answer").getByText(text, { exact: true });
  await opens("Chat");
  await sees("Say hello to main");
  await page.locator(".state").getByText("running").waitFor();
  await says("!stream # Plan\\n**first** |?go|then the rest");
  await answer("first").and(page.locator("strong")).waitFor();
  writeFileSync(`${home}/go`, "");
  await answer("first then the rest").waitFor();

  await says("!hang");
  await presses("Stop");
  await sees("Stopped · ");

  await says("!ask Delete the folder");
  await page.getByRole("button", { name: "yes" }).waitFor();
  await page.reload();
  await presses("yes");
  await answer("chose allow once").waitFor();
  const schema = { type: "object", properties: { city: { type: "string" } } };
  await says(`!form ${JSON.stringify({ message: "Which city?", requestedSchema: schema })}`);
  await submits("Your answer", "Oslo");
  await sees('"city":"Oslo"');

  const attach = (name, text) =>
    page.locator("input[type=file]").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  await attach("nothing.txt", "");
  await submits("Message", "Keep this");
  await sees("nothing.txt cannot be sent: it is empty");
  assert.equal(await field("Message").inputValue(), "Keep this");
  await presses("Remove nothing.txt");
  await attach("Zoë 1.txt", "from the owner");
  await says("!sh echo from the agent > out.txt; echo SEND-FILE: out.txt");
  await page.getByRole("button", { name: "Zoë_1.txt" }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), presses("out.txt")]);
  assert.equal(download.suggestedFilename(), "out.txt");
  assert.equal(readFileSync(await download.path(), "utf8"), "from the agent\n");

  writeFileSync(`${home}/ring`, "");
  await opens(/^telegram:/);
  await sees("!ask Book the ferry");
  await presses("no");
  await answer("chose reject once").waitFor();
}
