# SPDX-License-Identifier: MIT
"""One rank reads from a file that never answers. The others wait in all_reduce."""

import os

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, dead_file, is_faulty, steps


def read_tokens(descriptor):
    return os.read(descriptor, 512)


dist.init_process_group("gloo")
shard = os.open("/dev/zero", os.O_RDONLY)
for step in steps():
    if step == FAULT_STEP and is_faulty():
        shard = dead_file("tokens-0007.bin")
    read_tokens(shard)
    dist.all_reduce(torch.ones(16))
