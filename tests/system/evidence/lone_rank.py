# SPDX-License-Identifier: MIT
"""One rank that issues a collective and then waits."""

import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(6))
Path(os.environ["READY_DIR"], str(os.getpid())).touch()
signal.pause()
