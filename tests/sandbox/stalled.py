"""Keeps a mount that never answers, or else is the command that calls `chmod` in it."""

import ctypes
import os
import socket
import sys
import threading
import time
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)

role, folder = sys.argv[1], os.fsencode(sys.argv[2])
if role == "mount":
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert LIBC.mount(b"stalled", folder, b"fuse", 0, options) == 0, ctypes.get_errno()
    print(flush=True)
    sys.stdin.read()
else:
    path = ctypes.create_string_buffer(folder + b"/file")
    caller = threading.Thread(target=LIBC.chmod, args=(path, 0o600), daemon=True)
    caller.start()
    call = Path(f"/proc/self/task/{caller.native_id}/syscall")
    while hex(ctypes.addressof(path)) not in call.read_text():
        time.sleep(0.01)
    socket.socket().close()
    print("made a socket", flush=True)
    os._exit(0)
