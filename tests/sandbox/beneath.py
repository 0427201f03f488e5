"""Opens a path in a folder with `openat2`, and prints the file's text or the error."""

import ctypes
import errno
import fcntl
import os
import struct
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
RESOLVE = {"anywhere": 0, "beneath": 0x08}

folder, path, resolve = sys.argv[1:]
how = struct.pack("3Q", os.O_RDWR, 0, RESOLVE[resolve])
words = [ctypes.c_long(number) for number in (437, os.open(folder, os.O_PATH), len(how))]
file = LIBC.syscall(words[0], words[1], os.fsencode(path), how, words[2])
if file < 0:
    print(errno.errorcode[ctypes.get_errno()], end="")
else:
    assert not fcntl.fcntl(file, fcntl.F_GETFL) & os.O_NONBLOCK
    print(os.read(file, 100).decode(), end="")
