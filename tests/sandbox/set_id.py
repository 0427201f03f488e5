"""Gives a new file the mode in the first argument, in every way, and prints each outcome."""

import ctypes
import errno
import os
import platform
import stat
import struct
import sys
from collections.abc import Callable

AT_FDCWD, RESOLVE_BENEATH = -100, 0x08
CREATE = os.O_CREAT | os.O_WRONLY
LIBC = ctypes.CDLL(None, use_errno=True)

mode = int(sys.argv[1], 8)
os.mkdir(sys.argv[1])
os.chdir(sys.argv[1])
os.umask(0o022)


def syscall(number: int, *arguments: int | bytes) -> None:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    if LIBC.syscall(ctypes.c_long(number), *words) < 0:
        raise OSError(ctypes.get_errno(), "refused")


def made(name: bytes) -> bytes:
    os.close(os.open(name, CREATE, 0o600))
    return name


def unnamed(name: bytes) -> None:
    file = os.open(".", os.O_TMPFILE | os.O_WRONLY, mode)
    os.link(f"/proc/self/fd/{file}", name, dst_dir_fd=os.open(".", os.O_RDONLY))


how = struct.pack("3Q", CREATE, mode | 0o022, RESOLVE_BENEATH)
ways: dict[str, Callable[[bytes], object]] = {
    "chmod": lambda name: os.chmod(made(name), mode),
    "fchmod": lambda name: os.fchmod(os.open(made(name), os.O_RDONLY), mode),
    "fchmodat": lambda name: os.chmod(made(name), mode, dir_fd=os.open(".", os.O_RDONLY)),
    "fchmodat2": lambda name: syscall(452, AT_FDCWD, made(name), mode, 0),
    "openat": lambda name: os.open(name, CREATE, mode),
    "openat2": lambda name: syscall(437, AT_FDCWD, name, how, len(how)),
    "tmpfile": unnamed,
    "mknodat": lambda name: os.mknod(name, stat.S_IFREG | mode),
}
if [int(part) for part in platform.release().split(".")[:2]] < [6, 6]:
    del ways["fchmodat2"]  # New in Linux 6.6.
if platform.machine() == "x86_64":
    ways |= {
        "open": lambda name: syscall(2, name, CREATE, mode),
        "creat": lambda name: syscall(85, name, mode),
        "mknod": lambda name: syscall(133, name, stat.S_IFREG | mode, 0),
    }

for label, way in ways.items():
    try:
        way(label.encode())
        print(f"{label}: {stat.S_IMODE(os.stat(label).st_mode):o}")
    except OSError as error:
        print(f"{label}: {errno.errorcode[error.errno or 0]}")
