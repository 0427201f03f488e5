"""Plays one of two hosts. Each listens on every address and then calls the other."""

import contextlib
import os
import socket
import sys

NEAR, FAR = "192.0.2.1", "192.0.2.2"


def reaches(host: str, port: int, patience: float) -> bool:
    with socket.socket() as caller:
        for device in (b"", b"near"):
            with contextlib.suppress(OSError):
                caller.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        caller.settimeout(patience)
        return caller.connect_ex((host, port)) == 0


role, patience = sys.argv[1], float(sys.argv[2])
if role == "near":
    # In the sandbox, this port is one that may be reached on loopback.
    allowed = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
    server = socket.create_server(("0.0.0.0", 0))
    print(allowed, server.getsockname()[1], flush=True)
    input()
    print(reaches(FAR, allowed, patience), flush=True)
else:
    server = socket.create_server(("0.0.0.0", int(sys.argv[3])))
    print(reaches(NEAR, int(sys.argv[4]), patience), flush=True)
sys.stdin.read()
