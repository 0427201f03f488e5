"""Hermes's ACP server, fitted to an agent that outlives its process, its model and its memory."""

import asyncio
import logging
import os
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from acp import RequestError, run_agent
from acp.schema import NewSessionResponse
from acp_adapter import edit_approval, entry, server
from acp_adapter.session import SessionManager, SessionState

from . import background, clients, compaction, corrections, given
from .threads import Message, Threads, chat_of, closing, session_of

SCRATCH = "scratch"
# Hermes runs four turns at once, and a turn that waits for its place cannot be cancelled.
MAX_TURNS = 64
# It changes with every fact, which would undo the cache. The memory tool reports it too.
MEMORY_GAUGE = re.compile(r" \[\d+% — [\d,]+/[\d,]+ chars\]$", re.MULTILINE)


class Turns:
    """Stands around each turn of one session's agent."""

    def __init__(self, agent: Any, threads: Threads) -> None:
        self.agent, self.threads = agent, threads
        self.fingerprint: object = None
        self.last_taken = threads.last_taken(agent.session_id)
        self.run, self.build = agent.run_conversation, agent._build_system_prompt
        agent.run_conversation, agent._build_system_prompt = self.turn, self.system_prompt

    def system_prompt(self, system_message: str | None = None) -> str:
        own = MEMORY_GAUGE.sub("", self.build(system_message))
        return "\n\n".join(filter(None, [own, given.prompt()]))

    def turn(self, *, conversation_history: list[Message], **arguments: Any) -> Any:
        self.catch_up(conversation_history)
        self.thaw(is_new=not conversation_history)
        if (focus := compaction.asked_for(arguments["user_message"])) is not None:
            return compaction.compact(self.agent, conversation_history, focus)
        result = self.run(conversation_history=conversation_history, **arguments)
        # After a cancel this is None, on which the server trips and stays busy for ever.
        return result | {"final_response": result.get("final_response") or ""}

    def catch_up(self, history: list[Message]) -> None:
        session = self.agent.session_id
        if (taken := self.threads.last_taken(session)) != self.last_taken:
            self.last_taken = taken
            history[:] = self.threads.get_messages_as_conversation(session, repair_alternation=True)
        compaction.reveal_summaries(history)
        for message in closing(history):
            history.append(message)
            if session != SCRATCH:
                self.threads.append_message(session, **message)

    def thaw(self, is_new: bool) -> None:
        """Hermes freezes a session's prompt. It stays so, for the cache, until it is outdated."""
        from agent.prompt_builder import clear_skills_system_prompt_cache

        if (fingerprint := given.fingerprint()) != self.fingerprint:
            self.fingerprint = fingerprint
            clear_skills_system_prompt_cache()
            self.agent._invalidate_system_prompt()
        # With a history, Hermes would look for a stored prompt instead.
        if self.agent._cached_system_prompt is None and not is_new:
            self.agent._cached_system_prompt = self.system_prompt()


class Sessions(SessionManager):  # type: ignore[misc]
    def __init__(self) -> None:
        self.threads = Threads()
        super().__init__(db=self.threads)

    def open(self, session: str, cwd: str) -> SessionState:
        """Unlike Hermes's own restore, it fails aloud, and takes today's model and address."""
        if session not in self._sessions:
            agent = self._make_agent(session_id=session, cwd=cwd)
            state = SessionState(session, agent, cwd, agent.model, cancel_event=threading.Event())
            if session == SCRATCH:
                agent._session_db, agent._persist_disabled = None, True
                agent._memory_nudge_interval = agent._skill_nudge_interval = 0
            else:
                self.threads.ensure(session)
                state.history = self.threads.get_messages_as_conversation(
                    session, repair_alternation=True
                )
            with self._lock:
                self._sessions[session] = state
        state = self._sessions[session]
        if session == SCRATCH:
            state.history = []
        return state

    def forget_older(self, session: str) -> None:
        """A chat never goes back to an earlier thread, whose agent would stay in memory."""
        working = {task.session for task in background.running_tasks().values()}
        for old, state in list(self._sessions.items()):
            is_in_use = old == session or old in working or state.is_running
            if chat_of(old) == chat_of(session) and not is_in_use:
                with self._lock:
                    del self._sessions[old]
                state.agent.release_clients()

    def _make_agent(self, *, session_id: str, cwd: str, **_stored: Any) -> Any:
        from hermes_cli.config import load_config

        agent = super()._make_agent(session_id=session_id, cwd=cwd)
        if load_config().get("lnk", {}).get("cache_markers"):
            agent._use_prompt_caching = True
        # Each failed call would leave a copy of its whole request, for good.
        agent._dump_api_request_debug = lambda *_, **__: None
        clients.skip_type_walk("anthropic" if agent.api_mode == "anthropic_messages" else "openai")
        compaction.fit(agent)
        Turns(agent, self.threads)
        return agent

    def _persist(self, state: SessionState) -> None:
        if state.session_id != SCRATCH:
            super()._persist(state)


class Server(server.HermesACPAgent):  # type: ignore[misc]
    def __init__(self) -> None:
        fit_hermes()
        super().__init__(Sessions())

    def on_connect(self, conn: Any) -> None:
        super().on_connect(conn)
        self.background = background.Background(conn._conn, self.is_busy)

    def is_busy(self, session: str) -> bool:
        state = self.session_manager._sessions.get(session)
        return bool(state and state.is_running)

    async def ext_method(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if method != "session/async_task/stop":
            raise RequestError.method_not_found(method)
        await self.background.stop(params["asyncTaskId"])
        return {}

    async def new_session(self, cwd: str, lnk: dict[str, Any], **_rest: Any) -> Any:
        session = SCRATCH if lnk["scratch"] else session_of(lnk["thread"])
        state, loop = self.session_manager.open(session, cwd), asyncio.get_running_loop()
        self.session_manager.forget_older(session)
        state.agent.clarify_callback = lambda *question: asyncio.run_coroutine_threadsafe(
            self.background.ask(session, *question), loop
        ).result()
        await self._send_available_commands_update(session)
        return NewSessionResponse(session_id=session)

    async def prompt(self, prompt: list[Any], session_id: str, **rest: Any) -> Any:
        state = self.session_manager.get_session(session_id)
        if state is None or state.is_running:
            return await super().prompt(prompt, session_id, **rest)
        # A cancel that came too late for its own turn would end this one.
        state.agent.clear_interrupt()
        state.interrupted_prompt_text = ""
        self.background.watch(session_id)
        try:
            return await super().prompt(prompt, session_id, **rest)
        finally:
            state.is_running = False
            # Link must know of the turn's tasks before it hears that the turn has ended.
            self.background.watch(session_id)
            await self.background.look()

    def _cmd_compact(self, args: str, state: SessionState) -> None:
        """Leaves it to `Turns`. Here it would hold up every other chat until the summary came."""

    def _cmd_model(self, args: str, state: SessionState) -> str:
        return f"The model is {state.model}. Choose another with `lnk agent start --model MODEL`."

    def _cmd_reset(self, args: str, state: SessionState) -> Any:
        # Otherwise the history is back after a restart.
        self.session_manager.threads.replace_messages(state.session_id, [], active_only=True)
        return super()._cmd_reset(args, state)


def fit_hermes() -> None:
    """What no setting does. It must come after Hermes has read its `.env`, and before an agent."""
    from agent import skill_utils
    from tools import registry

    logging.getLogger().handlers[0].setLevel(logging.WARNING)
    logging.getLogger("tools.registry").setLevel(logging.ERROR)
    # To find this line, Hermes would parse every tool's source at each start.
    registry._module_registers_tools = lambda path: b"\nregistry.register(" in path.read_bytes()
    server._executor = ThreadPoolExecutor(MAX_TURNS, thread_name_prefix="acp-agent")
    # The sandbox decides what may be edited.
    edit_approval.make_acp_edit_approval_requester = lambda *_, **__: None
    fit_to_relay()
    clients.share_tls_contexts()
    pass_variables()
    background.fit_hermes()
    corrections.fit_hermes()
    users_own = skill_utils.get_external_skills_dirs
    skill_utils.get_external_skills_dirs = lambda: [*users_own(), given.SKILLS]

    if not can_bind_in_tmp():
        # `terminal` does this tool's work.
        import model_tools

        model_tools.registry.deregister("execute_code")


def pass_variables() -> None:
    """Hermes keeps keys such as GH_TOKEN from its commands. Link's are only placeholders."""
    from tools import env_passthrough

    names = os.environ.get("LNK_VARIABLES", "").split()
    # `execute_code` would have no network without these.
    names += [name for name in os.environ if name.upper().endswith("_PROXY")]
    users_own = env_passthrough._load_config_passthrough
    env_passthrough._load_config_passthrough = lambda: users_own() | frozenset(names)


def can_bind_in_tmp() -> bool:
    """The basic sandbox has no Unix sockets. On macOS Hermes binds in `/tmp`, which is closed."""
    try:
        socket.socket(socket.AF_UNIX).close()
    except OSError:
        return False
    return sys.platform != "darwin"


def fit_to_relay() -> None:
    """Hermes guesses at a provider by its address. Link's settings say all that it needs."""
    from agent import anthropic_adapter, auxiliary_client, model_metadata, models_dev
    from hermes_cli import runtime_provider
    from hermes_cli.config import load_config

    # Two catalogs, each of which stalls a session when the network is silent.
    models_dev.fetch_models_dev = model_metadata.fetch_model_metadata = lambda *_, **__: {}
    # It would take the relay for a model server, and probe it for pages that it does not have.
    model_metadata.detect_local_server_type = lambda *_, **__: None
    model_metadata.fetch_endpoint_model_metadata = lambda *_, **__: {}
    # Hermes speaks the Responses API only to addresses that it knows.
    runtime_provider._resolve_plain_custom_api_mode = lambda model, _url: model["api_mode"]
    # For a side call, such as a summary, it would turn `/anthropic` into `/v1`.
    auxiliary_client._to_openai_base_url = lambda url: str(url or "").rstrip("/")
    # A side call would also ask for the longest answer that Hermes believes the model can give.
    anthropic_adapter._get_anthropic_max_output = lambda _: load_config()["model"]["max_tokens"]
    # The relay is silent while it waits out a rate limit. `turn_timeout` ends a call that hangs.
    os.environ["HERMES_CODEX_TTFB_TIMEOUT_SECONDS"] = "0"
    os.environ["HERMES_CODEX_EVENT_STALE_TIMEOUT_SECONDS"] = "0"


def main() -> None:
    """What `hermes-acp` does, but the MCP library is loaded only if there is a server to call."""
    os.chdir(os.environ["TERMINAL_CWD"])
    entry._setup_logging()
    entry._load_env()
    from hermes_cli.config import load_config

    if load_config().get("mcp_servers"):
        from tools.mcp_tool import discover_mcp_tools

        try:
            discover_mcp_tools()
        except Exception:
            logging.getLogger(__name__).exception("cannot reach the MCP servers")
    asyncio.run(run_agent(Server(), use_unstable_protocol=True))


if __name__ == "__main__":
    main()
