# SPDX-License-Identifier: MIT
"""Two ranks are stuck fetching data, each for its own reason. The others wait in a barrier.

After https://github.com/dylanyunlon/Neuron_SP/pull/80
"""

import os
import queue

import torch.distributed as dist
from scenario import FAULT_STEP, dead_file, is_faulty, is_next, steps


def read_local_shard():
    os.read(dead_file("shard-0012.tar"), 512)


def take_streamed_shard():
    queue.Queue().get()


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        read_local_shard()
    if step == FAULT_STEP and is_next():
        take_streamed_shard()
    dist.barrier()
