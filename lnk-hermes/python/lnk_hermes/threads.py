"""Link's threads in Hermes's database of sessions."""

import re
import sqlite3
from typing import Any, TypedDict
from urllib.parse import quote, unquote

from hermes_state import SessionDB

from . import given

Message = dict[str, Any]

PREFIX = "lnk-"
UNFINISHED = (
    "(This turn failed or was stopped before I answered. "
    "I will not take it up again unless I am asked to.)"
)


class Exchange(TypedDict):
    turn: int
    at: int
    message: str
    answer: str


def session_of(thread: str) -> str:
    """Hermes puts a session's id in file names, so a thread's name is escaped."""
    return PREFIX + quote(thread, safe=":")


def thread_of(session: str) -> str | None:
    return unquote(session.removeprefix(PREFIX)) if session.startswith(PREFIX) else None


def chat_of(session: str) -> str:
    """A chat's later threads have a `#` and a number after its name."""
    return re.sub(r"#\d+$", "", thread_of(session) or "")


def closing(history: list[Message]) -> list[Message]:
    """What ends an unfinished last turn, which Hermes would join to the next message and run."""
    if not history or (history[-1]["role"] == "assistant" and not history[-1].get("tool_calls")):
        return []
    return [{"role": "assistant", "content": UNFINISHED}]


class Threads(SessionDB):  # type: ignore[misc]
    """Keeps no system prompts: a stored one would be used again, forgotten facts and all."""

    def __init__(self) -> None:
        super().__init__(db_path=given.STATE / "state.db")

    def create_session(self, session_id: str, source: str, **details: Any) -> Any:
        return super().create_session(session_id, source, **details | {"system_prompt": None})

    def update_system_prompt(self, session_id: str, system_prompt: str) -> None:
        pass

    def get_compression_fallback_streak(self, session_id: str) -> int:
        """Two summaries that failed under an earlier Link would stop compaction for good."""
        return 0

    def ensure(self, session: str) -> None:
        if self.get_session(session) is None:
            self.create_session(session, "acp")

    def last_taken(self, session: str) -> int | None:
        """The number of the last turn that was imported."""
        turn = self.get_meta(_mark(session))
        return None if turn is None else int(turn)

    def take(self, session: str, exchanges: list[Exchange]) -> None:
        """Appends the new exchanges, and notes how far it got in the same transaction."""
        taken = self.last_taken(session)
        new = [exchange for exchange in exchanges if taken is None or exchange["turn"] > taken]
        if not new:
            return
        self.ensure(session)
        messages = closing(self.get_messages(session))
        for exchange in new:
            at = exchange["at"]
            messages.append({"role": "user", "content": exchange["message"], "timestamp": at})
            # Some APIs refuse an empty message.
            answer = exchange["answer"] if exchange["answer"].strip() else UNFINISHED
            messages.append({"role": "assistant", "content": answer, "timestamp": at})

        def write(connection: sqlite3.Connection) -> None:
            self._insert_message_rows(connection, session, messages)
            connection.execute(
                "UPDATE sessions SET message_count = message_count + ? WHERE id = ?",
                (len(messages), session),
            )
            connection.execute(
                "INSERT OR REPLACE INTO state_meta (key, value) VALUES (?, ?)",
                (_mark(session), max(exchange["turn"] for exchange in new)),
            )

        self._execute_write(write)

    def top_sessions(self) -> list[str]:
        """Every session with messages that no other one began, the last used first."""
        rows = self._conn.execute(
            "SELECT s.id FROM sessions s JOIN messages m ON m.session_id = s.id"
            " WHERE s.parent_session_id IS NULL GROUP BY s.id ORDER BY max(m.id) DESC"
        )
        return [row[0] for row in rows]


def _mark(session: str) -> str:
    return f"lnk:last-turn:{session}"
