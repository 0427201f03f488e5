"""Gives and takes conversations without starting Hermes: JSON in, JSON out."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from .threads import Exchange, Message, Threads, session_of, thread_of

UPDATES = {"user": "user_message_chunk", "assistant": "agent_message_chunk"}


def give(threads: Threads, room: int) -> dict[str, Any]:
    """ASP's state, with at most `room` bytes of sessions."""
    sessions, reasons, strangers = [], [], 0
    for session in threads.top_sessions():
        if (thread := thread_of(session)) is None:
            strangers += 1
            continue
        # What compaction took out of the prompt is still part of the record.
        rows = threads.get_messages(session, include_inactive=True)
        updates = [update for row in rows for update in updates_of(row)]
        # Link adds to what it has kept, so of a long chat it is the end that matters.
        start = len(updates)
        while start and (size := len(json.dumps(updates[start - 1]))) <= room:
            start, room = start - 1, room - size
        if start:
            reasons.append(f"the oldest part of {thread} is past the limit of 24 MiB")
        sessions.append({"id": thread, "updates": updates[start:]})
    if strangers:
        reasons.append(f"{strangers} conversations that were not held through Link stay in Hermes")
    omissions = [{"kind": "sessions", "reason": reason} for reason in reasons]
    return {"sessions": sessions, "omissions": omissions}


def updates_of(row: Message) -> Iterator[dict[str, Any]]:
    """One stored message, as ACP's session updates."""
    content = {"type": "text", "text": text_of(row["content"])}
    if row["role"] == "tool":
        yield {
            "sessionUpdate": "tool_call_update",
            "toolCallId": row["tool_call_id"],
            "status": "completed",
            "content": [{"type": "content", "content": content}],
        }
    elif row["role"] in UPDATES and content["text"]:
        yield {"sessionUpdate": UPDATES[row["role"]], "content": content}
    for call in row["tool_calls"] or []:
        function = call.get("function", call)
        yield {
            "sessionUpdate": "tool_call",
            "toolCallId": call.get("id"),
            "title": function.get("name"),
            "rawInput": function.get("arguments"),
        }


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
