"""Decodes one untrusted file, in a sandbox with no network, and prints the result as JSON."""

import importlib
import json
import resource
import sys
from pathlib import Path

INPUT = Path("input")


class UnreadableError(Exception):
    """Its text tells the owner what is wrong with the file."""


def limit_memory(size: int) -> None:
    # macOS does not enforce this limit, and refuses to set it.
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def main() -> None:
    """Takes MODULE FUNCTION ARGUMENT…, and prints {"Ok": result} or {"Err": reason}."""
    module, function, *arguments = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    work = getattr(importlib.import_module(f"lnk_media.{module}"), function)
    try:
        result = {"Ok": work(*arguments)}
    except UnreadableError as error:
        result = {"Err": str(error)}
    except MemoryError:
        result = {"Err": "it needs more memory than a decoder may use"}
    except Exception as error:  # Each library has errors of its own for a damaged file.
        result = {"Err": f"it is damaged, or not what its name says ({str(error)[:200]})"}
    # PDFs can hold half a surrogate pair, which is no text.
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="replace"))
