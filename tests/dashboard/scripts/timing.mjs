// Prints, as JSON, how many milliseconds each page takes from a reload until its content is painted.

const PAGES = {
  Agents: ["", ".facts"],
  Chat: ["main/chat", ".answer .markdown"],
  Activity: ["main/activity", ".entry"],
  Memory: ["main/memory", ".rows"],
  Spending: ["main/spending", ".tiles"],
  Schedules: ["main/schedules", ".empty"],
  Access: ["main/access", ".rows"],
};

export default async function ({ page, sees }, rounds) {
  await sees("Today");
  await page.addInitScript((pages) => {
    const [, selector] = Object.values(pages).find(([path]) => location.hash === `#/${path}`);
    window.shownAt = new Promise((resolve) => {
      const look = () =>
        document.querySelector(selector) ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
      look();
    });
  }, PAGES);
  const times = {};
  for (const [name, [path]] of Object.entries(PAGES)) {
    await page.evaluate((path) => history.replaceState(null, "", `#/${path}`), path);
    times[name] = [];
    for (let round = 0; round < rounds; round += 1) {
      await page.reload();
      times[name].push(await page.evaluate(() => window.shownAt));
    }
  }
  console.log(JSON.stringify(times));
}
