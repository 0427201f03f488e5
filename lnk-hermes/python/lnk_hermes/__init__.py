"""The part of Link's plugin that runs in Hermes's Python. It changes none of Hermes's files."""

import os
import sys

# By sys.path alone, so that the agent's own commands inherit no PYTHONPATH.
os.environ.pop("PYTHONPATH", None)
sys.path.insert(0, os.path.join(os.environ["LNK_RELEASE"], "app"))
