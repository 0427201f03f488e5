"""What Link has given Hermes, in the files that the plugin writes at each import."""

import os
from pathlib import Path

STATE = Path(os.environ["HERMES_HOME"])
FOLDER = Path(os.environ["HERMES_MANAGED_DIR"])
SKILLS = FOLDER / "skills"
STRUCK = FOLDER / "struck"

PARTS = {
    "persona.md": "# Who you are\n\nThis comes before the general description of you above.",
    "instructions.md": "# Your standing instructions",
    "memory.md": (
        "# What you also remember\n\n"
        "Link keeps these notes for you, so do not copy them into your own memory. If one turns "
        "out to be wrong, replace or remove it with the memory tool, giving its whole line."
    ),
}
OWN_FILES = ("SOUL.md", "memories/MEMORY.md", "memories/USER.md")


def prompt() -> str:
    """Link's part of the system prompt, exactly as it was written."""
    texts = ((heading, _read(FOLDER / name)) for name, heading in PARTS.items())
    parts = [f"{heading}\n\n{text}" for heading, text in texts if text]
    if _skills():
        parts.append(f"The skills in {SKILLS} are read-only. Save a better one under a new name.")
    return "\n\n".join(parts)


def note_lines() -> list[str]:
    """The lines of the notes, but for those that the agent has struck out since the import."""
    struck = {_read(file) for file in STRUCK.glob("*")}
    lines = map(str.strip, _read(FOLDER / "memory.md").split("\n"))
    return [line for line in lines if line not in struck]


def fingerprint() -> object:
    """Differs whenever an import or another chat has outdated a session's system prompt."""
    skills = [(index, index.stat().st_mtime_ns) for index in _skills()]
    return prompt(), [_read(STATE / name) for name in OWN_FILES], skills


def _skills() -> list[Path]:
    return sorted(index for index in SKILLS.glob("*/SKILL.md") if index.exists())


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.is_file() else ""
