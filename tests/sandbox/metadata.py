"""Changes a file's metadata in every way that there is, and prints the ways that worked.

A way has worked if its call succeeds. With `--check`, its effect must then be seen too.
"""

import ctypes
import fcntl
import os
import platform
import struct
import sys
from collections.abc import Callable
from functools import partial

AT_FDCWD, AT_EMPTY_PATH = -100, 0x1000
GET_FLAGS, SET_FLAGS, NO_DUMP = 0x80086601, 0x40086602, 0x40
GET_ATTRIBUTES, SET_ATTRIBUTES = 0x801C581F, 0x401C5820
LIBC = ctypes.CDLL(None, use_errno=True)

path, checks = sys.argv[1], "--check" in sys.argv
folder, name = os.path.split(path)
raw = os.fsencode(path)
Way = Callable[[], object]


def syscall(number: int, *arguments: int | bytes) -> None:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    if LIBC.syscall(ctypes.c_long(number), *words) < 0:
        raise OSError(ctypes.get_errno(), "refused")


def readable() -> int:
    return os.open(path, os.O_RDONLY)


def located(what: str = path) -> int:
    return os.open(what, os.O_PATH)


def link() -> str:
    made = f"link-{os.urandom(8).hex()}"
    os.symlink(path, made)
    return made


TARGETS: dict[str, Callable[[], int | str]] = {
    "path": lambda: path,
    "relative": lambda: os.path.relpath(path),
    "link": link,
    "descriptor": readable,
    "/proc": lambda: f"/proc/self/fd/{located()}",
    "/proc folder": lambda: f"/proc/self/fd/{located(folder)}/{name}",
}


def mode(target: int | str) -> None:
    wanted = os.stat(target).st_mode ^ 0o100
    os.chmod(target, wanted)
    assert not checks or os.stat(target).st_mode == wanted


def owner(target: int | str) -> None:
    os.chown(target, os.getuid(), os.getgid())


def times(target: int | str) -> None:
    wanted = os.stat(target).st_mtime_ns - 1_000_000_007
    os.utime(target, ns=(5, wanted))
    seen = os.stat(target)
    assert not checks or (seen.st_atime_ns, seen.st_mtime_ns) == (5, wanted)


def xattr(target: int | str) -> None:
    os.setxattr(target, "user.new", b"a\0b")
    assert not checks or os.getxattr(target, "user.new") == b"a\0b"


def no_xattr(target: int | str) -> None:
    os.removexattr(target, "user.new")
    assert not checks or "user.new" not in os.listxattr(target)


def flags() -> None:
    def get() -> int:
        return int(struct.unpack("i", fcntl.ioctl(readable(), GET_FLAGS, bytes(4)))[0])

    wanted = get() ^ NO_DUMP
    fcntl.ioctl(readable(), SET_FLAGS, struct.pack("i", wanted))
    assert not checks or get() == wanted


def attributes() -> None:
    now = fcntl.ioctl(readable(), GET_ATTRIBUTES, bytes(28))
    fcntl.ioctl(readable(), SET_ATTRIBUTES, now)


def old_times(number: int, before: list[int], words: list[int], wanted: int) -> None:
    syscall(number, *before, raw, struct.pack(f"{len(words)}q", *words))
    assert not checks or os.stat(path).st_mtime_ns == wanted


def on(change: Callable[[int | str], None], target: Callable[[], int | str]) -> None:
    change(target())


ways: dict[str, Way] = {
    f"{change.__name__} by {label}": partial(on, change, target)
    for label, target in TARGETS.items()
    for change in (mode, owner, times, xattr, no_xattr)
}
ways |= {
    "fchmodat": lambda: os.chmod(name, 0o640, dir_fd=located(folder)),
    "fchmodat2": lambda: syscall(452, located(), b"", 0o600, AT_EMPTY_PATH),
    "fchownat": lambda: os.chown(name, -1, os.getgid(), dir_fd=located(folder)),
    "lchown": lambda: os.lchown(path, -1, os.getgid()),
    "touch": lambda: os.utime(path, follow_symlinks=False),
    "lsetxattr": lambda: os.setxattr(path, "user.l", b"", follow_symlinks=False),
    "lremovexattr": lambda: os.removexattr(path, "user.l", follow_symlinks=False),
    "flags": flags,
    "attributes": attributes,
}
if checks and [int(part) for part in platform.release().split(".")[:2]] < [6, 6]:
    del ways["fchmodat2"]  # New in Linux 6.6.
if platform.machine() == "x86_64":
    ways |= {
        "utime": lambda: old_times(132, [], [1, 2], 2_000_000_000),
        "utimes": lambda: old_times(235, [], [1, 2, 3, 4], 3_000_004_000),
        "futimesat": lambda: old_times(261, [AT_FDCWD], [1, 2, 5, 6], 5_000_006_000),
    }
if not checks:
    # Not every kernel has these, so they need not work anywhere.
    ways |= {
        "setxattrat": lambda: syscall(463, AT_FDCWD, raw, 0, b"user.at", bytes(16), 16),
        "file_setattr": lambda: syscall(469, AT_FDCWD, raw, bytes(24), 24, 0),
        "generation": lambda: fcntl.ioctl(readable(), 0x40087602, bytes(8)),
    }

for label, way in ways.items():
    try:
        way()
        print(label)
    except OSError:
        if checks:
            raise
