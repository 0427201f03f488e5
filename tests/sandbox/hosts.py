"""Plays one of two hosts. Each listens on every address and then calls the other."""

import contextlib
import os
import socket
import sys
import threading

NEAR, FAR = "192.0.2.1", "192.0.2.2"


def listen(port: int) -> socket.socket:
    server = socket.create_server(("0.0.0.0", port))
    threading.Thread(target=lambda: server.accept()[0].sendall(b"hello"), daemon=True).start()
    return server


def reaches(host: str, port: int, patience: float) -> bool:
    """Only the greeting counts, because the full tier accepts a call before the proxy judges it."""
    with socket.socket() as caller:
        for device in (b"", b"near"):
            with contextlib.suppress(OSError):
                caller.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
        caller.settimeout(patience)
        try:
            caller.connect((host, port))
            return caller.recv(5) == b"hello"
        except OSError:
            return False


role, patience = sys.argv[1], float(sys.argv[2])
if role == "near":
    # In the sandbox, this port is one that may be reached on loopback.
    allowed = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
    server = listen(0)
    print(allowed, server.getsockname()[1], flush=True)
    input()
    print(reaches(FAR, allowed, patience), flush=True)
else:
    server = listen(int(sys.argv[3]))
    print(reaches(NEAR, int(sys.argv[4]), patience), flush=True)
sys.stdin.read()
