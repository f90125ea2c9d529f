# SPDX-License-Identifier: MIT
"""A rank of a Gloo job. The last rank waits for data, and the others wait for it."""

import time

import torch
import torch.distributed as dist


def wait_for_data():
    time.sleep(24 * 3600)


dist.init_process_group("gloo")
tensor = torch.ones(8)
for _ in range(3):
    dist.all_reduce(tensor)
print("hanging", flush=True)
if dist.get_rank() == dist.get_world_size() - 1:
    wait_for_data()
dist.all_reduce(tensor)
