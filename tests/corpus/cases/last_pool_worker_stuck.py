# SPDX-License-Identifier: MIT
"""Of five workers in one rank's pool, four keep polling and the last is stuck."""

import multiprocessing
import os
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, dead_file, is_faulty, steps

WORKERS = 5


def await_turn():
    while True:
        time.sleep(0.2)


def read_vocabulary():
    os.read(dead_file("vocabulary.txt"), 1)


def encode(part):
    read_vocabulary() if part == WORKERS - 1 else await_turn()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        multiprocessing.get_context("fork").Pool(WORKERS).map(encode, range(WORKERS), 1)
    dist.all_reduce(torch.ones(8))
