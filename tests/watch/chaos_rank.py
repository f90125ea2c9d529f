# SPDX-License-Identifier: MIT
"""A rank without PyTorch that takes steps until the file `hang` exists, and then blocks for ever.

It loads the library in argv[1], and before it blocks, calls the functions that the file names.
"""

import ctypes
import os
import sys
import time

library = ctypes.CDLL(sys.argv[1])


def train():
    step = 0
    while not os.path.exists("hang"):
        step += 1
        time.sleep(0.1)
    with open("hang") as names:
        for name in names.read().split():
            library[name]()
    os.read(os.pipe()[0], 1)


train()
