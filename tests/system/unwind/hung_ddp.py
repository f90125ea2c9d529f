# SPDX-License-Identifier: MIT
"""DDP in which the last rank has one batch fewer, so the others wait for it in backward()."""

import os
import sys
import threading
import time

import torch
import torch.distributed as dist
import traceback_file


def train_step(model):
    model(torch.ones(4, 8)).sum().backward()


def main_is_in(*names):
    return sys._current_frames()[threading.main_thread().ident].f_code.co_name in names


def main_has_stopped():
    before = time.clock_gettime(main_clock)
    time.sleep(0.2)
    return main_is_in("_engine_run_backward", "barrier") and before == time.clock_gettime(
        main_clock
    )


dist.init_process_group("gloo")
rank, main_clock = dist.get_rank(), time.pthread_getcpuclockid(threading.get_ident())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
for step in range(6):
    if step == 5:
        traceback_file.write_when(main_has_stopped, f"{rank}-{os.getpid()}")
    if step == 5 and rank == dist.get_world_size() - 1:
        dist.barrier()
    train_step(model)
