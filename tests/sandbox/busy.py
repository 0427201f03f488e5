"""Makes brokered calls from several threads, under a hail of signals."""

import contextlib
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS = 500


def once_each(name: str) -> None:
    Path(name).touch()
    for _ in range(ROUNDS):
        # Either of these fails if it is carried out twice.
        os.setxattr(name, "user.a", b"", os.XATTR_CREATE)
        os.removexattr(name, "user.a")
        socket.socket().close()


def move_link() -> None:
    for target in [sys.argv[1], "inside"] * ROUNDS:
        os.symlink(target, "next")
        os.rename("next", "link")


def change_through_link() -> None:
    for _ in range(2 * ROUNDS):
        with contextlib.suppress(OSError):
            os.chmod("link", 0o700)


Path("inside").touch()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
descriptors = os.listdir("/proc/self/fd")
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
with ThreadPoolExecutor(3) as pool:
    jobs = [
        pool.submit(move_link),
        pool.submit(change_through_link),
        pool.submit(once_each, "a"),
    ]
    once_each("b")
signal.setitimer(signal.ITIMER_REAL, 0)
for job in jobs:
    job.result()
assert os.listdir("/proc/self/fd") == descriptors
