# SPDX-License-Identifier: MIT
"""One rank should publish a key, but goes on to all_reduce. The others wait in the store.

After https://github.com/NVIDIA/nccl/issues/845
"""

import os

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def fetch_plan(store, step):
    return store.get(f"plan/{step}")


dist.init_process_group("gloo")
store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
for step in steps():
    if not is_faulty():
        fetch_plan(store, step)
    elif step != FAULT_STEP:
        store.set(f"plan/{step}", "train")
    dist.all_reduce(torch.ones(16))
