import { Client, Events, GatewayIntentBits, Partials } from "discord.js";

const { Guilds, GuildMessages, DirectMessages } = GatewayIntentBits;
const client = new Client({
  intents: [Guilds, GuildMessages, DirectMessages],
  partials: [Partials.Channel],
  rest: { api: process.env.API_URL.replace(/\/v10$/, "") },
});
client.on(Events.MessageCreate, async ({ author, channel, id }) => {
  if (author.bot) return;
  await channel.sendTyping();
  const history = await channel.messages.fetch({ after: "1", cache: false });
  await channel.send(`heard ${history.get(id).content}`);
  await channel.send({ files: [{ attachment: Buffer.from("contents"), name: "a.txt" }] });
});
client.once(Events.ClientReady, () => console.log("ready"));
await client.login(process.env.DISCORD_BOT_TOKEN);
