# SPDX-License-Identifier: MIT
"""Two workers of pipeline stage 1, with titles like those of an inference server."""

import multiprocessing
import os
import sys
import time
from pathlib import Path

from setproctitle import setproctitle


def work(title):
    setproctitle(title)
    Path(os.environ["READY_DIR"], title).touch()
    time.sleep(600)


if __name__ == "__main__":
    for index in range(2):
        title = sys.argv[1].format(1, index)
        multiprocessing.get_context("spawn").Process(target=work, args=[title]).start()
