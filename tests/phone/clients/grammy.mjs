import { Bot, InputFile } from "grammy";

const bot = new Bot(process.env.TELEGRAM_BOT_TOKEN, { client: { apiRoot: process.env.API_URL } });
bot.on("message:text", async (context) => {
  await context.replyWithChatAction("typing");
  await context.reply(`heard ${context.message.text}`);
  await context.replyWithDocument(new InputFile(Buffer.from("contents"), "a.txt"));
});
await bot.start({ onStart: () => console.log("ready") });
