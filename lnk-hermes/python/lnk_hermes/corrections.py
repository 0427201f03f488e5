"""Lets Hermes's memory tool replace or remove the notes that Link has given it.

A replacement becomes Hermes's own entry. The old one's line is left for the plugin to export.
"""

import uuid
from typing import Any

from . import given

Operation = dict[str, Any]


def fit_hermes() -> None:
    from tools.memory_tool import MemoryStore

    replace, remove, apply_batch = MemoryStore.replace, MemoryStore.remove, MemoryStore.apply_batch

    def correct(store: Any, target: str, operations: list[Operation]) -> Any:
        """`None` if no operation is about a given note."""
        own = store._read_file(store._path_for(target))
        lines = [_given_line(operation or {}, own) for operation in operations]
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
    """The line of the one given entry that the operation changes. Hermes's own entries go first."""
    old, notes = (operation.get("old_text") or "").strip(), given.notes()
    is_change = operation.get("action") in ("replace", "remove")
    if not (is_change and old and old in notes) or any(old in entry for entry in own):
        return None
    start = old.split("\n")[0]
    lines = [line for line in notes.split("\n") if start in line and not line.startswith("#")]
    # Two notes may hold one entry, but two entries may also share an indented line.
    is_one = len(lines) == 1 or (len(set(lines)) == 1 and not lines[0][0].isspace())
    return lines[0].strip() if is_one else None
