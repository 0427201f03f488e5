"""Lets this Python find the release's packages, wherever the release is moved."""

import sysconfig
from pathlib import Path

LINE = "import os, site, sys; site.addsitedir(os.path.join(os.path.dirname(sys.prefix), 'app'))\n"

Path(sysconfig.get_path("purelib"), "lnk-app.pth").write_text(LINE)
