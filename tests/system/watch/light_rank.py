# SPDX-License-Identifier: MIT
"""A rank without PyTorch, which loads the library in argv[1] and stays busy, if only lightly.

It calls the functions that $READY_DIR/../call names, once that file exists.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

library = ctypes.CDLL(sys.argv[1])
ready = Path(os.environ["READY_DIR"])
(ready / os.environ["RANK"]).write_text(str(os.getpid()))
call, has_called = ready.parent / "call", False
end = time.monotonic() + float(os.environ.get("LIFE_S", "600"))
while time.monotonic() < end:
    time.sleep(0.1)
    if not has_called and call.exists() and (names := call.read_text().split()):
        has_called = True
        for name in names:
            (os.abort if name == "abort" else library[name])()
