"""Prints the first message of an inbox, or with `serve` offers that as an MCP tool."""

import imaplib
import json
import os
import sys


def inbox() -> str:
    with imaplib.IMAP4("host.link.internal", int(sys.argv[1])) as mail:
        mail.login("owner", os.environ["MAIL_PASSWORD"])
        mail.select(readonly=True)
        return str(mail.fetch("1", "(RFC822)"))


def answer(method: str) -> dict[str, object]:
    if method == "initialize":
        server = {"name": "mail", "version": "1"}
        return {
            "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": server,
            }
        }
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": inbox()}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


if "serve" in sys.argv:
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request["method"])}),
                flush=True,
            )
else:
    print(inbox())
