"""Gives and takes conversations without starting Hermes: JSON in, JSON out."""

import json
import sys
from contextlib import closing
from typing import Any

from .threads import Exchange, Threads, session_of, thread_of

UPDATES = {"user": "user_message_chunk", "assistant": "agent_message_chunk"}


def give(threads: Threads, room: int) -> dict[str, Any]:
    """ASP's state, with at most `room` bytes of sessions."""
    sessions, reasons, strangers = [], [], 0
    for session in threads.top_sessions():
        if (thread := thread_of(session)) is None:
            strangers += 1
            continue
        updates = [
            {"sessionUpdate": UPDATES[row["role"]], "content": {"type": "text", "text": text}}
            for row in threads.get_messages(session)
            if row["role"] in UPDATES and (text := text_of(row["content"]))
        ]
        if (size := len(json.dumps(updates))) > room:
            reasons.append(f"{thread} would take the conversations past the limit of 24 MiB")
        else:
            room -= size
            sessions.append({"id": thread, "updates": updates})
    if strangers:
        reasons.append(f"{strangers} conversations that were not held through Link stay in Hermes")
    omissions = [{"kind": "sessions", "reason": reason} for reason in reasons]
    return {"sessions": sessions, "omissions": omissions}


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def take(threads: Threads, missed: list[tuple[str, list[Exchange]]]) -> dict[str, str]:
    for thread, exchanges in missed:
        threads.take(session_of(thread), exchanges)
    return {thread: session_of(thread) for thread, _ in missed}


def main() -> None:
    question = json.load(sys.stdin)
    with closing(Threads()) as threads:
        if "import" in question:
            print(json.dumps(take(threads, question["import"])))
        else:
            print(json.dumps(give(threads, question["export"])))


if __name__ == "__main__":
    main()
