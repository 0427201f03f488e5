// From no agent to a first answer, and then through every page.

import assert from "node:assert/strict";

export default async function (user, key, home) {
  const { page, sees, opens, presses, field, types, submits, says, isRefusedAt } = user;
  await field("Harness").selectOption("fake");
  assert.doesNotMatch(page.url(), /lnk-/);
  await submits("Name", "my agent");
  await isRefusedAt("Name", /is not a name/);
  assert.equal(await field("Harness").inputValue(), "fake");
  await submits("Name", "main");
  await submits("Anthropic API key", key);
  await says("Hello");
  await sees("Noted.");

  await opens("Memory");
  for (const note of ["The dog is called Max", "The cat is grey"]) {
    await submits("Add a note", note);
    await page.getByRole("listitem").getByText(note).waitFor();
  }
  await types("Search the memory", "DOG");
  await sees("1 entry");
  await presses("Edit");
  await types("The entry", "The dog is called Rex");
  await presses("Save");
  await page.getByRole("listitem").getByText("Rex").waitFor();
  await types("Search the memory", "cat");
  await sees("The cat is grey");
  await presses("Forget");
  await sees("No entry has all of those words.");
  await opens("History");
  await sees("- The cat is grey");
  await opens("Persona and instructions");
  await types("Who the agent is, and how it talks.", "Speak like a sailor.");
  await opens("Entries");
  await opens("Persona and instructions");
  await sees("not saved");
  await presses("Save");
  await sees("Persona.md is saved.");

  await opens("Spending");
  await page.getByRole("img", { name: /\$0\.\d+, 1 call$/ }).waitFor();
  await submits("Dollars a day", "a few");
  await isRefusedAt("Dollars a day", /a number of dollars/);
  await submits("Dollars a day", "2.5");
  await sees("of $2.50");

  await opens("Schedules");
  await sees("No schedules yet");
  await presses("New schedule");
  await types("Name", "briefing");
  await types("What the agent is told", "Brief me");
  await submits("When", "at nine");
  await isRefusedAt("When", /not a cron expression/);
  assert.equal(await field("What the agent is told").inputValue(), "Brief me");
  assert.equal(await field("When").inputValue(), "at nine");
  await submits("When", "0 9 1 1 *");
  await sees("Next: ");
  await presses("Run now");
  await sees("briefing has run");
  await page.keyboard.press("Escape");
  await presses("Pause");
  await sees("paused");

  await opens("Access");
  await sees("Not connected");
  await opens("Skills");
  await presses("Add a skill");
  await submits("Source", `${home}/ferry`);
  await page.getByRole("listitem").getByText("FERRY_KEY").waitFor();
  await opens("Secrets");
  await presses("Add a secret");
  await types("Variable", "FERRY_KEY");
  await types("Value", "short");
  await submits("Hosts that may be sent it", "ferry.example.test");
  await isRefusedAt("Value", /shorter than/);
  await submits("Value", "long-enough-0123456789");
  await page.getByRole("button", { name: "Remove FERRY_KEY" }).waitFor();
  await opens("Programs");
  await sees("only the system's programs");
  await opens("Tools");
  await sees("no tools of yours");
  await opens("Folders");
  await presses("Share a folder");
  await field("Read-only").check();
  await submits("Folder", "~/Notes");
  await sees(`${home}/Notes`);
  await opens("Hosts");
  await submits("Hosts that need no asking", "example.org, *.example.com");
  await sees(/^Saved\.$/);

  await opens("Activity");
  await sees("A schedule");
  await opens("Agents");
  await presses("Switch harness");
  await field("Harness").selectOption("other");
  await presses("Switch");
  await sees(/model sees 1 of 1 entries/);
  await presses("Close");

  await page.setViewportSize({ width: 360, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  for (const name of ["Activity", "Memory", "Spending", "Schedules", "Access", "Chat"]) {
    await opens(name);
    await page.getByRole("heading", { name, level: 1 }).waitFor({ state: "attached" });
    await page.waitForFunction(() => !document.querySelector(".none.step"));
    assert(await page.locator("main").evaluate((main) => main.scrollWidth <= 360), `${name} is too wide`);
  }
  await page.reload();
  await says("Is it raining?");
  await sees("other · ");
  await opens("Agents");
  await presses("Stop");
  await page.getByRole("button", { name: "Start" }).waitFor();
}
