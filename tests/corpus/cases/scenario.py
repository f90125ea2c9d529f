# SPDX-License-Identifier: MIT
"""What the PyTorch cases share: their parameters, and the signal that the state is reached.

Nothing here is on a stack while a case waits, and no variable says that its own rank is the faulty
one, so a capture holds no hint of the answer.
"""

import itertools
import os
import signal
import tempfile
from pathlib import Path

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
FAULT_STEP = 3
LIFE_S = int(os.environ.get("LIFE_S", "600"))  # a job ends by itself if its runner was killed

signal.alarm(LIFE_S)
os.register_at_fork(after_in_child=lambda: signal.alarm(LIFE_S))


def neighbour(distance):
    return (RANK + distance) % WORLD_SIZE


def is_faulty():
    return int(os.environ["FAULTY_RANK"]) == RANK


def is_next():
    """True on the rank after the faulty one."""
    return int(os.environ["FAULTY_RANK"]) == neighbour(-1)


def signal_ready():
    """Say that this rank is at the state under test. Each later call counts as progress."""
    Path(os.environ["READY_DIR"], str(RANK)).touch()


def steps(ready_at=FAULT_STEP):
    """Count steps without end, and signal before each one from `ready_at` on."""
    for step in itertools.count():
        if step >= ready_at:
            signal_ready()
        yield step


def scratch(name):
    """A path that is the same on all ranks."""
    return Path(tempfile.gettempdir(), name)


def dead_file(name):
    """A descriptor on which read() never returns: a FIFO stands in for a dead mount."""
    os.mkfifo(scratch(name))
    return os.open(scratch(name), os.O_RDWR)
