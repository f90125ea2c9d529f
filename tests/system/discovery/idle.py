# SPDX-License-Identifier: MIT
"""A rank that only waits. It is ready under the name in the variable that its argument names."""

import os
import sys
import time
from pathlib import Path

Path(os.environ["READY_DIR"], os.environ[sys.argv[1]]).write_text(str(os.getpid()))
time.sleep(600)
