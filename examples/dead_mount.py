# SPDX-License-Identifier: MIT
"""Data-parallel training in which one rank's storage stops answering.

    torchrun --nproc-per-node=4 --rdzv-id=demo --master-port=29500 examples/dead_mount.py FOLDER

A named pipe in FOLDER stands in for a file on a dead mount. The job ends itself after ten minutes.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

UNLUCKY_RANK = 2
UNLUCKY_STEP = 20
PR_SET_PTRACER = 0x59616D61


def read_shard(path: Path) -> bytes:
    with open(path, "r+b", buffering=0) as shard:
        return shard.read(64)


def next_batch(folder: Path, step: int) -> torch.Tensor:
    path = folder / f"shard-{dist.get_rank()}-{step:05}.bin"
    if (dist.get_rank(), step) == (UNLUCKY_RANK, UNLUCKY_STEP):
        os.mkfifo(path)
    else:
        path.write_bytes(os.urandom(64))
    return torch.tensor(list(read_shard(path)), dtype=torch.float32).reshape(8, 8) / 255


def train(folder: Path) -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(100):
        loss = model(next_batch(folder, step)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    signal.alarm(600)
    # Under Yama, this lets the same user's hangdx read the process without root.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)
    dist.init_process_group("gloo")
    train(Path(sys.argv[1]))
