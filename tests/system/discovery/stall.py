# SPDX-License-Identifier: MIT
"""A PyTorch job in which rank 2 waits for data, and the others for rank 2."""

import os
import signal
import threading
from pathlib import Path

import torch
import torch.distributed as dist


def wait_for_data():
    threading.Event().wait()


def train():
    for _ in range(3):
        dist.all_reduce(torch.ones(4))
    Path(os.environ["READY_DIR"], str(dist.get_rank())).write_text(str(os.getpid()))
    if dist.get_rank() == 2:
        wait_for_data()
    dist.all_reduce(torch.ones(4))


def spawned(rank, sets_variables):
    signal.alarm(600)
    if sets_variables:
        os.environ.update(RANK=str(rank), WORLD_SIZE="3")
    store = Path(os.environ["TMPDIR"], "store")
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=3)
    train()


if __name__ == "__main__":
    signal.alarm(600)
    if "SPAWN" in os.environ:
        torch.multiprocessing.spawn(spawned, (os.environ["SPAWN"] == "variables",), nprocs=3)
    else:
        dist.init_process_group("gloo")
        train()
