#!/usr/bin/env python3
"""Checks that the tables in tests/phone/schema name each field of the chat services' own types.

Usage: check-chat-schemas.py NODE_MODULES [SIGNAL_CLI_SOURCE]

A section of a table begins with `[KIND SOURCE TYPE...]`, where each TYPE is a pattern.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLES = Path(__file__).resolve().parent.parent / "tests/phone/schema"
RECORDS = "src/main/java/org/asamk/signal/json"
# What each kind of section lists, as a pattern for the body of a type.
NAMES = {
    "fields": r"(?m)^(\w+)\??:",
    "tags": r"(?m)^type: (['\"].+);",
    "subtypes": r"(?m)^subtype: ('.+');",
    "numbers": r"= (\d+)",
}


def sections(table: Path) -> Iterator[tuple[list[str], list[str]]]:
    """The words of each section's heading, and the names in its rows."""
    for section in re.split(r"(?m)^(?=\[)", table.read_text())[1:]:
        heading, *rows = section.splitlines()
        names = (row.split(" | ")[0].split() for row in rows if not row.startswith("#"))
        yield heading[1:-1].split(), [name for row in names for name in row]


def in_typescript(kind: str, file: Path, types: str) -> Iterator[str]:
    code = re.sub(r"(?s)/\*\*.*?\*/", "", file.read_text())
    definition = rf"(?ms)^( *)[\w ]*(?:interface|enum|type) (?:{types})\b[^{{;]*\{{(.*?)^\1\}}"
    for indent, body in re.findall(definition, code):
        for found in re.findall(NAMES[kind], re.sub(rf"(?m)^{indent}    ", "", body)):
            yield from re.findall(r"\w+", found)


def in_java(source: Path, types: list[str]) -> Iterator[str]:
    for name in types:
        code = re.sub(r"@\w+(\(.*?\))?", "", (source / RECORDS / f"{name}.java").read_text())
        yield from re.findall(r"(\w+)\s*[,)]", re.findall(rf"record {name}(\([^)]*\))", code)[0])


def main(node_modules: str, signal_cli: str | None = None) -> int:
    faults = 0
    for table in sorted(TABLES.glob("*.txt")):
        for (kind, *where), listed in sections(table):
            if kind == "also":
                continue
            source, *types = where
            if kind != "records":
                defined = set(in_typescript(kind, Path(node_modules, source), "|".join(types)))
            elif signal_cli:
                defined = set(in_java(Path(signal_cli), types))
            else:
                print(f"{table.name}: {types[0]} is not checked without signal-cli's source")
                continue
            missing, unknown = sorted(defined - set(listed)), sorted(set(listed) - defined)
            if missing or unknown:
                faults += 1
                print(f"{table.name}: {types[0]} lacks {missing}, and has the unknown {unknown}")
            else:
                print(f"{table.name}: {types[0]} is complete, with {len(defined)} {kind}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
