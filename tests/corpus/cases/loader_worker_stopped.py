# SPDX-License-Identifier: MIT
"""One of a rank's two loader workers stops. SIGSTOP stands in for whatever froze it.

Every other worker of the job is idle, and so looks as stuck.

After https://github.com/pytorch/pytorch/issues/1355
"""

import signal

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        if index == FAULT_STEP and is_faulty():
            signal.raise_signal(signal.SIGSTOP)
        return torch.ones(4)


def fetch_batch(batches):
    return next(batches)


dist.init_process_group("gloo")
batches = iter(torch.utils.data.DataLoader(Clips(), num_workers=2, multiprocessing_context="fork"))
for _ in steps():
    dist.all_reduce(fetch_batch(batches))
