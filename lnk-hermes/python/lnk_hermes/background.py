"""Delegated tasks, background commands and questions, which Hermes's ACP server leaves out."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

Json = dict[str, Any]

POLL_SECONDS = 0.25
UNANSWERED = "[The user did not answer. Go on with your best judgement.]"


class Task(NamedTuple):
    session: str
    name: str


class Background:
    """Tells Link of each task, and asks for a turn when one has news, as Hermes's CLI does."""

    def __init__(self, connection: Any, is_busy: Callable[[str], bool]) -> None:
        self.connection, self.is_busy = connection, is_busy
        self.tasks: dict[str, Task] = {}
        # A task leaves Hermes's list a moment before its news is queued.
        self.ending: set[str] = set()
        self.stopped: set[str] = set()
        self.sessions: set[str] = set()
        self.watcher: asyncio.Task[None] | None = None
        self.looking = asyncio.Lock()

    def watch(self, session: str) -> None:
        """Keeps looking, for as long as a turn or a task runs."""
        self.sessions.add(session)
        if self.watcher is None or self.watcher.done():
            self.watcher = asyncio.create_task(self.keep_looking())

    async def keep_looking(self) -> None:
        while self.sessions:
            await asyncio.sleep(POLL_SECONDS)
            await self.look()
            with_tasks = {task.session for task in self.tasks.values()}
            self.sessions = {it for it in self.sessions if it in with_tasks or self.is_busy(it)}

    async def look(self) -> None:
        async with self.looking:
            running = running_tasks()
            for task_id, task in running.items():
                if task_id not in self.tasks:
                    self.tasks[task_id] = task
                    await self.update(task_id, "async_task_spawned", name=task.name)
            # A running turn may yet read a command's end by itself.
            for session in [it for it in self.sessions if not self.is_busy(it)]:
                await self.wake(session)
            for task_id in self.ending:
                await self.update(task_id, "async_task_state_update", state="completed")
                del self.tasks[task_id]
            self.ending = self.tasks.keys() - running.keys()

    async def wake(self, session: str) -> None:
        from tools.async_delegation import mark_completion_delivered
        from tools.process_registry import process_registry

        news = []
        for event, text in process_registry.drain_notifications(session_key=session):
            if delegation := event.get("delegation_id"):
                mark_completion_delivered(delegation)
            # Link has told the chat that the last start's tasks were cut off.
            is_old = event.get("restored")
            if not is_old and (delegation or event.get("session_id")) not in self.stopped:
                news.append(text)
        if news:
            params = {"sessionId": session, "text": "\n\n".join(news)}
            await self.connection.send_notification("_lnk/wake", params)

    async def stop(self, task_id: str) -> None:
        from tools.async_delegation import interrupt_for_session
        from tools.process_registry import process_registry

        self.stopped.add(task_id)
        if process_registry.get(task_id):
            await asyncio.to_thread(process_registry.kill_process, task_id)
        elif task := self.tasks.get(task_id):
            interrupt_for_session(session_key=task.session)

    async def ask(self, session: str, question: str, choices: list[str] | None) -> str:
        """Has Link put the `clarify` tool's question to the owner."""
        properties: Json = {"choice": {"type": "string", "enum": choices}} if choices else {}
        schema = {"type": "object", "properties": properties | {"text": {"type": "string"}}}
        form = {"sessionId": session, "mode": "form", "message": question}
        reply = await self.connection.send_request(
            "elicitation/create", form | {"requestedSchema": schema}
        )
        return str(next(iter(reply.get("content", {}).values()), UNANSWERED))

    async def update(self, task_id: str, kind: str, **fields: str) -> None:
        update = {"sessionUpdate": kind, "asyncTaskId": task_id, **fields}
        params = {"sessionId": self.tasks[task_id].session, "update": update}
        await self.connection.send_notification("session/update", params)


def running_tasks() -> dict[str, Task]:
    from tools.async_delegation import list_async_delegations
    from tools.process_registry import process_registry

    commands = list(process_registry._running.values())
    return {it.id: Task(it.session_key, it.command) for it in commands} | {
        it["delegation_id"]: Task(it["session_key"], it["goal"])
        for it in list_async_delegations()
        if it["status"] in ("running", "finalizing")
    }


def suspend_shell(command: Any) -> bool:
    """Hermes's interactive shell ignores SIGTERM, and would go on once its child had ended."""
    import psutil

    if command and command.pid and command.pid_scope == "host" and not command.exited:
        with suppress(psutil.Error):
            shell = psutil.Process(command.pid)
            # A program that has replaced the shell must be able to end cleanly.
            if shell.cmdline()[1:2] == ["-lic"]:
                shell.suspend()
                return True
    return False


def fit_hermes() -> None:
    from acp_adapter import events, session
    from tools.process_registry import process_registry

    kill = process_registry.kill_process

    def kill_with_shell(session_id: str, **rest: Any) -> Any:
        command = process_registry.get(session_id)
        is_suspended = suspend_shell(command)
        try:
            return kill(session_id, **rest)
        finally:
            if is_suspended:
                with suppress(OSError):
                    os.killpg(command.pid, signal.SIGKILL)

    process_registry.kill_process = kill_with_shell

    expand, build = session._expand_acp_enabled_toolsets, events.build_tool_start

    def with_clarify(toolsets: list[str], **rest: Any) -> Any:
        return expand([*toolsets, "clarify"], **rest)

    def with_input(call_id: str, name: str, arguments: Json, **rest: Any) -> Any:
        """By it, Link knows a sub-agent's calls and the chat that runs `link`."""
        start = build(call_id, name, arguments, **rest)
        if name in ("delegate_task", "terminal"):
            start.raw_input = arguments
        return start

    session._expand_acp_enabled_toolsets, events.build_tool_start = with_clarify, with_input
