"""Lets Hermes's memory tool replace or remove the notes that Link has given it.

A replacement becomes Hermes's own entry. The old one's line is left for the plugin to export.
"""

import re
import uuid
from typing import Any

from . import given

Operation = dict[str, Any]

LIST_MARKER = re.compile(r"^([-*+]|\d+[.)])\s+")


class UnclearError(Exception):
    """The operation is about Link's notes, but does not name one entry of them."""


def fit_hermes() -> None:
    from tools.memory_tool import MemoryStore

    replace, remove, apply_batch = MemoryStore.replace, MemoryStore.remove, MemoryStore.apply_batch

    def correct(store: Any, target: str, operations: list[Operation]) -> Any:
        """`None` if no operation is about a given note."""
        own = store._read_file(store._path_for(target))
        try:
            lines = [_given_line(operation or {}, own) for operation in operations]
        except UnclearError as error:
            return {"success": False, "error": f"Nothing was changed. {error}"}
        if not any(lines):
            return None
        rest = [
            operation | {"action": "add"} if line else operation
            for operation, line in zip(operations, lines, strict=True)
            if not line or operation["action"] == "replace"
        ]
        result = apply_batch(store, target, rest) if rest else store._success_response(target)
        if result["success"]:
            given.STRUCK.mkdir(exist_ok=True)
            for line in filter(None, lines):
                (given.STRUCK / uuid.uuid4().hex).write_bytes(line.encode())
        return result

    def replace_any(store: Any, target: str, old_text: str, content: str) -> Any:
        operation = {"action": "replace", "old_text": old_text, "content": content}
        return correct(store, target, [operation]) or replace(store, target, old_text, content)

    def remove_any(store: Any, target: str, old_text: str) -> Any:
        operation = {"action": "remove", "old_text": old_text}
        return correct(store, target, [operation]) or remove(store, target, old_text)

    def apply_any(store: Any, target: str, operations: list[Operation]) -> Any:
        return correct(store, target, operations) or apply_batch(store, target, operations)

    MemoryStore.replace, MemoryStore.remove = replace_any, remove_any
    MemoryStore.apply_batch = apply_any


def _given_line(operation: Operation, own: list[str]) -> str | None:
    """The line of the given entry that the operation changes. Hermes's own entries go first."""
    old = _bare(operation.get("old_text") or "")
    is_change = old and operation.get("action") in ("replace", "remove")
    if not is_change or any(old in entry for entry in own):
        return None
    start = old.split("\n")[0].strip()
    found = [line for line in given.note_lines() if start in line and not line.startswith("#")]
    # A few words, which are enough for Hermes, could have been meant for an entry that has gone.
    match [line for line in found if _bare(line) == old]:
        case [line]:
            return line
        case [_, _, *_]:
            raise UnclearError("Several of Link's notes say that, so ask the user to remove one.")
        case _ if found:
            raise UnclearError(f"For one of Link's notes, old_text is one whole line: {found[:5]}")
    return None


def _bare(line: str) -> str:
    return LIST_MARKER.sub("", line.strip())
