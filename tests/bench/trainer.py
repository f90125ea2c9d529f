# SPDX-License-Identifier: MIT
"""A rank with a GPU trainer's groups, threads and loader workers, whose steps never sleep."""

import ctypes
import os
import signal
import statistics
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

GROUPS = 13
THREADS = 100
POLLING_THREADS = 13
LOADER_WORKERS = 2
TIMED_CALLS, TIMED_BATCHES = 1000, 21
COMMUNICATOR_BYTES = 8 << 20
RANK = int(os.environ["RANK"])
DEVICE = torch.device("cuda", RANK)


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            yield torch.randn(64)


def poll():
    while True:
        time.sleep(0.1)


def time_call():
    """The CPU time of a call that NCCL refuses at once, with any probe that is on it."""
    communicator = ctypes.create_string_buffer(COMMUNICATOR_BYTES)  # the probe reads its counts
    all_reduce, times = ctypes.CDLL("libnccl.so.2").ncclAllReduce, []
    for _ in range(TIMED_BATCHES):
        began = time.thread_time()
        for _ in range(TIMED_CALLS):
            all_reduce(None, None, 0, 0, 0, communicator, None)
        times.append((time.thread_time() - began) / TIMED_CALLS)
    return statistics.median(times)


def train_step(model, batch, groups):
    loss = model(batch.to(DEVICE, non_blocking=True)).sum()
    loss.backward()
    for group in groups:
        dist.all_reduce(model.weight.grad, group=group)
    return loss.item()


def main():
    loader = torch.utils.data.DataLoader(Samples(), batch_size=8, num_workers=LOADER_WORKERS)
    batches = iter(loader)
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", device_id=DEVICE)
    groups = [None] + [dist.new_group() for _ in range(GROUPS - 1)]
    model = torch.nn.Linear(64, 64).to(DEVICE)
    train_step(model, next(batches), groups)
    unprobed, probe_cost = time_call(), Path.home() / "probe-cost"
    signal.signal(signal.SIGUSR1, lambda *_: probe_cost.write_text(str(time_call() - unprobed)))
    for index in range(THREADS - len(os.listdir("/proc/self/task"))):
        target = poll if index < POLLING_THREADS else threading.Event().wait
        threading.Thread(target=target, daemon=True).start()
    with Path(os.environ["READY_DIR"], str(RANK)).open("w", buffering=1) as steps:
        print(os.getpid(), file=steps)
        for batch in batches:
            train_step(model, batch, groups)
            print(time.monotonic(), file=steps)


main()
