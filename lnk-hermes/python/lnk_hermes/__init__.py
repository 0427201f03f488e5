"""The part of Link's plugin that runs in Hermes's Python. It changes none of Hermes's files."""

import gc
import os
import sys

# By sys.path alone, so that the agent's own commands inherit no PYTHONPATH.
os.environ.pop("PYTHONPATH", None)
sys.path.insert(0, os.path.join(os.environ["LNK_RELEASE"], "app"))

# Hermes's imports make few cycles but many objects, which the default would search again and again.
gc.set_threshold(100_000)
