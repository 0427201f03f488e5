#!/usr/bin/env python3
"""Makes a small, full set of a user's data with a released lnk, for tests/released.rs to open.

Usage: scripts/freeze-release.py EXECUTABLES tests/data/released/VERSION

EXECUTABLES holds the release's `lnk` and its plugins, and `lnk-fake` built from the same commit
(`cargo build --bins --examples`). Everything runs on loopback, with made-up keys.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# Fixed, so that the test can put its own in their place.
ROOT = Path("/tmp/link-released")
HOME = ROOT / "home"
PORT = 18473
SERVER = f"http://127.0.0.1:{PORT}"
KEY = "made-up-key-0123456789"
BOT_TOKEN = "7000:made-up-telegram-token"
TOOL_SECRET = "made-up-tool-secret"
# Caches, programs and logs: not what a user has stored.
LEFT_OUT = ("Store", ".manifests", "*.log", "*.sock", "*.sqlite-shm", "last-reply", "bin")

MANIFEST = """\
name = "mine"
release = "1"
command = ["bash", "{{here}}/agent.sh"]
files = ["agent.sh"]
model.apis = ["openai-chat"]
"""


def message_events(text: str) -> list[dict[str, Any]]:
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def chat_events(text: str) -> list[dict[str, Any]]:
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": "stop"}
    return [{"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}}]


class Services(BaseHTTPRequestHandler):
    """Anthropic, a local model server, and a Telegram that brings one message and sends none."""

    refused = threading.Event()

    def do_GET(self) -> None:
        if self.path == "/local/v1/models":
            self.send_json({"data": [{"id": "deepseek/x", "context_length": 32768}]})
        else:
            self.send_json({}, 404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        match self.path.rsplit("/", 1)[1]:
            case "messages":
                self.send_events(message_events("A paid answer."), "")
            case "completions":
                self.send_events(chat_events("A local answer."), "data: [DONE]\n\n")
            case "getMe":
                self.send_json({"ok": True, "result": {"id": 7000, "username": "link_bot"}})
            case "getUpdates":
                owner = {"id": 42, "type": "private"}
                message = {"message_id": 1, "from": owner, "chat": owner, "text": "From the phone"}
                updates = [] if request["offset"] else [{"update_id": 1, "message": message}]
                time.sleep(0.1)
                self.send_json({"ok": True, "result": updates})
            case method:
                if method == "sendMessage":
                    self.refused.set()
                self.send_json({"ok": False, "description": "Bad Gateway"}, 502)

    def send_json(self, body: object, status: int = 200) -> None:
        self.send_body(json.dumps(body), "application/json", status)

    def send_events(self, events: list[dict[str, Any]], end: str) -> None:
        lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.send_body(lines + end, "text/event-stream", 200)

    def send_body(self, body: str, kind: str, status: int) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        # A poll is cut off when the agent stops.
        with contextlib.suppress(BrokenPipeError):
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def lnk(words: str, *args: str, **variables: str) -> None:
    env = {"HOME": str(HOME), "PATH": "/usr/bin:/bin", "TZ": "UTC", **variables}
    env["LNK_SYSTEM_ROOT"] = str(ROOT / "system")
    subprocess.run([ROOT / "bin/lnk", *words.split(), *args], env=env, cwd=HOME, check=True)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_main() -> None:
    agent = HOME / "Link/Agents/main"
    lnk("agent create main --harness fake --model echo")
    lnk("agent config set network none")
    lnk("agent config set budget.daily_usd 3")
    write(agent / "Persona.md", "You speak plainly.\n")
    write(agent / "Owner.md", "I keep bees.\n")
    write(agent / "Instructions.md", "Use metric units.\n")
    write(agent / "Contract.md", "Never send money.\n")
    write(agent / "Skills/honey/SKILL.md", "---\nname: honey\ndescription: Weighs honey\n---\n")
    write(agent / "Home/hives.txt", "three hives\n")
    lnk("agent tool add scale --bearer SCALE --url", f"{SERVER}/mcp", SCALE=TOOL_SECRET)
    lnk("agent schedule add news --tz Europe/Berlin --cron", "0 7 29 2 *", "Sum up the news.")
    lnk("agent schedule add party --at", "2099-01-31 09:00", "Remind me of the party.")
    anthropic = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"{SERVER}/anthropic"}
    lnk("agent start --model anthropic/claude-sonnet-4-6", **anthropic)

    lnk("agent chat send", "The first message")
    lnk("agent chat send --chat work", "A message at work")
    lnk("agent chat send", "!sh echo '- The queen is marked blue' >> ~/MEMORY.md; echo noted")
    lnk("agent memory add", "The shed key is under the pot")
    lnk("agent memory add", "The old address is Mill Lane")
    lnk("agent memory forget", "Mill Lane")
    lnk("agent use --harness other")
    lnk("agent chat send", "!sh echo '- The smoker needs fuel' >> ~/MEMORY.md; echo noted")

    connect = "agent connect telegram --owner 42 --api-url"
    lnk(connect, f"{SERVER}/telegram", TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    if not Services.refused.wait(60):
        sys.exit("the agent did not try to answer the phone")
    lnk("agent export main.tar.gz")


def make_local() -> None:
    lnk("up models --url", f"{SERVER}/local")
    lnk("agent create local --harness fake --model deepseek/x")
    lnk("agent start --agent local")
    lnk("agent chat send --agent local", "A local message")


def add_manifest() -> None:
    write(ROOT / "mine/mine.toml", MANIFEST)
    write(ROOT / "mine/agent.sh", "exit 1\n")
    lnk("plugin add --yes", str(ROOT / "mine/mine.toml"))


def with_agent(name: str, make: Callable[[], None]) -> None:
    try:
        make()
    finally:
        lnk("agent stop --agent", name)


def main() -> None:
    executables, destination = map(Path, sys.argv[1:])
    ROOT.mkdir()
    try:
        HOME.mkdir()
        shutil.copytree(executables, ROOT / "bin")
        server = ThreadingHTTPServer(("127.0.0.1", PORT), Services)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with_agent("main", make_main)
        with_agent("local", make_local)
        add_manifest()
        left_out = shutil.ignore_patterns(*LEFT_OUT)
        shutil.copytree(HOME, destination, symlinks=True, ignore=left_out)
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
