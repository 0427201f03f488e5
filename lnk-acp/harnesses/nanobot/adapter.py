"""nanobot as an ACP agent on stdio, through its SDK: adapter.py PROMPT_FILE WORKING_FOLDER."""

import asyncio
import base64
import json
import os
import re
import sys
import tempfile
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from loguru import logger
from nanobot.agent.context import ContextBuilder
from nanobot.agent.context_governance import ContextGovernor
from nanobot.agent.memory import MemoryArchiver
from nanobot.agent.runner import AgentRunner
from nanobot.agent.tools.context import current_request_session_key
from nanobot.config import loader
from nanobot.config.schema import MCPServerConfig
from nanobot.nanobot import Nanobot
from nanobot.utils import token_encoding

Json = dict[str, Any]
MAX_LINE_BYTES = 64 << 20
OVERFLOW = re.compile(r"too long|too large|too many tokens|context.(length|window|size)", re.I)
CAPABILITIES = {
    "mcpCapabilities": {"http": True},
    "promptCapabilities": {"image": True},
    "sessionCapabilities": {"resume": {}, "delete": {}},
}


class Estimate:
    """Stands in for the vocabulary that nanobot would download, only to count tokens."""

    TOKEN = re.compile(r"[\x00-\x7f]{1,3}|.", re.DOTALL)

    def encode_ordinary(self, text: str) -> list[str]:
        return self.TOKEN.findall(text)

    def decode(self, tokens: list[str]) -> str:
        return "".join(tokens)


class Server:
    def __init__(self, working_folder: str) -> None:
        self.working_folder = working_folder
        self.bot: Any = None
        self.turns: dict[str, asyncio.Task[None]] = {}
        self.commands: dict[str, asyncio.Task[None]] = {}
        # Whatever else prints goes to the log.
        self.wire = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    async def serve(self) -> None:
        lines = asyncio.StreamReader(limit=MAX_LINE_BYTES)
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
        # Tasks start in order, so a cancel finds the turn that came before it.
        async with asyncio.TaskGroup() as requests:
            async for line in lines:
                requests.create_task(self.handle(json.loads(line)))

    async def handle(self, message: Json) -> None:
        try:
            reply = {"result": await self.answer(message["method"], message["params"])}
        except Exception as error:
            reply = {"error": {"code": -32603, "message": str(error) or repr(error)}}
        if "id" in message:
            self.send(id=message["id"], **reply)

    async def answer(self, method: str, params: Json) -> Json:
        session = params.get("sessionId", "")
        if self.bot is None and "mcpServers" in params:
            self.bot = start(self.working_folder, params["mcpServers"])
            self.bot._loop.tools.get("message").set_send_callback(self.say_for_tool)
        match method:
            case "initialize":
                return {"protocolVersion": 1, "agentCapabilities": CAPABILITIES}
            case "session/new":
                return {"sessionId": f"cli:{uuid.uuid4().hex}"}
            case "session/resume":
                if await self.bot.sessions.get(session) is None:
                    raise LookupError(f"nanobot has no session {session}")
            case "session/delete":
                await self.bot.sessions.delete(session)
            case "session/cancel":
                if turn := self.turns.get(session):
                    turn.cancel()
            case "session/prompt":
                self.turns[session] = asyncio.create_task(self.turn(session, params["prompt"]))
                try:
                    await self.turns[session]
                except asyncio.CancelledError:
                    return {"stopReason": "cancelled"}
                finally:
                    del self.turns[session]
                    self.announce_commands(session)
                return {"stopReason": "end_turn"}
            case "_session/async_task/stop":
                if command := self.running_commands().get(params["asyncTaskId"]):
                    await command.kill()
            case _:
                raise NotImplementedError(f"no such method: {method}")
        return {}

    async def turn(self, session: str, prompt: list[Json]) -> None:
        text = "\n".join(part["text"] for part in prompt if part["type"] == "text")
        with tempfile.TemporaryDirectory() as folder:
            images = [part["data"] for part in prompt if part["type"] == "image"]
            media = [os.path.join(folder, f"image-{number}") for number in range(len(images))]
            for path, image in zip(media, images, strict=True):
                Path(path).write_bytes(base64.b64decode(image))
            run = await self.bot.run_streamed(text, session_key=session, media=media or None)
            try:
                await self.stream(session, run)
            finally:
                await run.aclose()

    async def stream(self, session: str, run: Any) -> None:
        has_spoken = False
        async for event in run.stream_events():
            call = {"toolCallId": event.tool_call_id}
            if event.type == "text.delta":
                has_spoken = True
                self.say(session, event.delta)
            elif event.type == "tool.started":
                call |= {"title": event.name, "rawInput": event.arguments}
                self.update(session, "tool_call", status="in_progress", **call)
            elif event.type in ("tool.completed", "tool.failed"):
                status = event.type.removeprefix("tool.")
                self.update(session, "tool_call_update", status=status, **call)
        result = await run.wait()
        if not has_spoken and result.content:
            self.say(session, result.content)

    async def say_for_tool(self, message: Any) -> None:
        """What the `message` tool sends would wait for a chat service that does not run."""
        options = [f"- {label}" for row in message.buttons for label in row]
        files = [f"MEDIA:{path}" for path in message.media]
        lines = ["", message.content, *options, *files, ""]
        self.say(current_request_session_key(), "\n".join(lines))

    def running_commands(self) -> Json:
        commands = self.bot._loop._exec_session_manager._sessions
        return {name: command for name, command in commands.items() if command.running}

    def announce_commands(self, session: str) -> None:
        """Tells Link of the commands that a turn has left running, and later of their ends."""

        async def follow(name: str, command: Any) -> None:
            await command.wait_exit()
            del self.commands[name]
            self.update(session, "async_task_state_update", asyncTaskId=name, state="completed")

        for name, command in self.running_commands().items():
            if command.owner_session_key == session and name not in self.commands:
                self.update(session, "async_task_spawned", asyncTaskId=name, name=command.command)
                self.commands[name] = asyncio.create_task(follow(name, command))

    def say(self, session: str, text: str) -> None:
        self.update(session, "agent_message_chunk", content={"type": "text", "text": text})

    def update(self, session: str, kind: str, **fields: Any) -> None:
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": session, "update": update})

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.wire, flush=True)


def start(working_folder: str, mcp_servers: list[Json]) -> Any:
    load = loader.load_config

    def with_links_tools(*arguments: Any, **options: Any) -> Any:
        config = load(*arguments, **options)
        for server in mcp_servers:
            headers = {header["name"]: header["value"] for header in server["headers"]}
            given = MCPServerConfig(type="streamableHttp", url=server["url"], headers=headers)
            config.tools.mcp_servers.setdefault(server["name"], given)
        config.tools.exec.allowed_env_keys += os.environ.get("LNK_VARIABLES", "").split()
        config.agents.defaults.disabled_skills.append("image-generation")
        return config

    loader.load_config = with_links_tools
    bot = Nanobot.from_config()
    # `link web search` does this job, unless the user has given it a service of their own.
    if loader.load_config().tools.web.search.provider == "duckduckgo":
        bot._loop.tools.unregister("web_search")
    # Its memory stays in its workspace, and its work goes to the user's files.
    object.__setattr__(bot._loop.workspace_scopes, "default_workspace", working_folder)
    return bot


def add_to_system_prompt(file: Path) -> None:
    build = ContextBuilder.build_system_prompt

    def with_links_text(builder: Any, **arguments: Any) -> str:
        return f"{build(builder, **arguments)}\n\n---\n\n{file.read_text()}"

    ContextBuilder.build_system_prompt = with_links_text


def compact_on_overflow() -> None:
    """nanobot compacts only by its own estimate, so a provider's refusal would end a chat."""
    request, measure = AgentRunner._request_model, ContextGovernor.request_pressure
    is_refused = ContextVar("is_refused", default=False)

    def pressure(governor: Any, config: Any, *arguments: Any, **options: Any) -> Any:
        if is_refused.get():
            return config.context_window_tokens, "the provider's refusal"
        return measure(governor, config, *arguments, **options)

    async def with_second_try(*arguments: Any, **options: Any) -> Any:
        response, usage = await request(*arguments, **options)
        if response.finish_reason != "error" or not OVERFLOW.search(response.content or ""):
            return response, usage
        before = is_refused.set(True)
        try:
            return await request(*arguments, **options)
        finally:
            is_refused.reset(before)

    ContextGovernor.request_pressure = pressure
    AgentRunner._request_model = with_second_try


def summarise_whatever_the_estimate() -> None:
    """The estimate is too high, and nanobot would refuse for good to summarise a chat that fits."""
    archive = MemoryArchiver.archive

    async def without_budget(*arguments: Any, **options: Any) -> Any:
        return await archive(*arguments, **{**options, "input_token_budget": None})

    MemoryArchiver.archive = without_budget


async def main(prompt_file: str, working_folder: str) -> None:
    # Below this level it logs what is said.
    logger.remove()
    logger.add(sys.stderr, level="WARNING", format="{message}", backtrace=False, diagnose=False)
    token_encoding._build_encoding = Estimate
    add_to_system_prompt(Path(prompt_file))
    compact_on_overflow()
    summarise_whatever_the_estimate()
    await Server(working_folder).serve()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
