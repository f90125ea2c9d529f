# SPDX-License-Identifier: MIT
"""No hang: one rank prepares the data for 20 s while the others wait in the job's first barrier.

After https://github.com/allenai/open-instruct/pull/1821
"""

import hashlib
import time

import torch
import torch.distributed as dist
from scenario import is_faulty, scratch, signal_ready, steps


def build_token_cache():
    end = time.monotonic() + 20
    with scratch("tokens.cache").open("wb", buffering=0) as cache:
        while time.monotonic() < end:
            cache.write(hashlib.sha256(bytes(1 << 20)).digest())
            time.sleep(0.01)


dist.init_process_group("gloo")
signal_ready()
if is_faulty():
    build_token_cache()
dist.barrier()
for _ in steps():
    time.sleep(0.02)
    dist.all_reduce(torch.ones(16))
