# SPDX-License-Identifier: MIT
"""Load the libraries that are named, and keep calling them through a function of caller.c."""

import ctypes
import os
import sys
import time
from pathlib import Path

function, *libraries, caller = sys.argv[1:]
for library in libraries:
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)

# ctypes would bind every symbol at once, and the other library's may be missing.
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
call = ctypes.CDLL(caller, handle=libc.dlopen(caller.encode(), os.RTLD_LAZY))[function]
call()
(Path(os.environ["READY_DIR"]) / "ready").touch()
while True:
    call()
    time.sleep(0.02)
