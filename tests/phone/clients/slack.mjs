import { SocketModeClient } from "@slack/socket-mode";
import { WebClient } from "@slack/web-api";

const clientOptions = { slackApiUrl: `${process.env.API_URL}/` };
const web = new WebClient(process.env.SLACK_BOT_TOKEN, clientOptions);
const socket = new SocketModeClient({ appToken: process.env.SLACK_APP_TOKEN, clientOptions });
socket.on("message", async ({ event, ack }) => {
  await ack();
  if (event.bot_id) return;
  const { channel, ts } = event;
  await web.reactions.add({ channel, timestamp: ts, name: "eyes" });
  const { messages } = await web.conversations.history({ channel });
  await web.chat.postMessage({ channel, text: `heard ${messages.find((message) => message.ts === ts).text}` });
  await web.files.uploadV2({ channel_id: channel, file: Buffer.from("contents"), filename: "a.txt" });
});
await web.auth.test();
await socket.start();
console.log("ready");
