"""Saves bytecode for Python's own library, while the release can still be written."""

import compileall
import re
import sys
import sysconfig

UNUSED = re.compile(r"/lib/python[\d.]+/(site-packages|test|idlelib|tkinter|turtledemo)/")

sys.exit(not compileall.compile_dir(sysconfig.get_path("stdlib"), rx=UNUSED, quiet=1))
