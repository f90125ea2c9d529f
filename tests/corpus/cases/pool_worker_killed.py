# SPDX-License-Identifier: MIT
"""A worker of one rank's pool is killed. The pool replaces it, and waits for the lost result.

After https://github.com/huggingface/datasets/pull/5976
"""

import multiprocessing
import signal

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def tokenize(step):
    if step == FAULT_STEP and is_faulty():
        signal.raise_signal(signal.SIGKILL)
    return step


def map_dataset(pool, step):
    return pool.map(tokenize, [step])


with multiprocessing.get_context("fork").Pool(1) as pool:
    dist.init_process_group("gloo")
    for step in steps():
        map_dataset(pool, step)
        dist.all_reduce(torch.ones(16))
